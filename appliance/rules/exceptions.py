"""Exceptions: hosts and networks that one rule leaves alone.

A set only records them. functions/engines/excepting.py puts them into effect, since that takes the
values of a step's variables.
"""

import re
from collections.abc import Container, Iterable, Iterator, Mapping
from ipaddress import ip_interface
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from appliance.rules.syntax import Rule

NETWORKS_MAX = 64
"""For one rule. They go into its header, and an engine's lines have an end."""
COMMENT_MAX = 200
COPY_GID_STEP = 1000
"""A copy of a rule has its SID, and its GID plus a multiple of this.
One engine's filters take no GID over 8128. link/worker.h has the same number."""
COPIES_MAX = 8

_WORDS = {"by_src": "from", "by_dst": "to", "by_either": "from or to"}


def _network(text: str) -> str:
    try:
        if "%" in text:
            raise ValueError
        given = ip_interface(text)
    except ValueError:
        raise ValueError(
            f"{text[:50]!r} is not an address or a network. Write it like 192.0.2.7 or "
            "2001:db8::/64"
        ) from None
    if given.ip != given.network.network_address:
        raise ValueError(f"{text} could be the host {given.ip} or all of {given.network}. Give one")
    return str(given.ip if given.network.num_addresses == 1 else given.network)


def _split(value: object) -> object:
    return re.findall(r"[^\s,\[\]]+", value) if isinstance(value, str) else value


def _one_line(text: str) -> str:
    if re.search(r"[\x00-\x1f\x7f-\x9f]", text := " ".join(text.split())):
        raise ValueError("it holds a control character. Delete it")
    return text


class RuleException(BaseModel):
    """The rule neither drops nor alerts on the packets of these hosts."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    gid: int = Field(default=1, ge=0, lt=1 << 32)
    sid: int = Field(ge=1, lt=1 << 32)
    ip: Annotated[
        list[Annotated[str, AfterValidator(_network)]],
        Field(min_length=1, max_length=NETWORKS_MAX, description="Addresses and networks."),
        BeforeValidator(_split),
        AfterValidator(lambda networks: list(dict.fromkeys(networks))),
    ]
    track: Literal["by_src", "by_dst", "by_either"] = Field(
        default="by_either", description="Which end of a packet they must be."
    )
    comment: Annotated[str, Field(max_length=COMMENT_MAX), AfterValidator(_one_line)] = ""

    @property
    def identity(self) -> str:
        return f"{self.gid}:{self.sid}"

    def describe(self) -> str:
        text = f"{self.identity} {_WORDS[self.track]} {', '.join(self.ip)}"
        return f"{text} ({self.comment})" if self.comment else text

    def same_effect(self, other: "RuleException") -> bool:
        return (self.identity, self.track, {*self.ip}) == (other.identity, other.track, {*other.ip})


def by_rule(exceptions: Iterable[RuleException]) -> dict[str, list[RuleException]]:
    found: dict[str, list[RuleException]] = {}
    for each in exceptions:
        found.setdefault(each.identity, []).append(each)
    return found


def within_limit(exceptions: list[RuleException]) -> list[RuleException]:
    for identity, own in by_rule(exceptions).items():
        if len({network for each in own for network in each.ip}) > NETWORKS_MAX:
            raise ValueError(
                f"{identity} may have exceptions for {NETWORKS_MAX} addresses or networks. "
                "Join some into a wider network"
            )
    return exceptions


def original(identity: str) -> str:
    """Of the rule that an alert's `GID:SID` stands for, which may be a copy's."""
    gid, sid = identity.split(":")
    return f"{int(gid) % COPY_GID_STEP}:{sid}"


def owner(gid: int, sid: int, known: Container[str]) -> tuple[int, int]:
    """The GID and SID of the `known` rule that this is a copy of. Or else its own."""
    nearest_first = (gid - number * COPY_GID_STEP for number in range(COPIES_MAX + 1))
    return next((each for each in nearest_first if f"{each}:{sid}" in known), gid), sid


def obstacle(rule: Rule) -> str | None:
    """Why it can have no exception."""
    if rule.action == "pass":
        return "a pass rule already lets packets through"
    if len(rule.header.split()) != 7:
        return "the rule has no addresses in its header"
    return None


def cautions(added: RuleException, rule: Rule) -> Iterator[str]:
    """Where an exception for one end may not do what its author expects."""
    if added.track == "by_either":
        return
    if " => " in rule.header:
        yield (
            f"{added.identity} matches a request and its response. Its source is the client, "
            "although its alerts show the server as the source"
        )
    elif not {"content", "pcre", "flow", "flags"} & {*rule.keywords}:
        yield (
            f"{added.identity} may still match the packets that go the other way. To let whole "
            "connections through, make the exception for either end"
        )


def idle(exceptions: list[RuleException], rules: Mapping[str, Rule]) -> dict[str, list[str]]:
    """The rules whose exceptions can have no effect, under a note that says why."""
    found: dict[str, list[str]] = {}
    for identity in by_rule(exceptions):
        if why := obstacle(rules[identity]) if identity in rules else "the set has no such rule":
            found.setdefault(f"these exceptions are kept, but {why}", []).append(identity)
    return found
