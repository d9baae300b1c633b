"""Keeps this member's chain in the path, or out of it. See docs/reference/cluster-network.md."""

import logging
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from appliance.chain.membership import Hold, PathStatus
from appliance.chain.model import Chain
from appliance.cluster import draining, members, succession
from appliance.cluster.store import NoQuorumError, Store
from appliance.cluster.succession import SILENCE_SECONDS, Standing, Term
from appliance.core import log
from appliance.core.errors import Diagnosis, TandemError
from appliance.daemon.member import copying
from appliance.daemon.member.context import Context
from appliance.runtime import gate, lost_link
from appliance.runtime.gate import Findings, Orders
from appliance.runtime.instance import ANSWER_SECONDS, SWITCH, Instance
from appliance.runtime.status import Cause

TURN_SECONDS = 0.2
ETCD_SECONDS = 1
VACANCY_SECONDS = 15
"""A standby reports a problem once it has known of no active member for so long."""
NEGOTIATION_SECONDS = 40
"""The longest that the neighbours may take to use a member. An active one waits so long for its
successor."""

_log = logging.getLogger(__name__)


class _Since:
    """For how long something has held."""

    def __init__(self) -> None:
        self._began: float | None = None

    def seconds(self, holds: bool) -> float:
        self._began = (self._began or time.monotonic()) if holds else None
        return time.monotonic() - self._began if self._began else 0


def _passes_uninspected(chain: Chain) -> bool:
    return all(step.is_passive() or step.fails_open() for _, step in chain.inspect_steps())


