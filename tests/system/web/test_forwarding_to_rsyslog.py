"""A real `tandem serve`, and a real rsyslog at the far end of a 20 Mbit/s link."""

import grp
import json
import os
import signal
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

import pytest
from playwright.sync_api import expect

from appliance.bench import lab
from appliance.forwarding import sources, to_file
from appliance.host import privileges
from collectors import Rsyslog, certificates, store_alerts, store_events
from harness import tandem
from served import served
from wires import until

HOST = lab.SERVER[4]
BACKLOG = 5000


def share_the_cpu(server):
    """The forwarder takes only spare CPU time, and other tests may leave none."""
    pid = server.process.pid
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    [found] = (
        each for each in children if "daemon.forward" in Path(f"/proc/{each}/cmdline").read_text()
    )
    status = Path(f"/proc/{found}/status")
    until(lambda: "Uid:\t0\t" not in status.read_text(), 300)  # it has lowered itself by then
    os.sched_setscheduler(int(found), os.SCHED_OTHER, os.sched_param(0))
    os.setpriority(os.PRIO_PROCESS, int(found), os.getpriority(os.PRIO_PROCESS, 0))
    if (group := Path(f"/proc/{found}/autogroup")).exists():
        group.write_text("0")


@pytest.fixture(scope="module")
def server():
    """Unlike pytest's folders, this state can be reached by other users, as a real one can."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, pytest.MonkeyPatch.context() as patch:
        Path(folder).chmod(0o755)
        patch.setenv("TANDEM_STATE_DIR", f"{folder}/state")
        old = Path(folder, "state/web/forwarded")  # as the first release left it
        old.mkdir(mode=0o700, parents=True)
        (old / "alerts.jsonl.1").write_text("earlier\n")
        with served(Path(folder, "state")) as made:
            for command in (
                f"ip address add {lab.CLIENT[4]}/24 dev outside",
                "tc qdisc add dev outside root tbf rate 20mbit burst 32kb latency 50ms",
            ):
                subprocess.run(lab.Lab.within(made.network.middle, *command.split()), check=True)
            share_the_cpu(made)
            made.api("GET", "/settings/forwarding")  # so the stores are its user's, not root's
            yield made


@pytest.fixture(scope="module")
def pki(tmp_path_factory):
    folder = tmp_path_factory.mktemp("collector")
    return folder, certificates(folder) | {"host": HOST}


@pytest.fixture
def rsyslog(server, pki):
    made = Rsyslog(pki[0], lab.Lab.within(server.network.server))
    made.output.write_text("")
    made.start()
    yield made
    made.kill()
    for target in server.api("GET", "/settings/forwarding")["targets"]:
        server.api("DELETE", f"/settings/forwarding/{target['name']}")


def state(server, name):
    found = server.api("GET", "/settings/forwarding")["targets"]
    return next(each for each in found if each["name"] == name)


def test_every_record_arrives_through_outages_and_a_slow_link(server, pki, rsyslog):
    def receives_more():
        before = rsyslog.size()
        until(lambda: rsyslog.size() > before + (3 << 20))

    rsyslog.kill()
    server.api("PUT", "/settings/forwarding/siem", pki[1] | {"message_bytes": 190_000})
    server.api("PUT", "/settings/forwarding/copy", {"protocol": "file"})
    kinds = [kind for kind in sources.KINDS if kind != "alert"]
    store_alerts(BACKLOG - 1)
    store_alerts(1, payload="A" * 180_000)
    store_events(kinds * 100)
    total = BACKLOG + 100 * len(kinds)
    until(lambda: state(server, "copy")["sent"] == total and state(server, "siem")["failing_since"])
    assert "refused the connection" in state(server, "siem")["last_error"]
    metrics = server.request("GET", "/metrics").data.decode()
    assert 'tandem_forward_failing{target="siem"} 1.0' in metrics
    assert f'tandem_forward_behind{{target="siem"}} {total}.0' in metrics

    rsyslog.start()
    receives_more()
    rsyslog.process.send_signal(signal.SIGSTOP)  # its kernel goes on acknowledging
    unread = lab.Lab.within(server.network.server, "ss", "-Htan", "sport", "6514")
    until(lambda: any(int(n) for n in subprocess.check_output(unread).split()[1::5]))
    rsyslog.kill()
    rsyslog.start()
    receives_more()
    rsyslog.process.terminate()
    rsyslog.process.wait()
    rsyslog.start()
    until(lambda: state(server, "siem")["behind"] == 0, 240)

    received = rsyslog.records()
    sent = [json.loads(each) for each in to_file.path("copy").read_text().splitlines()]
    assert Counter(each["event_type"] for each in sent) == dict.fromkeys(kinds, 100) | {
        "alert": BACKLOG
    }
    by_id = [
        {(each["event_type"], each["id"]): each for each in found} for found in (received, sent)
    ]
    assert by_id[0].keys() == by_id[1].keys()
    assert by_id[0] == by_id[1]
    assert rsyslog.size() < to_file.path("copy").stat().st_size + (4 << 20)  # 2 MiB an outage
    assert state(server, "siem").items() >= {"sent": total, "lost": 0, "shortened": 0}.items()
    assert pki[1]["client_key"].splitlines()[1] not in server.log.read_text()


def test_wrong_certificates_are_refused(server, pki, rsyslog):
    def run(*arguments, status=0):
        return tandem("forward", *arguments, status=status, network=server.network)

    def refusal(name="logs.example.org", ca="ca", client="client"):
        flags = ["--server-name", name, "--ca", pki[0] / f"{ca}.pem"]
        if client:
            flags += ["--cert", pki[0] / f"{client}.pem", "--key", pki[0] / f"{client}.key"]
        run("set", "siem", "tls", HOST, *flags)
        return run("test", "siem", status=1).stderr

    assert "not for other.example.org" in refusal(name="other.example.org")
    assert "no trusted CA" in refusal(ca="other-ca")
    assert "client certificate" in refusal(client=None)
    assert "client certificate" in refusal(client="stranger")
    store_alerts(1)
    until(lambda: "client certificate" in state(server, "siem")["last_error"])
    assert "siem is failing" in run("list").stdout
    assert (state(server, "siem")["behind"], rsyslog.records()) == (1, [])


def test_a_collector_that_is_not_root_reads_the_file_and_nothing_else(server, rsyslog):
    def reads(path, *groups):
        user = {"user": privileges.NOBODY, "group": privileges.NOBODY, "extra_groups": groups}
        return subprocess.run(["cat", path], capture_output=True, **user).returncode == 0

    path = server.api("PUT", "/settings/alerts", {"file": True})["file"]
    store_alerts(1)
    until(lambda: state(server, "file")["sent"])
    readers = grp.getgrnam("adm").gr_gid
    assert (reads(path, readers), reads(path)) == (True, False)
    files = (each for each in server.state.rglob("*") if each.is_file())
    others = [each for each in files if each.parent != to_file.folder() and reads(each, readers)]
    assert others == [server.state / "address"]
    assert (server.state / "web/forwarded/alerts.jsonl").samefile(path)
    assert Path(f"{path}.1").read_text() == "earlier\n"
    server.state.chmod(0o700)
    assert f"chmod o+x {server.state}" in tandem("status").stdout
    server.state.chmod(0o755)


def test_the_settings_page(server, pki, rsyslog, page):
    good, dialog = pki[1], page.get_by_role("dialog")
    server.token("admin")
    page.goto(server.users("link", "admin1"))
    page.get_by_role("link", name="Settings").click()
    page.get_by_role("button", name="Add a target").click()
    dialog.get_by_label("Name", exact=True).fill("siem")
    dialog.get_by_label("Host").fill(HOST)
    dialog.get_by_label("CA certificate").fill(good["ca"])
    dialog.get_by_label("Client certificate").fill(good["client_certificate"])
    dialog.get_by_label("Every kind of record").uncheck()
    dialog.get_by_label("dns").check()
    dialog.get_by_role("button", name="Add").click()
    expect(dialog.get_by_role("alert")).to_contain_text("Give the key")
    dialog.get_by_label("Client key").fill(good["client_key"])
    dialog.get_by_role("button", name="Add").click()

    target = page.get_by_role("region", name="Target siem")
    target.get_by_role("button", name="Test").click()
    expect(target.get_by_role("status")).to_contain_text(f"certificate that is not for {HOST}")
    store_events(["dns", "flow"])
    expect(target).to_contain_text("failing")
    expect(target).to_contain_text("Behind1 record")
    target.get_by_role("button", name="Change").click()
    expect(dialog.get_by_label("Client key")).to_have_value("")
    dialog.get_by_label("Name in its certificate").fill(good["server_name"])
    dialog.get_by_role("button", name="Save").click()
    expect(target).to_contain_text("works")
    target.get_by_role("button", name="Test").click()
    expect(target.get_by_role("status")).to_contain_text("The test passed")
    assert [each["event_type"] for each in rsyslog.records()] == ["dns", "test"]

    page.get_by_role("button", name="Add a target").click()
    dialog.get_by_label("Name", exact=True).fill("file")
    dialog.get_by_label("Protocol").select_option("file")
    dialog.get_by_role("button", name="Add").click()
    expect(page.get_by_role("region", name="Target file")).to_contain_text("alerts.jsonl")
    for title, route in (("Retention of alerts", "alerts"), ("Retention of records", "events")):
        card = page.locator("section.card", has=page.get_by_role("heading", name=title))
        card.get_by_label("Keep for days").fill("90")
        with page.expect_response(lambda reply: reply.request.method == "PUT"):
            card.get_by_role("button", name="Save").click()
        assert server.api("GET", f"/settings/{route}")["settings"]["keep_days"] == 90
    assert state(server, "file")["settings"]["kinds"] == ["all"]
    target.get_by_role("button", name="Remove").click()
    dialog.get_by_role("button", name="Remove").click()
    expect(target).to_have_count(0)
