"""The vm runtime: a function is a QEMU guest on virtio NICs, and a relay on the host."""

import json
import math
import os
import tarfile
from pathlib import Path
from typing import Any, Literal

from appliance.chain import groups, step_files
from appliance.chain.chainfile import ChainFile
from appliance.chain.plan import FRONT, Function, device
from appliance.core import files, paths, release
from appliance.core.errors import Diagnosis, TandemError
from appliance.functions import fronts
from appliance.functions.engines import Engine
from appliance.functions.invocation import GuestFiles, Invocation, PathMap
from appliance.guests import qemu, spec
from appliance.guests.relay import PATIENCE_SECONDS
from appliance.host import facts, processes
from appliance.host.processes import Program
from appliance.images import cache, manifest, payload
from appliance.images.manifest import BUILD, Role
from appliance.runtime import copy_links, dpdk, saved_flows
from appliance.runtime.instance import Instance
from appliance.runtime.interface import Place

SYSTEM_MB = 256
"""For a guest's kernel and agent, and what a front end needs beside DPDK's memory."""

EDITS_MB = 256
"""For the largest firewalls or the longest list, which an edit builds beside those that run."""

EMULATED_TIMEOUT_MS = 20_000
"""For a worker's answer. An emulator stalls while it translates code that is new to it."""

_SMALL_BUNDLE_MB = 16
_OR_PROCESSES = "or use `--runtime process`"


def dpdk_mb(function: Function) -> int:
    """On hugepages, no buffer may straddle two."""
    return math.ceil(function.memory_mb / 2) * 2 + 16


def guest_mb(file: ChainFile, function: Function) -> int:
    steps = [step.settings for step in file.chain.steps]
    if function.on_host:
        return function.memory_mb
    if function.step is not None:
        return steps[function.step].engine_guest_mb(SYSTEM_MB) + dpdk_mb(function)
    saved = saved_flows.most_bytes(file.chain.max_flows) >> 20
    heap = EDITS_MB + sum(step.heap_mb() for step in steps)
    heap += groups.HEAP_MB * sum(bool(step.group_uses(file.chain)) for step in steps)
    heap += file.chain.capture.heap_mb(file.chain) if file.chain.capture else 0
    copies = copy_links.heap_mb(file.chain, function.shards)
    return SYSTEM_MB + heap * function.shards + saved + copies + dpdk_mb(function)


def _require_room(instance: Instance, function: str, size_mb: int, seconds: float) -> None:
    """A guest that ran out of room in unpacking would be shut down."""
    guest = instance.request(function, {"command": "guest"}, seconds, []) or {}
    if not guest.get("makes_room") and 2 * size_mb >= guest.get("spool_free_mb", math.inf):
        raise TandemError(
            f"the image of {function} is too old to take {size_mb:,} MiB of rules and lists",
            f"{BUILD}, and start the chain again",
        )


