"""Targets against small collectors on loopback, without a server."""

import json
import random
import socket
import ssl
import stat
import struct
import threading
import time
from contextlib import ExitStack, suppress

import pytest

from appliance import accounts
from appliance.alerts import store as alert_store
from appliance.core import database
from appliance.daemon.forward import Senders
from appliance.events import retention
from appliance.events import store as event_store
from appliance.forwarding import (
    first_release,
    health,
    messages,
    sender,
    sources,
    store,
    targets,
    to_file,
    to_syslog,
)
from appliance.forwarding.messages import Record
from appliance.forwarding.model import Target
from appliance.forwarding.session import DeliveryError
from collectors import COLLECTOR, certificates, store_alerts, store_events
from harness import tandem
from webui.app import create_app
from wires import until

NEVER = threading.Event()


@pytest.fixture(autouse=True)
def stack(own_state, monkeypatch):
    to_file.folder().mkdir(parents=True)
    monkeypatch.setattr(to_syslog, "REFUSAL_SECONDS", 0.05)
    monkeypatch.setattr(to_syslog.Stream, "idle_seconds", 0)
    with ExitStack() as made:
        yield made


@pytest.fixture
def sender_for(stack):
    def make(name):
        db = stack.enter_context(store.connect())
        return sender.Sender(db, stack.enter_context(sources.connect()), store.one(db, name))

    return make


