"""Changes to three members with real chains and a real etcd. Each test goes on from the last."""

import shutil
import socket
import subprocess
from pathlib import Path

import pytest

import appliance
import clusters
from appliance.bench import lab
from appliance.cluster import reports
from appliance.service import applied
from appliance.service.cluster_changes import ledger
from appliance.service.cluster_changes.records import ChainRecord
from harness import write_chain
from wires import PORTS, until, within

OPEN_PORT = 4000


@pytest.fixture(scope="module")
def members():
    with clusters.cluster_in_labs(3) as made:
        yield made


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("files")


def chain(folder, *denied, **settings):
    rules = [f"deny udp to any port {port}" for port in ("@closed", *denied)]
    return write_chain(
        folder,
        {"firewall": {"default": "allow", "rules": rules}},
        {"inspect": {"rules": ["words"]}},
        **{"ports": PORTS, "max_flows": 4096} | settings,
    )


def import_words(host, folder, *words):
    rules = (
        f'drop udp any any -> any any (msg:"{word}"; content:"{word}"; sid:{sid};)\n'
        for sid, word in enumerate(words, 1)
    )
    (path := folder / "words.rules").write_text("".join(rules))
    return host.run("rules", "import", "words", path, "--as", "own")


def passes(host, port=OPEN_PORT, payload=b"hello"):
    """An innocent datagram follows the one in question through the one worker, and must arrive."""
    with (
        lab.socket_in(host.network.client, socket.SOCK_DGRAM) as first,
        lab.socket_in(host.network.client, socket.SOCK_DGRAM) as second,
        lab.socket_in(host.network.server, socket.SOCK_DGRAM) as asked,
        lab.socket_in(host.network.server, socket.SOCK_DGRAM) as innocent,
    ):
        asked.bind(("", port))
        innocent.bind(("", OPEN_PORT + 1))
        innocent.settimeout(60)
        first.sendto(payload, (lab.SERVER[4], port))
        second.sendto(b"hello", (lab.SERVER[4], OPEN_PORT + 1))
        assert innocent.recv(100) == b"hello"
        asked.setblocking(False)
        try:
            return asked.recv(100) == payload
        except BlockingIOError:
            return False


def passing(members, port=OPEN_PORT, payload=b"hello"):
    return "".join(each.name for each in members if passes(each, port, payload))


def deployments(host):
    """By member: its state and revision of the chain, and whether it is in the path."""
    return {
        member["name"]: (deployed["state"], deployed["revision"], path["state"])
        for member in host.status()["members"]
        for each in member["chains"]
        if (deployed := each["deployment"]) and (path := each["path"])
    }


def settle(members, revision):
    wanted = {each.name: ("current", revision, "in") for each in members}
    for each in members:
        until(lambda each=each: deployments(each) == wanted)


def effects(result):
    return {each["member"]: each["effect"] for each in result["members"]}


def test_a_chain_and_its_sets_from_three_members_run_on_all(members, folder):
    a, b, c = members
    import_words(b, folder, "alpha")
    c.run("lists", "add", "closed", "5000", "--kind", "ports")
    a.run("up", chain(folder))
    settle(members, 1)
    assert passing(members) == "abc"
    assert passing(members, 5000) == passing(members, payload=b"alpha") == ""


def test_a_change_reaches_one_member_after_the_other(members, folder):
    a, b, c = members
    with a.here(), ledger.turn(ChainRecord.lock_name("test")):  # which holds a's change up
        change = subprocess.Popen(b.command("reload", chain(folder, 5001)), stdout=subprocess.PIPE)
        until(lambda: not passes(b, 5001))
        until(lambda: deployments(c)["b"][0] == "changing")
        assert passing(members, 5001) == "ac"
    assert change.communicate()[0].decode().count("changed without stopping") == 3
    assert passing(members, 5001) == ""
    settle(members, 2)


def test_a_rule_set_and_a_list_wait_until_any_member_applies_them(members, folder):
    a, b, c = members
    import_words(c, folder, "alpha", "beta")
    a.run("lists", "add", "closed", "5002")
    assert passing(members, 5002, b"beta") == "abc"
    a.run("rules", "apply", "words")
    assert (passing(members, payload=b"beta"), passing(members, 5002)) == ("", "abc")
    b.run("lists", "apply", "closed")
    assert passing(members, 5002) == ""
    assert "a chain that is up uses" in c.run("lists", "delete", "closed", "--yes", status=2).stderr
    settle(members, 4)


def test_a_change_that_fails_on_the_last_member_goes_back_on_all(members, folder):
    a, *_ = members
    absent = {"members": {"c": {"ports": PORTS | {"outside": "absent"}}}}
    said = a.run("reload", chain(folder, 5001, 5003, cluster=absent), status=2).stderr
    assert "on c: " in said and "absent" in said and "as it was on every member" in said
    assert (passing(members, 5003), passing(members, 5001)) == ("abc", "")
    settle(members, 4)


def test_a_change_whose_command_dies_goes_back(members, folder):
    a, b, c = members
    with c.here(), ledger.turn(ChainRecord.lock_name("test")):
        change = subprocess.Popen(a.command("reload", chain(folder, 5001, 5003)))
        until(lambda: not passes(b, 5003))
        change.kill()
        change.wait()
    settle(members, 4)
    assert passing(members, 5003) == "abc"


