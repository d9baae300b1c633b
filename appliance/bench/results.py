"""What the benchmark reports. docs/reference/performance.md explains the figures."""

from typing import Literal

from appliance.core.models import Model, Omitted


class Spread(Model):
    """Of one figure, over the rounds."""

    median: int | float
    min: int | float
    max: int | float


class Measurement(Model):
    description: str
    value: Spread
    packets_per_second: Omitted[Spread] = None
    packets_delivered: Omitted[list[int]] = None
    cpu_microseconds_per_packet: Omitted[dict[str, float]] = None
    """By process."""
    gigabits_per_second: Omitted[Spread] = None
    cpu_seconds_per_gigabyte: Omitted[dict[str, float]] = None
    """By process. `ends` are the client and the server, and `rest` is all else on the host."""
    ratio: Omitted[Spread] = None
    """To its peer's."""
    ratio_for_each_cpu_second: Omitted[Spread] = None
    memory_mb: Omitted[int] = None
    start_seconds: Omitted[float] = None
    idle_share_of_a_core: Omitted[float] = None
    alerts: Omitted[int] = None
    packets_sent_each_round: Omitted[int] = None


class Machine(Model):
    cores: int
    kernel: str
    hugepages_mb: int


class Benchmark(Model):
    ratios: dict[str, float]
    rounds: int
    traffic: Literal["corpus", "generated"]
    results: dict[str, Measurement]
    skipped: dict[str, str]
    failed: dict[str, str]
    machine: Machine
