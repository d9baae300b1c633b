"""Gives a live chain other inside ports, while the VMs on those that stay go on."""

from appliance.chain.deployment import Deployment
from appliance.chain.ports import side_of
from appliance.core.errors import TandemError
from appliance.host import facts, vm_sockets
from appliance.runtime import attachments
from appliance.runtime.instance import SWITCH, Instance
from appliance.service.change.apply import NeedsRestartError
from appliance.service.change.diff import Obstacle


def check(instance: Instance, wanted: Deployment) -> None:
    record, ports = instance.record, wanted.chain.ports
    assert ports
    switches = (each.pid for each in instance.processes(SWITCH))
    if ports.has_named_socket and not all(map(vm_sockets.follows_no_links, switches)):
        reason = "a chain that was started for one tap cannot take a socket"
        raise NeedsRestartError(wanted, Obstacle(("ports", "inside"), reason))
    if not record.follows_ports:
        reason = "a chain that an earlier release started has one inside port"
        raise NeedsRestartError(wanted, Obstacle(("ports", "inside"), reason))
    if record.namespace != facts.network_namespace():
        raise TandemError("the chain's ports are in another network namespace. Run this there")
    attachments.claim_edges(wanted.file)
    attachments.refuse_slips(wanted.file, record)


def fit(instance: Instance) -> list[str]:
    """Make the switch's inside ports those of the record's deployment. Returns warnings.

    The switch must have their rules. Afterwards, Instance.release_interfaces() is due.
    """
    record, switch, ports = instance.record, instance.switch, instance.record.chain.ports
    assert ports
    wanted = ports.by_side()
    names = [name for name in record.port_numbers if side_of(name) == "inside"]
    if len(names) < 2:  # it has one, and no edit has begun to change that
        return []
    for name in (each for each in names if record.ports.get(each) != wanted.get(each)):
        switch.remove_port(name)
        switch.forget_macs(record.port_numbers[name])
    record.ports = wanted
    for name in set(names) - wanted.keys():
        del record.port_numbers[name]
    instance.save()
    present = switch.port_names()  # a command may have been killed at any point of this
    return attachments.attach(instance, {n: port for n, port in wanted.items() if n not in present})
