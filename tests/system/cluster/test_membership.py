"""One cluster's life, with real etcd. Each test goes on from the one before it."""

import socket
import ssl
import stat
import tarfile
from dataclasses import replace
from pathlib import Path

import pytest
import requests

import clusters
from appliance.chain.model import Chain
from appliance.cluster import admission, certificates, identity, members, peers, reports
from appliance.cluster.invitations import Token
from appliance.cluster.store import NoQuorumError, Store
from appliance.core.errors import ConflictError
from appliance.runtime import copy_links, gate
from wires import until


@pytest.fixture(scope="module")
def hosts():
    with clusters.hosts(4) as made:
        yield made


def store_of(host, **options):
    with host.here():
        return Store(identity.required(), **options)


def seats(host):
    """Whether each member of etcd has a vote."""
    listed = store_of(host).call("cluster/member/list", {})["members"]
    return sorted(not each.get("isLearner") for each in listed)


def begin_join(host, member, token):
    """The member admits the host as a learner, and the host goes no further."""
    key = certificates.public_part(certificates.new_key())
    applicant = admission.Application(
        name=host.name, address=host.address, secret=Token.parse(token).secret, public_key=key
    )
    with member.here():
        admission.admit(store_of(member), identity.required(), applicant)


def test_a_host_that_is_no_member_says_so_and_stores_nothing(hosts):
    a = hosts[0]
    assert a.status()["state"] == "none"
    for command in (["invite"], ["leave"], ["remove", "b"], ["recover"]):
        assert "not a member" in a.run("cluster", *command, status=2).stderr
    for flags, said in (
        (["--address", "gateway"], "write an IP address"),
        (["--address", "0.0.0.0"], "cannot connect to that"),
        (["--address", "192.0.2.77"], "does not have it"),
        (["--address", a.address, "--name", "a b"], "cannot be named"),
    ):
        assert said in a.run("cluster", "create", *flags, status=2).stderr
    with socket.create_server((a.address, identity.DEFAULT_PORT + 1)):
        refused = a.run("cluster", "create", "--address", a.address, status=2)
    assert "7471 is in use" in refused.stderr
    assert not (a.state / "cluster").exists()


def test_a_token_is_for_one_host_of_one_cluster_for_a_while(hosts):
    a, b, c, _ = hosts
    text = a.create()
    token = Token.parse(text)
    assert "if one more member fails" in a.status()["warnings"][0]
    for wrong, said in (
        (text[:-9], "a part of it is missing"),
        (replace(token, secret="00" * 16).text(), "does not know this token"),
        (replace(token, authority="00" * 32).text(), "not of the cluster of this token"),
        (a.invite("--minutes", "0.00001"), "has expired"),
    ):
        assert said in b.join(wrong, status=2).stderr
    assert "does not answer" in b.join(replace(token, address=c.address).text(), status=1).stderr
    assert "already has a member named a" in b.join(text, "--name", "A", status=2).stderr
    assert not (b.state / "cluster").exists()
    b.join(text)
    assert "b has already joined" in c.join(text, status=2).stderr
    assert "already a member" in b.join(text, status=2).stderr
    assert token.secret not in a.log() + b.log()


def test_a_join_that_stops_halfway_costs_no_vote_and_can_be_tried_again(hosts):
    a, b, c, d = hosts
    text = b.invite()
    for _ in range(3):  # two of these tries fall in one second
        begin_join(c, b, text)
    assert seats(b) == [False, True, True]
    assert "c is joining" in d.join(a.invite(), status=2).stderr
    c.join(text, "--witness")
    assert seats(c) == [True] * 3
    until(lambda: a.status()["can_lose"] == 1)
    found = a.status()
    assert (found["state"], found["warnings"], found["problems"]) == ("up", [], [])
    assert [each["is_witness"] for each in found["members"]] == [False, False, True]


def test_a_witnesss_own_chain_waits_for_no_cluster(hosts):
    chain = Chain.model_validate({"name": "own", "steps": [{"firewall": {}}]})
    for host, is_the_clusters in ((hosts[0], True), (hosts[2], False)):
        with host.here():
            assert bool(gate.front_settings(chain)) == is_the_clusters
            assert bool(copy_links.heap_mb(chain, 1)) == is_the_clusters


def test_members_share_a_store_and_its_locks(hosts):
    first, second = store_of(hosts[0]), store_of(hosts[1])
    revision = first.swap("test/x", 0, "1")
    assert (second.swap("test/x", 0, "2"), second.get("test/x").revision) == (0, revision)
    with first.lock("test") as lock:
        with pytest.raises(ConflictError, match="a is busy"), second.lock("test"):
            pass
        assert first.commit(lock.guard, {"test/y": "2"})
    assert not lock.is_held and not first.commit(lock.guard, {"test/y": "3"})
    assert [each.value for each in second.prefix("test/")] == [b"1", b"2"]


