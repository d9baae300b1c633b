"""Turns a chain into functions and switch links. Nothing here touches the host."""

from dataclasses import dataclass, field
from ipaddress import IPv4Address
from typing import Any, Literal

from appliance.chain import capture
from appliance.chain.model import Chain
from appliance.chain.ports import Ports, is_interface, side_of
from tandem_ovs import offloader
from tandem_ovs.shared_uplink import SharedUplink
from tandem_ovs.steering import Link, ServicePath, Tap, Wire

FRONT = "front"
FEEDER = "feeder"
REPLAY_PORTS = (FEEDER, f"{FRONT}-replay")
CAPTURE = "capture"
"""The recorder of the rolling capture."""

SPARE_MBUFS, SPARE_MB = 4096, 24
"""What a live front end keeps for the steps that edits add."""

QUEUES_MAX = 8
"""The most queue pairs that DPDK's virtio-user device has. Further shards use hand-off."""

_CAPTURE_PATH = 3
_MBUF_KB = 10
_FLOW_BYTES = 256
_HANDOFF_MBUFS = 2048
_SHARD_MB = 8
"""For each further shard's rings, queues and stack."""


@dataclass(frozen=True)
class Placement:
    """Where a step is in a front end."""

    slot: int
    """Names its workers and its paths. It is the step's index, until an edit moves that."""
    serial: int = 0
    """Tells it from any step that had the slot before."""


@dataclass(frozen=True)
class Function:
    """A DPDK program on the switch."""

    name: str
    ports: list[str]
    memory_mb: int
    config: dict[str, Any]
    step: int | None = None
    """For a worker or a recorder, the index of its step."""
    role: Literal["alone", "primary", "secondary"] = "alone"
    """A primary shares its memory with the secondaries, which have none and no ports."""
    records: bool = False
    threads: tuple[str, ...] = ()
    """Those that poll beside its first."""

    @property
    def shards(self) -> int:
        return int(self.config.get("shards", 1))

    @property
    def queues(self) -> int:
        """The queue pairs of each of its ports."""
        return int(self.config.get("queues", 1))

    @property
    def on_host(self) -> bool:
        """In every runtime, because it uses the host's files."""
        return self.records or self.name == FEEDER


@dataclass(frozen=True)
class Plan:
    functions: list[Function]
    links: list[Link]
    layout: list[Placement]
    taps: dict[str, str] = field(default_factory=dict)
    """The ports of mirrors and diversions, by their names on the switch."""

    @property
    def workers(self) -> list[Function]:
        return [each for each in self.functions if each.step is not None and not each.records]


def device(port: str) -> str:
    """The name by which a function knows its end of a switch port."""
    return f"net_virtio_user_{port}"


def shard_name(number: int) -> str:
    return f"{FRONT}-shard{number}" if number else FRONT


def worker_name(slot: int, worker: int) -> str:
    return f"step{slot + 1}-worker{worker + 1}"


def recorder_name(slot: int) -> str:
    return f"step{slot + 1}-recorder"


def _path(slot: int, worker: int = 0) -> int:
    return (slot + 1) << 8 | worker


def _memory_mb(mbufs: int, flows: int = 0) -> int:
    return 40 + mbufs * _MBUF_KB // 1024 + (flows * _FLOW_BYTES >> 20)


def _front_mb(chain: Chain, shards: int, live: bool) -> int:
    """Each shard has its own buffers and tables, and room for twice its share of the flows."""
    steps = [step.settings for step in chain.steps]
    mbufs = 10240 + sum(step.mbufs(shards) for step in steps) + (SPARE_MBUFS if live else 0)
    mbufs += capture.MBUFS if live and chain.capture else 0
    tables_mb = sum(step.tables_mb(chain) for step in steps) + (SPARE_MB if live else 0)
    flows = chain.max_flows
    if shards > 1:
        mbufs, flows = mbufs + _HANDOFF_MBUFS, 2 * flows + shards * 1024
    return _memory_mb(shards * mbufs, flows) + shards * tables_mb + (shards - 1) * _SHARD_MB


def _front(chain: Chain, roles: list[str], layout: list[Placement], shards: int) -> Function:
    ports = {role: f"{FRONT}-{role}" for role in roles}
    steps = [step.settings for step in chain.steps]
    live = "replay" not in roles
    config = {
        "ports": {role: device(port) for role, port in ports.items()},
        "max_flows": chain.max_flows,
        "spare_mbufs": SPARE_MBUFS if live else 0,
        "steps": [
            {"kind": step.front_kind(), "slot": place.slot, "serial": place.serial}
            | step.front_config(chain)
            for step, place in zip(steps, layout, strict=True)
        ],
    }
    if live and chain.drop_log:
        config["drop_log_rate"] = chain.drop_log_rate
    if live and chain.ports and chain.ports.shares_uplink:
        config["shares_uplink"] = True
    if live and chain.capture:
        config["capture"] = chain.capture.front_config(chain)
    if shards > 1:
        config |= {"shards": shards, "queues": min(shards, QUEUES_MAX) if live else 1}
    return Function(
        FRONT,
        list(ports.values()),
        _front_mb(chain, shards, live),
        config,
        role="primary" if any(step.shares_memory() for step in steps) else "alone",
        threads=tuple(map(shard_name, range(1, chain.front_cores))),
    )


