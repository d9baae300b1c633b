"""When a standby that was out of touch may count itself as up to date."""

import socket
import time
from contextlib import suppress
from unittest import mock

import pytest

from appliance.cluster import peers
from appliance.daemon.member import copying
from appliance.daemon.member.copy_sending import Copies

PEER = mock.Mock()
PEER.name = "b"


@pytest.fixture
def chain(monkeypatch):
    monkeypatch.setattr(copying, "Front", mock.Mock())
    monkeypatch.setattr(copying, "_start", mock.Mock())
    monkeypatch.setattr(copying.copy_links, "note", mock.Mock())
    live = mock.Mock()
    live.record.name = "edge"
    chain = copying._Chain(live)
    chain.follow(live, [PEER])
    return chain


def receive(chain, message):
    ours, theirs = socket.socketpair()
    with ours, theirs, suppress(peers.PeerError):
        peers.send(theirs, message.model_dump())
        theirs.shutdown(socket.SHUT_WR)
        chain._receive(PEER, ours)


def test_it_needs_the_end_of_a_full_copy_that_it_asked_for_since(chain):
    receive(chain, Copies(complete=True))
    since = time.monotonic()
    assert not chain.has_asked("b", since)
    receive(chain, Copies(complete=False))
    assert not chain.has_asked("b", since)
    receive(chain, Copies(complete=True))
    assert chain.has_asked("b", since)


def test_a_member_that_has_died_is_not_waited_for(chain, monkeypatch):
    def refuse(*_):
        chain.close()
        raise peers.PeerError("b does not answer")

    monkeypatch.setattr(copying.members, "others", lambda: [PEER])
    monkeypatch.setattr(peers, "connect", refuse)
    since = time.monotonic()
    chain._listen_to(PEER)
    assert chain.has_asked("b", since)
    assert chain.has_asked("a member that was removed", since)
