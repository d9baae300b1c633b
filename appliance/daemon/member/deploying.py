"""The duty that takes other members' changes, and keeps this member's chains and sets as etcd has
them. Without etcd it only starts what the member last ran."""

import logging
import ssl
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from appliance.cluster import draining, peers
from appliance.cluster.store import NoQuorumError, Store
from appliance.core import log
from appliance.core.errors import TandemError
from appliance.daemon.member import deploying_job
from appliance.daemon.member.context import Context
from appliance.service import drain, feed_health, lists, local_chains, rule_sets, usage
from appliance.service.cluster_changes import (
    answering,
    calls,
    content,
    ledger,
    own_chains,
    own_sets,
    records,
    sets,
    standing,
)
from appliance.service.cluster_changes.calls import Call
from appliance.service.cluster_changes.records import ChainRecord, SetRecord
from appliance.service.cluster_changes.standing import ChainStanding, Finding, Standing
from appliance.sets import versions
from appliance.sets.versions import Holds

LOOK_SECONDS = 1
FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS = 1, 60
TASKS_AT_ONCE = 4

_log = logging.getLogger(__name__)


def _reply_to(request: peers.Message, peer: str) -> peers.Message:
    try:
        records.require_readable(request.get("format"), f"the change from {peer}")
        call = Call.model_validate(request)
        if call.action == "take_chain":
            return deploying_job.run("call", call)
        return answering.to(call).model_dump()
    except TandemError as error:
        return peers.refusal(error)
    except OSError as error:
        return peers.refusal(TandemError(str(error)))
    except ValueError:
        cause = f"this release of Tandem cannot read the change from {peer}"
        return peers.refusal(TandemError(cause, "Upgrade the older member"))


def _answer(connection: ssl.SSLSocket, peer: str) -> None:
    """A change that has begun is finished, even if its caller has gone."""
    with ThreadPoolExecutor(1) as thread:
        reply = thread.submit(_reply_to, peers.receive(connection), peer)
        while not wait([reply], calls.BEAT_SECONDS).done:
            peers.send(connection, {"is_at_work": True})
    peers.send(connection, reply.result())


@dataclass
class _Attempts:
    """At one piece of catching up. A new goal is tried at once."""

    failures: log.Recurring
    goal: object = None
    under_way: Future[object] | None = None
    due: float = 0
    delay: float = FIRST_RETRY_SECONDS
    problem: str = ""

    def collect(self) -> None:
        if not (self.under_way and self.under_way.done()):
            return
        error, self.under_way = self.under_way.exception(), None
        self.problem = str(error or "")
        if isinstance(error, Exception):
            self.failures.failed(error)
        self.due = time.monotonic() + self.delay
        self.delay = min(2 * self.delay, LONGEST_RETRY_SECONDS)