class PathKeeper:
    def __init__(self, member: Context, folder: Path) -> None:
        self.standing: Standing | None = None
        """None unless the chain is the cluster's."""
        self.has_looked = False
        self.ended = threading.Event()
        self._member, self._name, self._chain = member, member.identity.name, folder.name
        self._instance, self._recorded = Instance.open(folder), 0
        self._store = Store(member.identity, patience=0)
        self._aside = ThreadPoolExecutor(1)
        self._asking: Future[Term] | None = None
        self._asked, self._hears_etcd = 0.0, True
        self._term = succession.remembered(self._chain)
        self._needs_copy = False
        self._contact = succession.Contact(self._term.member)
        self._behind_since: float | None = None
        self._findings: Findings | None = None
        self._leaving, self._unheard, self._vacant = _Since(), _Since(), _Since()
        self._negotiating, self._vacant_seconds = _Since(), 0.0

    def _reread(self) -> Instance:
        recorded = (self._instance.folder / "record.json").stat().st_mtime_ns
        if recorded != self._recorded:
            self._instance, self._recorded = Instance.open(self._instance.folder), recorded
        return self._instance

    def _others(self) -> dict[str, Standing]:
        sections = self._member.sections(succession.SECTION).items()
        return {n: Standing.model_validate(e[self._chain]) for n, e in sections if self._chain in e}

    def _hold(self, path: PathStatus | None) -> Hold | None:
        """A new front end waits for a turn, in which the duty of copying notices it."""
        reason = path.reason if path else None
        self._needs_copy |= reason in ("starting", "copying")
        if self._needs_copy and reason != "starting":
            self._needs_copy = not copying.is_caught_up(self._chain)
        instance = self._instance
        if members.is_removed():
            return "removed"
        if draining.is_draining(self._chain):
            return "draining"
        if not instance.record.ready:
            return "starting"
        if lost_link.read(instance.folder) or not instance.is_running(SWITCH):
            return "link_down"
        return "copying" if self._needs_copy else None

    def _is_vacant(self, others: dict[str, Standing]) -> bool:
        """Whether no member that is fit holds the term, as far as this one can tell."""
        holder = self._member.view().get(self._term.member)
        silence = self._unheard.seconds(holder is not None and not holder.current)
        if holder is None:
            return True
        if not holder.current:
            return (holder.silent_seconds or silence) > SILENCE_SECONDS
        has_spoken = succession.SECTION in holder.current.sections
        return has_spoken and not others.get(self._term.member, Standing()).is_fit

    def _ask_etcd(self, known: Term, claims: bool) -> Term:
        term, answering = succession.read(self._store, self._chain), self._member.answering()
        if not claims or term.number > known.number:
            return term
        if term.member not in answering and succession.is_heard_by_another(term.member, answering):
            return term
        return succession.claim(self._store, self._chain, self._name, term)

    def _follow_term(self, others: dict[str, Standing], claims: bool) -> None:
        terms = [self._term, *(each.term for each in others.values())]
        if self._asking and self._asking.done():
            asking, self._asking = self._asking, None
            self._hears_etcd = not isinstance(asking.exception(), NoQuorumError)
            terms += [asking.result()] if self._hears_etcd else []
        if (term := succession.latest(terms)) != self._term:
            self._term, claims = term, False
            _log.info("%s is now the active member for %s", term.member, self._chain)
            succession.remember(self._chain, term)
        if not self._asking and (claims or time.monotonic() - self._asked > ETCD_SECONDS):
            self._asked = time.monotonic()
            self._asking = self._aside.submit(self._ask_etcd, self._term, claims)

    def _catch_up(self, others: dict[str, Standing]) -> None:
        """After a cut, etcd or the reports may be back sooner than the link that brings copies."""
        active = self._term.member
        if self._contact.is_regained(active, others):
            self._behind_since = time.monotonic()
        if self._behind_since and copying.has_asked(self._chain, active, self._behind_since):
            self._behind_since = None

    def _for_one_active(
        self, path: PathStatus | None, hold: Hold | None, others: dict[str, Standing]
    ) -> Orders | None:
        is_fit = not hold and not self._behind_since and (path is None or path.inspects)
        is_vacant = self._term.member != self._name and self._is_vacant(others)
        self._vacant_seconds = self._vacant.seconds(is_fit and is_vacant)
        self._follow_term(others, claims=is_fit and is_vacant)
        self._catch_up(others)
        if not self._term.number and not (path and path.role != "spread"):
            return None  # it was up before it was the cluster's, and goes on until etcd has decided
        mine = Standing.of(path, hold, self._term) if path else Standing(term=self._term)
        has_standby = any(each.is_fit for each in others.values())
        is_leaving = mine.role == "active" and (
            hold == "draining" or self._term.member != self._name
        )
        may_overlap = self._leaving.seconds(is_leaving) < NEGOTIATION_SECONDS
        role = succession.role(self._name, mine, others, may_overlap)
        if role == "standby" or hold in ("removed", "starting", "copying"):
            return Orders("standby", hold or ("copying" if self._behind_since else None))
        can_be_replaced = has_standby and self._keeps_quorum()
        return Orders(
            role,
            None if hold == "draining" and has_standby and may_overlap else hold,
            last_resort=True,
            isolated=not others and not self._hears_etcd and succession.can_lose_a_member(),
            lease_seconds=ANSWER_SECONDS[self._instance.record.accelerator] * can_be_replaced,
        )

    def _keeps_quorum(self) -> bool:
        voters = {name for name, each in self._member.view().items() if each.has_quorum}
        return succession.keeps_quorum_without_this(len(voters - {self._name}))

    def _problems(self, path: PathStatus) -> Iterator[Cause]:
        if self._negotiating.seconds(path.reason == "negotiating") > NEGOTIATION_SECONDS:
            found = Diagnosis(
                "LACP or BFD may cross this host, but does not come up",
                "Check that its two ports lead to the two ends of one session",
            )
            yield Cause.of("out_of_path", "", found, "stopped")
        if path.reason == "standby" and self._vacant_seconds > VACANCY_SECONDS:
            found = Diagnosis(
                "no member is known to be active, and this one cannot take over",
                "That needs a quorum. See `tandem cluster status`",
            )
            yield Cause.of("out_of_path", "", found, "unknown")

    def _warnings(self, path: PathStatus, others: dict[str, Standing]) -> Iterator[str]:
        if path.role != "active":
            return
        if not any(each.is_fit for each in others.values()):
            yield "no standby is ready to take over from this member"
        elif not self._keeps_quorum():
            yield (
                "if this member dies, no standby can take over, because the others have no quorum. "
                "A pair needs a witness: see `tandem cluster join --help`"
            )

    def _turn(self) -> Standing | None:
        instance = self._reread()
        if not instance.record.deployment or not gate.applies(instance.record.chain):
            return None
        try:
            before = gate.path_of(instance)
        except TandemError:
            return Standing(term=self._term)
        chain, hold, others = instance.record.chain, self._hold(before), self._others()
        if gate.has_one_active_member(chain):
            orders = self._for_one_active(before, hold, others)
        else:
            is_last = not any(each.state == "in" and each.inspects for each in others.values())
            orders = Orders("spread", hold, last_resort=is_last and _passes_uninspected(chain))
        if orders:
            orders = replace(orders, others_watched=any(each.watched for each in others.values()))
        if not orders or not (path := gate.order(instance, orders)):
            return Standing(term=self._term)
        if before and before.role == "active" and path.role == "standby":
            copying.flush(self._chain)
        if str(path) != str(before):
            _log.info("%s is %s", self._chain, path)
        findings = Findings(
            causes=list(self._problems(path)), warnings=list(self._warnings(path, others))
        )
        if findings != self._findings:
            gate.note(instance, findings)
            self._findings = findings
        return Standing.of(path, hold or orders.hold, self._term)

    def run(self) -> None:
        keeping = log.Recurring(_log, f"keeping {self._chain} in the path")
        while not self.ended.is_set():
            try:
                self.standing = self._turn()
            except FileNotFoundError:  # the chain has just stopped
                self.standing = None
            except Exception as error:  # nothing would start this thread again
                keeping.failed(error)
            else:
                keeping.succeeded()
            self.has_looked = True
            self.ended.wait(TURN_SECONDS)
        self._aside.shutdown(wait=False)
