"""The duty that tells the other members this one's report, and listens to theirs."""

import logging
import ssl
import threading
import time

from appliance.cluster import members, peers, reports
from appliance.cluster.members import Member
from appliance.cluster.reports import Report
from appliance.core.errors import TandemError
from appliance.daemon.member.context import Context

REPEAT_SECONDS = 1
"""A report that has not changed is repeated. After peers.ANSWER_SECONDS, its member is silent."""
RETRY_SECONDS = 0.5

_log = logging.getLogger(__name__)


def _listen_to(peer: Member, member: Context) -> None:
    was_silent = False
    while peer in members.others() and not members.is_removed():
        try:
            with (
                peers.connect(peer, reports.STREAM) as connection,
                peers.reaching(peers.described(peer)),
            ):
                while True:
                    said = peers.receive(connection, reports.REPORT_MAX)
                    member.note_report(peer.name, Report.model_validate(said))
                    if was_silent:
                        _log.info("%s answers", peer.name)
                    was_silent = False
        except (TandemError, ValueError) as error:
            member.note_silence(peer.name, str(error))
            if not was_silent:
                _log.warning("%s", error)
            was_silent = True
            if isinstance(error, peers.RemovedError):
                members.note_removal()
        if not member.wait(RETRY_SECONDS):
            return


def run(member: Context) -> None:
    def tell(connection: ssl.SSLSocket, _peer: str) -> None:
        report = None
        while not member.stopping.is_set():
            report = member.next_report(report, REPEAT_SECONDS)
            peers.send(connection, report.model_dump() | {"sent": time.time()})

    peers.handle(reports.STREAM, tell)
    peers.answer(reports.VIEW, lambda *_: {"members": member.view()})
    threads: dict[Member, threading.Thread] = {}
    while True:
        threads = {peer: thread for peer, thread in threads.items() if thread.is_alive()}
        for peer in set(members.others()) - threads.keys():
            threads[peer] = threading.Thread(target=_listen_to, args=(peer, member), daemon=True)
            threads[peer].start()
        if not member.wait(RETRY_SECONDS):
            return
