"""Searches a stored set, and compares its versions."""

import re
from collections.abc import Callable

from appliance.rules import kept_data, store
from appliance.rules.results import (
    ChangedRule,
    FoundRules,
    Reference,
    RuleDetails,
    SetDifference,
)
from appliance.rules.store import View
from appliance.rules.syntax import Rule
from appliance.rules.tuning import OFF, Tuned, drops

_HEX = re.compile(r"\|([0-9A-Fa-f ]+)\|")


def _references(rule: Rule, tuned: Tuned) -> list[Reference]:
    found = []
    for each in rule.values("reference"):
        scheme, _, value = (part.strip() for part in each.partition(","))
        start = "" if "://" in value else tuned.tables.references.get(scheme.lower())
        url = f"{start}{value}"
        found.append(Reference(text=each, url=url if re.match("https?://", url) else None))
    return found


def described(tuned: Tuned, identity: str) -> RuleDetails:
    rule, came = tuned.rules[identity], tuned.shipped[identity]
    is_tuned = (rule.text, rule.enabled) != (came.text, came.enabled)
    gid, sid = map(int, identity.split(":"))
    return RuleDetails(
        gid=gid,
        sid=sid,
        rev=rule.number("rev", 0),
        state=tuned.state(identity),
        reason=tuned.reasons.get(identity, ""),
        refusals=tuned.refusals.get(identity, []),
        message=rule.message,
        category=rule.category,
        classtype=rule.option("classtype"),
        severity=tuned.tables.severity(rule),
        references=_references(rule, tuned),
        file=rule.file,
        line=rule.line,
        text=rule.text,
        source_state=(came.action if came.enabled else OFF) if is_tuned else None,
        source_text=came.text if came.text != rule.text else None,
    )


def _contents(rule: Rule) -> str:
    """What it looks for, with its hex and escapes undone."""

    def plain(found: re.Match[str]) -> str:
        digits = found[1].replace(" ", "")
        return found[0] if len(digits) % 2 else bytes.fromhex(digits).decode("latin-1")

    values = "\n".join([*rule.values("content"), *rule.values("uricontent")])
    return _HEX.sub(plain, re.sub(r"\\(.)", r"\1", values)).lower()


def _test(term: str) -> Callable[[str, Rule], bool]:
    field, _, value = term.partition(":")
    if found := re.fullmatch(r"(?:sid:|(\d{1,10}):)?(\d{1,10})", term, re.ASCII):
        ending = f"{found[1] or ''}:{int(found[2])}"
        words = re.compile(rf"\b{term}\b").search
        return lambda identity, rule: (
            identity == ending
            or (ending[0] == ":" and identity.endswith(ending))
            or (term in rule.text and bool(words(rule.message)))
        )
    if found := re.fullmatch(r"(?:cve[-:, ]?)+(\d{4})-(\d+)", term):
        cve = re.compile(rf"cve[-,_ ]+(cve[-_])?{found[1]}[-_]{found[2]}(?!\d)", re.I).search
        number = found[2]
        return lambda _, rule: number in rule.text and bool(cve(rule.text))
    if field == "msg":
        return lambda _, rule: value in rule.message.lower()
    if field == "content":
        return lambda _, rule: value in _contents(rule)
    encoded = not term.isalnum()  # only such characters are written in hex
    return lambda _, rule: term in rule.text.lower() or (encoded and term in _contents(rule))


def search(
    name: str,
    query: str,
    state: str = "",
    category: str = "",
    offset: int = 0,
    limit: int = 50,
    view: View = store.tuned,
) -> FoundRules:
    """A rule must fit every word. Quotes keep words together."""
    tuned = view(newest := store.version(name))
    found = list(tuned.rules)
    for term in re.findall(r'(?:"[^"]*"|\S)+', query.lower())[:16]:
        fits = _test(term.replace('"', ""))
        found = [each for each in found if fits(each, tuned.rules[each])]
    if state:
        found = [each for each in found if tuned.state(each) == state]
    if category:
        found = [each for each in found if tuned.rules[each].category == category]
    page = found[offset : offset + limit if limit else None]
    rules = [described(tuned, each) for each in page]
    return FoundRules(version=newest.number, total=len(found), rules=rules)


def _blocking_first(texts: dict[str, str], *versions: Tuned) -> dict[str, str]:
    def blocks(identity: str) -> bool:
        return any(identity in each.rules and drops(each.state(identity)) for each in versions)

    return {each: texts[each] for each in sorted(texts, key=blocks, reverse=True)}


def difference(name: str, old: int, new: int, view: View = store.tuned) -> SetDifference:
    pair = [store.version(name, each) for each in (old, new)]
    before, after = map(view, pair)
    had, has = ({e.describe(): e for e in each.recipe.exceptions} for each in pair)
    was, now = (_blocking_first(each.loaded(), before, after) for each in (before, after))
    filters = [{each.text for each in tuned.filters} for tuned in (before, after)]
    return SetDifference(
        name=name,
        old=old,
        new=new,
        added=[described(after, each) for each in now if each not in was],
        removed=[described(before, each) for each in was if each not in now],
        changed=[
            ChangedRule(**dict(described(after, each)), was=described(before, each))
            for each in now
            if was.get(each, now[each]) != now[each]
        ],
        rejected=[
            described(after, each)
            for each in sorted(after.unloaded)
            if each not in before.unloaded or before.reasons[each] != after.reasons[each]
        ],
        data_files=kept_data.changes(pair[0].recipe, pair[1].recipe),
        filters_added=sorted(filters[1] - filters[0]),
        filters_removed=sorted(filters[0] - filters[1]),
        exceptions_added=[each for text, each in has.items() if text not in had],
        exceptions_removed=[each for text, each in had.items() if text not in has],
        notes=store.notes(pair[1]).since(store.notes(pair[0])),
    )
