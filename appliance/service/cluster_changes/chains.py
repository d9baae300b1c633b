"""Takes a change of a chain to every member, one at a time, or to none."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from appliance.chain.deployment import Deployment
from appliance.cluster import identity
from appliance.cluster.members import Member
from appliance.cluster.store import Lock, NoQuorumError, Store
from appliance.core import progress
from appliance.core.errors import ConflictError, NotFoundError, TandemError
from appliance.service import applied, chain_store, deployments, local_chains
from appliance.service.change.apply import FAILURES
from appliance.service.cluster_changes import calls, ledger, own_chains, sets
from appliance.service.cluster_changes.calls import Call, Manner
from appliance.service.cluster_changes.records import ChainRecord
from appliance.service.local_chains import Want
from appliance.service.results import ChainChange, MemberChange, Stopped

WAIT_SECONDS = 900
"""For another change to the same chain."""


@dataclass
class _Rollout:
    """While it lasts, nobody else can change the chain."""

    name: str
    store: Store
    lock: Lock
    before: ChainRecord | None
    own: str = field(default_factory=lambda: identity.required().name)
    reports: list[MemberChange] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    given: list[Member] = field(default_factory=list)

    @property
    def was_up(self) -> bool:
        return self.before is not None and self.before.is_up

    def canvass(self, after: ChainRecord) -> list[Member]:
        content = self.before.content if self.before else ""
        call = Call(action="prepare_chain", name=self.name, chain=after, content_before=content)
        taking, left_out = calls.canvass(call)
        for member, why in left_out.items():
            self.leave_out(member, why)
        return taking

    def leave_out(self, member: str, why: str) -> None:
        self.reports.append(MemberChange(member=member, effect="later", reason=why))
        self.warnings += calls.warnings_of({member: why})

    def report(self, member: str, effect: str, warnings: list[str]) -> None:
        self.reports.append(MemberChange(member=member, effect=effect))
        self.warnings += (f"on {member}: {each}" for each in warnings if each not in self.warnings)

    def pass_on(self, member: Member, after: ChainRecord, manner: Manner) -> None:
        if not self.lock.is_held:
            raise NoQuorumError("this member has lost touch with etcd during the change")
        progress.stage(f"Changing {self.name} on {member.name}")
        self.given.append(member)
        call = Call(action="take_chain", name=self.name, chain=after, manner=manner)
        if (answer := calls.ask(member, call)).left_out:
            return self.leave_out(member.name, answer.left_out)
        self.report(member.name, answer.effect, answer.warnings)

    def go_back(self, own_before: Deployment | None, manner: Manner) -> list[str]:
        """The last first. Returns why some have not, which then go back by themselves."""
        before = self.before if self.before and self.was_up else None
        revision = self.before.revision if self.before else 0
        record = before or ChainRecord(name=self.name, state="down", revision=revision)
        manner, faults = manner.model_copy(update={"reloads_anyway": False}), []
        for member in reversed(self.given):
            progress.stage(f"Going back on {member.name}")
            try:
                call = Call(action="take_chain", name=self.name, chain=record, manner=manner)
                calls.ask(member, call)
            except TandemError as error:
                faults.append(str(error))
        progress.stage(f"Going back on {self.own}")
        try:
            if own_before:
                own_chains.give(self.store, own_before, manner)
            elif not self.was_up:
                own_chains.take(self.store, record, manner)
        except FAILURES as error:
            faults.append(str(calls.on(self.own, error)))
        return faults

    def by_member(self) -> list[MemberChange]:
        return sorted(self.reports, key=lambda each: each.member)


@contextmanager
def _rollout(name: str, wait_seconds: float = WAIT_SECONDS) -> Iterator[_Rollout]:
    store = Store(identity.required())
    with (
        calls.locked(store, ChainRecord, name, wait_seconds) as lock,
        ledger.turn(ChainRecord.lock_name(name)),
    ):
        yield _Rollout(name, store, lock, ChainRecord.read(store, name))


def _publish(rollout: _Rollout, here: Deployment | None) -> None:
    if here and own_chains.is_brought_along(here, rollout.before):
        deployments.copy_files(here)
        rollout.before = own_chains.describe(here).following(rollout.before, rollout.own)
        rollout.before.write(rollout.store, rollout.lock)
        ledger.note_chain(rollout.name, revision=rollout.before.revision)
        own_chains.note_source(here)


def _as_the_cluster_runs(rollout: _Rollout, here: Deployment | None) -> Deployment | None:
    """A member that is behind must not build on what it runs itself."""
    if not (rollout.before and rollout.was_up):
        return here
    is_current = own_chains.content_of(here) == rollout.before.content
    return here if is_current else own_chains.deployment_of(rollout.before)


def _elsewhere(name: str, rollout: _Rollout) -> ChainChange:
    effect = next(each.effect for each in rollout.reports if each.effect != "later")
    nothing: dict[str, list[int]] = {"steps": [], "added": [], "changed": [], "removed": []}
    how = "has been changed on the other members"
    return ChainChange.model_validate(
        {"name": name, "effect": effect, "how": how, "warnings": []} | nothing
    )


def _undone(name: str, error: BaseException, faults: list[str]) -> BaseException:
    if not isinstance(error, FAILURES):
        return error
    outcome = f"Going back is not finished, and will be tried again: {'; '.join(faults)}"
    undone = TandemError(
        f"{error}\n{outcome if faults else f'{name} is as it was on every member'}"
    )
    undone.exit_status = getattr(error, "exit_status", 1)
    return undone


def deploy(name: str, want: Want, manner: Manner, note: str) -> ChainChange:
    """This member comes first, so that a faulty change most often touches no other."""
    with _rollout(name) as rollout:
        sets.catch_up_all(rollout.store)
        here = own_chains.live().get(name)
        _publish(rollout, here)
        wanted = want(_as_the_cluster_runs(rollout, here))
        if not wanted.chain.is_clustered:
            raise ConflictError(f"{name} runs on every member. Run `tandem down {name}` first")
        deployments.copy_files(wanted)
        after = own_chains.describe(wanted).following(rollout.before, rollout.own)
        if is_same := rollout.before is not None and rollout.before.content == after.content:
            after = rollout.before or after
        taking = rollout.canvass(after) if manner.reloads_anyway or not is_same else []
        is_stopped_here = rollout.was_up and not here and name in ledger.stopped_here()
        if is_stopped_here and not taking:
            raise ConflictError(f"{name} is stopped on this host, and no other has it to change")
        result = None
        try:
            if is_stopped_here:
                rollout.leave_out(rollout.own, own_chains.STOPPED_HERE)
            else:
                result = own_chains.give(rollout.store, wanted, manner, note)
                rollout.warnings += result.warnings
                rollout.report(rollout.own, result.effect, [])
            if taking and not rollout.before:  # so that no member takes it for its own
                ChainRecord(name=name, state="down").write(rollout.store, rollout.lock)
            for member in taking:
                rollout.pass_on(member, after, manner)
            if not is_same:
                after.write(rollout.store, rollout.lock)
        except BaseException as error:
            if not rollout.given and own_chains.live().get(name) == here:
                raise
            raise _undone(name, error, rollout.go_back(here, manner)) from None
        own_chains.note_source(wanted)
        if result:
            ledger.note_chain(name, revision=after.revision)
        outcome = {"members": rollout.by_member(), "warnings": rollout.warnings}
        return (result or _elsewhere(name, rollout)).model_copy(update=outcome)


def publish(name: str) -> None:
    """One that this host ran before it was a member. The others start it by themselves."""
    with _rollout(name, wait_seconds=0) as rollout:
        _publish(rollout, own_chains.live().get(name))


def _end(rollout: _Rollout, after: ChainRecord) -> None:
    """It is on record first, since there is no going back for a member that fails to stop."""
    taking = rollout.canvass(after)
    after.write(rollout.store, rollout.lock)
    rollout.warnings += own_chains.withdraw(rollout.name, forgets=after.state == "forgotten")
    rollout.report(rollout.own, "stop", [])
    for member in taking:
        try:
            rollout.pass_on(member, after, Manner())
        except TandemError as error:
            rollout.leave_out(member.name, str(error))


def down(name: str) -> Stopped:
    with _rollout(name) as rollout:
        if not rollout.was_up:
            stopped = [name] if name in own_chains.live() else []
            return Stopped(stopped=stopped, warnings=local_chains.stop(name, for_good=True))
        _end(rollout, ChainRecord(name=name, state="down").following(rollout.before, rollout.own))
        return Stopped(stopped=[name], warnings=rollout.warnings, members=rollout.by_member())


def forget(name: str) -> None:
    with _rollout(name) as rollout:
        if rollout.was_up or name in own_chains.live():
            raise ConflictError(f"{name} is up. Stop it first")
        is_on_record = rollout.before and rollout.before.state == "down"
        if not (is_on_record or chain_store.history(name) or applied.of(name)):
            raise NotFoundError(f"there is no chain {name}")
        after = ChainRecord(name=name, state="forgotten")
        _end(rollout, after.following(rollout.before, rollout.own))


def on_record(name: str) -> ChainRecord | None:
    return ChainRecord.read(Store(identity.required()), name)


def users_of(set_name: str) -> list[str]:
    """The cluster's live chains that use a set. This host may not be running them all."""
    with suppress(NoQuorumError):
        if own := identity.with_chains():
            records = ChainRecord.read_all(Store(own, patience=0)).values()
            return [e.name for e in records if isinstance(e, ChainRecord) and set_name in e.sets]
    return []
