"""Picks a chain's runtime, and its cores."""

import os
from pathlib import Path

from appliance.chain.chainfile import ChainFile
from appliance.chain.model import Chain
from appliance.chain.plan import Plan
from appliance.core import paths
from appliance.functions.engines import Engine
from appliance.host import facts
from appliance.images import manifest
from appliance.runtime import instance as instances
from appliance.runtime.in_guests import InGuests
from appliance.runtime.instance import SWITCH, Instance, Record
from appliance.runtime.interface import Runtime
from appliance.runtime.on_host import OnHost


def _rings(chain: Chain) -> list[int]:
    return [index for index, step in chain.inspect_steps() if step.link == "ring"]


def runtime_name(chain: Chain, asked: str | None) -> str:
    """The command line's, or else the chain file's, or else guests where they run at full speed."""
    if (name := asked or chain.runtime) != "auto":
        return name
    has_images = (paths.images_dir() / manifest.NAME).exists()
    return "vm" if has_images and facts.has_kvm() and not _rings(chain) else "process"


def runtime(file: ChainFile, engines: dict[int, Engine], asked: str | None) -> Runtime:
    if runtime_name(file.chain, asked) == "process":
        return OnHost()
    if rings := _rings(file.chain):
        raise file.error(
            ("steps", rings[0], "inspect", "link"),
            "guests share no rings. Remove it, or use the process runtime",
        )
    guests = InGuests(file, engines)
    guests.choose_images()
    return guests


def of_live(instance: Instance, file: ChainFile, engines: dict[int, Engine]) -> Runtime:
    """For a chain that is up, whatever has become of the host's images since."""
    return InGuests(file, engines) if instance.record.runtime == "vm" else OnHost()


def for_edit(instance: Instance, file: ChainFile, engines: dict[int, Engine]) -> Runtime:
    """For a chain that is up, and is to start more functions."""
    return runtime(file, engines, instance.record.runtime)


def pollers(plan: Plan) -> list[str]:
    """In the order of a chain file's `cpus`."""
    pinned = (function for function in plan.functions if not function.on_host)
    return [SWITCH, *(name for each in pinned for name in (each.name, *each.threads))]


def spare_cores(names: list[str], usable: set[int], taken: set[int]) -> dict[str, int]:
    """A core for each, if that leaves the first for the host and no other chain has them."""
    free = sorted(usable - taken - {min(usable)}, reverse=True)
    return dict(zip(names, free, strict=False)) if len(free) >= len(names) else {}


def _taken() -> set[int]:
    return {cpu for each in instances.folders() for cpu in Instance.open(each).record.cpus.values()}


def cores(file: ChainFile, plan: Plan, chosen: Runtime) -> dict[str, int]:
    """For a live chain's pollers. Empty if they are not to be pinned."""
    names = pollers(plan)
    if file.chain.cpus:
        for position, cpu in enumerate(file.chain.cpus):
            if not Path(f"/sys/devices/system/cpu/cpu{cpu}/topology").exists():
                raise file.error(("cpus", position), f"this host has no core {cpu} online")
        return dict(zip(names, file.chain.cpus, strict=True))
    if chosen.accelerator != "kvm":
        return {}
    return spare_cores(names, os.sched_getaffinity(0), _taken())


def cores_after_edit(file: ChainFile, plan: Plan, record: Record) -> dict[str, int]:
    """Those that the chain has, and one for each new poller."""
    if file.chain.cpus:
        return record.cpus | cores(file, plan, OnHost())
    new = [name for name in pollers(plan) if record.cpus and name not in record.cpus]
    return record.cpus | spare_cores(new, os.sched_getaffinity(0), _taken())