def test_keys_are_roots_and_etcd_serves_only_its_own_member(hosts, tmp_path):
    a, b, *_ = hosts
    assert stat.S_IMODE((a.state / "cluster").stat().st_mode) == 0o700
    assert "\nUid:\t0\t" not in Path(f"/proc/{a.etcd().pid}/status").read_text()
    with a.here():
        ours = identity.required()
    with b.here(), requests.Session() as session:
        session.trust_env, own = False, identity.required()
        url = f"https://{ours.address}:{ours.etcd_client_port}/version"
        for certificate in (None, (own.certificate, own.key)):
            with pytest.raises(requests.RequestException):
                session.get(url, verify=str(own.authority), cert=certificate, timeout=30)
        stranger = ssl.create_default_context(cafile=own.authority)
    stranger.check_hostname = False
    with pytest.raises(peers.UnknownServiceError):
        peers.dial(ours.address, ours.port, stranger, reports.VIEW, 30)
    assert "join again" in a.run("backup", tmp_path / "saved.tgz").stderr
    with tarfile.open(tmp_path / "saved.tgz") as saved:
        assert not [name for name in saved.getnames() if "cluster" in name]
    assert "cluster leave" in a.run("restore", tmp_path / "saved.tgz", status=1).stderr


def test_etcd_and_the_daemon_come_back_with_what_they_had(hosts):
    a, b, *_ = hosts
    (dead := b.etcd()).send(9)
    until(lambda: b.etcd() not in (None, dead))
    b.kill()
    until(lambda: a.states()["b"] == "silent")
    assert "daemon does not run" in b.status()["problems"][0]
    until(lambda: a.status()["has_quorum"])
    assert "no quorum, since these are missing: b" in a.run("cluster", "leave", status=2).stderr
    b.run("cluster", "start")
    until(lambda: b.status()["has_quorum"] and a.states()["b"] == "up")
    assert store_of(b).get("test/x").value == b"1"
    assert "still answers" in a.run("cluster", "remove", "b", status=2).stderr
    assert "still has a quorum" in a.run("cluster", "recover", status=2).stderr


def test_a_removed_member_is_refused_and_learns_why(hosts):
    a, _, c, _ = hosts
    c.run("cluster", "stop")
    until(lambda: a.status()["has_quorum"])
    a.run("cluster", "remove", "c")
    assert seats(a) == [True, True]
    with c.here():
        first = members.known()[0]
        with pytest.raises(peers.RemovedError):
            peers.connect(first, reports.STREAM, 30)
        plain = socket.create_connection((first.address, first.etcd_peer_port), 30)
        with identity.required().client_context().wrap_socket(plain) as connection:
            assert connection.recv(1) == b""
    c.run("cluster", "start")
    until(lambda: c.status()["state"] == "removed")
    c.run("cluster", "leave")
    assert not (c.state / "cluster").exists()


def test_without_a_quorum_status_says_so_and_recover_goes_on_alone(hosts):
    a, b, c, _ = hosts
    begin_join(c, a, a.invite())  # a join that is under way must not stand in the way
    b.kill()
    until(lambda: a.status()["state"] == "no_quorum")
    assert "changes are not possible" in a.run("cluster", "status").stderr
    assert a.states()["b"] == "silent"
    with pytest.raises(NoQuorumError):
        store_of(a, patience=0).put("test/z", "3")
    assert a.json("cluster", "recover") == {"removed": ["b"]}
    assert (a.states(), seats(a)) == ({"a": "up"}, [True])
    assert store_of(a).get("test/x").value == b"1"
    assert "--force" in b.run("cluster", "leave", status=2).stderr
    assert "have not been told" in b.run("cluster", "leave", "--force").stderr


def test_two_members_may_give_up_the_same_join_at_once(hosts):
    a, _, c, _ = hosts
    begin_join(c, a, a.invite())

    class Overtaken(Store):
        def call(self, path, request):
            if path == "cluster/member/remove":
                super().call(path, request)
            return super().call(path, request)

    with a.here():
        admission.expel(Overtaken(identity.required()), "c")
    assert [each.name for each in admission.roster(store_of(a)).members] == ["a"]
    assert seats(a) == [True]


def test_a_former_member_joins_again_and_the_founder_leaves(hosts):
    a, b, *_ = hosts
    b.join(a.invite())
    daemon = a.daemon()
    a.run("cluster", "leave")
    assert not daemon.alive() and a.status()["state"] == "none"
    until(lambda: b.states() == {"b": "up"})
    assert store_of(b).get("test/y").value == b"2"
    assert "Traceback" not in b.log()
