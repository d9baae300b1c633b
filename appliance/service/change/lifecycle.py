"""Starts a chain, and stops it in good order."""

import secrets
import time

from appliance.alerts import eve, spool
from appliance.chain.ports import is_pci_address
from appliance.core import paths
from appliance.host import facts, processes
from appliance.runtime import attachments, blocking, edge_drops, fail_open, saved_flows, supervisor
from appliance.runtime.instance import Instance
from appliance.service.change.checks import Checked

STOP_SECONDS = 30
"""For workers to inspect what they still hold, and to log it."""

Blocks = dict[str, float]
"""When the timed block of each address ends, by time.monotonic()."""


def blocks_of(instance: Instance) -> Blocks:
    now = time.monotonic()
    return {each.address: now + each.seconds for each in blocking.blocks_of(instance)}


def stop_seconds(instance: Instance) -> int:
    return STOP_SECONDS * (10 if instance.record.accelerator == "tcg" else 1)


def _remove_empty_logs(instance: Instance) -> None:
    for folder in (paths.alerts_dir(), paths.events_dir()):
        eve.remove_if_empty(folder / instance.record.name)


def _start(instance: Instance, checked: Checked, blocks: Blocks) -> list[str]:
    record, ports = instance.record, checked.file.chain.ports
    assert ports
    record.deployment, record.run = checked.wanted, secrets.randbits(48)
    record.ports, record.vlans = ports.by_side(), ports.vlans
    record.namespace, record.network = facts.network_namespace(), saved_flows.network()
    attachments.hold_all(instance, ports, checked.plan)
    saved_flows.bring_back(instance.folder, record.network)
    alerts_folder = paths.alerts_dir() / record.name
    alerts_folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    spool.finish_all(alerts_folder)
    pci_devices = list(filter(is_pci_address, record.ports.values()))
    warnings = checked.launcher(instance).start(alerts_folder, pci_devices)
    for address, end in blocks.items():
        if (seconds := round(end - time.monotonic())) > 0:
            blocking.set_on(instance, address, seconds)
    supervisor.start(instance)
    warnings += attachments.attach_all(instance, ports, checked.plan)
    saved_flows.forget(record.name)
    record.ready = True
    instance.save()
    return warnings


def start(instance: Instance, checked: Checked, blocks: Blocks) -> list[str]:
    """Its ports are attached last, so no packet meets a chain that is half up. Returns warnings."""
    try:
        return _start(instance, checked, blocks)
    except BaseException:
        instance.clear(patience_seconds=0)
        _remove_empty_logs(instance)
        raise


def _stop_in_order(instance: Instance) -> list[str]:
    record = instance.record
    if not record.network and record.namespace == facts.network_namespace():
        record.network = saved_flows.network()  # the first release noted none
    warnings = edge_drops.log_last(instance)
    fail_open.keep(instance)
    with processes.uninterrupted():
        complete = instance.stop_functions(stop_seconds(instance))
        warnings += saved_flows.keep(instance.folder, record.network, record.max_flows)
        instance.clear(patience_seconds=0)
    if not complete:
        warnings.append(
            f"a worker of {record.name} had to be killed, so alerts on unfinished streams may be "
            "missing"
        )
    return warnings


def stop(instance: Instance) -> list[str]:
    """Its open connections are kept for its next start. Returns warnings."""
    warnings = []
    if instance.record.ready:
        warnings = _stop_in_order(instance)
    else:  # `up` was killed, and no worker has seen a packet
        instance.clear(patience_seconds=0)
    _remove_empty_logs(instance)
    return warnings
