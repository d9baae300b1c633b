"""The counters, status lines and metrics of an inspect step."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Literal

from pydantic import Field

from appliance.chain.steps.status import (
    Count,
    MemoryPool,
    Metric,
    Report,
    RulesInUse,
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

_FLOW_COUNTS = {
    "flows_blocked": "blocked",
    "flows_reset": "reset",
    "flows_marked": "marked",
    "flows_let_go": "let go",
    "flows_taken_back": "taken back",
    "flows_given_up": "given up",
    "flows_moved": "moved to another worker",
    "flows_inherited": "picked up midway",
}
_SKIPS = {
    "memory": "times out of memory",
    "flows_evicted": "open connections forgotten",
    "gaps": "gaps in streams",
    "alerts_lost": "alerts lost",
    "depth": "streams past the depth limit",
    "parser_errors": "parser errors",
}


def _size(count: int) -> str:
    return f"{count / (1 << 20):,.0f} MB" if count >= 10 << 20 else f"{count / 1024:,.0f} kB"


def _usage(pool: MemoryPool) -> str:
    if pool.limit:
        return f"{pool.used / pool.limit:.0%} of {_size(pool.limit)}"
    return _size(pool.used)


def _origin(rules: RulesInUse) -> str:
    """A built-in set has no version."""
    sets = (f"{name} version {number}" if number else name for name, number in rules.sets.items())
    origin = f", from {', '.join(sets)}" if rules.sets else ""
    return f"{origin} (reloading)" if rules.reloading else origin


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
        return f"inspect, as an {self.mode.upper()}; engine: {self.program or self.engine}"

    def _rules(self) -> str:
        """Workers are named only where they differ, as they do during a reload."""
        text = f"{self.rules.loaded:,} loaded" if self.rules.loaded else "none"
        if self.rules.rejected:
            text += f", {len(self.rules.rejected):,} left out"
        in_use = {each.name: each.rules for each in self.workers if each.rules}
        if len({(each.digest, each.reloading) for each in in_use.values()}) > 1:
            return text + "".join(
                f"; {name} has {rules.digest}{_origin(rules)}" for name, rules in in_use.items()
            )
        return text + next(map(_origin, in_use.values()), "")

    def _offload_lines(self) -> Iterable[str]:
        if self.offload == "off":
            return ["off, so no flow is let go"]
        if "flow" in self.log:
            return ["no flow is let go, since `log: [flow]` counts all of its packets"]
        reports = (worker.engine.holding_rules for worker in self.workers if worker.engine)
        return next((each.lines() for each in reports if each), [])

    def _engine_details(self) -> Iterator[tuple[str, str]]:
        """For all workers together: each pool where it is fullest, and the sum of the skips."""
        fullest: dict[str, MemoryPool] = {}
        skipped: Counter[str] = Counter()
        for engine in (worker.engine for worker in self.workers if worker.engine):
            for name, pool in engine.memory.items():
                fullest[name] = max(pool, fullest.get(name, pool), key=lambda each: each.used)
            skipped.update({_SKIPS.get(name, name): n for name, n in engine.skipped.items()})
        if fullest:
            label = "memory" if len(self.workers) == 1 else "memory (fullest worker)"
            yield label, ", ".join(f"{name} {_usage(pool)}" for name, pool in fullest.items())
        if skipped.total():
            yield "not inspected", counts(skipped)

    def details(self) -> Iterator[tuple[str, str]]:
        yield "rules", self._rules()
        yield "packets", self.listed("inspected", "bypassed", "uninspected", "replaced")
        flows = {words: getattr(self, name) for name, words in _FLOW_COUNTS.items()}
        if any(flows.values()):
            yield "flows", counts(flows)
        if self.given_up:
            yield "given up", f"{self.given_up:,} packets, {self.given_up_bytes:,} bytes"
        if self.blocks or self.blocks_refused:
            yield "address blocks", counts({"made": self.blocks, "refused": self.blocks_refused})
        if self.log:
            yield "log", ", ".join(self.log)
        yield from (("offload", line) for line in self._offload_lines())
        yield "workers", f"{sum(each.up for each in self.workers)} of {len(self.workers)} up"
        yield from self._engine_details()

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
