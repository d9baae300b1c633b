"""A list of inside ports, and the sockets that the web UI may name."""

import pytest
import yaml

from appliance.chain import plan
from appliance.chain.ports import INSIDE_MAX, vhost_socket
from appliance.core import paths
from appliance.host import vm_sockets
from appliance.service import composing
from harness import REPOSITORY
from tandem_ovs import steering

MAC = "52:54:00:00:00:01"


def text(inside, **more):
    ports = {"inside": inside, "outside": "up"} | more
    return yaml.safe_dump({"name": "vms", "ports": ports, "steps": [{"firewall": {}}]})


@pytest.mark.parametrize("inside", ["a", ["a"]])
def test_one_port_is_still_text_and_a_plain_wire(inside):
    assert composing.validate(text(inside)).document["ports"]["inside"] == "a"
    planned = plan.live(composing.load(text(inside)).chain)
    assert [type(link) for link in planned.links[:2]] == [steering.Wire] * 2
    assert not any("learn" in rule for rule in steering.rules(planned.links))
    assert "shares_uplink" not in planned.functions[0].config


def test_the_web_ui_may_mix_taps_and_named_sockets():
    ports = composing.load(text(["a", "vhost-user:db"])).chain.ports
    assert ports.by_side() == {"inside": "a", "inside2": "vhost-user:db", "outside": "up"}
    assert vhost_socket("vhost-user:db") == str(paths.sockets_dir() / "db.sock")


@pytest.mark.parametrize(
    ("inside", "more", "where", "words"),
    [
        ([], {}, ["inside"], "required"),
        ([f"vm{n}" for n in range(INSIDE_MAX + 1)], {}, ["inside"], f"at most {INSIDE_MAX}"),
        (["a", "a"], {}, ["inside", 1], "twice"),
        (["a", "up"], {}, ["outside"], "inside port too"),
        (["a", "3b:00.0"], {}, ["inside", 1], "only inside port"),
        (["a", "vhost-user:../db"], {}, ["inside", 1], "a name of up to 32"),
        (["a", "vhost-user:/run/db"], {}, ["inside", 1], "may not set a socket's path"),
        ("vhost-user:/var/lib/tandem-sockets/../a", {}, ["inside"], "may not set a socket's path"),
        ("a", {"macs": [{"mac": MAC, "port": "b"}]}, ["macs", 0, "port"], "not an inside port"),
        ("a", {"macs": [{"mac": MAC, "port": "a"}] * 2}, ["macs", 1, "mac"], "twice"),
        ("a", {"macs": [{"mac": f"{MAC},x", "port": "a"}]}, ["macs", 0, "mac"], "like 52:54"),
        ("a", {"macs": [{"mac": "01" + MAC[2:], "port": "a"}]}, ["macs", 0, "mac"], "multicast"),
    ],
)
def test_a_fault_is_shown_at_its_place(inside, more, where, words):
    [problem] = composing.validate(text(inside, **more)).problems
    assert problem.location == ["ports", *where]
    assert words in problem.message


def test_the_web_ui_may_not_give_one_member_a_sockets_path():
    own = "cluster: {members: {b: {ports: {inside: 'vhost-user:/run/db', outside: up}}}}"
    [problem] = composing.validate(f"name: a\nsteps: [firewall: {{}}]\n{own}").problems
    assert problem.location == ["cluster", "members", "b", "ports", "inside"]
    assert "may not set a socket's path" in problem.message


def test_a_link_or_a_folder_that_is_open_to_all_is_refused(tmp_path):
    socket = tmp_path / "db.sock"
    assert vm_sockets.prepare(socket) is None
    socket.symlink_to(tmp_path / "other")
    assert "is not a socket" in str(vm_sockets.prepare(socket))
    tmp_path.chmod(0o777)
    assert "chmod o-w" in str(vm_sockets.prepare(socket))


def test_the_guides_chain_is_one_that_the_web_ui_may_run():
    example = (REPOSITORY / "examples/protected-vms/vms.yaml").read_text()
    found = composing.validate(example)
    assert (found.problems, found.warnings) == ([], [])
