"""Changes to stored rule sets. Each makes a new version, and touches no live chain.

Nothing here knows what chains use. Callers go through service/rule_sets.py, which does.
"""

from collections.abc import Callable, Collection, Mapping
from functools import partial

from pydantic import ValidationError

from appliance.core import database, text
from appliance.core.complaints import first_fault
from appliance.core.database import Connection
from appliance.core.errors import BadInputError, ConflictError, NotFoundError
from appliance.core.text import first_few
from appliance.rules import categories, exceptions, remarks, store, syntax, thresholds, tuning
from appliance.rules.exceptions import RuleException
from appliance.rules.filters import Filter
from appliance.rules.notes import Given, Notes, Part
from appliance.rules.recipe import LOCAL_MAX, Action, Choice, Edit, Recipe, Switch, Tool, identity
from appliance.rules.results import (
    EditLine,
    ListedSet,
    SetChange,
    SetDetails,
    SetSummary,
    SetVersion,
    SourceState,
)
from appliance.rules.sources import BUILT_IN
from appliance.rules.store import Version
from appliance.rules.suggestions import Suggestions
from appliance.rules.tuning_files import importing
from appliance.rules.tuning_files.kinds import Kind
from appliance.sets import schedule, versions
from appliance.sets.versions import Holds

Change = Callable[[Connection, Recipe], Recipe]


def _summary(found: Version, result: tuning.Tuned, notes: list[str]) -> SetSummary:
    return SetSummary(
        name=found.name,
        version=found.number,
        **result.counts().model_dump(),
        rejected=result.rejected,
        notes=notes,
    )


def _following(db: Connection, before: Version, make: Change) -> Version:
    try:
        return Version(before.name, before.number + 1, make(db, before.recipe))
    except ValidationError as error:
        field, cause = first_fault(error)
        raise BadInputError(f"{before.name}: {field}: {cause}") from None


def change(
    name: str,
    note: str,
    make: Change,
    *,
    creates: bool = False,
    based_on: int | None = None,
    given: Given = lambda _: False,
) -> SetChange:
    """No version is made if nothing changes. The lines that are `given` are always reported on."""
    versions.check_new_name(name, Holds.RULES)
    with versions.connect() as db, database.transaction(db), remarks.collected() as told:
        is_new = creates and name not in store.latest()
        before = store.first(name) if is_new else store.version(name)
        versions.check_unchanged(name, before.number, based_on)
        if is_new and name in BUILT_IN:
            remarks.tell(
                f"{name} is the built-in rule set, so this changes it and makes no new one"
            )
        after = _following(db, before, make)
        result = store.tuned_in(db, after.recipe)
        if changed := after.recipe != before.recipe or is_new:
            store.save(db, after, result, note)
    notes = Notes(name, after.recipe, result)
    stayed_off = notes.stayed_off(given)
    told += notes.of_staying_off(stayed_off or set()) + notes.since(_earlier_notes(before), given)
    return SetChange(
        **dict(_summary(after if changed else before, result, told)),
        changed=changed,
        stayed_off=None if stayed_off is None else len(stayed_off),
    )


def since(before: Version) -> SetChange:
    """All the changes that have been made to a set since that version, as one."""
    now = store.version(before.name)
    changed = now.number != before.number
    news = store.notes(now).since(_earlier_notes(before)) if changed else []
    return SetChange(**dict(_summary(now, store.tuned(now), news)), changed=changed)


def _earlier_notes(before: Version) -> Notes:
    try:
        return store.notes(before)
    except BadInputError:  # a pattern has become too slow, and the change has taken it out
        return store.notes(store.first(before.name))


def create(name: str) -> SetChange:
    if name in BUILT_IN:
        raise ConflictError(
            f"{name} is the built-in rule set. Give yours another name", field="name"
        )
    if name in store.latest():
        raise ConflictError(f"there is already a rule set {name}", field="name")
    return change(name, "created", lambda _, recipe: recipe, creates=True)


def choosing(choice: Choice) -> Change:
    """The line takes the place of any with the same rules and action."""
    choice = choice.keeping_off()

    def make(_: Connection, recipe: Recipe) -> Recipe:
        others = []
        for each in recipe.policy:
            if each.model_copy(update={"among": choice.among}) != choice:
                others.append(each)
            elif each.among != "on" and choice.among == "on" and each.action in ("alert", "drop"):
                remarks.tell("this replaces a line that also turned on rules which were off")
        return recipe.but(policy=[*others, choice])

    return make


