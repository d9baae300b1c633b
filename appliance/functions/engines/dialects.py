"""Tells which engine a rule was written for, by what only that one understands."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib import import_module

from appliance import supported
from appliance.rules.syntax import Rule

SET_MIN = 50
"""Fewer rules than this are reported one by one, whoever they were written for."""
_SAMPLE = 500
_PLAIN_HEADER = "alert tcp any any -> any any"
_FOREIGN_SHARE, _TYPICAL_SHARE = 0.5, 0.25
"""Of a set's rules. Many are plain enough for every engine, whoever they were written for."""


@dataclass(frozen=True)
class Dialect:
    title: str
    gives_away: Callable[[Rule, list[str]], bool]
    """Takes a rule and its keywords."""
    precedence: int
    """Of two that a rule seems to be in, the higher counts."""
    engine: str | None = None
    """The one that reads it, if Tandem has one."""
    is_typical: Callable[[Rule, list[str]], bool] = lambda *_: False
    """Whether a rule that other engines read too is written in this one's manner."""


@dataclass(frozen=True)
class Mismatch:
    text: str
    """The cause and the cure."""
    loses_most: bool
    """Or else the engine reads most of the rules, though they were not tuned for it."""


@cache
def _known() -> list[Dialect]:
    """Each adapter declares some, in its module `dialect`."""
    modules = (import_module(f"{__package__}.{name}.dialect") for name in supported.ENGINES)
    found = (dialect for module in modules for dialect in module.DIALECTS)
    return sorted(found, key=lambda dialect: -dialect.precedence)


def _of(rule: Rule) -> Dialect | None:
    keywords = rule.keywords
    for each in _known():
        if each.gives_away(rule, keywords):
            return each
    return None


def foreign(rule: Rule, own: Dialect) -> str | None:
    """The title of its dialect, if something gives away that this is not `own`."""
    dialect = _of(rule)
    return None if dialect is None or dialect is own else dialect.title


@lru_cache(maxsize=4096)
def _gives_away(header: str, keyword: str, title: str) -> bool:
    dialect = _of(Rule("", 0, f"{header} ({keyword};)"))
    return dialect is not None and dialect.title == title


def giveaway(rule: Rule, title: str) -> str:
    """What shows that a rule is in the dialect with this title."""
    if _gives_away(rule.header, "sid", title):
        return f"its header, `{rule.header[:60]}`"
    found = (each for each in rule.keywords if _gives_away(_PLAIN_HEADER, each, title))
    return f"`{keyword}`" if (keyword := next(found, "")) else "an option in that form"


def _manner_of(rule: Rule) -> Dialect | None:
    keywords = rule.keywords
    return _of(rule) or next((each for each in _known() if each.is_typical(rule, keywords)), None)


def _other_edition(rules: list[Rule], own: Dialect) -> tuple[Dialect, list[Rule], bool] | None:
    """Their dialect, those that show it, and whether the engine cannot read those."""
    for tell, share in ((_of, _FOREIGN_SHARE), (_manner_of, _TYPICAL_SHARE)):
        found: defaultdict[Dialect | None, list[Rule]] = defaultdict(list)
        for rule in rules:
            found[tell(rule)].append(rule)
        other = max((each for each in _known() if each is not own), key=lambda d: len(found[d]))
        if len(found[other]) > max(share * len(rules), len(found[own])):
            return other, found[other], tell is _of
    return None


def mismatch(statements: list[Rule], engine: str) -> Mismatch | None:
    """If these are a rule set for another engine."""
    own = next(each for each in _known() if each.engine == engine)
    sample = list(filter(_is_rule, statements[:: len(statements) // _SAMPLE + 1]))
    if len(sample) < SET_MIN or not _other_edition(sample, own):
        return None
    rules = list(filter(_is_rule, statements))
    if not (found := _other_edition(rules, own)):
        return None
    other, telling, loses_most = found
    how = f"for {other.title}" if loses_most else f"in the manner of {other.title}"
    cure = f", or `engine: {other.engine}`" if other.engine else f". Tandem has no {other.title}"
    return Mismatch(
        f"{len(telling):,} of these {len(rules):,} rules are written {how}, and the engine is "
        f"{own.title}. The first is {telling[0].file}:{telling[0].line}. Use the edition of these "
        f"rules for {own.title}{cure}",
        loses_most,
    )


def _is_rule(statement: Rule) -> bool:
    return not statement.problem and not statement.is_filter
