"""Prepares a deployment's functions, and refuses it for all that can be told beforehand."""

from dataclasses import dataclass, field

from appliance.chain import layout, plan
from appliance.chain.chainfile import ChainFile
from appliance.chain.deployment import Deployment
from appliance.chain.plan import Plan
from appliance.chain.ports import is_interface
from appliance.core.errors import TandemError
from appliance.functions import fronts, inspection
from appliance.functions.engines import Engine
from appliance.functions.engines.report import RuleReport, Running
from appliance.host import facts
from appliance.runtime import attachments, choice, loaded_rules
from appliance.runtime.instance import Instance
from appliance.runtime.interface import Runtime
from appliance.runtime.launch import Launcher
from appliance.service.change import inside_ports
from appliance.service.change.diff import Change, Effect, diff
from tandem_ovs import offloader


@dataclass(frozen=True)
class Checked:
    """A change that is ready to be carried out."""

    wanted: Deployment
    change: Change
    file: ChainFile
    plan: Plan
    engines: dict[int, Engine]
    runtime: Runtime
    reports: dict[int, RuleReport] = field(default_factory=dict)
    """What the engines that are to reload say of their new rules."""
    warnings: list[str] = field(default_factory=list)

    def launcher(self, instance: Instance) -> Launcher:
        return Launcher(instance, self.file, self.plan, self.engines, self.runtime)


def _try_rules(instance: Instance, checked: Checked, indexes: list[int]) -> None:
    for index in indexes:
        was, running = checked.change.kept.get(index, index), None
        if before := instance.record.rules.get(was):
            running = Running(instance.engine_folder(was), before, checked.runtime.name == "vm")
        report = inspection.try_out(checked.file, index, checked.engines[index], running)
        checked.reports[index] = report
        checked.warnings.extend(inspection.review(checked.file, index, report))


def for_start(instance: Instance, wanted: Deployment, change: Change) -> Checked:
    """A chain that is not up gets its ports last, so there its own workers can try the rules."""
    file = wanted.file
    fronts.prepare(file).check()
    engines = inspection.prepare(file)
    runtime = choice.runtime(file, engines, wanted.runtime)
    attachments.claim_edges(file)
    if change.effect == Effect.RESTART:
        attachments.refuse_slips(file, instance.record)
    attachments.claim_taps(file)
    planned = plan.live(file.chain, layout.arrange(file.chain))
    checked = Checked(wanted, change, file, planned, engines, runtime)
    checked.launcher(instance).check()
    if change.effect == Effect.RESTART:
        _try_rules(instance, checked, list(engines))
    return checked


def _prepare_live(
    instance: Instance, wanted: Deployment, change: Change, edits: bool, reads_rules: bool = True
) -> Checked:
    """Only a chain whose steps are edited needs the host's images."""
    file = wanted.file
    engines = inspection.prepare(file, reads_rules, change.kept.keys() - change.reloaded)
    runtime = (choice.for_edit if edits else choice.of_live)(instance, file, engines)
    places = layout.arrange(file.chain, instance.record.layout, change.kept)
    has_offloader = offloader.NAME in instance.record.port_numbers
    planned = plan.live(file.chain, places, has_offloader, instance.record.shards)
    return Checked(wanted, change, file, planned, engines, runtime)


def _check_new_taps(instance: Instance, checked: Checked) -> None:
    record = instance.record
    new = [port for name, port in checked.plan.taps.items() if name not in record.taps]
    if any(map(is_interface, new)) and record.namespace != facts.network_namespace():
        raise TandemError("the chain's ports are in another network namespace. Run this there")
    if new:
        attachments.claim_taps(checked.file, new)


def for_update(instance: Instance, wanted: Deployment, change: Change) -> Checked:
    if change.edits_ports:
        inside_ports.check(instance, wanted)
    if change.edits_steps:
        fronts.prepare(wanted.file).check()
    checked = _prepare_live(instance, wanted, change, change.edits_steps)
    if change.edits_steps:
        _check_new_taps(instance, checked)
        checked.launcher(instance).check()
    for index in change.reloaded:
        loaded_rules.require_idle(instance, change.kept[index])
    _try_rules(instance, checked, change.reloaded)
    for index in change.reloaded:
        with inspection.refusals(checked.file, index):
            checked.engines[index].check_reload(instance.engine_folder(change.kept[index]))
    return checked


def for_settling(instance: Instance, running: Deployment, edits: bool) -> Checked:
    """The workers go back to folders that they have had, so that works without its rule files."""
    has_files = running.files.keys() == running.file.copies.keys()
    return _prepare_live(instance, running, diff(running, running), edits, has_files)
