"""What a member sends a peer that is quick, slow or new, with a scripted front end."""

import socket
import threading
from base64 import b64decode, b64encode
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import pytest

from appliance.chain.copy_replies import BATCH_BYTES_MAX, Changes, Page
from appliance.cluster import peers
from appliance.daemon.member import copy_front, copy_sending
from appliance.daemon.member.copy_sending import Copies, Sender


class ScriptedFront:
    """Its full copy has two pages."""

    def __init__(self):
        self.changes, self.serial, self.overflows = [], 0, 0

    def take(self, _peers):
        batches, self.changes = self.changes, []
        self.serial += 1
        return Changes(
            run=1, serial=self.serial, overflows=self.overflows, more=False, batches=batches
        )

    def page(self, cursors):
        return Page(run=1, batches=["last" if cursors else "page"], next=None if cursors else [1])


class Peer:
    """The sender waits for its answer to each message, which it gives on asking for the next."""

    def __init__(self, connection):
        self._connection = connection
        self.message = self._receive()

    def _receive(self):
        return Copies.model_validate(peers.receive(self._connection))

    def next(self):
        peers.send(self._connection, {})
        self.message = self._receive()
        return self.message.batches


@pytest.fixture
def front():
    return ScriptedFront()


@pytest.fixture
def sender(front, monkeypatch):
    monkeypatch.setattr(copy_sending, "QUIET_SECONDS", 0.01)
    return Sender(front)


@contextmanager
def linked(sender):
    ours, theirs = socket.socketpair()
    theirs.settimeout(30)

    def serve():
        with ours, suppress(OSError):
            sender.serve(ours, threading.Event())

    with ThreadPoolExecutor(1) as thread, theirs:
        served = thread.submit(serve)
        yield Peer(theirs)
    served.result()


def change(front, sender, *batches):
    front.changes = list(batches)
    sender.take()


def test_a_new_peer_gets_a_full_copy_with_the_changes_that_come_meanwhile(front, sender):
    with linked(sender) as peer:
        assert peer.message == Copies(batches=["page"])
        change(front, sender, "AAAA")
        assert (peer.next(), peer.message.complete) == (["AAAA", "last"], True)
        change(front, sender, "BBBB", "CCCC")
        assert peer.next() == ["BBBB", "CCCC"]
        assert (peer.next(), peer.message.complete) == ([], True)


@pytest.mark.parametrize("count", ["serial", "overflows"])
def test_lost_changes_bring_another_full_copy_once_the_present_one_has_ended(front, sender, count):
    with linked(sender) as peer:
        sender.take()
        setattr(front, count, getattr(front, count) + 1)
        sender.take()
        assert [peer.next() for _ in range(4)] == [["last"], ["page"], ["last"], []]


def test_a_slow_peer_gets_a_full_copy_for_its_backlog_and_holds_up_no_other(
    front, sender, monkeypatch
):
    monkeypatch.setattr(copy_sending, "BACKLOG_MAX", 10)
    with linked(sender) as slow, linked(sender) as quick:
        assert slow.next() == quick.next() == ["last"]
        for batch in ("AAAA", "BBBB", "CCCC", "DDDD"):
            change(front, sender, batch)
            assert quick.next() == [batch]
        assert [slow.next() for _ in range(3)] == [["DDDD", "page"], ["last"], []]
        assert quick.next() == []


def test_a_long_backlog_goes_in_order_in_messages_that_a_peer_accepts(front, sender):
    batches = [b64encode(bytes([n]) * BATCH_BYTES_MAX).decode() for n in range(20)]
    with linked(sender) as peer:
        peer.next()
        change(front, sender, *batches)
        messages = list(iter(peer.next, []))
    assert [batch for each in messages for batch in each] == batches
    assert max(map(len, messages)) == 3


def test_a_flush_waits_until_the_peer_has_taken_in_everything(front, sender):
    assert sender.flush(0)
    with linked(sender) as peer, ThreadPoolExecutor(1) as thread:
        peer.next()
        front.changes = ["AAAA"]
        assert not sender.flush(0.01)
        assert peer.next() == ["AAAA"]
        assert not sender.flush(0.01)
        flushed = thread.submit(sender.flush, 30)
        while not flushed.done():
            peer.next()
        assert flushed.result()


def test_batches_are_joined_as_far_as_a_front_end_takes_them():
    batches = [b64encode(bytes([n]) * (BATCH_BYTES_MAX // 2)).decode() for n in range(3)]
    joined = list(copy_front._joined(batches))
    assert list(map(len, joined)) == [BATCH_BYTES_MAX, BATCH_BYTES_MAX // 2]
    assert b"".join(joined) == b"".join(map(b64decode, batches))
