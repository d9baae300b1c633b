"""Changes the steps of a live chain, without stopping it."""

import shutil
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from appliance.alerts import spool
from appliance.chain import chainfile, layout, plan
from appliance.chain.chainfile import ChainFile
from appliance.chain.fields import Location
from appliance.chain.plan import FRONT, Placement
from appliance.chain.ports import is_interface
from appliance.core import paths
from appliance.core.errors import ConflictError, TandemError
from appliance.functions import fronts, inspection
from appliance.host import facts, privileges, processes
from appliance.runtime import attachments, choice, loaded_rules, supervisor
from appliance.runtime import instance as instances
from appliance.runtime.instance import Instance
from appliance.runtime.launch import Launcher
from appliance.service import chains, health
from appliance.service.change import reloading
from tandem_ovs import steering
from tandem_ovs.switch import SwitchError

EDIT_SECONDS = 120
"""For the front end to compile a large firewall."""


class NeedsRestartError(ConflictError):
    """The change is valid, but only a chain that is started afresh can have it."""


def _needs_restart(file: ChainFile, where: Location, reason: str) -> NeedsRestartError:
    cure = f"Run `tandem down {file.chain.name}` and `tandem up`"
    return NeedsRestartError(str(file.error(where, f"{reason}. {cure}")))


def _rings(steps: list[dict[str, Any]], places: list[Placement]) -> set[tuple[int, int]]:
    inspecting = ((step["inspect"], place) for step, place in zip(steps, places, strict=True))
    return {(place.serial, s["workers"]) for s, place in inspecting if s and s["link"] == "ring"}


def _arrange(instance: Instance, file: ChainFile) -> list[Placement]:
    """Raises NeedsRestartError for all that can be told without asking the front end."""
    record, fixed = instance.record, inspection.fixed_settings(file.chain)
    if not record.layout:
        raise _needs_restart(file, (), "an earlier release of Tandem started this chain")
    for key, value in fixed.items():
        if key not in ("steps", "cpus") and value != record.fixed.get(key):
            raise _needs_restart(file, (key,), "a live chain cannot change this")
    places = layout.arrange(file, layout.updated(file, record.layout, record.added_keys))
    if places is None:
        raise _needs_restart(file, ("steps",), "too many steps change at once")
    if _rings(fixed["steps"], places) != _rings(record.fixed["steps"], record.layout):
        raise _needs_restart(file, ("steps",), "workers on rings cannot come or go")
    had_click = any(step["kind"] == "click" for step in record.steps)
    if (had_click or file.chain.click_steps()) and not _same_outline(instance, places):
        raise _needs_restart(
            file, ("steps",), "a chain with a click step must keep its elements and list of steps"
        )
    return places


def needs_restart(instance: Instance, file: ChainFile) -> bool:
    """As far as can be told beforehand. The front end may still turn out to be short of memory."""
    try:
        _arrange(instance, file)
    except NeedsRestartError:
        return bool(instance.record.layout) or not _is_unchanged(instance, file)
    return False


def _is_unchanged(instance: Instance, file: ChainFile) -> bool:
    return instance.record.fixed == inspection.fixed_settings(file.chain)


def _same_outline(instance: Instance, places: list[Placement]) -> bool:
    return [each.serial for each in places] == [each.serial for each in instance.record.layout]


