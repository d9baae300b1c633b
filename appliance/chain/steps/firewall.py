import hashlib
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, Field

from appliance.chain import (
    cut_off,
    entries,
    first_release,
    groups,
    hidden_rules,
    matching,
    openings,
)
from appliance.chain.fields import ANY_CASE, ONE_OR_MANY, Location
from appliance.chain.steps.base import (
    WAITING_MBUFS,
    FrontFile,
    ListUse,
    Selective,
    group_files,
    groups_named,
)
from appliance.chain.steps.hop import Headers, Hop
from appliance.chain.steps.status import Count, FirewallHits, Metric, Sample, StepStatus, counts

if TYPE_CHECKING:
    from appliance.chain.chainfile import ChainFile
    from appliance.chain.model import Chain

FIREWALL_RULES_MAX = 5_000
LINE_MAX = 300
RULES_SHOWN = 10
"""In a status, and in the warnings about hidden rules."""
RULES_METERED = 500
"""Each of these has a series of its own. Later rules share one for each range."""
METERED_RANGE = 100

_HITS = Metric("firewall_hits_total", "Decisions of a firewall's rules", ("rule",))
_NEIGHBOUR_DISCOVERY = (135, 136)


def _rule(text: str) -> str:
    matching.parse_rule(text)
    return text


def _line(rule: str) -> str:
    """As records and traces quote it."""
    line = matching.split_comment(rule)[0]
    return line if len(line) <= LINE_MAX else line[: LINE_MAX - 3] + "..."


def _ids(meanings: list[str]) -> list[int]:
    """A number for each, which stays the same wherever an edit moves it."""
    seen: Counter[str] = Counter()
    found = []
    for meaning in meanings:
        seen[meaning] += 1
        digest = hashlib.sha256(f"{seen[meaning]} {meaning}".encode()).digest()
        found.append(int.from_bytes(digest[:7]))
    return found


class FirewallStatus(StepStatus):
    METRICS = (_HITS,)

    kind: Literal["firewall"]
    rule_hits: list[Count]
    default_hits: Count
    fragments_waiting: Count = 0
    rejects_sent: Count = 0
    rejects_limited: Count = 0
    rule_comments: dict[str, str] = Field(default={}, description="By the rule's number, from 1.")

    def _busiest(self) -> dict[int, int]:
        """The hits of the rules that have most, in the rules' order."""
        hits = Counter({number: n for number, n in enumerate(self.rule_hits, 1) if n})
        return dict(sorted(hits.most_common(RULES_SHOWN)))

    def line(self) -> str:
        busiest = self._busiest()
        hits = {f"by rule {number}": count for number, count in busiest.items()} | {
            "by other rules": sum(self.rule_hits) - sum(busiest.values()),
            "by default": self.default_hits,
        }
        rejects = self.listed_if_any("rejects_sent", "rejects_limited")
        return f"firewall; decisions: {counts(hits)}{rejects}"

    def details(self) -> Iterator[tuple[str, str]]:
        for number, count in self._busiest().items():
            if comment := self.rule_comments.get(str(number)):
                yield f"rule {number}", f"{count:,} decided: {comment}"

    def samples(self) -> Iterator[Sample]:
        hits = self.rule_hits[:FIREWALL_RULES_MAX]
        for number, count in enumerate(hits[:RULES_METERED], 1):
            yield _HITS, (str(number),), count
        for start in range(RULES_METERED, len(hits), METERED_RANGE):
            end = start + METERED_RANGE
            yield _HITS, (f"{start + 1}-{end}",), sum(hits[start:end])
        yield _HITS, ("default",), self.default_hits


