"""What the launcher asks of a runtime."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Protocol

from appliance.chain.plan import Function
from appliance.core.errors import Diagnosis
from appliance.functions.invocation import Invocation, PathMap
from appliance.host.processes import Program
from appliance.runtime.dpdk import Memory
from appliance.runtime.instance import Instance


@dataclass(frozen=True)
class Place:
    """Where one function is to run."""

    function: Function
    memory: Memory
    cpu: int | None
    alerts: Path | None
    """The host's log of a worker's."""
    thread_cpus: tuple[int | None, ...] = ()
    """For each of the function's other threads."""
    anywhere: tuple[int, ...] = ()
    """The CPUs for those of its threads that are not pinned."""
    events: Path | None = None
    """The host's log of its other EVE records, if it writes any."""
    event_types: tuple[str, ...] = ()


class Runtime(Protocol):
    """Runs a chain's functions. The same programs, settings and switch rules serve each."""

    name: Literal["process", "vm"]
    accelerator: Literal["none", "kvm", "tcg"]
    images: list[Path]
    warnings: list[Diagnosis]
    is_this_build: bool
    """Whether its functions are of the same build as the switch's driver."""

    def describe(self, engine: str, on_host: str) -> str:
        """The build of an engine that will run."""

    def path_map(self, instance: Instance, function: str) -> PathMap: ...

    def folder(self, instance: Instance, function: str) -> Path:
        """Where the host is to write a function's own files."""

    def alerts(self, instance: Instance, function: str, log: Path) -> Path:
        """Where a worker is to write the alerts that belong in `log`."""

    def events(self, instance: Instance, function: str, log: Path) -> Path:
        """The path by which a function is to write the records that belong in `log`."""

    def settings(self, instance: Instance, place: Place) -> dict[str, Any]:
        """The function's JSON."""

    def programs(self, instance: Instance, place: Place, invocation: Invocation) -> list[Program]:
        """One of them has the function's name, and stands for it."""

    def deliver(self, instance: Instance, function: str) -> None:
        """Give a running function its own folder as that now is."""

    def reload(self, instance: Instance, function: str, step: int, signal: int) -> None:
        """Give a worker its step's folder as that now is, and then the signal."""