def _around_front(
    chain: Chain, edge_roles: list[str], layout: list[Placement] | None, shards: int
) -> Plan:
    layout = layout or [Placement(index) for index in range(len(chain.steps))]
    plan = Plan([_front(chain, ["workers", *edge_roles], layout, shards)], [], layout)

    def add(name: str, path: int, index: int, config: dict[str, Any]) -> None:
        own = config | {"port": device(name)}
        plan.functions.append(
            Function(name, [name], _memory_mb(4096), own, index, records=bool(config))
        )
        plan.links.append(ServicePath(path, f"{FRONT}-workers", name, chain.shards))

    for index, (step, place) in enumerate(zip(chain.steps, layout, strict=True)):
        for worker in range(step.settings.engine_count()):
            name, path = worker_name(place.slot, worker), _path(place.slot, worker)
            if step.settings.shares_memory():
                plan.functions.append(Function(name, [], 0, {"path": path}, index, "secondary"))
            else:
                add(name, path, index, {})
        if recorder := step.settings.recorder():
            config = {
                "prefix": f"{chain.name}-step{place.slot + 1}",
                "suffix": recorder.suffix,
                "file_bytes": recorder.file_bytes,
                "files": recorder.files,
            }
            add(recorder_name(place.slot), _path(place.slot), index, config)
    return plan


def _step_mac(address: str) -> str:
    """As tdm_neighbours_mac() makes it."""
    return "02:54:" + IPv4Address(address).packed.hex(":")


def _shared_uplink(
    chain: Chain, ports: Ports, vlans: tuple[int, ...], offloads: bool
) -> SharedUplink:
    names = {port: name for name, port in ports.by_side().items() if side_of(name) == "inside"}
    return SharedUplink(
        tuple(names.values()),
        f"{FRONT}-inside",
        "outside",
        f"{FRONT}-outside",
        vlans,
        fixed_macs=tuple((each.mac, names[each.port]) for each in ports.macs),
        step_macs=tuple(map(_step_mac, sorted(chain.own_addresses()))),
        offloads=offloads,
    )


def _add_offloader(plan: Plan, chain: Chain, vlans: tuple[int, ...]) -> None:
    """Only the switch knows which of several inside ports a frame is for."""
    edges = list(chain.ports.by_side().values()) if chain.ports else []
    in_kernel = len(edges) == 2 and all(map(is_interface, edges))
    hardware = chain.fast_path == "hardware"
    plan.functions[0].config["offload"] = True
    plan.links.append(ServicePath(offloader.PATH, f"{FRONT}-workers", offloader.NAME, chain.shards))
    plan.links.append(
        offloader.Offloader(f"{FRONT}-inside", f"{FRONT}-outside", in_kernel, vlans, hardware)
    )


def live(
    chain: Chain,
    layout: list[Placement] | None = None,
    has_offloader: bool = True,
    shards: int | None = None,
) -> Plan:
    """A chain on the switch's edge ports, which have the names of Ports.by_side().

    If an earlier release started it, its switch may have no offloader, and its front end has one
    shard whatever `front_cores` says.
    """
    offloads = has_offloader and chain.fast_path != "off" and not chain.is_one_armed
    sides = ["span"] if chain.is_one_armed else ["inside", "outside"]
    plan = _around_front(chain, sides, layout, shards or chain.shards)
    vlans = tuple(sorted(set(chain.ports.vlans))) if chain.ports else ()
    if chain.ports and chain.ports.shares_uplink:
        plan.links.append(_shared_uplink(chain, chain.ports, vlans, offloads))
    else:
        plan.links.extend(Wire(side, f"{FRONT}-{side}", vlans, offloads) for side in sides)
    for step, place in zip(chain.steps, plan.layout, strict=True):
        if port := step.settings.tap():
            name = f"tap{place.slot + 1}"
            plan.taps[name] = port
            plan.links.append(Tap(_path(place.slot), f"{FRONT}-workers", name, chain.shards))
    if chain.capture:
        config = {"port": device(CAPTURE), "size_mb": chain.capture.size_mb}
        plan.functions.append(Function(CAPTURE, [CAPTURE], _memory_mb(4096), config, records=True))
        plan.links.append(ServicePath(_CAPTURE_PATH, f"{FRONT}-workers", CAPTURE, chain.shards))
    if offloads:
        _add_offloader(plan, chain, vlans)
    return plan


def replay(chain: Chain, job: dict[str, Any]) -> Plan:
    """The same chain with a feeder in place of its edges, and with no taps and no rolling capture.

    `job` names the files.
    """
    plan = _around_front(chain, ["replay"], None, chain.shards)
    # enum tdm_wait. Only an ips step delays a packet. A firewall beside one needs to see a flow's
    # opening first, and a second engine, a monitor or a recorder needs every packet in order.
    wait = 0
    if len(chain.steps) > 1 and chain.waits_for_verdicts():
        wait = 2 if sum(step.settings.worker_count() > 0 for step in chain.steps) > 1 else 1
    own = sorted(f"{address}/32" for address in chain.own_addresses())
    config = job | {
        "port": device(FEEDER),
        "home_net": [*map(str, chain.home_net), *own],
        "max_flows": chain.max_flows,
        "wait": wait,
        "translated": any(step.settings.may_rewrite() for step in chain.steps),
    }
    plan.functions.append(Function(FEEDER, [FEEDER], _memory_mb(4096, chain.max_flows), config))
    plan.links.append(Wire(*REPLAY_PORTS))
    return plan