@dataclass
class _Follower:
    store: Store
    threads: ThreadPoolExecutor
    attempts: dict[str, _Attempts] = field(default_factory=dict)
    wanted: set[str] = field(default_factory=set)
    """The attempts that this look has found still to be needed."""
    set_revisions: dict[str, int] = field(default_factory=dict)

    def _attempt(self, what: str, goal: object, action: Callable[[], object]) -> _Attempts:
        attempts = self.attempts.setdefault(what, _Attempts(log.Recurring(_log, what)))
        self.wanted.add(what)
        attempts.collect()
        if attempts.goal != goal and not attempts.under_way:
            attempts.goal, attempts.due, attempts.delay = goal, 0, FIRST_RETRY_SECONDS
        if not attempts.under_way and attempts.due <= time.monotonic():
            attempts.under_way = self.threads.submit(action)
        return attempts

    def _after_set_change(self, record: SetRecord) -> None:
        name = record.name
        if self.set_revisions.get(name) == record.revision or record.is_deleted:
            return
        self.set_revisions[name] = record.revision
        (rule_sets if record.holds is Holds.RULES else lists).prune(name)
        own = {each.name for each in usage.live_users(name) if not each.chain.is_clustered}
        if own & feed_health.lagging(name)[1].keys():
            job = partial(deploying_job.run, "pass_on_feed", name)
            self._attempt(f"the feeds of {name}", record.revision, job)

    def _look_at_set(self, name: str, record: SetRecord | None, is_here: bool) -> _Attempts | None:
        if record and not own_sets.fits(record):
            action = partial(sets.catch_up, self.store, name)
            return self._attempt(f"the set {name}", record.revision, action)
        if is_here and (record is None or record.is_deleted):
            return self._attempt(f"the set {name}", "publish", partial(sets.publish, name))
        if record:
            self._after_set_change(record)
        return None

    def _look_at_sets(self) -> dict[str, str]:
        """Those that are not yet as the cluster has them, each with its problem if it has one."""
        busy, agreed = SetRecord.being_changed(self.store), SetRecord.read_all(self.store)
        stored, lagging = versions.latest(), {}
        for name in sorted({*agreed, *stored} - busy):
            if isinstance(record := agreed.get(name), TandemError):
                lagging[name] = str(record)
            elif attempts := self._look_at_set(name, record, name in stored):
                lagging[name] = attempts.problem
        return lagging

    def _act_on(
        self, name: str, found: Finding, record: ChainRecord | None, runs: bool
    ) -> ChainStanding:
        problem, agreed = "", record.revision if record else None
        if found.task:
            job = partial(deploying_job.run, found.task, name)
            problem = self._attempt(f"the chain {name}", (found.task, agreed), job).problem
        if found.state == "current" and agreed != ledger.chain(name).revision:
            ledger.note_chain(name, revision=agreed)
        own = ledger.chain(name).revision if runs and found.state != "own" else 0
        return ChainStanding(
            state=found.state or "", revision=own or None, cluster_revision=agreed, problem=problem
        )

    def _look_at_chains(self, awaits_sets: bool) -> dict[str, ChainStanding]:
        agreed: dict[str, ChainRecord | TandemError] | None = None
        busy: set[str] = set()
        with suppress(NoQuorumError):
            busy, agreed = ChainRecord.being_changed(self.store), ChainRecord.read_all(self.store)
        live, standings = own_chains.live(), {}
        for name in sorted({*(agreed or ()), *live, *ledger.chains()}):
            said = agreed.get(name) if agreed else None
            record = said if isinstance(said, ChainRecord) else None
            if agreed is None or isinstance(said, TandemError):
                found = standing.without_record(name, live.get(name))
            else:
                found = standing.against(name, live.get(name), record)
            if found.task and (name in busy or (awaits_sets and name not in ledger.chains())):
                found = Finding("changing")
            if found.state or isinstance(said, TandemError):
                standings[name] = self._act_on(name, found, record, name in live)
            if isinstance(said, TandemError):
                standings[name] = standings[name].model_copy(
                    update={"state": "behind", "problem": str(said)}
                )
        return standings

    def look(self) -> Standing:
        self.wanted.clear()
        lagging: dict[str, str] = {}
        with suppress(NoQuorumError):
            drain.keep_on_record(self.store)
            lagging = self._look_at_sets()
        # A chain that is new here, or to the cluster, lets its sets go first.
        chains = self._look_at_chains(awaits_sets=not all(lagging.values()))
        for what in self.attempts.keys() - self.wanted:
            self.attempts[what].collect()
            if not self.attempts[what].under_way:
                del self.attempts[what]
        problems = {name: problem for name, problem in lagging.items() if problem}
        return Standing(is_drained=draining.is_draining(), chains=chains, sets=problems)


def run(member: Context) -> None:
    peers.handle(calls.SERVICE, _answer)
    peers.handle(content.SERVICE, content.serve)
    with suppress(NoQuorumError):  # etcd gets a few seconds, before a chain starts without it
        ChainRecord.being_changed(member.store)
    follower = _Follower(Store(member.identity, patience=0), ThreadPoolExecutor(TASKS_AT_ONCE))
    while True:
        member.publish(standing.SECTION, follower.look())
        if not member.wait(LOOK_SECONDS):
            return


def after_leaving() -> None:
    """A chain that was stopped here stays down: started alone, a gateway would have a twin."""
    for name in ledger.stopped_here() - own_chains.live().keys():
        local_chains.stop(name, for_good=True)
