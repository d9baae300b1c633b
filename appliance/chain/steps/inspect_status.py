"""The counters, status lines and metrics of an inspect step."""

from collections.abc import Iterable, Iterator
from typing import Literal

from pydantic import Field

from appliance.chain.steps.status import (
    Count,
    MemoryPool,
    Metric,
    Report,
    Sample,
    Shown,
    StepStatus,
    counts,
)

_PACKETS = Metric("step_packets_total", "At inspect steps", ("how",))
_RESETS = Metric(
    "step_flows_reset_total", "Connections that an inspect step could not carry on, and reset"
)
_SKIPPED = Metric(
    "engine_skipped_total", "Times that an engine left something uninspected", ("worker", "reason")
)
_USED = Metric(
    "engine_memory_used_bytes", "Memory that an engine holds in a pool", ("worker", "pool")
)
_LIMIT = Metric(
    "engine_memory_limit_bytes",
    "The most that the pool may hold, or 0 for no limit",
    ("worker", "pool"),
)


def _size(count: int) -> str:
    return f"{count / (1 << 20):,.0f} MB" if count >= 10 << 20 else f"{count / 1024:,.0f} kB"


def _usage(pool: MemoryPool) -> str:
    if pool.limit:
        return f"{pool.used / pool.limit:.0%} of {_size(pool.limit)}"
    return _size(pool.used)


class RejectedRule(Report):
    file: str
    line: int
    reason: str


class RuleCounts(Report):
    """How many rules the engine has loaded, and those that it has left out."""

    loaded: int
    rejected: list[RejectedRule]


class InspectStatus(StepStatus):
    METRICS = (_PACKETS, _RESETS, _SKIPPED, _USED, _LIMIT)

    kind: Literal["inspect"]
    inspected: Count
    bypassed: Count
    uninspected: Count = 0
    replaced: Count
    flows_bypassed: Count = 0
    flows_let_go: Count = 0
    flows_taken_back: Count = 0
    flows_blocked: Count = 0
    flows_inherited: Count = 0
    flows_moved: Count = 0
    flows_reset: Count = 0
    flows_given_up: Count = 0
    given_up: Count = 0
    given_up_bytes: Count = 0
    flows_marked: Count = 0
    blocks: Count = 0
    blocks_refused: Count = 0
    engine: Shown[str] = ""
    mode: Shown[str] = ""
    hash: Shown[str] = ""
    on_failure: Shown[str] = ""
    on_overload: Shown[str] = ""
    link: Shown[str] = ""
    offload: Shown[str] = ""
    log: Shown[list[str]] = Field(default=[])
    program: str = ""
    features: list[str] = Field(default=[])
    rules: RuleCounts = RuleCounts(loaded=0, rejected=[])

    def line(self) -> str:
        rules = counts({"rules": self.rules.loaded, "left out": len(self.rules.rejected)})
        return (
            f"{self.mode}, {self.program}; {rules if self.rules.loaded else 'no rules'}; "
            f"packets: {self.listed('inspected', 'bypassed', 'uninspected', 'replaced')}"
            + self.listed_if_any("flows_let_go", "flows_taken_back")
            + self.listed_if_any("flows_marked", "blocks", "blocks_refused")
            + self.listed_if_any("flows_moved", "flows_inherited", "flows_reset")
            + self.listed_if_any("flows_given_up", "given_up", "given_up_bytes")
        )

    def _offload_lines(self) -> Iterable[str]:
        if self.offload == "off":
            return ["off, so no flow is let go"]
        if "flow" in self.log:
            return ["no flow is let go, since `log: [flow]` counts all of its packets"]
        reports = (worker.engine.holding_rules for worker in self.workers if worker.engine)
        return next((each.lines() for each in reports if each), [])

    def details(self) -> Iterator[tuple[str, str]]:
        """What it logs, what prevents offload, each worker's memory, and what it has skipped."""
        if self.log:
            yield "log", ", ".join(self.log)
        yield from (("offload", line) for line in self._offload_lines())
        for worker in self.workers:
            if worker.engine and (pools := worker.engine.memory):
                shares = (f"{name} {_usage(pool)}" for name, pool in pools.items())
                yield "memory", f"{worker.name}: {', '.join(shares)}"
            if worker.engine and any(worker.engine.skipped.values()):
                yield "skipped", f"{worker.name}: {counts(worker.engine.skipped)}"

    def samples(self) -> Iterator[Sample]:
        yield _PACKETS, ("inspected",), self.inspected
        yield _PACKETS, ("bypassed",), self.bypassed
        yield _PACKETS, ("uninspected",), self.uninspected
        if "flows_reset" in self.model_fields_set:
            yield _RESETS, (), self.flows_reset
        for worker in self.workers:
            if worker.engine is None:
                continue
            for reason, count in worker.engine.skipped.items():
                yield _SKIPPED, (worker.name, reason), count
            for name, pool in worker.engine.memory.items():
                yield _USED, (worker.name, name), pool.used
                yield _LIMIT, (worker.name, name), pool.limit

    def charted(self) -> dict[str, int]:
        return {"inspected": self.inspected, "bypassed": self.bypassed}

    def passed_open(self) -> int:
        """A step that is open only for overload shows its worker none of what it passes."""
        return self.uninspected if self.on_failure == "open" else 0

    def unaccounted(self) -> int:
        """An engine that has run out of memory leaves packets uninspected, and says so itself."""
        engines = (worker.engine for worker in self.workers if worker.engine)
        return 0 if any(each.skipped.get("memory") for each in engines) else self.uninspected
