"""What a profiled worker has measured of its rules."""

import re
from itertools import groupby
from typing import Annotated

from pydantic import AfterValidator, Field

from appliance.core.models import Model

_HEX = re.compile(r"\|((?:[0-9A-Fa-f]{2} ?)+)\|")
_PLAIN = frozenset(range(0x20, 0x7F)) - frozenset(b'";\\|')


def _with_less_hex(content: str) -> str:
    """The engines write even spaces in hex."""

    def respelt(found: re.Match[str]) -> str:
        runs = groupby(bytes.fromhex(found[1]), _PLAIN.__contains__)
        return "".join(
            bytes(run).decode() if is_plain else f"|{bytes(run).hex(' ').upper()}|"
            for is_plain, run in runs
        )

    return _HEX.sub(respelt, content)


class FastPattern(Model):
    """The content that the engine searches for first. A rule is checked where that is found."""

    content: Annotated[str, AfterValidator(_with_less_hex)] = Field(description="In rule syntax.")
    buffer: str = Field(description="Where it is searched for, by the engine's own name.")
    negated: bool


class RuleProfile(Model):
    gid: int
    sid: int
    checks: int = Field(description="How often the engine evaluated its options.")
    seconds: float = Field(description="The time that those checks took.")
    fast_pattern: FastPattern | None = None


class Profile(Model):
    engine_seconds: float
    """All of its work on packets: flows, streams, parsers, the search and the rules."""
    checks_seconds: float
    """The part of that which went into checking rules."""
    rules: list[RuleProfile]
    """Those that were checked."""
    notes: tuple[str, ...] = ()
    """On how far its times can be trusted."""
