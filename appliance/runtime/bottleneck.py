"""Finds the stage of a live chain that cannot keep up. See dataplane/lib/base/load.h."""

import os
from collections.abc import Iterator
from statistics import mean

from appliance.chain import plan
from appliance.chain.model import CORES_MAX, Chain
from appliance.chain.replies import Account
from appliance.chain.steps.inspect import WORKERS_MAX
from appliance.core.errors import Diagnosis
from appliance.runtime.instance import Instance, switch_pollers
from appliance.runtime.status import Bottleneck, PollerLoad

BACKLOG_PERCENT = 75
"""A poller that has a queue behind it for this much of its time is overloaded."""

SPARE_PERCENT = 50
"""If its stage's other pollers are less busy than this, more of them would not help."""


def loads(instance: Instance, account: Account) -> Iterator[PollerLoad]:
    """Of the pollers that say, which those of earlier releases do not."""
    of_switch = instance.record.pollers.loads(instance.switch.folder)
    for name, (busy, backlog) in zip(switch_pollers(len(of_switch)), of_switch, strict=False):
        yield PollerLoad(
            name=name, stage="switch", step=None, busy_percent=busy, backlog_percent=backlog
        )
    for number, shard in enumerate(account.shards):
        if shard.load:
            name = plan.shard_name(number)
            yield PollerLoad(name=name, stage="front", step=None, **shard.load.shares())
    for number, step in enumerate(account.steps, 1):
        for worker in step.workers if step.kind == "inspect" else ():
            if worker.engine and (load := worker.engine.load):
                yield PollerLoad(name=worker.name, stage="workers", step=number, **load.shares())


def _subject(worst: PollerLoad) -> str:
    titles = {"switch": "the switch", "front": "the front end"}
    return titles.get(worst.stage, f"the workers of step {worst.step}")


def _raise(worst: PollerLoad, count: int, pollers: int, cpus: int) -> str:
    setting, most = {
        "switch": ("`switch_cores`", CORES_MAX),
        "front": ("`front_cores`", CORES_MAX),
        "workers": (f"`workers` in step {worst.step}", WORKERS_MAX),
    }[worst.stage]
    if count >= most:
        return f"{setting} is at its limit, so spread the traffic over more hosts"
    if pollers >= cpus:
        return f"Raise {setting}, on a host with more CPUs: {pollers} threads share {cpus} here"
    return f"Raise {setting}"


def _even_out(worst: PollerLoad, chain: Chain) -> str:
    receivers = min(chain.switch_cores, plan.QUEUES_MAX)
    if worst.stage == "switch":
        return (
            "One poller handles all of a flow, and all of a port that has one queue. Give NICs "
            "and VMs more queues, and raise `front_cores` to `switch_cores`"
        )
    if any(index + 1 == worst.step and e.hash == "pair" for index, e in chain.inspect_steps()):
        return (
            "All traffic between two hosts goes to one worker. Use `hash: flow` in step "
            f"{worst.step}"
        )
    cure = "One thread handles all of a flow, so look for large flows with `tandem flows`"
    can_share = receivers < min(chain.front_cores, plan.QUEUES_MAX)
    if can_share and worst.name in map(plan.shard_name, range(receivers)):
        return f"It receives for other shards too, so raise `switch_cores`. {cure}"
    return cure


def find(chain: Chain, pollers: list[PollerLoad], cpus: int | None = None) -> Bottleneck | None:
    """Of stages that are as far behind, the last. `cpus` is the number that the host has."""
    worst = max(reversed(pollers), key=lambda each: each.backlog_percent, default=None)
    if worst is None or worst.backlog_percent < BACKLOG_PERCENT:
        return None
    stage = [each for each in pollers if (each.stage, each.step) == (worst.stage, worst.step)]
    others = [each.busy_percent for each in stage if each is not worst]
    is_alone = bool(others) and max(others) < BACKLOG_PERCENT and mean(others) < SPARE_PERCENT
    if is_alone:
        one = {"switch": "switch poller", "front": "shard", "workers": "worker"}[worst.stage]
        problem = f"one {one} ({worst.name}) cannot keep up, though the others can"
        found = Diagnosis(problem, _even_out(worst, chain))
    else:
        cure = _raise(worst, len(stage), len(pollers), cpus or os.cpu_count() or 1)
        found = Diagnosis(f"{_subject(worst)} cannot keep up", cure)
    return Bottleneck(
        stage=worst.stage,
        step=worst.step,
        poller=worst.name if is_alone else None,
        problem=found.cause,
        cure=found.cure,
    )
