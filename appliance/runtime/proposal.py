"""Divides a host's free cores among a chain's stages. Nothing here touches the host."""

from dataclasses import dataclass

from appliance.chain.model import ALL_WORKERS_MAX, CORES_MAX, RING_PATHS_MAX, Chain
from appliance.chain.steps.inspect import WORKERS_MAX
from appliance.runtime import allocation
from appliance.runtime.cores import Cores

# Microseconds for each packet of mixed traffic. Only their proportions matter.
_SWITCH_COST, _SWITCH_COST_A_STEP = 0.9, 0.85
_FRONT_COST, _FRONT_COST_A_STEP = 0.5, 0.45
_WORKER_COST = 4.3


@dataclass(frozen=True)
class Proposal:
    """Values for the chain file's keys of the same names."""

    switch_cores: int
    front_cores: int
    workers: list[int]
    """For each inspect step, in order."""
    cpus: list[int]
    """Empty if the host has too few free cores for a poller to have one of its own."""
    steps: list[int]
    """The numbers of those steps, from 1."""
    nodes: list[int]
    """The NUMA nodes of the CPUs."""


@dataclass
class _Stage:
    cost: float
    most: int
    cores: int = 1
    on_rings: bool = False


def _stages(chain: Chain) -> list[_Stage]:
    steps = [step for _, step in chain.inspect_steps()]
    by_switch = sum(not step.shares_memory() for step in steps)
    can_shard = all(step.settings.can_be_sharded() for step in chain.steps)
    return [
        _Stage(_SWITCH_COST + by_switch * _SWITCH_COST_A_STEP, CORES_MAX),
        _Stage(_FRONT_COST + len(steps) * _FRONT_COST_A_STEP, CORES_MAX if can_shard else 1),
        *(_Stage(_WORKER_COST, WORKERS_MAX, on_rings=step.shares_memory()) for step in steps),
    ]


def _is_valid(stages: list[_Stage]) -> bool:
    _, front, *steps = stages
    return (
        all(each.cores <= each.most for each in stages)
        and sum(each.cores for each in steps) <= ALL_WORKERS_MAX
        and sum(each.cores for each in steps if each.on_rings) * front.cores <= RING_PATHS_MAX
    )


def _share_out(stages: list[_Stage], cores: int) -> None:
    """Each goes to the stage that would be the bottleneck, until that can take no more."""
    for _ in range(cores - len(stages)):
        slowest = max(stages, key=lambda each: each.cost / each.cores)
        slowest.cores += 1
        if not _is_valid(stages):
            slowest.cores -= 1
            return


def propose(chain: Chain, cores: Cores, nic_nodes: list[int]) -> Proposal:
    """It keeps to the NICs' node, unless that lacks a core for each stage."""
    host, stages = cores.host, _stages(chain)
    free = cores.free(allocation.homes(cores, nic_nodes)[0])
    near = [cpu for cpu in free if host.node_of[cpu] == host.node_of[free[0]]]
    _share_out(stages, len(near))
    needed = sum(each.cores for each in stages)
    cpus = sorted(free[:needed]) if len(free) >= needed else []
    switch, front, *workers = (each.cores for each in stages)
    steps = [index + 1 for index, _ in chain.inspect_steps()]
    return Proposal(switch, front, workers, cpus, steps, sorted({host.node_of[c] for c in cpus}))
