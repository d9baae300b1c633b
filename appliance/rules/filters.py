"""Suppressions and thresholds, as threshold.conf writes them for either engine."""

import re
from itertools import accumulate
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from appliance.core.complaints import first_fault
from appliance.core.networks import parse_network
from appliance.rules.patterns import Pattern

Number = Annotated[int, Field(ge=0, lt=1 << 32)]
Count = Annotated[int, Field(ge=1, lt=1 << 32)]
Track = Literal["by_src", "by_dst", "by_rule", "by_both", "by_flow"]


def _check_address(item: str) -> None:
    if not re.fullmatch(r"!?\$\w+|any", item, re.ASCII):
        try:
            parse_network(item.removeprefix("!"))
        except ValueError:
            raise ValueError(f"{item[:50]!r} is not an address, a network or $VARIABLE") from None


def _addresses(text: str) -> str:
    """Lists within a list are merged into it, unless one is negated."""
    if apart := re.search(r"[\w.:]+\s+[\w$]+", text):
        raise ValueError(f"{apart[0][:50]!r} is not an address. Put commas between addresses")
    text = re.sub(r",+(?=[],])", "", "".join(text.split()))
    text = re.sub(r"(?<![\w$])any\b", "any", text, flags=re.I)
    items = [re.sub(r"^(!?\[)+", "", each).rstrip("]") for each in text.split(",")]
    for item in items:
        _check_address(item)
    depths = list(accumulate((each == "[") - (each == "]") for each in text))
    if depths[-1] or min(depths) < 0:
        raise ValueError("its brackets do not pair up")
    if "![" in text:
        is_enclosed = 0 not in depths[text.index("[") : -1] and text.startswith(("[", "!["))
        return text if is_enclosed else f"[{text}]"
    return items[0] if len(items) == 1 else f"[{','.join(items)}]"


Addresses = Annotated[str, Field(max_length=8000), AfterValidator(_addresses)]


class _Filter(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    gid: Number = 1
    sid: Number = Field(description="0 stands for every rule.")
    pattern: Pattern | None = Field(
        default=None, description="In place of `gid` and `sid`: each rule whose text it matches."
    )

    @property
    def identity(self) -> str:
        return f"{self.gid}:{self.sid}" if self.pattern is None else f're:"{self.pattern}"'

    @property
    def _subject(self) -> str:
        return f"gen_id {self.gid}, sig_id {self.sid}" if self.pattern is None else self.identity

    def for_rule(self, identity: str) -> Self:
        gid, sid = map(int, identity.split(":"))
        return self.model_copy(update={"gid": gid, "sid": sid, "pattern": None})


class Suppression(_Filter):
    """Hides a rule's alerts: all, or those of some addresses."""

    kind: Literal["suppress"] = "suppress"
    track: Literal["by_src", "by_dst", "by_either"] = "by_either"
    ip: Addresses | None = None

    def lines(self) -> list[str]:
        if self.ip is None:
            return [f"suppress {self._subject}"]
        tracks = ["by_src", "by_dst"] if self.track == "by_either" else [self.track]
        return [f"suppress {self._subject}, track {track}, ip {self.ip}" for track in tracks]


class Threshold(_Filter):
    """Limits how often a rule alerts. It replaces the rule's own threshold."""

    kind: Literal["threshold"] = "threshold"
    type: Literal["limit", "threshold", "both"] = "limit"
    track: Track = "by_src"
    count: Count | Literal[-1] = Field(description="-1 is for no limit.")
    seconds: Number

    def lines(self) -> list[str]:
        if self.count == -1:  # not every engine has a word for it
            return [
                f"event_filter {self._subject}, type threshold, track by_src, count 1, seconds 1"
            ]
        return [
            f"event_filter {self._subject}, type {self.type}, track {self.track}, "
            f"count {self.count}, seconds {self.seconds}"
        ]


class RateFilter(_Filter):
    """Changes a rule's action while it matches too often."""

    kind: Literal["rate_filter"] = "rate_filter"
    track: Track
    count: Count
    seconds: Number
    new_action: Literal["alert", "drop", "pass", "reject", "log", "sdrop"]
    timeout: Number
    apply_to: Addresses | None = Field(default=None, description="Not every engine has this.")

    def lines(self) -> list[str]:
        return [
            f"rate_filter {self._subject}, track {self.track}, count {self.count}, "
            f"seconds {self.seconds}, new_action {self.new_action}, timeout {self.timeout}"
            + (f", apply_to {self.apply_to}" if self.apply_to else "")
        ]


Filter = Suppression | Threshold | RateFilter

_KINDS: dict[str, type[Filter]] = {
    "suppress": Suppression,
    "threshold": Threshold,
    "event_filter": Threshold,
    "rate_filter": RateFilter,
}
_START = re.compile(rf"({'|'.join(_KINDS)})(?: |$|(?=gen_id))(.*)", re.I)
_NAMES = "gen_id|sig_id|gid|sid|type|track|count|seconds|new_action|timeout|ip|apply_to"
# A name needs no space after it, and a list of addresses no brackets around it.
_FIELD = re.compile(
    rf"(ip|apply_to) ?(.*?)(?=(?:,|(?<=\])) ?(?:{_NAMES})|,?$)|({_NAMES}|\w+(?= )) ?([^,]*)", re.I
)
_BY_PATTERN = re.compile(r'(\w+)\s+re:(?:"(.*)"|([^,]*))(.*)')


def _fields(text: str) -> dict[str, str]:
    if _FIELD.sub("", text).strip(", "):
        raise ValueError("write a filter's settings as `NAME VALUE`, with commas between them")
    found = _FIELD.findall(text)
    fields = {(a or name).lower(): (ips or value.lower()).strip() for a, ips, name, value in found}
    fields = {{"gen_id": "gid", "sig_id": "sid"}.get(name, name): v for name, v in fields.items()}
    if len(fields) < len(found):
        raise ValueError("it gives a setting twice. Put several addresses in brackets, like [A,B]")
    return fields


def parse(line: str, patterns: bool = False) -> Filter:
    """Raises ValueError, with the cause. No engine reads `patterns`, which are `re:PATTERN`."""
    subject = {}
    if patterns and (by_pattern := _BY_PATTERN.fullmatch(line.strip())):
        word, quoted, bare, rest = by_pattern.groups()
        if not (pattern := quoted or bare):
            raise ValueError("`re:` needs a pattern")
        line, subject = f"{word} sig_id 0{rest}", {"pattern": pattern}
    if not (start := _START.fullmatch(" ".join(line.split()))):
        raise ValueError(f"a filter starts with one of {', '.join(_KINDS)}")
    kind, fields = _KINDS[start[1].lower()], _fields(start[2])
    if "pattern" in fields:
        raise ValueError("a filter has no setting `pattern`")
    if kind is Suppression and "track" in fields and "ip" not in fields:
        raise ValueError("`track` needs `ip`. Without both, every alert of the rule is hidden")
    if fields.get("type") == "backoff":
        raise ValueError(
            "`backoff` works only in a rule's own `threshold` option. Add that to the rule with a "
            "modify.conf"
        )
    try:
        return kind.model_validate({k: -1 if v == "-1" else v for k, v in fields.items()} | subject)
    except ValidationError as error:
        raise ValueError(": ".join(first_fault(error))) from None