class InGuests:
    name: Literal["process", "vm"] = "vm"

    def __init__(self, file: ChainFile, engines: dict[int, Engine]) -> None:
        self._file = file
        self._accelerator: spec.Accelerator = "kvm" if facts.has_kvm() else "tcg"
        self.accelerator: Literal["none", "kvm", "tcg"] = self._accelerator
        self.images: list[Path] = []
        self.warnings: list[Diagnosis] = []
        self.is_this_build = False
        self._file_sets: dict[tuple[Role, str], GuestFiles] = {
            ("front", file.chain.front): fronts.prepare(file).guest_files()
        }
        for index, step in file.chain.inspect_steps():
            self._file_sets["ids", step.engine] = engines[index].guest_files()
        self._moves = dict(pair for each in self._file_sets.values() for pair in each.files.items())

    def choose_images(self) -> None:
        """Before any guest is started. Raises TandemError unless the host's can run the chain."""
        if not qemu.PROGRAM.exists():
            raise TandemError("guests need QEMU", f"Install qemu-system-x86, {_OR_PROCESSES}")
        self._manifest = found = manifest.load(folder := paths.images_dir())
        these = f"the images in {folder}"
        if found.tandem != release.version():
            raise TandemError(f"{these} are from Tandem {found.tandem}", BUILD)
        self.is_this_build = found.source == payload.source_digest()
        if not self.is_this_build:
            self.warnings.append(Diagnosis(f"{these} are from another build of Tandem", BUILD))
        if not found.hands_over_events:
            if any(step.log for _, step in self._file.chain.inspect_steps()):
                raise TandemError(f"{these} are too old for `log`", f"{BUILD}, {_OR_PROCESSES}")
            self.warnings.append(Diagnosis(f"{these} are too old to keep a drop log", BUILD))
        if not found.front_reads_groups and (use := step_files.newer_list_use(self._file)):
            raise TandemError(f"{these} are too old for {use}", f"{BUILD}, {_OR_PROCESSES}")
        for (role, name), guest_files in self._file_sets.items():
            program = found.images[role].programs.get(name) if role in found.images else None
            if program is None:
                raise TandemError(f"{these} hold no {name}", f"{BUILD}, {_OR_PROCESSES}")
            if guest_files.supplied and cache.sha256(guest_files.supplied) != program.sha256:
                raise TandemError(f"{these} hold another build of {guest_files.supplied}", BUILD)
        self._kernel, self._initrd = found.kernel.verified(folder), found.initrd.verified(folder)
        self._disks = {role: image.disk.verified(folder) for role, image in found.images.items()}
        self.images = [self._kernel, self._initrd, *self._disks.values()]

    def describe(self, engine: str, on_host: str) -> str:
        return self._manifest.images["ids"].programs[engine].description

    def path_map(self, instance: Instance, function: str) -> PathMap:
        inside = spec.inside(instance.record.name)
        return PathMap(
            {self.folder(instance, function): inside, instance.folder: inside} | self._moves
        )

    def folder(self, instance: Instance, function: str) -> Path:
        return instance.folder / f"{function}.files"

    def alerts(self, instance: Instance, function: str, log: Path) -> Path:
        return self.folder(instance, function) / "alerts.jsonl"

    def events(self, instance: Instance, function: str, log: Path) -> Path:
        return spec.EVENTS

    def settings(self, instance: Instance, place: Place) -> dict[str, Any]:
        function = place.function
        nics = {device(port): spec.nic_address(index) for index, port in enumerate(function.ports)}
        settings: dict[str, Any] = function.config | {
            "dpdk": dpdk.guest_arguments(list(nics.values()), 0 if place.cpu is None else 1),
            "control": self.path_map(instance, function.name)(
                instance.control_socket(function.name)
            ),
        }
        if function.name != FRONT:
            return settings | {"port": nics[settings["port"]]}
        if not instance.is_replay:
            settings["flows"] = str(spec.FLOWS)
            settings["journal"] = str(spec.JOURNAL)
            settings["journal_bytes"] = saved_flows.journal_bytes(settings["max_flows"])
            settings["run"] = instance.record.run
            settings["spare_cpus"] = [0]
        first = 1 if place.cpu is None else 2
        settings["shard_cpus"] = [[first + n] for n in range(len(place.thread_cpus))]
        if self.accelerator == "tcg":
            slow = dict.fromkeys(("timeout_ms", "failover_ms"), EMULATED_TIMEOUT_MS)
            settings["steps"] = [
                step | slow if "timeout_ms" in step else step for step in settings["steps"]
            ]
        return settings | {"ports": {role: nics[each] for role, each in settings["ports"].items()}}

    def _bundle(self, instance: Instance, function: str, step: int | None) -> Path:
        """All that the guest is given. It is kept for the guest's next start."""
        path = instance.folder / f"{function}.tar"
        members = sorted(self.folder(instance, function).iterdir())
        if step is not None:
            link = instance.engine_folder(step)
            members += [instance.folder / link.readlink(), link]
        with files.replacing(path, durable=False) as draft, tarfile.open(draft, "w") as tar:
            for member in members:
                tar.add(member, member.name)
        return path

    def _write_invocation(self, instance: Instance, place: Place, invocation: Invocation) -> None:
        function = place.function.name
        folder, path_map = self.folder(instance, function), self.path_map(instance, function)
        environment = {"PATH": os.defpath, "TZ": "UTC", "RUNTIME_DIRECTORY": path_map(folder)}
        if zone := processes.zone_file():
            (folder / "localtime").write_bytes(zone.read_bytes())
            environment["TZ"] = ":" + path_map(folder / "localtime")
        elif "TZ" in os.environ:
            environment["TZ"] = os.environ["TZ"]
        description = {
            "command": invocation.command,
            "environment": environment | invocation.environment,
            "control": path_map(instance.control_socket(function)),
            "alerts": path_map(self.alerts(instance, function, Path())),
            "events": place.events and str(spec.EVENTS),
            "spool": invocation.spool and path_map(invocation.spool),
        }
        (folder / "job.json").write_text(json.dumps(description))

    def programs(self, instance: Instance, place: Place, invocation: Invocation) -> list[Program]:
        function, page_mb = place.function, place.memory.page_mb
        self._write_invocation(instance, place, invocation)
        self._bundle(instance, function.name, function.step)
        saves_flows = function.name == FRONT and not instance.is_replay
        max_flows = self._file.chain.max_flows
        memory_mb = guest_mb(self._file, function)
        guest = spec.Guest(
            name=function.name,
            chain=instance.record.name,
            folder=instance.folder,
            kernel=self._kernel,
            initrd=self._initrd,
            disk=self._disks["front" if function.step is None else "ids"],
            accelerator=self._accelerator,
            memory_mb=math.ceil(memory_mb / (page_mb or 2)) * (page_mb or 2),
            dpdk_mb=dpdk_mb(function),
            page_mb=page_mb,
            cpu=place.cpu,
            thread_cpus=list(place.thread_cpus),
            anywhere=list(place.anywhere),
            node=place.memory.node,
            nics=[instance.port_socket(port) for port in function.ports],
            queues=function.queues,
            alerts=place.alerts,
            events=place.events,
            event_types=list(place.event_types),
            flows_bytes=saved_flows.most_bytes(max_flows) if saves_flows else 0,
            journal_bytes=saved_flows.journal_bytes(max_flows) if saves_flows else 0,
        )
        path = guest.file("guest.json")
        path.write_text(guest.model_dump_json())
        return [
            Program(
                name=f"{function.name}-guest",
                role="guest",
                command=processes.module("appliance.guests.qemu", path),
            ),
            Program(
                name=function.name,
                role="front" if function.step is None else "worker",
                command=processes.module("appliance.guests.relay", path),
            ),
        ]

    def deliver(self, instance: Instance, function: str) -> None:
        self.reload(instance, function, None, 0)

    def reload(self, instance: Instance, function: str, step: int | None, signal: int) -> None:
        with self._bundle(instance, function, step).open("rb") as bundle:
            seconds = PATIENCE_SECONDS[self._accelerator]
            if (size_mb := os.fstat(bundle.fileno()).st_size >> 20) > _SMALL_BUNDLE_MB:
                _require_room(instance, function, size_mb, seconds)
            request = {"command": "reload", "signal": signal}
            if instance.request(function, request, seconds, [bundle.fileno()]) is None:
                raise TandemError(f"{function} does not answer. See {instance.log(function)}")