def choose(name: str, choice: Choice, based_on: int | None = None) -> SetChange:
    return change(
        name,
        f"{choice.action}: {choice.describe()}",
        choosing(choice),
        based_on=based_on,
        given=lambda part: part == choice.keeping_off(),
    )


def switching(switches: Mapping[str, Switch | None]) -> Change:
    return lambda db, recipe: categories.switched(recipe, switches, partial(store.tuned_in, db))


def switch(
    name: str, switches: Mapping[str, Switch | None], based_on: int | None = None
) -> SetChange:
    """Set whole categories to off, alert or drop. None takes a category's switch away."""
    told = [f"{category} {action or 'default'}" for category, action in switches.items()]
    return change(name, f"categories: {first_few(told, 8)}", switching(switches), based_on=based_on)


def rehearse(found: Version, make: Change) -> Version:
    """The version that a change would give. Nothing is stored."""
    with versions.connect() as db, remarks.collected():
        return _following(db, found, make)


def move(name: str, number: int, to: int, based_on: int | None = None) -> SetChange:
    """Give a line of the policy another place. Both are counted from 1."""

    def make(_: Connection, recipe: Recipe) -> Recipe:
        lines = list(recipe.policy)
        for each in (number, to):
            if not 1 <= each <= len(lines):
                raise NotFoundError(f"{name} has {len(lines)} lines of policy, so none is {each}")
        lines.insert(to - 1, lines.pop(number - 1))
        return recipe.but(policy=lines)

    return change(name, f"moved line {number} of policy to {to}", make, based_on=based_on)


def keep_off(name: str, based_on: int | None = None) -> SetChange:
    """Have the lines that earlier releases stored act as new ones do."""

    def make(_: Connection, recipe: Recipe) -> Recipe:
        if not any(each.is_outdated for each in recipe.policy):
            remarks.tell("no alert or drop line is from an earlier release")
            return recipe
        remarks.tell(f"`tandem rules diff {name}` shows the rules that this turns off")
        return recipe.but(policy=[each.keeping_off() for each in recipe.policy])

    outdated = [e.keeping_off() for e in store.version(name).recipe.policy if e.is_outdated]
    return change(
        name,
        "stopped old policy lines from turning rules on",
        make,
        based_on=based_on,
        given=outdated.__contains__,
    )


def override(
    name: str, sids: list[str], action: Action | None, based_on: int | None = None
) -> SetChange:
    """None gives the rules back to the policy."""
    try:
        named = list(map(identity, sids))
    except ValueError as error:
        raise BadInputError(str(error)) from None

    def make(db: Connection, recipe: Recipe) -> Recipe:
        rules = store.tuned_in(db, recipe).shipped
        if unknown := [e for e in named if e not in rules and e not in recipe.overrides]:
            guess = Suggestions(rules).instead_of("sid", unknown[0])
            cure = f"Did you mean {guess}?" if guess else "See `tandem rules search`"
            raise NotFoundError(f"{name} has no rule {', '.join(unknown[:8])}. {cure}")
        if action is None:
            remarks.tell(
                *tuning.noted("these rules have no override", named - recipe.overrides.keys())
            )
        else:
            remarks.tell(*tuning.noted("no rule has these SIDs any longer", named - rules.keys()))
        kept = {each: value for each, value in recipe.overrides.items() if each not in named}
        return recipe.but(overrides=kept | (dict.fromkeys(named, action) if action else {}))

    return change(
        name, f"{action or 'no override'}: {', '.join(named[:8])}", make, based_on=based_on
    )


def add_filter(name: str, added: Filter, based_on: int | None = None) -> SetChange:
    return change(
        name,
        "; ".join(added.lines()),
        lambda _, recipe: thresholds.with_filters(recipe, [added]),
        based_on=based_on,
        given=lambda part: part == added,
    )


def add_exception(name: str, added: RuleException, based_on: int | None = None) -> SetChange:
    """It takes the place of one that differs only in its comment."""

    def make(db: Connection, recipe: Recipe) -> Recipe:
        rules = store.tuned_in(db, recipe).rules
        rule = rules.get(added.identity) or rules.get(exceptions.original(added.identity))
        if rule is None:
            raise NotFoundError(f"{name} has no rule {added.identity}. See `tandem rules search`")
        if why := exceptions.obstacle(rule):
            raise BadInputError(f"{added.identity} cannot have an exception: {why}")
        remarks.tell(*exceptions.cautions(added, rule))
        new = added.model_copy(update={"gid": rule.number("gid", 1)})
        kept = [new if each.same_effect(new) else each for each in recipe.exceptions]
        return recipe.but(exceptions=kept if new in kept else [*kept, new])

    return change(name, f"except {added.describe()}", make, based_on=based_on)