def test_a_member_that_was_away_catches_up(members, folder):
    a, b, c = members
    c.run("cluster", "stop")
    assert "c will get this change later" in import_words(a, folder, "beta", "gamma").stdout
    result = b.json("reload", chain(folder, 5004))
    assert effects(result) == {"a": "live", "b": "live", "c": "later"}
    assert passing(members, 5004) == passing(members, payload=b"gamma") == "c"


def test_without_a_quorum_changes_are_refused_and_traffic_goes_on(members, folder):
    a, b, c = members
    b.kill()
    until(lambda: not a.status()["has_quorum"])
    commands = ("reload", chain(folder, 5005)), ("lists", "add", "closed", 5005), ("down", "test")
    for each in [subprocess.Popen(a.command(*e), stderr=subprocess.PIPE) for e in commands]:
        assert b"the cluster has no quorum" in each.communicate()[1] and each.returncode == 1
    assert passing(members, 5005) == "abc"
    for each in (b, c):
        each.run("cluster", "start")
    settle(members, 5)
    assert passing(members, 5004) == passing(members, payload=b"gamma") == ""
    assert passing(members, 5005, b"alpha") == "abc"


NEXT_RELEASE = {
    "cluster/records.py": [
        ("FORMAT = 1", "FORMAT = 2"),
        ("    format: int = FORMAT\n", '    format: int = FORMAT\n    colour: str = "green"\n'),
    ],
    "cluster/peers.py": [('{"format": FORMAT}', '{"format": FORMAT, "colour": "green"}')],
    "chain/model.py": [("    drop_log: bool", "    colour: str = 'green'\n    drop_log: bool")],
    "daemon/member/duties.py": [('"health",', '"health", "painting",')],
}
"""Every record and message has a new field, chains have a new key, and there is a new duty."""
NEW_DUTY = """
from appliance.cluster import members, peers

def run(member):
    answers = {}
    while member.wait(0.5):
        for each in members.others():
            try:
                peers.ask(each, "paint", {})
            except peers.UnknownServiceError as error:
                answers[each.name] = str(error)
            except peers.PeerError:
                pass
        member.publish("paint", answers)
"""


def next_release(folder):
    shutil.copytree(Path(appliance.__file__).parent, code := folder / "appliance")
    for name, edits in NEXT_RELEASE.items():
        text = (code / name).read_text()
        for old, new in edits:
            assert text.count(old) == 1
            text = text.replace(old, new)
        (code / name).write_text(text)
    (code / "daemon/member/painting.py").write_text(NEW_DUTY)
    (about := folder / "tandem-99.dist-info").mkdir()
    (about / "METADATA").write_text("Name: tandem\nVersion: 99\n")
    return folder


def test_a_member_is_drained_and_upgraded(members, tmp_path_factory):
    a, _, c = members
    assert "test is out of the path" in c.run("drain").stdout
    assert "c is drained already" in a.run("drain", status=2).stderr
    c.run("down")
    c.run("cluster", "stop")
    c.environment["PYTHONPATH"] = str(next_release(tmp_path_factory.mktemp("next")))
    c.run("cluster", "start")
    assert "test is in the path" in c.run("drain", "--undo").stdout
    settle(members, 5)
    with a.here():
        said = until(lambda: within(a.namespace, reports.heard)["c"].section("paint").get("a"))
    assert said == "a does not offer paint"
    found = a.status()
    assert found["state"] == "up" and "and 99. Finish the upgrade" in found["warnings"][0]


def test_adjacent_releases_take_each_others_changes(members, folder):
    a, b, c = members
    c.run("lists", "add", "closed", "5006")
    assert effects(c.json("reload", chain(folder, 5007))) == dict.fromkeys("abc", "live")
    assert passing(members, 5006) == passing(members, 5007) == ""
    assert effects(a.json("reload", chain(folder, 5008))) == dict.fromkeys("abc", "live")
    assert (passing(members, 5007), passing(members, 5008)) == ("abc", "")
    said = c.run("reload", chain(folder, 5009, colour="red"), status=2).stderr
    assert "on a: " in said and "colour" in said and "Upgrade it before you use that" in said
    assert passing(members, 5009) == "abc"
    for each in (b, c):
        assert {alert["member"] for alert in each.json("alerts", "-n", 0)} == set("abc")
        until(lambda each=each: {link["state"] for link in copy_links(each)} == {"linked"})


def copy_links(host):
    return host.json("status")["chains"][0]["copy_links"]


def test_a_chain_that_only_listens_holds_up_no_drain(members, tmp_path):
    a, b, _ = members
    listening = {"inspect": {"mode": "ids", "rules": []}}
    a.run("up", write_chain(tmp_path, listening, name="tap", ports={"span": "vhost-user:span"}))
    for flags in ((), ("--undo",)):
        assert [each["name"] for each in b.json("drain", *flags)["chains"]] == ["test"]


def test_a_host_that_leaves_keeps_its_chain_and_down_stops_the_others(members):
    a, b, c = members
    c.run("down", "--here", "tap")
    c.run("cluster", "leave")
    with c.here():  # as its controller would find them at the next boot
        assert (applied.of("tap").stays_down(), applied.of("test").stays_down()) == (True, False)
    until(lambda: a.states().keys() == b.states().keys() == {"a", "b"})
    a.run("down", "tap")
    until(lambda: a.states() == b.states() == {"a": "up", "b": "up"})
    assert effects(b.json("down", "test")) == {"a": "stop", "b": "stop"}
    assert a.json("status")["chains"] == []
    assert passes(c) and not passes(c, 5008)
    assert "Traceback" not in a.log() + b.log()
