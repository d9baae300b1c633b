"""Applies a recipe to the rules of its sources. Nothing here touches the host."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import regex

from appliance.core.errors import BadInputError
from appliance.core.text import first_few
from appliance.rules import exceptions, flowbits, screening, syntax
from appliance.rules.filters import Filter, Suppression, Threshold
from appliance.rules.patterns import too_slow
from appliance.rules.recipe import Choice, Edit, Recipe, Source, Tool
from appliance.rules.results import Refusal, RuleCounts
from appliance.rules.selection import Selection
from appliance.rules.syntax import Rejection, Rule
from appliance.rules.tables import Tables
from appliance.rules.tuning_files import acting

LOCAL, FILTERS = "local", "filters"
"""In the place of a file's name."""
NAMED = 5
"""How many rules a note names."""

OFF, SILENT, REJECTED = "off", "silent", "rejected"
"""The states of a rule that are not its action."""
SWITCHED_OFF = (OFF, SILENT)

_NEVER_DROP = "these rules never alert, so they are not made to drop"


@dataclass
class Effect:
    """What one line of the policy has done."""

    selected: int = 0
    passed_over: list[str] = field(default_factory=list)
    """The rules that it would have made alert or drop, but that were off."""
    woken: list[str] = field(default_factory=list)
    """Those that an earlier line had turned off, and that it has turned on."""


@dataclass
class Tuned:
    rules: dict[str, Rule]
    """Those that are off too, by identity."""
    tables: Tables
    shipped: dict[str, Rule]
    """The same, as they came."""
    selection: Selection
    """Of those."""
    filters: list[Rule] = field(default_factory=list)
    rejected: list[Rejection] = field(default_factory=list)
    reasons: dict[str, str] = field(default_factory=dict)
    """Why a rule is not as it came."""
    silent: set[str] = field(default_factory=set)
    noticed: dict[str, set[str]] = field(default_factory=dict)
    """The subjects of each note. rules/notes.py adds those that take longer to find."""
    effects: dict[int, Effect] = field(default_factory=dict)
    """By the line's number, from 1."""
    turned_off: dict[str, int] = field(default_factory=dict)
    """The last `off` line that selects each rule."""
    idle_edits: set[int] = field(default_factory=set)
    """The numbers of those that change no rule."""
    thresholds: dict[str, list[Threshold]] = field(default_factory=dict)
    """Those of the recipe that are for each rule. The last one holds."""
    data: str = ""
    """It differs whenever the sources' data files do, and is empty if they have none."""
    refusals: dict[str, list[Refusal]] = field(default_factory=dict)
    """What engines have said against each rule. rules/rejections.py fills in this and the next."""
    unloaded: set[str] = field(default_factory=set)
    """The rules that no engine which is to run the set takes."""

    @property
    def notes(self) -> list[str]:
        return [note for text, found in self.noticed.items() for note in noted(text, found)]

    def state(self, identity: str) -> str:
        """`off`, `silent`, `rejected` or its action."""
        if identity in self.unloaded:
            return REJECTED
        rule = self.rules[identity]
        return SILENT if identity in self.silent else rule.action if rule.enabled else OFF

    def fires(self, identity: str) -> bool:
        return self.state(identity) not in (OFF, SILENT, REJECTED)

    def loaded(self) -> dict[str, str]:
        """The text of each rule that is on, unless the engines reject it."""
        rules = self.rules.items()
        return {each: r.text for each, r in rules if r.enabled and each not in self.unloaded}

    def counts(self) -> RuleCounts:
        states = Counter(map(self.state, self.rules))
        return RuleCounts(
            enabled=len(self.rules) - states[OFF] - states[SILENT] - states[REJECTED],
            disabled=states[OFF] + states[SILENT],
            drop=sum(n for state, n in states.items() if drops(state)),
            silent=states[SILENT],
        )

    def note(self, text: str, subjects: Iterable[str]) -> None:
        if found := set(subjects):
            self.noticed.setdefault(text, set()).update(found)


def noted(text: str, subjects: Iterable[str]) -> list[str]:
    found = sorted(subjects)
    return [f"{text}: {first_few(found, NAMED)}"] if found else []


def drops(action: str) -> bool:
    return action != REJECTED and action.startswith(("drop", "reject", "sdrop", "block"))


def _gather(statements: Iterable[Rule], tables: Tables, sources: list[Source]) -> Tuned:
    rules, filters, rejected = [], [], []
    for each in statements:
        if each.is_filter and not each.problem:
            filters.append(each)
        elif each.problem or not each.identity:
            rejected.append(each.rejection(each.problem or "it has no SID. Add `sid:N;`"))
        else:
            rules.append(each)
    kept, twins = screening.one_of_each(
        rules, lambda rule: (rule.enabled, rule.file == LOCAL, rule.number("rev", 0))
    )
    shipped = {str(rule.identity): rule for rule in kept}
    selection = Selection(shipped, tables, sources)
    return Tuned(dict(shipped), tables, shipped, selection, filters, rejected + twins)


