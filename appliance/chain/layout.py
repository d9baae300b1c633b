"""Gives each step of a chain its place in the front end, and keeps that through edits."""

from collections.abc import Mapping, Sequence

from appliance.chain.model import STEPS_MAX, Chain, Step
from appliance.chain.plan import Placement


def is_wired(step: Step) -> bool:
    """Whether it has ports on the switch. An edit adds those while the steps that go are still
    there, so it cannot take over one of their slots."""
    return bool(step.settings.worker_count() or step.settings.tap())


def arrange(
    chain: Chain, before: Sequence[Placement] = (), kept: Mapping[int, int] | None = None
) -> list[Placement]:
    """`kept` has the earlier index of each step that stays."""
    placed = {index: before[was] for index, was in (kept or {}).items()}
    free = [slot for slot in range(STEPS_MAX) if all(each.slot != slot for each in before)]
    vacated = [each.slot for each in before if each not in placed.values()]
    serial = max((each.serial for each in before), default=0)
    new = [index for index in range(len(chain.steps)) if index not in placed]
    for index in sorted(new, key=lambda index: bool(before) and not is_wired(chain.steps[index])):
        serial += 1
        placed[index] = Placement(free.pop(0) if free else vacated.pop(), serial)
    return [placed[index] for index in range(len(chain.steps))]
