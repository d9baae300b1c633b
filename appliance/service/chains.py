"""What Tandem does with live chains. The CLI is one face of it."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from appliance.alerts import eve, spool
from appliance.chain import chainfile, layout, plan
from appliance.chain.chainfile import ChainFile
from appliance.chain.ports import Ports, is_pci_address
from appliance.core import paths
from appliance.core.errors import BadInputError, TandemError
from appliance.functions import fronts, inspection
from appliance.host import facts, privileges, processes
from appliance.runtime import attachments, choice, fail_open, loaded_rules, saved_flows, supervisor
from appliance.runtime import instance as instances
from appliance.runtime.instance import Instance
from appliance.runtime.instance import running as running
from appliance.runtime.launch import Launcher
from appliance.service import health

STOP_SECONDS = 30
"""For workers to inspect what they still hold, and to log it."""


def check(path: Path) -> dict[str, Any]:
    """Validate a chain file, and have each engine load its rules. Ports need not exist here."""
    file = chainfile.load(path)
    steps: list[dict[str, Any]] = [{"kind": step.kind} for step in file.chain.steps]
    warnings = []
    fronts.prepare(file).check()
    for index, engine in inspection.prepare(file).items():
        report = inspection.try_out(file, index, engine)
        warnings += inspection.review(file, index, report)
        steps[index]["rules"] = {"loaded": report.loaded, "rejected": asdict(report)["rejected"]}
    return {"name": file.chain.name, "steps": steps, "warnings": warnings}


def _claim_ports(file: ChainFile) -> Ports:
    ports = file.chain.ports
    if ports is None:
        raise file.error(("ports",), "`up` needs it. Add `ports: {inside: eth1, outside: eth2}`")
    if any(other.record.name == file.chain.name for other in running()):
        raise TandemError(
            f"{file.chain.name} is already up. Run `tandem down {file.chain.name}` first"
        )
    attachments.claim_edges(file, ports)
    attachments.claim_taps(file)
    return ports


def up(path: Path, runtime_name: str | None = None, text: str | None = None) -> dict[str, Any]:
    """Start a chain. Its ports are attached last, so no packet meets a chain that is half up.

    `text` is in place of what the file holds.
    """
    file = chainfile.load(path, None if text is None else text.encode())
    fronts.prepare(file).check()
    engines = inspection.prepare(file)
    runtime = choice.runtime(file, engines, runtime_name)
    privileges.require_root("Starting a chain")
    instances.sweep()
    ports = _claim_ports(file)
    chosen = plan.live(file.chain, layout.first(file))
    pci_devices = list(filter(is_pci_address, ports.by_side().values()))
    alerts_folder = paths.alerts_dir() / file.chain.name
    try:
        with instances.created(file.chain.name) as instance:
            instance.record.source, instance.record.text = path.absolute(), file.text
            instance.record.ports, instance.record.vlans = ports.by_side(), ports.vlans
            instance.record.namespace = facts.network_namespace()
            instance.record.network = saved_flows.network()
            saved_flows.bring_back(instance.folder, instance.record.network)
            launcher = Launcher(instance, file, chosen, engines, runtime)
            if pci_devices and not launcher.memory.page_mb:
                raise TandemError(
                    f"PCI ports need hugepages. `tandem doctor {path}` says how many to reserve"
                )
            alerts_folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            spool.finish_all(alerts_folder)
            warnings = launcher.start(alerts_folder, pci_devices)
            supervisor.start(instance)
            warnings += attachments.attach_all(instance, ports, chosen)
            saved_flows.forget(file.chain.name)
            instance.record.ready = True
            instance.save()
            loaded_rules.remember(instance)
    except BaseException:
        eve.remove_if_empty(alerts_folder)
        raise
    return health.of(instance) | {"warnings": warnings}


def _keep_flows(instance: Instance) -> list[str]:
    record = instance.record
    here = record.namespace == facts.network_namespace()
    network = record.network or (saved_flows.network() if here else 0)  # from an earlier release
    return saved_flows.keep(instance.folder, network, record.fixed.get("max_flows", 0))


def _stop_in_order(instance: Instance) -> list[str]:
    """Returns warnings."""
    seconds = STOP_SECONDS * (10 if instance.record.accelerator == "tcg" else 1)
    with processes.uninterrupted():
        complete = instance.stop_functions(seconds)
        warnings = _keep_flows(instance)
        instance.remove(patience_seconds=0)
    if not complete:
        warnings.append(
            f"a worker of {instance.record.name} had to be killed, so alerts on "
            "unfinished streams may be missing"
        )
    return warnings


def down(name: str | None) -> dict[str, list[str]]:
    """Stop one chain, or all. Stopping what is not up is no error."""
    stopped, warnings = [], []
    for found in running():
        if name in (None, found.record.name):
            with instances.locked(found.folder):
                fail_open.keep(found)
                instance = Instance.open(found.folder)
                if not instance.record.ready:  # `up` was killed, and no worker has seen a packet
                    instance.remove(patience_seconds=0)
                else:
                    warnings += _stop_in_order(instance)
            eve.remove_if_empty(paths.alerts_dir() / found.record.name)
            stopped.append(found.record.name)
    instances.sweep()
    return {"stopped": stopped, "warnings": warnings}


def status(name: str | None) -> list[dict[str, Any]]:
    return [health.of(instance) for instance in running(name)]


def flows(name: str | None) -> Iterator[dict[str, Any]]:
    """Reads a page at a time, so a flow that starts or ends meanwhile may be missed."""
    for instance in running(name):
        cursor = 0 if instance.record.ready else None
        most = instance.record.fixed.get("max_flows", 0)
        while cursor is not None:
            page = instance.ask(plan.FRONT, "flows", cursor=cursor)
            if page is None:
                raise TandemError(
                    f"the front end of {instance.record.name} does not answer. See `tandem status`"
                )
            yield from (flow | {"chain": instance.record.name} for flow in page["flows"])
            following = page["next"]  # a guest is not trusted to come to an end
            cursor = following if cursor < (following or 0) <= most else None


def alert_reader(name: str | None) -> eve.Reader:
    """For one chain or all, whether up or not."""
    folders: list[Path] = []
    with suppress(FileNotFoundError):
        folders = [each for each in paths.alerts_dir().iterdir() if name in (None, each.name)]
    if name and not folders:
        raise BadInputError(f"no chain named {name} is up or has left alerts. Check the name")
    if not all(os.access(folder, os.R_OK) for folder in folders):
        privileges.require_root("Reading alerts")
    return eve.Reader(folders)
