"""Keeps chains and replays from getting the same cores or hugepages, even if they start at once.

Each has its allocation in a file of its folder, so that goes when the chain does.
"""

import fcntl
import os
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from appliance.core import files, paths
from appliance.host import topology
from appliance.host.topology import Topology
from appliance.runtime import instance as instances
from appliance.runtime.allocation import Allocation
from appliance.runtime.cores import Cores, Poller
from appliance.runtime.instance import SWITCH, Instance

_FILE = "allocation.json"
_STARTING = "allocation.lock"
"""Locked until the programs have taken the hugepages of the allocation."""


def of(instance: Instance, host: Topology) -> Allocation | None:
    """None until it has one. Its record says which pollers an edit has left."""
    record = instance.record
    try:
        found = Allocation.model_validate_json((instance.folder / _FILE).read_bytes())
    except FileNotFoundError:
        if not record.programs:
            return None
        # The first release's, whose switch is on the highest CPU unless it is pinned.
        switch_cpu = record.cpus.get(SWITCH, max(host.shared))
        found = Allocation(switch_cpu=switch_cpu, page_mb=record.page_mb)
    found.cpus = record.cpus
    found.memory = {name: each for name, each in found.memory.items() if name in record.functions}
    return found


def _visible() -> list[Instance]:
    try:
        return [Instance.open(each) for each in instances.folders()]
    except PermissionError:  # `doctor` needs no root
        return []


def _others(name: str) -> list[Instance]:
    return [each for each in _visible() if each.folder.name != name]


def of_chain(name: str, host: Topology) -> Allocation | None:
    """None unless it is running, and this user may see that."""
    return next((of(each, host) for each in _visible() if each.folder.name == name), None)


def cores_beside(name: str) -> Cores:
    """The host, with the pollers of all chains but the one of this name."""
    host, pollers = topology.read(), []
    for other in _others(name):
        if found := of(other, host):
            chain, kept = other.record.name, found.kept_cpus()
            cpus = kept or found.switch_cpus
            pollers += [Poller(chain, poller, cpu, bool(kept)) for poller, cpu in cpus.items()]
    return Cores(host, pollers)


@contextmanager
def _locked(path: Path, how: int) -> Iterator[None]:
    handle = os.open(path, os.O_RDONLY)
    try:
        fcntl.flock(handle, how)
        yield
    finally:
        os.close(handle)


def _is_starting(folder: Path) -> bool:
    try:
        with (
            suppress(FileNotFoundError),
            _locked(folder / _STARTING, fcntl.LOCK_SH | fcntl.LOCK_NB),
        ):
            pass
    except BlockingIOError:
        return True
    return False


def _rivals(host: Topology, wanted: Allocation, starting: list[Instance]) -> list[Instance]:
    """Those that may yet take hugepages which look free, and which `wanted` counts on."""
    due, rivals = Counter(wanted.pages), []
    for other in starting:
        found = of(other, host)
        if found and found.page_mb == wanted.page_mb and found.pages.keys() & wanted.pages.keys():
            due.update(found.pages)
            rivals.append(other)
    is_enough = all(due[node] <= host.pools[node, wanted.page_mb].free for node in wanted.pages)
    return [] if is_enough else rivals


@contextmanager
def reserved(
    instance: Instance, allocate: Callable[[Cores], Allocation]
) -> Iterator[tuple[Cores, Allocation]]:
    """Start the programs within this block. It saves the record, with their CPUs."""
    name = instance.folder.name
    with ExitStack() as while_starting:
        while True:
            with _locked(paths.run_dir(), fcntl.LOCK_EX):
                # Before the pages are counted, or one could take its own in between.
                starting = [each for each in _others(name) if _is_starting(each.folder)]
                cores = cores_beside(name)
                found = allocate(cores)
                if not (rivals := _rivals(cores.host, found, starting)):
                    (instance.folder / _STARTING).touch(0o600)
                    while_starting.enter_context(
                        _locked(instance.folder / _STARTING, fcntl.LOCK_EX)
                    )
                    files.write(instance.folder / _FILE, found.model_dump_json(), durable=False)
                    instance.record.cpus = found.cpus
                    instance.save()
                    break
            with suppress(FileNotFoundError), _locked(rivals[0].folder / _STARTING, fcntl.LOCK_SH):
                pass
        yield cores, found