@pytest.fixture(scope="module")
def pki(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pki")
    return folder, certificates(folder)


@pytest.fixture
def api():
    client = create_app().test_client()
    accounts.add("someone", "admin")
    headers = {"Authorization": f"Bearer {accounts.issue('token', 'someone', None)}"}

    def ask(method, path, body=None, status=200):
        reply = client.open(f"/api/v1{path}", method=method, json=body, headers=headers)
        assert reply.status_code == status, reply.text
        return reply.json or reply.text

    return ask


class Collector:
    """`serve` is called with each connection, which is then closed."""

    def __init__(self, stack, serve=None):
        self.lines, self.serve = [], serve or self.read
        self.socket = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        self.peer = {"host": "127.0.0.1", "port": self.socket.getsockname()[1]}
        stack.callback(self.socket.shutdown, socket.SHUT_RDWR)
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                connection = self.socket.accept()[0]
                with suppress(OSError), connection:
                    self.serve(connection)

    def read(self, connection, most=-1):
        with connection.makefile("rb") as file:
            self.lines += [each for each in file.readlines(most) if each.endswith(b"\n")]

    def ids(self):
        return [json.loads(each[each.index(b"{") :])["id"] for each in self.lines]


def state(name):
    return next(each for each in targets.states() if each.name == name)


def drain(sending):
    while sending.turn(NEVER):
        pass


def written(name):
    return [json.loads(each) for each in to_file.path(name).read_text().splitlines()]


def test_each_target_gets_its_own_kinds_from_when_it_was_added(sender_for):
    store_alerts(1)
    store_events(["dns"])
    choices = {"every": ["all"], "names": ["dns"], "bad": ["alert", "drop"]}
    for name, kinds in choices.items():
        targets.save(name, Target(protocol="file", kinds=kinds))
    store_alerts(2)
    store_events(["dns", "drop", *["flow"] * 3000, "dns"])
    assert [state(name).behind for name in choices] == [3005, 2, 3]
    for name in choices:
        drain(sender_for(name))
    found = {name: [(r["event_type"], r["id"]) for r in written(name)] for name in choices}
    assert found["names"] == [("dns", 2), ("dns", 3004)]
    assert found["bad"] == [("alert", 2), ("alert", 3), ("drop", 3)]
    assert len(set(found["every"])) == len(found["every"]) == 3005
    assert [(state(name).behind, state(name).sent) for name in choices] == [
        (0, 3005),
        (0, 2),
        (0, 3),
    ]
    targets.save("names", Target(protocol="file", kinds=["flow"]))
    store_events(["flow"])
    assert (state("names").behind, state("names").lost) == (1, 0)


def test_a_line_feed_in_a_record_forges_no_message(stack, sender_for):
    collector = Collector(stack)
    targets.save("a", Target(protocol="tcp", **collector.peer))
    store_alerts(1, note="a\n<1>forged")
    store_events(["dns"])
    drain(sender_for("a"))
    alert, lookup = collector.lines
    head, _, record = alert.partition(b" tandem - alert - ")
    assert (head[:7], json.loads(record)["note"]) == (b"<162>1 ", "a\n<1>forged")
    assert lookup.startswith(b"<166>1 ")
    assert b" tandem - dns - {" in lookup


def die_without_reading(connection):
    """Its kernel has acknowledged everything, and our FIN."""
    close_wait = 8
    until(lambda: connection.getsockopt(socket.SOL_TCP, socket.TCP_INFO, 1)[0] == close_wait)


@pytest.mark.parametrize("fault", [die_without_reading, lambda _: None, lambda _: time.sleep(0.6)])
def test_what_a_collector_has_not_read_is_sent_again(stack, sender_for, monkeypatch, fault):
    collector = Collector(stack, fault)
    targets.save("a", Target(protocol="tcp", **collector.peer))
    store_alerts(5)
    sending = sender_for("a")
    with pytest.raises(DeliveryError, match="closed the connection early"):
        sending.turn(NEVER)
    assert (state("a").behind, state("a").last_success) == (5, None)
    assert health.warnings() == []
    monkeypatch.setattr(health, "FAILING_SECONDS", 0)
    assert any("forwarding to a has failed for" in each for each in health.warnings())
    collector.serve = collector.read
    drain(sending)
    assert collector.ids() == [1, 2, 3, 4, 5]
    assert (state("a").behind, state("a").failing_since) == (0, None)
    assert "closed" in state("a").last_error


def test_a_collector_that_hangs_is_given_up(stack, sender_for, monkeypatch):
    monkeypatch.setattr(to_syslog, "STALL_SECONDS", 0.2)
    listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
    targets.save("a", Target(protocol="tcp", host="127.0.0.1", port=listener.getsockname()[1]))
    store_alerts(1)
    with pytest.raises(DeliveryError, match="may be stuck"):
        sender_for("a").turn(NEVER)
    assert state("a").behind == 1


def test_a_link_that_always_breaks_early_still_gets_everything(stack, sender_for):
    def serve(connection):
        before = len(collector.lines)
        collector.read(connection, 50_000)
        if sum(map(len, collector.lines[before:])) >= 50_000:
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    collector = Collector(stack, serve)
    targets.save("a", Target(protocol="tcp", **collector.peer))
    store_alerts(60)
    sending = sender_for("a")
    for _ in range(40):
        with suppress(DeliveryError):
            sending.turn(NEVER)
    assert set(collector.ids()) == set(range(1, 61))
    assert (state("a").behind, state("a").sent) == (0, 60)


def test_a_collector_that_dies_as_it_confirms_gets_that_session_again(
    stack, sender_for, monkeypatch
):
    monkeypatch.setattr(sender, "SETTLE_SECONDS", 60)
    collector = Collector(stack)
    targets.save("a", Target(protocol="tcp", **collector.peer))
    sending = sender_for("a")
    for _ in range(3):
        store_alerts(1)
        drain(sending)
    store_alerts(1)
    collector.serve = die_without_reading
    with pytest.raises(DeliveryError):
        sending.turn(NEVER)
    collector.serve = collector.read
    drain(sending)
    assert (collector.ids(), state("a").sent) == ([1, 2, 3, 3, 4], 4)


def test_a_hung_target_holds_up_no_other_and_changes_take_effect(stack):
    stuck = threading.Event()
    hung, working = Collector(stack, lambda _: stuck.wait()), Collector(stack)
    targets.save("hung", Target(protocol="tcp", **hung.peer))
    targets.save("working", Target(protocol="tcp", **working.peer))
    senders, db = Senders(), stack.enter_context(store.connect())
    stack.callback(senders.stop)
    stack.callback(stuck.set)
    senders.tend(db)
    store_alerts(100)
    until(lambda: state("working").sent == 100)
    assert (state("hung").behind, state("hung").last_error) == (100, "")
    targets.save("hung", Target(protocol="file"))
    stuck.set()
    until(lambda: senders.tend(db) or state("hung").behind == 0)
    assert [each["id"] for each in written("hung")] == working.ids() == list(range(1, 101))


def test_udp_is_sent_again_after_a_refusal(stack, sender_for):
    with socket.socket(type=socket.SOCK_DGRAM) as gone:
        gone.bind(("127.0.0.1", 0))
        host, port = gone.getsockname()
    targets.save("a", Target(protocol="udp", host=host, port=port))
    store_alerts(1, payload="A" * 70_000)
    sending = sender_for("a")
    with pytest.raises(DeliveryError, match="listens there, on UDP"):
        sending.turn(NEVER)
    collector = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
    collector.bind((host, port))
    drain(sending)
    record = json.loads(collector.recv(8000).partition(b" alert - ")[2])
    assert (record["id"], record["shortened"], "packet" in record) == (1, ["payload"], True)
    assert (state("a").sent, state("a").shortened) == (1, 1)


def test_a_shortened_message_fits_and_is_still_json():
    chance = random.Random(1)

    def value(depth):
        if depth and chance.random() < 0.4:
            keys = (
                "\N{SNOWMAN}" * chance.randrange(40) + str(n) for n in range(chance.randrange(30))
            )
            return {key: value(depth - 1) for key in keys}
        return '"\n' * chance.choice([0, 3, 300])

    for _ in range(150):
        eve = {"id": 7} | {str(n): value(2) for n in range(chance.randrange(12))}
        most = chance.randrange(1024, 9000)
        message, is_shortened = messages.syslog(Record.of("a b\n", eve), most)
        found = json.loads(message.partition(b" - a_b_ - ")[2])
        assert len(message) <= most
        assert (found["id"], "shortened" in found, found != eve) == (7, is_shortened, is_shortened)


def test_records_that_expire_unsent_are_counted(sender_for, monkeypatch):
    targets.save("a", Target(protocol="file", kinds=["alert", "dns"]))
    store_alerts(3)
    store_events(["dns", "flow", "dns"])
    with monkeypatch.context() as patch:
        later = time.time() + 4000 * 86400
        patch.setattr(time, "time", lambda: later)
        with alert_store.connect() as alerts, event_store.connect() as events:
            alert_store.expire(alerts)
            while retention.expire(events):
                pass
    store_alerts(1)
    store_events(["dns"])
    assert (state("a").behind, state("a").lost) == (2, 5)
    drain(sender_for("a"))
    assert (state("a").behind, state("a").lost, state("a").sent) == (0, 5, 2)
    assert "warning: 5 records expired before they were forwarded to a" in tandem("status").stdout
    assert json.loads(tandem("status", "--json").stdout)["warnings"][0].startswith("5 records")


def test_a_store_that_was_replaced_is_sent_from_its_start(sender_for):
    store_alerts(5)
    store_events(["dns"] * 5)
    targets.save("a", Target(protocol="file"))
    for module in (alert_store, event_store):
        module.path().unlink()
    store_alerts(1)
    store_events(["dns"])
    drain(sender_for("a"))
    assert ([each["id"] for each in written("a")], state("a").lost) == ([1, 1], 0)


def test_a_target_from_a_backup_without_alerts_begins_with_the_next_record():
    targets.save("a", Target(protocol="file"))
    store_alerts(2)
    store_events(["dns"])
    with store.connect() as db:
        store.forget_positions(db)
    targets.place_restored()
    store_alerts(1)
    assert (state("a").behind, state("a").lost) == (1, 0)


def test_a_file_is_bounded_and_a_reader_that_follows_it_loses_nothing(sender_for, monkeypatch):
    targets.save("a", Target(protocol="file", file_mb=1))
    path, lines, waits = to_file.path("a"), [], []
    path.write_text('{"cut')

    def follow(seconds):
        """Like `tail -F`, it reads nothing more of a file that has been renamed."""
        waits.append(seconds)
        lines.extend(path.read_text().splitlines())
        assert path.stat().st_size < (1 << 20) + 10_000

    monkeypatch.setattr(time, "sleep", follow)
    store_alerts(800)
    drain(sender_for("a"))
    lines += path.read_text().splitlines()
    assert [json.loads(each)["id"] for each in lines[1:]] == list(range(1, 801))
    assert len(waits) == 3
    assert waits[0] <= to_file.QUIET_SECONDS < min(waits[1:])
    assert sorted(each.name for each in path.parent.iterdir()) == ["a.eve.jsonl", "a.eve.jsonl.1"]
    assert stat.S_IMODE(path.stat().st_mode) == 0o644


def test_a_file_that_cannot_be_written_keeps_the_position(sender_for):
    targets.save("a", Target(protocol="file"))
    to_file.path("a").mkdir()
    store_alerts(1)
    with pytest.raises(DeliveryError, match="cannot be written: is a directory"):
        sender_for("a").turn(NEVER)
    assert state("a").behind == 1


def test_the_test_of_a_target_names_what_is_wrong(stack, pki, monkeypatch):
    folder, good = pki
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "collector.pem", folder / "collector.key")
    context.load_verify_locations(folder / "ca.pem")
    context.verify_mode = ssl.CERT_REQUIRED
    received = []

    def serve(connection):
        with context.wrap_socket(connection, server_side=True) as secure:
            received.append(secure.makefile("rb").read())

    def trial(**changes):
        settings = good | secure.peer | changes
        key = settings.pop("client_key")
        targets.save("a", Target(**settings), key)
        found = targets.test("a")
        assert found.ok == (changes == {})
        return found.message

    secure = Collector(stack, serve)
    talker = Collector(stack, lambda each: each.recv(9999) and each.sendall(b"220 hello there\r\n"))
    assert "not for other.example.org" in trial(server_name="other.example.org")
    assert "not for 127.0.0.1" in trial(server_name="")
    assert "no trusted CA" in trial(ca=(folder / "other-ca.pem").read_text())
    assert "no trusted CA" in trial(ca="")
    assert "client certificate" in trial(client_certificate="", client_key="")
    assert "does not speak TLS" in trial(**talker.peer)
    assert "cannot be resolved" in trial(host="a..b", server_name=COLLECTOR)
    assert received == []
    assert "read a test record" in trial()
    length, _, message = received[0].partition(b" ")
    assert int(length) == len(message)
    assert json.loads(message.partition(b" test - ")[2])["event_type"] == "test"
    monkeypatch.setattr(to_syslog, "CONNECT_SECONDS", 0.2)
    assert "does not answer in TLS" in trial(**Collector(stack).peer)


