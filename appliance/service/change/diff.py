"""Says what it takes to get from one deployment to another. Nothing here touches the host."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from enum import StrEnum

from appliance.chain import layout
from appliance.chain.deployment import Deployment
from appliance.chain.fields import Location
from appliance.chain.model import STEPS_MAX, Chain
from appliance.chain.ports import Ports, is_pci_address

_DROP_LOG = {"drop_log", "drop_log_rate"}


class Effect(StrEnum):
    NONE = "none"
    LIVE = "live"
    """Traffic goes on."""
    RESTART = "restart"
    START = "start"


@dataclass(frozen=True)
class Obstacle:
    """Why only a chain that is started afresh can have a change."""

    where: Location
    reason: str


@dataclass(frozen=True)
class Change:
    """Steps are named by their indexes in the wanted chain, except for those that are removed."""

    effect: Effect
    obstacles: list[Obstacle] = field(default_factory=list)
    kept: dict[int, int] = field(default_factory=dict)
    """The index that each step had, of those that keep their state."""
    added: list[int] = field(default_factory=list)
    changed: list[int] = field(default_factory=list)
    """Those that are kept, and get other settings."""
    removed: list[int] = field(default_factory=list)
    reloaded: list[int] = field(default_factory=list)
    """Those that are kept, and whose engines get other rules."""
    edits_ports: bool = False
    """Whether the inside ports that share an uplink change, or their fixed MAC addresses."""
    edits_capture: bool = False
    edits_drop_log: bool = False

    @property
    def keeps_outline(self) -> bool:
        """Whether the same steps stand in the same order."""
        return not (self.added or self.removed) and all(a == b for a, b in self.kept.items())

    @property
    def edits_steps(self) -> bool:
        """The front end is told with its steps what to capture and log, and of a shared uplink."""
        beside_steps = self.edits_ports or self.edits_capture or self.edits_drop_log
        return bool(self.changed) or beside_steps or not self.keeps_outline


@dataclass(frozen=True)
class _Traits:
    """What is compared of a step."""

    identity: object
    settings: object
    rules: object


def _traits(deployment: Deployment) -> Iterator[_Traits]:
    translators: list[object] = []
    for step in deployment.chain.steps:
        own = step.settings
        inputs = [(deployment.sets.get(name), deployment.files.get(name)) for name in own.inputs()]
        lists = {name: deployment.sets.get(name) for _, name, _ in own.lists_used()}
        if own.engine_count():
            # The groups of its `match` are the front end's, and its other lists the engines'.
            groups = {name: lists[name] for at, name, _ in own.lists_used() if at[0] == "match"}
            lists = {name: lists[name] for at, name, _ in own.lists_used() if at[0] != "match"}
            # An engine cannot follow flows whose addresses change under it.
            yield _Traits(
                (step.kind, own.identity(), tuple(translators)),
                (own.model_dump(exclude={"rules", "lists"}), groups),
                (own.rule_sources(), inputs, lists),
            )
        else:
            yield _Traits((step.kind, own.identity(), inputs), (own.model_dump(), lists), None)
        if own.translates():
            translators.append(own.identity())


def _match(before: list[_Traits], after: list[_Traits]) -> dict[int, int]:
    """A step takes over from an earlier one of its identity, and from the most alike of those."""
    kept: dict[int, int] = {}
    for compared in (("identity", "settings", "rules"), ("identity", "settings"), ("identity",)):
        for index, new in enumerate(after):
            for was, old in enumerate(before):
                taken = index in kept or was in kept.values()
                if not taken and all(getattr(old, n) == getattr(new, n) for n in compared):
                    kept[index] = was
    return dict(sorted(kept.items()))


def _cores(chain: Chain) -> dict[tuple[int, int], int]:
    """By step and worker. The switch and the front end count as step -1."""
    pollers = [(-1, number) for number in range(chain.switch_cores + chain.front_cores)]
    pollers += [(index, n) for index, step in chain.inspect_steps() for n in range(step.workers)]
    return dict(zip(pollers, chain.cpus, strict=False))


def _moves_a_poller(before: Chain, after: Chain, kept: dict[int, int]) -> bool:
    old, earlier = _cores(before), kept | {-1: -1}
    return bool(before.cpus) != bool(after.cpus) or any(
        old.get((earlier[index], number), cpu) != cpu
        for (index, number), cpu in _cores(after).items()
        if index in earlier
    )


def _on_rings(chain: Chain) -> dict[int, int]:
    settings = enumerate(step.settings for step in chain.steps)
    return {index: each.worker_count() for index, each in settings if each.shares_memory()}


def _edits_ports(before: Ports | None, after: Ports | None) -> bool:
    """Whether they differ only as a live chain's may. The switch opens PCI devices as it starts."""
    if not (before and after and (before.shares_uplink or after.shares_uplink)) or before == after:
        return False
    old, new = (ports.model_dump(exclude={"inside", "macs"}) for ports in (before, after))
    return old == new and not any(map(is_pci_address, before.inside + after.inside))


