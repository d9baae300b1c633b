"""Takes a chain to the deployment that is wanted, or leaves it with the one that it had."""

from dataclasses import dataclass, replace
from typing import Protocol, TypeVar

from appliance.chain.deployment import Deployment
from appliance.core.errors import ConflictError, TandemError
from appliance.service.change.diff import Change, Effect, Obstacle, diff
from tandem_ovs.switch import SwitchError

FAILURES = (TandemError, SwitchError, OSError)

_Checked = TypeVar("_Checked")


class NeedsRestartError(ConflictError):
    """The change is valid, but only a chain that is started afresh can have it."""

    def __init__(self, wanted: Deployment, obstacle: Obstacle) -> None:
        cure = f"Run `tandem down {wanted.name}` and `tandem up`"
        cure = cure if wanted.source else "Stop the chain, and then apply this"
        super().__init__(str(wanted.file.error(obstacle.where, f"{obstacle.reason}. {cure}")))


class Target(Protocol[_Checked]):
    """A chain, up or not, that no other command can change meanwhile."""

    @property
    def running(self) -> Deployment | None:
        """It becomes the wanted one in a single step, once all that can fail is done."""

    @property
    def unfinished(self) -> bool:
        """Whether an update has left something that `running` does not have."""

    def check(self, wanted: Deployment, change: Change) -> _Checked:
        """Raise an error for all that can be foreseen. It must not touch the traffic."""

    def start(self, checked: _Checked) -> None:
        """If it fails, nothing is left."""

    def stop(self) -> None: ...

    def update(self, checked: _Checked) -> None:
        """Without stopping. It may yet raise NeedsRestartError."""

    def settle(self) -> None:
        """Make all that is there fit `running`."""

    def remember(self, deployment: Deployment) -> None:
        """For the chain's next start, and for its history."""


@dataclass(frozen=True)
class Options:
    may_restart: bool = False
    reloads_anyway: bool = False
    """If nothing has changed, engines still read their rules again, with the files that those
    name."""


def _carry_out(target: Target[_Checked], wanted: Deployment, change: Change) -> None:
    checked = target.check(wanted, change)
    if change.effect == Effect.RESTART:
        target.stop()
    if change.effect in (Effect.START, Effect.RESTART):
        target.start(checked)
    else:
        target.update(checked)


def _converge(target: Target[_Checked], wanted: Deployment, options: Options) -> Change:
    if target.unfinished:
        target.settle()
    change = diff(target.running, wanted)
    engines = [index for index, _ in wanted.chain.inspect_steps()]
    if change.effect == Effect.NONE and options.reloads_anyway and engines:
        change = replace(change, effect=Effect.LIVE, reloaded=engines)
    if change.obstacles and not options.may_restart:
        raise NeedsRestartError(wanted, change.obstacles[0])
    try:
        _carry_out(target, wanted, change)
    except NeedsRestartError:
        if not options.may_restart:
            raise
        target.settle()
        _carry_out(target, wanted, change := replace(change, effect=Effect.RESTART))
    return change


def _undo(target: Target[_Checked], before: Deployment, cause: BaseException) -> BaseException:
    """Returns the error to show."""
    try:
        change = _converge(target, before, Options())
    except FAILURES as error:
        return TandemError(f"{cause}\nGoing back has failed too: {error}".lstrip())
    if change.effect == Effect.START and isinstance(cause, FAILURES):
        return TandemError(f"{cause}\n{before.name} has been started again as it was")
    return cause


def apply(target: Target[_Checked], wanted: Deployment, options: Options) -> Change:
    """All is checked before traffic is touched. What still fails is undone in the same way: by
    going to the deployment that ran before."""
    if target.unfinished:  # by a command that was killed
        target.settle()
    before = target.running
    try:
        return _converge(target, wanted, options)
    except BaseException as error:
        if before and (target.running is None or target.unfinished):
            raise _undo(target, target.running or before, error) from None
        raise
    finally:
        if target.running == wanted:
            target.remember(wanted)