def test_a_key_is_kept_and_never_shown(api, pki, caplog):
    folder, good = pki
    good, address = good | {"host": "127.0.0.1"}, "/settings/forwarding/a"
    key = good["client_key"]
    said = [api("PUT", address, good)]
    said.append(api("PUT", address, good | {"client_key": "", "port": 1}))
    with store.connect() as db:
        assert store.one(db, "a").client_key == key
    for change, reason in (
        ({"client_certificate": good["client_certificate"] + key}, "holds a private key"),
        ({"client_certificate": (folder / "stranger.pem").read_text()}, "its unencrypted key"),
        ({"client_certificate": ""}, "give the client certificate too"),
        ({"client_key": key * 1000}, "client_key"),
        ({"ca": "caf\N{LATIN SMALL LETTER E WITH ACUTE}"}, "ca: it is not a certificate"),
        ({"ca": good["ca"] + "\udce9"}, "ca: "),
        ({"client_key": key + "\udce9"}, "client_key: "),
        ({"protocol": "tcp"}, "only for the protocol tls"),
        ({"kinds": ["dsn"]}, "there is no dsn"),
        ({"host": ""}, "give the collector's host"),
    ):
        said.append(api("PUT", address, good | change, 422))
        assert reason in said[-1]["error"]
    api("PUT", "/settings/forwarding/..a", good, 422)
    said += [api("GET", "/settings/forwarding"), api("GET", "/audit"), caplog.text]
    secret = key.splitlines()[1]
    assert secret not in str(said)
    api("DELETE", address)
    api("POST", f"{address}/test", status=404)
    assert secret.encode() not in store.path().read_bytes()