def _acting(rule: Rule, action: str) -> Rule:
    """A rule that never alerts is never made to drop, since nobody would know why."""
    if action == "off":
        return replace(rule, enabled=False)
    keeps = action == "on" or rule.action == "pass" or rule.is_silent
    if not keeps and (action == "alert" or not drops(rule.action)):
        rule = rule.with_action(action)
    return replace(rule, enabled=True)


def _wakes(choice: Choice, shipped: Rule) -> bool:
    if choice.among == "all" or choice.action == "on":
        return True
    return choice.among != "on" and shipped.enabled


def _selected(tuned: Tuned, line: Choice | Edit) -> set[str]:
    """A tool's line sees what earlier ones have done, and leaves alone what the tool ignores."""
    if not line.tool:
        return tuned.selection.of(line)
    found = tuned.selection.of(line, tuned.rules)
    if isinstance(line, Edit):
        found = {each for each in found if acting.reaches(line, each)}
    elif line.action == "off":
        return found
    ignored = found & tuned.selection.terms.ignored(line.tool)
    if isinstance(line, Choice) and (line.action == "on" or line.among == "all"):
        text = (
            f"{line.origin}: {line.tool.label} ignores the files of these rules, so they are "
            "unchanged"
        )
        tuned.note(text, ignored)
    return found - ignored


def _choose(tuned: Tuned, number: int, choice: Choice, chosen: set[str]) -> None:
    reason = f"{choice.origin or 'policy'}: {choice.describe()}"
    effect = tuned.effects[number] = Effect(selected=len(chosen))
    turns_off = choice.action == "off"
    if turns_off:
        tuned.turned_off |= dict.fromkeys(chosen, number)
    for identity in chosen:
        rule = tuned.rules[identity]
        if choice.tool:
            tuned.rules[identity] = acting.acted(rule, choice.action, choice.tool)
        elif rule.enabled or _wakes(choice, tuned.shipped[identity]):
            tuned.rules[identity] = _acting(rule, choice.action)
        is_on = tuned.rules[identity].enabled
        if rule.enabled or is_on or (turns_off and _wakes(choice, tuned.shipped[identity])):
            tuned.reasons[identity] = reason
            if is_on and not rule.enabled and identity in tuned.turned_off:
                effect.woken.append(identity)
        elif not turns_off:
            effect.passed_over.append(identity)


def _rewritten(rule: Rule, edit: Edit, selection: Selection) -> str | None:
    try:
        if edit.tool:
            return acting.rewritten(rule, edit, selection.patience(edit.find))
        for text in rule.spellings:
            new = regex.sub(edit.find, edit.replace, text, timeout=selection.patience(edit.find))
            if new != text:
                return new
    except TimeoutError:
        raise too_slow(edit.find) from None
    except (regex.error, IndexError) as error:
        raise BadInputError(f"the replacement {edit.replace!r} is wrong: {error}") from None
    return None


def _is_quiet(rule: Rule, earlier: Rule) -> bool:
    return rule.is_silent or earlier.action == "pass"


def _edit(tuned: Tuned, edit: Edit, selection: Selection) -> bool:
    """False if it changes no rule."""
    edited, broken = False, []
    for identity in _selected(tuned, edit):
        rule = tuned.rules[identity]
        if (text := _rewritten(rule, edit, selection)) is None:
            continue
        edited, enabled = True, not text.lstrip().startswith("#")
        enabled &= rule.enabled or bool(edit.tool)
        line = " ".join(text.lstrip("# ").split("\n")) or "?"
        changed = syntax.parse(line, rule.file, rule.line, enabled)
        if changed.problem or changed.identity != identity:
            broken.append(identity)
            continue
        if not edit.tool and drops(changed.action) and _is_quiet(changed, rule):
            changed = changed.with_action(rule.action)
        tuned.rules[identity] = changed
        tuned.reasons[identity] = f"edited by {edit.origin or 'a pattern'}"
    tuned.note("an edit would break these rules, so they are left as they were", broken)
    return edited


def _edit_as(tuned: Tuned, recipe: Recipe, tool: Tool | None) -> None:
    for number, each in enumerate(recipe.edits, 1):
        if each.tool is tool and not _edit(tuned, each, tuned.selection):
            tuned.idle_edits.add(number)


def _spare_quiet(tuned: Tuned) -> None:
    """The tools make rules drop that pass or that never alert. That is undone."""
    for identity, rule in tuned.rules.items():
        came = tuned.shipped[identity]
        if rule is came or not drops(rule.action) or drops(came.action):
            continue
        if _is_quiet(rule, came):
            tuned.rules[identity] = rule.with_action(came.action)
            tuned.note(_NEVER_DROP, [identity] if rule.enabled else [])


