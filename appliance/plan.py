"""Turns a chain into functions and switch links. Nothing here touches the host."""

from dataclasses import dataclass
from typing import Any, Literal

from appliance.model import Chain
from ovs.steering import Link, ServicePath, Wire

FRONT = "front"
FEEDER = "feeder"

_MBUF_KB = 10
_FLOW_BYTES = 256


@dataclass(frozen=True)
class Function:
    """A DPDK program on the switch."""

    name: str
    ports: list[str]
    memory_mb: int
    config: dict[str, Any]
    step: int | None = None
    """For a worker, the index of its step."""
    role: Literal["alone", "primary", "secondary"] = "alone"
    """A primary shares its memory with the secondaries, which have none and no ports."""


@dataclass(frozen=True)
class Plan:
    functions: list[Function]
    links: list[Link]

    @property
    def workers(self) -> list[Function]:
        return [function for function in self.functions if function.step is not None]


def device(port: str) -> str:
    """The name by which a function knows its end of a switch port."""
    return f"net_virtio_user_{port}"


def worker_name(step: int, worker: int) -> str:
    return f"step{step + 1}-worker{worker + 1}"


def _memory_mb(mbufs: int, flows: int = 0) -> int:
    return 40 + mbufs * _MBUF_KB // 1024 + (flows * _FLOW_BYTES >> 20)


def _front(chain: Chain, roles: list[str]) -> Function:
    ports = {role: f"{FRONT}-{role}" for role in roles}
    steps: list[dict[str, Any]] = [
        {"kind": step.kind} | step.settings.front_config(chain) for step in chain.steps
    ]
    # The ports' rings, and what tdm_chain_mbufs_needed() asks for.
    mbufs = 10240 + sum(
        2048 * (step["workers"] + 1) if "workers" in step else 256 for step in steps
    )
    mbufs += 9216 * len(chain.click_steps())  # with 30 MB for the packets that Click makes
    rings = sum(step.workers for _, step in chain.inspect_steps() if step.link == "ring")
    mbufs += 1536 * rings
    tries_mb = sum(40 for step in steps if step.get("entries"))
    config = {
        "ports": {role: device(port) for role, port in ports.items()},
        "max_flows": chain.max_flows,
        "steps": steps,
    }
    memory_mb = _memory_mb(mbufs, chain.max_flows) + tries_mb
    return Function(
        FRONT, list(ports.values()), memory_mb, config, role="primary" if rings else "alone"
    )


def _around_front(chain: Chain, edge_roles: list[str]) -> Plan:
    plan = Plan([_front(chain, ["workers", *edge_roles])], [])
    for index, step in chain.inspect_steps():
        for worker in range(step.workers):
            name, path = worker_name(index, worker), (index + 1) << 8 | worker
            if step.link == "ring":
                plan.functions.append(Function(name, [], 0, {"path": path}, index, "secondary"))
                continue
            config = {"port": device(name)}
            plan.functions.append(Function(name, [name], _memory_mb(4096), config, index))
            plan.links.append(ServicePath(path, f"{FRONT}-workers", name))
    return plan


def live(chain: Chain) -> Plan:
    """A chain between the switch's edge ports, which are named inside and outside."""
    plan = _around_front(chain, ["inside", "outside"])
    plan.links.extend(Wire(side, f"{FRONT}-{side}") for side in ("inside", "outside"))
    return plan


def replay(chain: Chain, job: dict[str, Any]) -> Plan:
    """The same chain with a feeder in place of its edges. `job` names the files."""
    plan = _around_front(chain, ["replay"])
    inspecting = chain.inspect_steps()
    # enum tdm_wait. Only an ips step delays a packet. A firewall beside one needs to see a flow's
    # opening first, and a second engine needs every packet in order.
    wait = 0
    if len(chain.steps) > 1 and any(step.mode == "ips" for _, step in inspecting):
        wait = 2 if len(inspecting) > 1 else 1
    config = job | {
        "port": device(FEEDER),
        "home_net": [str(network) for network in chain.home_net],
        "max_flows": chain.max_flows,
        "wait": wait,
        "translated": bool(chain.click_steps()),
    }
    plan.functions.append(Function(FEEDER, [FEEDER], _memory_mb(4096, chain.max_flows), config))
    plan.links.append(Wire(FEEDER, f"{FRONT}-replay"))
    return plan
