"""`vagrant up` with the repository's Vagrantfile."""

import json

import pytest

from appliance.host import facts as this_host
from hypervisor import ROOT, wait_for


@pytest.fixture(scope="module")
def vagrant(host):
    settings = (
        *(f"VAGRANT_CWD={ROOT}", f"VAGRANT_DOTFILE_PATH={host.folder}/machines"),
        *(f"VAGRANT_HOME={host.images}/vagrant", "VAGRANT_CHECKPOINT_DISABLE=1"),
    )

    def run(*arguments):
        return host.run("env", *settings, "vagrant", *arguments, seconds=2400)

    return run


@pytest.fixture(scope="module")
def said(vagrant, timed):
    with timed("vagrant up, from the box's import to the end of the demo"):
        output = vagrant("up")
    yield output
    vagrant("destroy", "--force")


def test_up_passes_the_download_and_blocks_the_marked_request(said, vagrant):
    assert "Arrived identical" in said
    assert "Blocked: the server has that page" in said
    alerts = json.loads(vagrant("ssh", "--no-tty", "-c", "sudo tandem alerts --json"))
    assert {(each["alert"]["signature_id"], each["alert"]["action"]) for each in alerts} == {
        (9000001, "blocked")
    }
    served = vagrant("ssh", "--no-tty", "-c", "journalctl -u tandem-demo")
    assert "GET /download" in served
    assert "tandem-test-block" not in served


def test_emulation_does_not_pass_for_nested_kvm(said, vagrant):
    offered = {"vmx", "svm"} & set(vagrant("ssh", "--no-tty", "-c", "cat /proc/cpuinfo").split())
    assert this_host.has_kvm() or not offered


def test_the_well_known_key_is_replaced(said, vagrant):
    assert "insecure" not in vagrant("ssh", "--no-tty", "-c", "cat .ssh/authorized_keys")


def test_the_web_ui_is_forwarded_to_localhost_only(said, vagrant, host):
    listeners = host.run("ss", "-Hltn", "sport = 8443").splitlines()
    assert [line.split()[3] for line in listeners] == ["127.0.0.1:8443"]
    page = ("curl", "-sfk", "--max-time", 60, "https://127.0.0.1:8443/login")
    assert "Log in" in wait_for(lambda: host.attempt(*page).stdout, "the page", 300)
    assert "https://127.0.0.1:8443/login#tdm_" in said
