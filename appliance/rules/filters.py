"""Suppressions and thresholds, as threshold.conf writes them for either engine."""

import re
from ipaddress import ip_network
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

Number = Annotated[int, Field(ge=0, lt=1 << 32)]
Count = Annotated[int, Field(ge=1, lt=1 << 31)]


def _addresses(text: str) -> str:
    text = "".join(text.split())
    items = text.removeprefix("[").removesuffix("]").split(",")
    for item in items:
        if not re.fullmatch(r"!?\$\w+", item, re.ASCII):
            try:
                if "%" in item:
                    raise ValueError
                ip_network(item.removeprefix("!"), strict=False)
            except ValueError:
                raise ValueError(f"{item[:50]!r} is no address, network or $VARIABLE") from None
    return items[0] if len(items) == 1 else f"[{','.join(items)}]"


class _Filter(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    gid: Number = 1
    sid: Number = Field(description="0 stands for every rule.")

    @property
    def identity(self) -> str:
        return f"{self.gid}:{self.sid}"

    @property
    def _subject(self) -> str:
        return f"gen_id {self.gid}, sig_id {self.sid}"


class Suppression(_Filter):
    """Hides a rule's alerts: all, or those of some addresses."""

    kind: Literal["suppress"] = "suppress"
    track: Literal["by_src", "by_dst", "by_either"] = "by_either"
    ip: Annotated[str, Field(max_length=4000), AfterValidator(_addresses)] | None = None

    def lines(self) -> list[str]:
        if self.ip is None:
            return [f"suppress {self._subject}"]
        tracks = ["by_src", "by_dst"] if self.track == "by_either" else [self.track]
        return [f"suppress {self._subject}, track {track}, ip {self.ip}" for track in tracks]


class Threshold(_Filter):
    """Limits how often a rule alerts. It replaces the rule's own threshold."""

    kind: Literal["threshold"] = "threshold"
    type: Literal["limit", "threshold", "both"] = "limit"
    track: Literal["by_src", "by_dst", "by_rule", "by_both"] = "by_src"
    count: Count | Literal[-1] = Field(description="-1 is for no limit.")
    seconds: Count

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
    track: Literal["by_src", "by_dst", "by_rule", "by_both"]
    count: Count
    seconds: Number
    new_action: Literal["alert", "drop", "pass", "reject"]
    timeout: Number

    def lines(self) -> list[str]:
        return [
            f"rate_filter {self._subject}, track {self.track}, count {self.count}, "
            f"seconds {self.seconds}, new_action {self.new_action}, timeout {self.timeout}"
        ]


Filter = Suppression | Threshold | RateFilter

_KINDS: dict[str, type[Filter]] = {
    "suppress": Suppression,
    "threshold": Threshold,
    "event_filter": Threshold,
    "rate_filter": RateFilter,
}
_FIELD = re.compile(r"(\w+)\s+(\[[^\]]*\]|[^,]*)")


def parse(line: str) -> Filter:
    """Raises ValueError, with the cause."""
    word, _, rest = " ".join(line.split()).partition(" ")
    if word.lower() not in _KINDS:
        raise ValueError(f"a filter starts with one of {', '.join(_KINDS)}")
    if _FIELD.sub("", rest).strip(", "):
        raise ValueError("write a filter's settings as `NAME VALUE`, with commas between them")
    names = {"gen_id": "gid", "sig_id": "sid"}
    fields = {
        names.get(name.lower(), name.lower()): value if name.lower() == "ip" else value.lower()
        for name, value in _FIELD.findall(rest)
    }
    if len(fields) < len(_FIELD.findall(rest)):
        raise ValueError("it gives a setting twice. Put several addresses in brackets, like [A,B]")
    if word.lower() == "suppress" and "track" in fields and "ip" not in fields:
        raise ValueError("`track` needs `ip`. Without both, every alert of the rule is hidden")
    try:
        return _KINDS[word.lower()].model_validate(
            {k: -1 if v.strip() == "-1" else v.strip() for k, v in fields.items()}
        )
    except ValidationError as error:
        first = error.errors()[0]
        raise ValueError(
            f"{first['loc'][0]}: {first['msg'].removeprefix('Value error, ')}"
        ) from None