def test_there_is_a_limit_on_targets(api):
    for number in range(targets.TARGETS_MAX):
        api("PUT", f"/settings/forwarding/t{number}", {"protocol": "file"})
    api("PUT", "/settings/forwarding/t0", {"protocol": "file", "kinds": ["dns"]})
    refusal = api("PUT", "/settings/forwarding/more", {"protocol": "file"}, 422)
    assert "Remove one" in refusal["error"]


def test_the_first_release_s_forwarders_become_targets(api, stack, sender_for):
    collector = Collector(stack)
    store_alerts(5)
    store_events(["dns"])
    old = {"keep_days": 7.0, "keep_mb": 100, "syslog_host": "127.0.0.1", "file": True}
    old |= {"syslog_port": collector.peer["port"], "syslog_protocol": "tcp"}
    with alert_store.connect() as db, database.transaction(db):
        alert_store.set_fact(db, "settings", old)
        alert_store.set_fact(db, "forwarded to syslog", {"id": 2, "error": "timed out"})
        alert_store.set_fact(db, "forwarded to file", {"id": 4, "error": ""})
    first_release.adopt()
    found = api("GET", "/settings/alerts")
    assert found["settings"] == old
    assert found["forwarders"] == {
        "syslog": {"behind": 3, "error": ""},
        "file": {"behind": 1, "error": ""},
    }
    metrics = api("GET", "/metrics")
    assert 'tandem_alerts_unforwarded{forwarder="syslog"} 3.0' in metrics
    assert 'tandem_forward_failing{target="file"} 0.0' in metrics
    assert api("PUT", "/settings/alerts", old)["forwarders"] == found["forwarders"]
    drain(sender_for("syslog"))
    drain(sender_for("file"))
    assert (collector.ids(), [each["id"] for each in written("file")]) == ([3, 4, 5], [5])
    assert found["file"] == str(to_file.path("file"))

    api("PUT", "/settings/forwarding/file", {"protocol": "file", "kinds": ["dns"]})
    api("PUT", "/settings/forwarding/syslog", {"protocol": "tls", **collector.peer})
    api("PUT", "/settings/alerts", {"file": True})
    assert (state("file").settings.kinds, state("syslog").settings.protocol) == (["dns"], "tls")
    api("PUT", "/settings/alerts", {})
    first_release.adopt()
    assert [each.name for each in targets.states()] == ["syslog"]
