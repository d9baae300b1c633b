"""What the status of every kind of step shares. docs/reference/counters.md has the counts."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    GetJsonSchemaHandler,
    SerializerFunctionWrapHandler,
    model_serializer,
)
from pydantic.json_schema import JsonSchemaValue

Count = Annotated[int, Field(ge=0, lt=1 << 64)]
Percent = Annotated[int, Field(ge=0, le=100)]
PortNumber = Annotated[int, Field(ge=0, le=65535)]
Address = Annotated[str, Field(pattern=r"^[0-9A-Fa-f:.]{0,45}$")]

_Value = TypeVar("_Value")
_SHOWN = object()

Shown = Annotated[_Value, _SHOWN]
"""For a field of a step's status that shows the setting of the same name. Give it a default."""


@cache
def _keys(model: type[BaseModel]) -> dict[str, str]:
    """Each field's key in JSON."""
    return {name: field.alias or name for name, field in model.model_fields.items()}


class Report(BaseModel):
    """What a running program says, which may be of an earlier or a later release.

    A key with a default may be missing, and a key that is not known here is kept. Its JSON has
    just the keys that it was given.
    """

    model_config = ConfigDict(strict=True, extra="allow", serialize_by_alias=True, defer_build=True)

    def given(self) -> dict[str, Any]:
        """The values that are not defaults, from which to make a larger report."""
        keys, named = _keys(type(self)), self.model_fields_set
        values = {keys[name]: value for name, value in vars(self).items() if name in named}
        return values | (self.model_extra or {})

    @model_serializer(mode="wrap")
    def _without_defaults(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        values: dict[str, Any] = serialize(self)
        keys = _keys(type(self))
        for name in keys.keys() - self.model_fields_set:
            values.pop(keys[name], None)
        return values

    @classmethod
    def __get_pydantic_json_schema__(
        cls, schema: Any, handler: GetJsonSchemaHandler
    ) -> JsonSchemaValue:
        """The fields describe the JSON, which the serializer above would hide."""
        return handler({key: value for key, value in schema.items() if key != "serialization"})


class MemoryPool(Report):
    """In bytes. A limit of 0 is none."""

    used: Count
    limit: Count


class HoldingRule(Report):
    """A rule that can match late in a flow, and so keeps the flows that it covers in the engine."""

    gid: Count
    sid: Count
    message: str
    keyword: str
    """The one that makes it so. Empty for a rule that fits every packet."""
    protocols: list[str]

    def __str__(self) -> str:
        sid = self.sid if self.gid == 1 else f"{self.gid}:{self.sid}"
        protocols = " and ".join(name.upper() for name in self.protocols)
        why = self.keyword or "it matches every packet"
        return f"rule {sid} holds the {protocols} flows that it covers ({why}): {self.message}"


class HoldingRules(Report):
    """The rules that prevent offload. A worker lists only the first 100."""

    count: Count
    rules: list[HoldingRule]

    def lines(self, most: int = 5) -> Iterator[str]:
        yield from map(str, self.rules[:most])
        if (rest := self.count - len(self.rules[:most])) > 0:
            yield f"{rest:,} more of the rules hold flows. `tandem check --json` lists them all"


class Load(Report):
    """How a poller has spent the last two seconds."""

    busy_percent: Percent
    backlog_percent: Percent
    """In long stretches of work, in which it never found its queues empty."""

    def shares(self) -> dict[str, int]:
        return {"busy_percent": self.busy_percent, "backlog_percent": self.backlog_percent}


class EngineReport(Report):
    """What a worker or a recorder says of itself."""

    memory: dict[str, MemoryPool] = {}
    skipped: dict[str, Count] = {}
    skipped_seconds_ago: dict[str, Count] = {}
    holding_rules: HoldingRules | None = None
    load: Load | None = None


class RulesInUse(Report):
    """The rules that a worker runs."""

    digest: str
    sets: dict[str, int]
    reloading: bool


class Worker(Report):
    """A worker or a recorder. The front end gives the counts, and the controller the rest."""

    up: bool
    outdated: bool = False
    """It is of a release that cannot serve several shards."""
    packets: Count = 0
    flows: Count = 0
    queued: Count = 0
    failures: Count = 0
    flow_ends_sent: Count = 0
    flow_ends_lost: Count = 0
    name: str = ""
    engine: EngineReport | None = None
    problems: list[str] = []
    rules: RulesInUse | None = None


@dataclass(frozen=True)
class Metric:
    """A Prometheus metric. It is a counter if its name ends in `_total`, and else a gauge."""

    name: str
    """Without the prefix `tandem_`."""
    description: str
    labels: tuple[str, ...] = ()
    """Those that follow `chain` and `step`."""


Sample = tuple[Metric, tuple[str, ...], int]
"""A metric, the values of its labels, and its own."""


def counts(found: Mapping[str, int]) -> str:
    """Such as `1,200 passed, 3 dropped`, without those that are 0."""
    return ", ".join(f"{count:,} {name}" for name, count in found.items() if count) or "none"


class FirewallHits(BaseModel):
    """How often each rule of an applied firewall step has decided."""

    step: int = Field(description="Counted from 1.")
    rules: list[str]
    hits: list[int]
    default: str
    default_hits: int


class StepStatus(Report):
    """A step's counters, as its C file reports them, and the settings that `status` shows.

    A front end in a guest is not trusted. The host takes its reply only if each step fits the
    model of its kind.
    """

    METRICS: ClassVar[tuple[Metric, ...]] = ()
    """Those for which samples() has values."""

    kind: str
    workers: list[Worker] = []

    @classmethod
    def shown_settings(cls) -> set[str]:
        return {name for name, field in cls.model_fields.items() if _SHOWN in field.metadata}

    def line(self) -> str:
        """What `tandem status` and `tandem replay` say of it. It may have several lines."""
        raise NotImplementedError

    def details(self) -> Iterator[tuple[str, str]]:
        """A label and a text for each line to show after that."""
        return iter(())

    def samples(self) -> Iterator[Sample]:
        return iter(())

    def queues(self) -> dict[str, int]:
        """The packets that wait in each of its queues, by a name for it."""
        return {worker.name: worker.queued for worker in self.workers}

    def charted(self) -> dict[str, int]:
        """Its share of the counts that the chain's rates have, besides the chain's own."""
        return {}

    def passed_open(self) -> int:
        """The packets that it has passed with no verdict, if it fails open."""
        return 0

    def unaccounted(self) -> int:
        """The packets that it should have seen and did not. A sound replay has none."""
        return 0

    def listed(self, *names: str) -> str:
        """These counters, for line()."""
        return counts({name.replace("_", " "): getattr(self, name) for name in names})

    def listed_if_any(self, *names: str) -> str:
        """The same as a clause of its own, or nothing while they are all 0."""
        return f"; {self.listed(*names)}" if any(getattr(self, name) for name in names) else ""
