"""Gives each step of a chain its place in the front end, and keeps that through edits."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import replace

from appliance.chain import added_keys
from appliance.chain.added_keys import Defaults
from appliance.chain.chainfile import ChainFile
from appliance.chain.model import STEPS_MAX, Step
from appliance.chain.plan import Placement
from appliance.chain.steps import block_lists, monitors
from appliance.functions.fronts import click_config


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def _identity(file: ChainFile, index: int, added: Defaults) -> str:
    def settings_of(step: Step) -> object:
        return added_keys.strip(step.settings.identity(), added, f"steps.{step.kind}.")

    step = file.chain.steps[index]
    parts: list[object] = [step.kind, settings_of(step)]
    if step.inspect:  # an engine cannot follow flows whose addresses change under it
        inner = file.chain.steps[:index]
        parts += [settings_of(each) for each in inner if each.nat or each.balance]
    if step.monitor:
        parts.append(hashlib.sha256(monitors.read(file, index)).hexdigest())
    if step.blocklist:
        parts.append(hashlib.sha256(block_lists.read(file, index)).hexdigest())
    if step.click:
        parts.append(click_config.read(file, index, step.click).body)
    return _digest(parts)


def _hashes(file: ChainFile, added: Defaults) -> list[tuple[str, str]]:
    """Each step's identity and digest, as a release without the added keys would make them."""
    dumps = (step.model_dump(mode="json", exclude_none=True) for step in file.chain.steps)
    return [
        (_identity(file, index, added), _digest(added_keys.strip(dump, added, "steps.")))
        for index, dump in enumerate(dumps)
    ]


def updated(file: ChainFile, before: list[Placement], added: Defaults) -> list[Placement]:
    """An earlier release's layout, with this one's hashes for what the file still has."""
    if not added:
        return before
    pairs = zip(_hashes(file, added), _hashes(file, {}), strict=True)
    now = {old: new for olds, news in pairs for old, new in zip(olds, news, strict=True)}
    return [
        replace(e, identity=now.get(e.identity, e.identity), digest=now.get(e.digest, e.digest))
        for e in before
    ]


def arrange(file: ChainFile, before: Sequence[Placement] = ()) -> list[Placement] | None:
    """A step takes over from an earlier one of its identity, and first from one that is the same
    in every way. None if the steps that need a slot that is free now cannot all have one."""
    steps = file.chain.steps
    wanted = _hashes(file, {})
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