class Firewall(Selective):
    """Allows, denies or rejects new flows. The first rule that matches decides."""

    STATUS = FirewallStatus
    WEB_UI_MAY_USE = True
    FOLDED: ClassVar = {
        "Limit it to some traffic": "match mark",
    }

    default: Annotated[matching.Action, ANY_CASE] = Field(
        default="allow", title="Default action", description="For flows that no rule matches."
    )
    rules: Annotated[list[Annotated[str, AfterValidator(_rule)]], ONE_OR_MANY] = Field(
        default=[],
        max_length=FIREWALL_RULES_MAX,
        description="Such as `deny tcp from any to any port 23 comment no telnet`. "
        "`@NAME` stands for a stored list of addresses or ports, as in `deny ip to @bad`.",
    )

    def _entries(self, chain: "Chain") -> tuple[entries.Entry, ...]:
        return entries.of_rules(self.rules, chain.home_net)

    def front_config(self, chain: "Chain") -> dict[str, Any]:
        """It has no comments, so a change to one leaves the front end's step as it is."""
        found = self._entries(chain)
        actions = [self.default, *(entry.rule.action for entry in found)]
        meanings = [self.default, *(f"{entry.rule.action} {entry.words()}" for entry in found)]
        return super().front_config(chain) | {
            "allow": [action == "allow" for action in actions],
            "reject": [number for number, action in enumerate(actions) if action == "reject"],
            "logged": [number for number, entry in enumerate(found, 1) if entry.rule.log],
            "ids": _ids(meanings),
            "entries": entries.lines(found),
            "lines": [f"default: {self.default}", *map(_line, self.rules)],
        }

    def lists_used(self) -> Iterator[ListUse]:
        yield from super().lists_used()
        yield from groups_named("rules", self.rules, matching.parse_rule)

    def _rule_groups(self, chain: "Chain") -> list[groups.Use]:
        return list(entries.group_uses(self._entries(chain), "rules"))

    def group_uses(self, chain: "Chain") -> list[groups.Use]:
        return super().group_uses(chain) + self._rule_groups(chain)

    def front_files(self, file: "ChainFile") -> dict[str, FrontFile]:
        own = group_files("rule_groups", file, self._rule_groups(file.chain))
        return super().front_files(file) | own

    def for_first_release(self, chain: "Chain", config: dict[str, Any]) -> dict[str, Any]:
        if config["reject"]:
            raise first_release.TooNewError("reject")
        if config["logged"]:
            raise first_release.TooNewError("log")
        newer = ("reject", "logged", "ids", "lines")
        known = {key: value for key, value in config.items() if key not in newer}
        objects = first_release.objects(self._entries(chain))
        return super().for_first_release(chain, known) | {"entries": objects}

    def check(self, chain: "Chain") -> None:
        super().check(chain)
        self._entries(chain)

    def _hidden(self, chain: "Chain") -> Iterator[tuple[Location, str]]:
        found = self._entries(chain)
        hidden = list(hidden_rules.find([entry.traffic for entry in found]))
        for index, earlier in hidden[:RULES_SHOWN]:
            same = found[index].rule.action == found[earlier].rule.action
            cure = "Remove it" if same else f"Put it before rule {earlier + 1}, or remove it"
            cause = f"rule {earlier + 1} comes first and matches all that it does"
            yield ("rules", index), f"rule {index + 1} never decides, because {cause}. {cure}"
        if len(hidden) > RULES_SHOWN:
            yield ("rules",), f"earlier rules shadow {len(hidden) - RULES_SHOWN:,} more"

    def _ways_round(self, chain: "Chain") -> Iterator[tuple[Location, str]]:
        ends_closed = any(
            entry.rule.action != "allow" and entry.traffic.covers(entries.ALL_IP)
            for entry in self._entries(chain)[-1:]
        )
        if self.default == "allow" and not ends_closed:
            return
        closing = "its last rule" if self.default == "allow" else f"`default: {self.default}`"
        risk = f"bypasses this firewall, in spite of {closing}"
        if self.match:
            cure = "Remove `match`, and add `allow` rules for what should pass"
            yield ("match",), f"traffic that does not fit `match` {risk}. {cure}"
        if self.mark:
            cure = "Add a firewall without `mark`, unless those are meant to pass"
            yield ("mark",), f"every flow without the mark {self.mark} {risk}. {cure}"

    def _logs_in_vain(self, chain: "Chain") -> Iterator[tuple[Location, str]]:
        rules = enumerate(entry.rule for entry in self._entries(chain))
        dropping = [index for index, rule in rules if rule.log and rule.action != "allow"]
        if dropping and not chain.drop_log:
            risk = "what a rule drops is logged only by the drop log, which is off"
            yield ("rules", dropping[0]), f"{risk}. Remove `drop_log: off`"

    def warnings(self, chain: "Chain") -> Iterator[tuple[Location, str]]:
        yield from super().warnings(chain)
        yield from self._ways_round(chain)
        yield from self._hidden(chain)
        yield from self._logs_in_vain(chain)

    def list_warnings(self, file: "ChainFile") -> Iterator[tuple[Location, str]]:
        yield from super().list_warnings(file)
        for index, risk in islice(cut_off.find(file, self._entries(file.chain)), RULES_SHOWN):
            yield ("rules", index), risk

    def shown(self) -> dict[str, Any]:
        comments = enumerate((matching.split_comment(rule)[1] for rule in self.rules), 1)
        return super().shown() | {"rule_comments": {str(n): text for n, text in comments if text}}

    def outline(self) -> list[str]:
        """Without the comments, which a configuration's own language might take for more."""
        rules = (f"{n}. {matching.split_comment(rule)[0]}" for n, rule in enumerate(self.rules, 1))
        return [f"firewall, default {self.default}", *rules]

    def rule_line(self, rule: int | str) -> str | None:
        if isinstance(rule, int):
            return self.rules[rule - 1] if 1 <= rule <= len(self.rules) else None
        return f"default: {self.default}"

    def hits(self, number: int, status: StepStatus) -> FirewallHits | None:
        if not isinstance(status, FirewallStatus) or len(status.rule_hits) != len(self.rules):
            return None
        return FirewallHits(
            step=number,
            rules=self.rules,
            hits=status.rule_hits,
            default=self.default,
            default_hits=status.default_hits,
        )

    def explain(self, hop: Hop, headers: Headers, passed: bool) -> Iterator[str]:
        if hop.rule == "default":
            yield f"no rule matches, and the default is {self.default}"
        elif hop.rule:
            yield f"rule {hop.rule}: {self.rule_line(hop.rule)}"
        elif passed and (headers.proto is None or headers.icmp_type in _NEIGHBOUR_DISCOVERY):
            yield "ARP and neighbour discovery need no rule"
        elif passed:
            yield "its flow has been allowed already"

    def _stops_anything(self) -> bool:
        actions = (matching.parse_rule(rule).action for rule in self.rules)
        return self.default != "allow" or any(action != "allow" for action in actions)

    def cuts(self, was: Self | None, restarts: bool) -> Iterator[str]:
        if self._stops_anything():
            yield "open connections are judged again, and those that it denies or rejects end"

    def judge(self, file: "ChainFile") -> openings.Judge | None:
        found = self._entries(file.chain)
        find = openings.first_match(found, file)

        def stopping_rule(opening: openings.Opening) -> str | None:
            if (index := find(opening)) is None:
                return None if self.default == "allow" else f"default: {self.default}"
            allows = found[index].rule.action == "allow"
            return None if allows else f"rule {index + 1}: {_line(self.rules[index])}"

        return stopping_rule if self._stops_anything() else None

    def needs_both_directions(self) -> bool:
        return True

    def mbufs(self, shards: int) -> int:
        return WAITING_MBUFS