def _follow_policy(tuned: Tuned, recipe: Recipe) -> None:
    """Imported lines come first, with each tool's edits where the tool has them."""
    lines = list(enumerate(recipe.policy, 1))
    imported = max((number for number, each in lines if each.origin or each.tool), default=0)
    _edit_as(tuned, recipe, Tool.PULLEDPORK)
    for number, choice in lines[:imported]:
        _choose(tuned, number, choice, _selected(tuned, choice))
    _edit_as(tuned, recipe, Tool.SURICATA_UPDATE)
    _spare_quiet(tuned)
    for number, choice in lines[imported:]:
        _choose(tuned, number, choice, _selected(tuned, choice))


def _resolve_bits(tuned: Tuned, recipe: Recipe) -> None:
    lines: list[Choice | Edit] = [*recipe.policy, *recipe.edits]
    tools = {each.tool for each in lines if each.tool}
    ignored = set[str]().union(*map(tuned.selection.terms.ignored, tools))
    usable = {i: rule for i, rule in tuned.rules.items() if rule.enabled or i not in ignored}
    needed, orphans = flowbits.resolve(usable)
    for identity, (bit, user) in needed.items():
        tuned.rules[identity] = flowbits.silenced(tuned.rules[identity])
        tuned.reasons[identity] = f"it is off, but {user} needs its flowbit {bit}"
    tuned.silent = set(needed)
    tuned.note(
        "these rules are off, but run silently because other rules need their flowbits", needed
    )
    tuned.note("no rule in this set sets these flowbits, which its rules check", orphans)


def _for_each_rule(tuned: Tuned, recipe: Recipe) -> list[tuple[int, Filter]]:
    """With their numbers, and a pattern's for each rule that it fits. The last threshold holds."""
    found: dict[object, tuple[int, Filter]] = {}
    for number, given in enumerate(recipe.filters, 1):
        made = [given]
        if given.pattern is not None:
            fits = tuned.selection.terms.of([f"re:{given.pattern}"], tuned.rules)
            made = [given.for_rule(each) for each in sorted(filter(tuned.fires, fits))]
            tuned.note("these filters match no rule that is on", [] if made else [given.identity])
        for each in made:
            found[each.identity if isinstance(each, Threshold) else each] = (number, each)
            if isinstance(given, Threshold):
                tuned.thresholds.setdefault(each.identity, []).append(given)
    return list(found.values())


def _add_filters(tuned: Tuned, recipe: Recipe) -> None:
    filters = _for_each_rule(tuned, recipe)
    for number, each in filters:
        tuned.filters += (Rule(FILTERS, number, line) for line in each.lines())
        if isinstance(each, Threshold) and (rule := tuned.rules.get(each.identity)):
            others = [option for option in rule.options if option[0] != "threshold"]
            tuned.rules[each.identity] = rule.with_options(others)  # an engine may allow only one
    hidden = {each.identity for _, each in filters if isinstance(each, Suppression)}
    for gid in [each.removesuffix("0") for each in hidden if each.endswith(":0")]:
        hidden |= {each for each in tuned.rules if gid == "0:" or each.startswith(gid)}
    tuned.note(
        "these rules are suppressed but still drop, with no alert. To let a host through, use "
        "`tandem rules except SET SID --ip ADDRESS`. Or set them to alert or off",
        (each for each in hidden if each in tuned.rules and drops(tuned.state(each))),
    )


def tune(recipe: Recipe, statements: Iterable[Rule], tables: Tables) -> Tuned:
    """The policy, then the edits, then the overrides, then whatever flowbits need."""
    tuned = _gather(
        [*statements, *syntax.read(recipe.local.encode(), LOCAL)], tables, recipe.sources
    )
    shipped = tuned.shipped
    data = (each.data.model_dump_json(exclude_defaults=True) for each in recipe.sources)
    tuned.data = "".join(each for each in data if each != "{}")
    _follow_policy(tuned, recipe)
    _edit_as(tuned, recipe, None)
    for identity in recipe.overrides.keys() & tuned.rules.keys():
        tuned.rules[identity] = _acting(tuned.rules[identity], recipe.overrides[identity])
        tuned.reasons[identity] = "override"
    tuned.note(
        "these overrides are kept, but name no rule", recipe.overrides.keys() - shipped.keys()
    )
    dropping = (each for each, action in recipe.overrides.items() if action == "drop")
    tuned.note(
        _NEVER_DROP,
        (each for each in dropping if each in shipped and not drops(tuned.state(each))),
    )
    _resolve_bits(tuned, recipe)
    _add_filters(tuned, recipe)
    for text, subjects in exceptions.idle(recipe.exceptions, tuned.rules).items():
        tuned.note(text, subjects)
    return tuned
