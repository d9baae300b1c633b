"""Tells which engine a rule was written for, by what only that one understands."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib import import_module

from appliance import supported
from appliance.rules.syntax import Rule


@dataclass(frozen=True)
class Dialect:
    title: str
    gives_away: Callable[[Rule], bool]
    precedence: int
    """Of two that a rule seems to be in, the higher counts."""


@cache
def _known() -> list[Dialect]:
    """Each adapter declares some, in its module `dialect`."""
    modules = (import_module(f"{__package__}.{name}.dialect") for name in supported.ENGINES)
    found = (dialect for module in modules for dialect in module.DIALECTS)
    return sorted(found, key=lambda dialect: -dialect.precedence)


def foreign(rule: Rule, own: Dialect) -> str | None:
    """The title of its dialect, if something gives away that this is not `own`."""
    dialect = next((each for each in _known() if each.gives_away(rule)), own)
    return None if dialect is own else dialect.title