def forget(name: str, part: str, number: int, based_on: int | None = None) -> SetChange:
    """Remove a line of `policy`, `edits`, `filters` or `exceptions`, counted from 1."""

    def make(_: Connection, recipe: Recipe) -> Recipe:
        entries = list(getattr(recipe, part))
        if not 1 <= number <= len(entries):
            raise NotFoundError(
                f"{name} has {len(entries)} lines of {part}, so there is no line {number}"
            )
        del entries[number - 1]
        return recipe.but(**{part: entries})

    return change(name, f"removed line {number} of {part}", make, based_on=based_on)


def write_local(name: str, data: bytes, based_on: int | None = None) -> SetChange:
    if len(data) > LOCAL_MAX:
        raise BadInputError(
            f"local rules may hold {LOCAL_MAX >> 20} MiB. Import larger files as a source instead"
        )
    try:
        content = text.normalise(data)
    except ValueError as error:
        raise BadInputError(f"local rules: {error}") from None
    local = syntax.as_unicode(content)
    return change(
        name,
        "edited the local rules",
        lambda _, r: r.but(local=local),
        creates=True,
        based_on=based_on,
    )


def import_lists(
    name: str,
    files: dict[str, bytes],
    kind: Kind | None = None,
    tool: Tool | None = None,
    state_order: str | None = None,
) -> SetChange:
    """All of these tuning files, or none. `state_order` is as pulledpork.conf has it."""

    def make(_: Connection, recipe: Recipe) -> Recipe:
        if state_order:
            recipe = recipe.but(state_order=[each.strip() for each in state_order.split(",")])
        return importing.imported(recipe, files, kind, tool)

    def given(part: Part) -> bool:
        return isinstance(part, Choice | Edit) and part.origin in files

    return change(name, f"imported {', '.join(files)}", make, given=given)


def roll_back(name: str, number: int | None, based_on: int | None = None) -> SetChange:
    """A new version that is the same as an earlier one: by default, the one before."""
    number = max(store.version(name).number - 1, 0) if number is None else number
    if number == 0 and name not in BUILT_IN:
        raise BadInputError(f"{name} has no earlier version")
    earlier = store.version(name, number).recipe
    return change(name, f"rolled back to version {number}", lambda *_: earlier, based_on=based_on)


def prune(name: str, needed: Collection[int]) -> None:
    """Remove its old versions, other than those that are needed."""
    versions.prune(name, needed, store.KEPT_VERSIONS, store.KEPT_SECONDS)


def history(name: str) -> list[SetVersion]:
    """Newest first."""
    if store.version(name).number == 0:
        return []
    return [SetVersion(**each) for each in versions.history(name)]


def names() -> list[str]:
    return sorted({*store.latest(), *BUILT_IN})


def listed(name: str, running: Collection[int]) -> ListedSet:
    if found := history(name):
        return ListedSet(name=name, running=sorted(running), **dict(found[0]))
    counts = store.tuned(store.first(name)).counts()
    return ListedSet(name=name, running=sorted(running), version=0, counts=counts)


def show(
    name: str, number: int | None, running: Collection[int], view: store.View = store.tuned
) -> SetDetails:
    found = store.version(name, number)
    recipe, result = found.recipe, view(found)
    feeds = schedule.states(name) if found.number else {}
    notes = Notes(name, recipe, result)
    return SetDetails(
        **dict(_summary(found, result, notes.every())),
        running=sorted(running),
        engine=recipe.engine,
        sources=[
            SourceState(**each.model_dump(exclude={"files", "data"}), feed=feeds.get(each.name))
            for each in recipe.sources
        ],
        policy=notes.policy(),
        edits=[EditLine(**dict(each), selects=each.describe()) for each in recipe.edits],
        overrides=recipe.overrides,
        filters=[dict(each, lines=each.lines()) for each in recipe.filters],
        exceptions=recipe.exceptions,
        local=recipe.local,
        silent_rules={each: result.reasons[each] for each in sorted(result.silent)},
    )
