"""Picks a chain's runtime, and says what the chain asks of the host."""

from collections.abc import Iterable
from dataclasses import replace

from appliance.chain.chainfile import ChainFile
from appliance.chain.model import Chain
from appliance.chain.plan import Plan
from appliance.chain.ports import is_interface, is_pci_address
from appliance.core import paths
from appliance.functions.engines import Engine
from appliance.host import facts, topology
from appliance.host.topology import Topology
from appliance.images import manifest
from appliance.runtime.allocation import Request
from appliance.runtime.in_guests import InGuests, guest_mb
from appliance.runtime.instance import SWITCH, Instance, switch_pollers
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
            "guests cannot use `link: ring`. Remove it, or use the process runtime",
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


def pollers(chain: Chain, plan: Plan) -> list[str]:
    """In the order of a chain file's `cpus`."""
    pinned = (function for function in plan.functions if not function.on_host)
    threads = (name for each in pinned for name in (each.name, *each.threads))
    return [*switch_pollers(chain.switch_cores), *threads]


def _listed_cpus(file: ChainFile, plan: Plan, host: Topology) -> dict[str, int]:
    for position, cpu in enumerate(file.chain.cpus):
        if cpu not in host.node_of:
            raise file.error(("cpus", position), f"this host has no core {cpu} online")
        if cpu not in host.permitted:
            raise file.error(
                ("cpus", position), f"Tandem's cpuset does not have core {cpu}. Use one that it has"
            )
    return dict(zip(pollers(file.chain, plan), file.chain.cpus, strict=False))


def _distinct(nodes: Iterable[int | None]) -> list[int]:
    return list(dict.fromkeys(node for node in nodes if node is not None))


def replay_request(file: ChainFile, plan: Plan, in_guests: bool) -> Request:
    """A replay has no NICs, and is not pinned. One poller keeps its packets in order."""
    primaries = [each.name for each in plan.functions if each.role == "primary"]
    return Request(
        {
            each.name: guest_mb(file, each) if in_guests else each.memory_mb
            for each in plan.functions
        },
        hugepages=file.chain.hugepages,
        need_hugepages=frozenset(primaries),
    )


def _pci_nodes(chain: Chain) -> list[int | None]:
    ports = chain.ports.by_side().values() if chain.ports else []
    return [topology.pci_node(port) for port in ports if is_pci_address(port)]


def nic_nodes(chain: Chain) -> list[int]:
    """The NUMA nodes of its NICs, with those of PCI ports first."""
    ports = chain.ports.by_side().values() if chain.ports else []
    kernel_nodes = [topology.interface_node(port) for port in ports if is_interface(port)]
    return _distinct([*_pci_nodes(chain), *kernel_nodes])


def request(file: ChainFile, plan: Plan, in_guests: bool, host: Topology) -> Request:
    """Of a live chain. Guests under KVM are pinned unasked."""
    pci_nodes = _pci_nodes(file.chain)
    base = replay_request(file, plan, in_guests)
    is_spread = file.chain.front_cores > 1 or file.chain.switch_cores > 1
    return replace(
        base,
        to_pin=pollers(file.chain, plan) if in_guests and facts.has_kvm() else [],
        cpus=_listed_cpus(file, plan, host),
        low_latency=file.chain.latency == "low",
        may_pack=not (in_guests or pci_nodes or _rings(file.chain) or is_spread),
        switch_cores=file.chain.switch_cores,
        pci_ports=len(pci_nodes),
        nic_nodes=nic_nodes(file.chain),
        pci_nodes=_distinct(pci_nodes),
        need_hugepages=base.need_hugepages | ({SWITCH} if pci_nodes else set()),
    )
