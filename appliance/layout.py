"""Gives each step of a chain its place in the front end, and keeps that through edits."""

import hashlib
import json
from collections.abc import Sequence

from appliance import block_lists, monitors
from appliance.chainfile import ChainFile
from appliance.fronts import click_config
from appliance.model import STEPS_MAX
from appliance.plan import Placement


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def _identity(file: ChainFile, index: int) -> str:
    step = file.chain.steps[index]
    parts: list[object] = [step.kind, step.settings.identity()]
    if step.inspect:  # an engine cannot follow flows whose addresses change under it
        inner = file.chain.steps[:index]
        parts += [each.settings.identity() for each in inner if each.nat or each.balance]
    if step.monitor:
        parts.append(hashlib.sha256(monitors.read(file, index)).hexdigest())
    if step.blocklist:
        parts.append(hashlib.sha256(block_lists.read(file, index)).hexdigest())
    if step.click:
        parts.append(click_config.read(file, index, step.click).body)
    return _digest(parts)


def arrange(file: ChainFile, before: Sequence[Placement] = ()) -> list[Placement] | None:
    """A step takes over from an earlier one of its identity, and first from one that is the same
    in every way. None if the steps that need a slot that is free now cannot all have one."""
    steps = file.chain.steps
    wanted = [
        (_identity(file, index), _digest(step.model_dump(mode="json", exclude_none=True)))
        for index, step in enumerate(steps)
    ]
    left = list(before)
    placed: dict[int, Placement] = {}
    for exactly in (True, False):
        for index, (identity, digest) in enumerate(wanted):
            alike = [
                e for e in left if e.identity == identity and (e.digest == digest or not exactly)
            ]
            if index not in placed and alike:
                left.remove(alike[0])
                placed[index] = Placement(alike[0].slot, alike[0].serial, identity, digest)

    def is_wired(index: int) -> bool:
        """Its ports and rules are added while those of the steps that go are still there."""
        return bool(steps[index].settings.worker_count() or steps[index].settings.tap())

    free = [slot for slot in range(STEPS_MAX) if all(each.slot != slot for each in before)]
    serial = max((each.serial for each in before), default=0)
    new = [index for index in range(len(steps)) if index not in placed]
    for index in sorted(new, key=lambda index: bool(before) and not is_wired(index)):
        if not free and is_wired(index):
            return None
        serial += 1
        placed[index] = Placement(free.pop(0) if free else left.pop().slot, serial, *wanted[index])
    return [placed[index] for index in range(len(steps))]


def first(file: ChainFile) -> list[Placement]:
    found = arrange(file)
    assert found
    return found
