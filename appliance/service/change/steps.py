"""Changes the steps of a live chain: its front end's, and the workers and ports that serve them."""

import logging
import secrets
import shutil
import time
from dataclasses import replace

from appliance.alerts import spool
from appliance.chain import first_release, step_files
from appliance.chain.plan import CAPTURE, FRONT
from appliance.core import paths
from appliance.core.errors import TandemError
from appliance.host import processes
from appliance.runtime import attachments, choice, supervisor
from appliance.runtime.instance import Instance
from appliance.runtime.launch import Launcher
from appliance.service.change import lifecycle
from appliance.service.change.apply import NeedsRestartError
from appliance.service.change.checks import Checked
from appliance.service.change.diff import Obstacle
from tandem_ovs import steering
from tandem_ovs.switch import SwitchError

EDIT_SECONDS = 120
"""For an answer. A front end of the first release gives one only when it has compiled its rules."""
BUILD_SECONDS = 600
"""While the front end says that it is still building, which it does at a low priority."""
POLL_SECONDS = 0.02
UNSHARDED_WORKERS_MAX = 8
"""In a step of a front end from before there were shards."""

_COME_AND_GO = ("step", "tap", CAPTURE)
"""How the names begin of the ports that an edit may remove."""

_log = logging.getLogger(__name__)


def launcher_for(instance: Instance, checked: Checked) -> Launcher:
    """One that gives the front end its steps in a form that it reads, whatever its release."""
    status = instance.ask(FRONT, "status")
    most = max((step.workers for _, step in checked.file.chain.inspect_steps()), default=0)
    if status and "shards" not in status and most > UNSHARDED_WORKERS_MAX:
        reason = f"the front end's release allows {UNSHARDED_WORKERS_MAX} workers in a step"
        raise NeedsRestartError(checked.wanted, Obstacle(("steps",), reason))
    if status and "editing" in status:
        return checked.launcher(instance)
    try:
        if use := step_files.newer_list_use(checked.file):
            raise first_release.TooNewError(use)
        planned = first_release.plan_for(checked.file.chain, checked.plan)
    except first_release.TooNewError as error:
        if status is None:  # should it be of that release after all, it refuses the edit
            return checked.launcher(instance)
        reason = f"the front end is of an earlier release, whose rules cannot have {error}"
        raise NeedsRestartError(checked.wanted, Obstacle(("steps",), reason)) from None
    return replace(checked, plan=planned).launcher(instance)


def add(instance: Instance, checked: Checked, launcher: Launcher) -> list[str]:
    """Start what the new steps need. No packet reaches it yet. Returns warnings."""
    record, planned = instance.record, checked.plan
    record.port_numbers = steering.port_numbers(planned.links, record.port_numbers)
    instance.save()
    instance.switch.steer(planned.links, record.port_numbers, keep_others=True)
    warnings = attachments.attach(
        instance, {n: tap for n, tap in planned.taps.items() if n not in record.taps}
    )
    functions = [each for each in planned.functions if each.name not in record.functions]
    engines = [index for index in checked.engines if index in checked.change.added]
    return warnings + launcher.add(functions, engines, paths.alerts_dir() / record.name)


def change_over(instance: Instance, checked: Checked, launcher: Launcher) -> str | None:
    """The front end builds its new steps beside the traffic, and then changes all of them between
    two bursts. Or this returns why it changes none."""
    going = set(instance.record.functions) - {each.name for each in checked.plan.functions}
    request = {
        "command": "edit",
        "path": launcher.offer_front_config(),
        "settle": bool(going),
        "ticket": 1 + secrets.randbits(48),
    }
    deadline = time.monotonic() + BUILD_SECONDS
    reply = instance.request(FRONT, request, EDIT_SECONDS, [])
    pause = POLL_SECONDS
    while reply and reply.get("pending") and time.monotonic() < deadline:
        time.sleep(pause)
        asked = time.monotonic()
        reply = instance.request(FRONT, request, EDIT_SECONDS, [])
        pause = min(3 * (time.monotonic() - asked), 1)  # a guest answers on the CPU that builds
    if reply is None or "refused" not in reply:
        raise TandemError(
            f"the front end of {instance.record.name} does not answer. See `tandem status`"
        )
    return str(reply["refused"]) if reply["refused"] else None


def _let_recorders_finish(instance: Instance) -> None:
    """A step or a capture that is gone may still be sending its last lines or frames."""
    deadline = time.monotonic() + EDIT_SECONDS
    while time.monotonic() < deadline:
        status = instance.ask(FRONT, "status") or {}
        capture_leaving = "capture" in status and not instance.record.chain.capture
        if not (status.get("steps_leaving") or capture_leaving):
            return
        time.sleep(POLL_SECONDS)


def _stop_strays(instance: Instance) -> None:
    """They stay in the record until they are dead, so `status` and `down` always know of them.
    The supervisor lets them go, since the record's functions do not list them."""
    record, going = instance.record, instance.record.strays()
    supervisor.notify(instance)
    for role, patience in (("worker", lifecycle.stop_seconds(instance)), ("guest", 0)):
        found = [p for each in going if each.role == role for p in instance.processes(each.name)]
        processes.stop(found, patience)
        processes.reap(found)
    record.programs = [each for each in record.programs if each not in going]
    for folder in [e for e in record.spools if e.name.partition(".")[0] not in record.functions]:
        try:
            spool.finish(folder)
            record.spools.remove(folder)
        except OSError as error:
            _log.warning("the last alerts in %s wait for the next change: %s", folder, error)


def _remove_stray_ports(instance: Instance) -> None:
    record = instance.record
    of_steps = {name for name in record.port_numbers if name.startswith(_COME_AND_GO)}
    for port in of_steps - {*record.functions, *record.taps}:
        del record.port_numbers[port]
        try:
            instance.switch.remove_port(port)
        except SwitchError as error:  # if it stays, it has no rule
            _log.warning("%s stays on the switch: %s", port, error)
    instance.release_interfaces({*record.ports.values(), *record.taps.values()})


def _remove_stray_files(instance: Instance) -> None:
    slots = {each.slot for each in instance.record.layout}
    for path in instance.folder.glob("step[0-9]*"):
        owner = path.name.partition(".")[0].removesuffix("-guest").removesuffix("-alerts")
        of_stray = "-" in owner and owner not in instance.record.functions
        if of_stray or int(path.name[4]) - 1 not in slots:
            shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
    if CAPTURE not in instance.record.functions:
        for path in instance.folder.glob(f"{CAPTURE}.*"):
            path.unlink()


def remove_strays(instance: Instance, checked: Checked) -> None:
    """All that the record's steps have no use for. `checked` is of the record's deployment."""
    record = instance.record
    _let_recorders_finish(instance)
    _stop_strays(instance)
    _remove_stray_ports(instance)
    _remove_stray_files(instance)
    pollers = choice.pollers(record.chain, checked.plan)
    record.cpus = {name: cpu for name, cpu in record.cpus.items() if name in pollers}
    instance.save()
    supervisor.notify(instance)
    instance.switch.steer(checked.plan.links, record.port_numbers)
