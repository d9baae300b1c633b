"""A chain on this host, as apply() works on it."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

from appliance.chain.deployment import Deployment
from appliance.core.errors import ConflictError, TandemError
from appliance.host import processes
from appliance.runtime import attachments
from appliance.runtime import instance as instances
from appliance.runtime.instance import Instance
from appliance.service import applied, chain_store, deployments, file_copies
from appliance.service.change import checks, lifecycle, live
from appliance.service.change.apply import FAILURES
from appliance.service.change.checks import Checked
from appliance.service.change.diff import Change, Effect

BeforeRestart = Callable[[Instance], list[str]]
"""Returns warnings, or raises an error that leaves the chain as it is."""


@dataclass
class HostChain:
    instance: Instance
    timeout_seconds: float | None = None
    """For each worker's reload."""
    note: str = ""
    """With one, the history gets a new version even if the chain already runs its text."""
    before_restart: BeforeRestart | None = None
    warnings: list[str] = field(default_factory=list)
    _blocks: lifecycle.Blocks = field(default_factory=dict)
    until_unlocked: ExitStack = field(default_factory=ExitStack)

    def __post_init__(self) -> None:
        record = self.instance.record
        if record.ready and record.deployment is None:  # the first release started it
            record.deployment = deployments.of(self.instance)
            self.warnings += deployments.copy_files(record.deployment)
            self.remember(record.deployment)

    @property
    def running(self) -> Deployment | None:
        return self.instance.record.deployment if self.instance.record.ready else None

    @property
    def unfinished(self) -> bool:
        return self.instance.record.unfinished is not None

    def check(self, wanted: Deployment, change: Change) -> Checked | Deployment:
        """A deployment that changes nothing needs nothing prepared."""
        self.warnings += deployments.copy_files(wanted)
        if change.effect == Effect.NONE:
            return wanted
        if self.running and (lost := deployments.lost_files(wanted)):
            raise ConflictError(
                f"{lost[0]} has changed, and Tandem has no copy of what it held. Reload the chain "
                "to apply that too"
            )
        check = checks.for_update if change.effect == Effect.LIVE else checks.for_start
        return check(self.instance, wanted, change)

    def start(self, checked: Checked | Deployment) -> None:
        assert isinstance(checked, Checked)
        self.warnings += lifecycle.start(self.instance, checked, self._blocks)

    def stop(self) -> None:
        """For a restart, which keeps the timed blocks."""
        if self.before_restart:
            self.warnings += self.before_restart(self.instance)
        try:
            self._blocks = lifecycle.blocks_of(self.instance)
        except TandemError as error:
            self.warnings.append(f"any timed blocks are lifted, since {error}")
        self.until_unlocked.enter_context(attachments.guarded_meanwhile(self.instance))
        self.warnings += lifecycle.stop(self.instance)

    def update(self, checked: Checked | Deployment) -> None:
        if isinstance(checked, Deployment):
            self.instance.record.deployment = checked
            return self.instance.save()
        self.warnings += checked.warnings + live.update(
            self.instance, checked, self.timeout_seconds
        )
        try:
            with processes.uninterrupted():
                self.warnings += live.settle(self.instance, checked, self.timeout_seconds)
        except FAILURES as error:
            self.warnings.append(f"the change is made, but not all is cleared up: {error}")

    def settle(self) -> None:
        running, unfinished = self.running, self.instance.record.unfinished
        if running and unfinished:
            if self.instance.record.is_interrupted():  # the front end may have restarted since
                unfinished.front_may_differ = unfinished.edits_steps
            checked = checks.for_settling(self.instance, running, unfinished.edits_steps)
            self.warnings += live.settle(self.instance, checked, self.timeout_seconds)

    def remember(self, deployment: Deployment, stopped: bool = False) -> None:
        """A full disk must not make a change that has been made look as if it had failed."""
        try:
            applied.remember(deployment, stopped)
            chain_store.note_applied(deployment, self.note)
            live_ones = (each.record.deployment for each in instances.running())
            in_use = (each for each in (*live_ones, *applied.every().values()) if each)
            file_copies.prune({digest for each in in_use for digest in each.files.values()})
        except (TandemError, OSError) as error:
            self.warnings.append(
                f"this is not on record for {deployment.name}, so a reboot may undo it: {error}"
            )


@contextmanager
def locked(name: str, timeout_seconds: float | None = None) -> Iterator[HostChain]:
    with instances.held(name) as instance, ExitStack() as stack:
        try:
            yield HostChain(instance, timeout_seconds, until_unlocked=stack)
        finally:
            if unfinished := instance.record.unfinished:  # this process may live on
                unfinished.command = None
                instance.save()