def _capture(deployment: Deployment) -> object:
    """Its settings, and the versions of its groups."""
    capture = deployment.chain.capture
    return capture and (capture, [deployment.sets.get(use.name) for use in capture.lists_used()])


def _edits_drop_log(before: Chain, after: Chain) -> bool:
    return before.model_dump(include=_DROP_LOG) != after.model_dump(include=_DROP_LOG)


def _obstacles(before: Chain, after: Chain, change: Change) -> Iterator[Obstacle]:
    free = {"steps", "cpus", "capture", "cluster", *_DROP_LOG}
    free |= {"ports"} if change.edits_ports else set()
    if before.is_clustered != after.is_clustered:
        yield Obstacle(("cluster",), "only a restart can change this")
    old, new = (chain.model_dump(exclude=free) for chain in (before, after))
    for key in (key for key in new if new[key] != old[key]):
        yield Obstacle((key,), "only a restart can change this")
    wired = [index for index in change.added if layout.is_wired(after.steps[index])]
    if len(before.steps) + len(wired) > STEPS_MAX:
        yield Obstacle(("steps",), "too many steps change at once")
    if {change.kept.get(index): n for index, n in _on_rings(after).items()} != _on_rings(before):
        yield Obstacle(("steps",), "workers on rings cannot come or go")
    fixed = any(step.settings.fixes_graph() for step in (*before.steps, *after.steps))
    if fixed and not change.keeps_outline:
        reason = "a chain with a click step must keep its elements and list of steps"
        yield Obstacle(("steps",), reason)
    if _moves_a_poller(before, after, change.kept):
        yield Obstacle(("cpus",), "what is running cannot change its core")


def diff(running: Deployment | None, wanted: Deployment) -> Change:
    """Comments, the layout of the text and the place of its file make no difference."""
    after = list(_traits(wanted))
    if running is None:
        return Change(Effect.START, added=list(range(len(after))))
    before = list(_traits(running))
    kept = _match(before, after)
    change = Change(
        Effect.LIVE,
        kept=kept,
        added=[index for index in range(len(after)) if index not in kept],
        changed=[new for new, old in kept.items() if after[new].settings != before[old].settings],
        removed=[was for was in range(len(before)) if was not in kept.values()],
        reloaded=[new for new, old in kept.items() if after[new].rules != before[old].rules],
        edits_ports=_edits_ports(running.chain.ports, wanted.chain.ports),
        edits_capture=_capture(running) != _capture(wanted),
        edits_drop_log=_edits_drop_log(running.chain, wanted.chain),
    )
    if obstacles := list(_obstacles(running.chain, wanted.chain, change)):
        return replace(change, effect=Effect.RESTART, obstacles=obstacles)
    return change if change.edits_steps or change.reloaded else replace(change, effect=Effect.NONE)