class _Edit:
    """Adds what the new steps need, has the front end change over, and then removes the rest."""

    def __init__(self, instance: Instance, file: ChainFile, places: list[Placement]) -> None:
        self._instance = instance
        self._file = file
        self._places = places
        self._before = instance.record.model_copy(deep=True)
        self._plan = plan.live(file.chain, places)
        self._engines = inspection.prepare(file)
        self._runtime = choice.for_edit(instance, file, self._engines)
        self._launcher = Launcher(instance, file, self._plan, self._engines, self._runtime)
        self._added = [e for e in self._plan.functions if e.name not in self._before.functions]
        self._new_taps = {
            name: port for name, port in self._plan.taps.items() if name not in self._before.taps
        }
        serials = [each.serial for each in self._before.layout]
        self._kept = {
            index: serials.index(place.serial)
            for index, place in enumerate(places)
            if place.serial in serials
        }
        """The index that each step had, of those that stay."""

    def _check(self) -> dict[str, int]:
        """Returns the pollers' cores."""
        if any(map(is_interface, self._new_taps.values())) and (
            self._before.namespace != facts.network_namespace()
        ):
            raise TandemError("the chain's ports are in another network namespace. Run this there")
        if self._new_taps:
            attachments.claim_taps(self._file)
        cores = choice.cores_after_edit(self._file, self._plan, self._before)
        if cores is None:
            raise _needs_restart(self._file, ("cpus",), "what is running cannot change its core")
        return cores

    def _prepare(self) -> list[str]:
        instance, record = self._instance, self._instance.record
        fresh = [index for index in self._engines if index not in self._kept]
        record.port_numbers = steering.port_numbers(self._plan.links, record.port_numbers)
        instance.switch.steer(self._plan.links, record.port_numbers, keep_others=True)
        attachments.attach(instance, self._new_taps)
        return self._launcher.add(self._added, fresh, paths.alerts_dir() / record.name)

    def _change_over(self) -> None:
        path = self._launcher.offer_front_config()
        gone = set(self._before.functions) - {each.name for each in self._plan.functions}
        request = {"command": "edit", "path": path, "settle": bool(gone)}
        reply = self._instance.request(FRONT, request, EDIT_SECONDS, [])
        if reply is None or "refused" not in reply:
            raise TandemError(
                f"the front end of {self._before.name} does not answer. See `tandem status`"
            )
        if reply["refused"]:
            raise _needs_restart(self._file, ("steps",), str(reply["refused"]))

    def _let_recorders_finish(self) -> None:
        """A step that is gone may still be sending its last lines or frames to its recorder."""
        deadline = time.monotonic() + EDIT_SECONDS
        while time.monotonic() < deadline:
            if not (self._instance.ask(FRONT, "status") or {}).get("steps_leaving"):
                return
            time.sleep(0.02)

    def _remove(self, functions: set[str], ports: set[str]) -> None:
        """Out of the record first, so that the supervisor lets them go."""
        instance, record = self._instance, self._instance.record
        going = [each for each in record.programs if each.function in functions]
        running = {each.name: instance.processes(each.name) for each in going}
        spools = [each for each in record.spools if each.name.partition(".")[0] in functions]
        record.programs = [each for each in record.programs if each not in going]
        record.port_numbers = {n: at for n, at in record.port_numbers.items() if n not in ports}
        instance.save()
        seconds = chains.STOP_SECONDS * (10 if record.accelerator == "tcg" else 1)
        for role, patience in (("worker", seconds), ("guest", 0)):
            found = [p for each in going if each.role == role for p in running[each.name]]
            processes.stop(found, patience)
            processes.reap(found)
        for port in ports:
            with suppress(SwitchError):  # one that stays has no rule
                instance.switch.remove_port(port)
        for folder in spools:
            spool.finish(folder)
            record.spools.remove(folder)
        slots = {each.slot for each in record.layout}
        for path in instance.folder.glob("step[0-9]*"):
            owner = path.name.partition(".")[0].removesuffix("-guest").removesuffix("-alerts")
            if owner in functions or int(path.name[4]) - 1 not in slots:
                shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
        instance.release_interfaces({*record.ports.values(), *record.taps.values()})
        instance.save()
        supervisor.notify(instance)

    def _undo(self) -> None:
        record = self._instance.record
        record.cpus, record.rules = self._before.cpus, self._before.rules
        self._instance.layout = record.layout
        self._remove_strays()

    def _remove_strays(self) -> None:
        """All that the record's steps have no use for."""
        record = self._instance.record
        functions = {each.function for each in record.programs if each.role in ("worker", "guest")}
        ports = {name for name in record.port_numbers if name.startswith(("step", "tap"))}
        needed = {*record.functions, *record.taps}
        self._remove((functions | {each.name for each in self._added}) - needed, ports - needed)

    def _complete(self) -> None:
        instance, record = self._instance, self._instance.record
        record.layout, record.taps = self._places, self._plan.taps
        record.source, record.text = self._file.path.absolute(), self._file.text
        record.rules = self._launcher.reports | {
            index: self._before.rules[was]
            for index, was in self._kept.items()
            if was in self._before.rules
        }
        self._launcher.describe_steps({i: self._before.steps[was] for i, was in self._kept.items()})
        self._launcher.keep_front_config()
        self._let_recorders_finish()
        self._remove_strays()
        instance.switch.steer(self._plan.links, record.port_numbers)

    def run(self) -> list[str]:
        """Returns warnings."""
        cores = self._check()
        self._remove_strays()  # of an edit that was killed
        self._instance.record.cpus = cores
        self._instance.layout = self._places
        try:
            warnings = self._prepare()
            with processes.uninterrupted():
                self._change_over()
                self._complete()
        except BaseException:
            if self._instance.record.layout is not self._places:
                with processes.uninterrupted():
                    self._undo()
            raise
        return warnings


def _changes(before: list[Placement], after: list[Placement]) -> dict[str, list[int]]:
    """The numbers of the steps: the old ones of those that were removed."""
    digests = {each.serial: each.digest for each in before}
    serials = {each.serial for each in after}
    return {
        "added": [n for n, each in enumerate(after, 1) if each.serial not in digests],
        "changed": [
            n for n, e in enumerate(after, 1) if digests.get(e.serial, e.digest) != e.digest
        ],
        "removed": [n for n, each in enumerate(before, 1) if each.serial not in serials],
    }


def apply(path: Path, timeout_seconds: float | None = None) -> dict[str, Any]:
    """Give a live chain the steps that its file now has, and then the IDS rules.

    Returns what reloading.reload() does, and the numbers of the steps that were `added`, `changed`
    and `removed`. If the steps cannot be changed, nothing is. If only a restart can change them,
    that raises NeedsRestartError.
    """
    file = chainfile.load(path)
    privileges.require_root("Changing a chain")
    folder = chains.running(file.chain.name)[0].folder
    warnings = []
    with instances.locked(folder):
        instance = Instance.open(folder)
        before = layout.updated(file, instance.record.layout, instance.record.added_keys)
        same = _is_unchanged(instance, file)
        places = before if same and not before else _arrange(instance, file)
        edited = not same or not _same_outline(instance, places)
        if edited:
            fronts.prepare(file).check()
            warnings = _Edit(instance, file, places).run()
            loaded_rules.remember(instance)
    if edited and not health.unapplied(instance):
        result = reloading.summary(file.chain.name, instance.record.rules, [])
    else:
        result = reloading.reload(path, timeout_seconds)
    warnings = list(dict.fromkeys(warnings + result["warnings"]))
    return result | _changes(before, places) | {"warnings": warnings}
