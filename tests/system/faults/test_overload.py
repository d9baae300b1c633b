"""Under floods and on a full disk, an open connection works, the UI answers, and memory is bounded.

The tests share one server and one chain, in order.
"""

import errno
import socket
import struct
import subprocess
from contextlib import suppress
from itertools import islice
from pathlib import Path

import pytest
from scapy.layers.inet import IP, UDP

from appliance.core import paths
from appliance.host import commands
from appliance.service import chains, watching
from harness import inspect_step, tandem, write_chain
from packets import CLIENT, SERVER, Flow
from served import served
from transfers import MARKED, Client, resident_mb, web_server
from wires import PORTS, Wire, until, within

FLOWS, FLOOD = 1024, 40_000
MEMORY_MB = 1100
"""The fixed pools that docs/reference/deployment.md gives, and Suricata's default limits."""

STORM = 'alert udp any any -> any any (msg:"storm"; content:"STORM"; sid:1;)'


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("overload")
    for name in ("disk", "chains"):
        (folder / name).mkdir()
    steps = [{"firewall": {}}, inspect_step(folder, STORM)]
    steps[1]["inspect"]["rules"].append("starter")
    commands.run("mount", "-t", "tmpfs", "-o", "size=200m,mode=0755", "disk", str(folder / "disk"))
    path = write_chain(folder / "chains", *steps, ports=PORTS, max_flows=FLOWS)
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("TANDEM_STATE_DIR", str(folder / "disk/state"))
            with (
                served(
                    folder / "disk/state", "--chains", path.parent, log=folder / "log"
                ) as server,
                web_server(server.network) as server.seen,
            ):
                until(lambda: [each.state for each in watching.status(None)] == ["up"])
                with Client(server.network) as server.client:
                    server.chain = path
                    yield server
    finally:
        commands.run("umount", "--lazy", str(folder / "disk"))


def status(site):
    return site.api("GET", "/status")["chains"][0]


@pytest.fixture
def endures(site):
    """Sends frames, while the checks go on."""

    def memory():
        return sum(resident_mb(each.pid) for each in chains.running()[0].processes())

    def send(frames):
        near = Wire(site.network.client)
        for start in range(0, len(frames), 5000):
            near.send(frames[start : start + 5000])
            site.client.download(20_000)
            assert "alerts" in site.api("GET", "/alerts?limit=1")
        assert memory() < MEMORY_MB
        assert {each["restarts"] for each in status(site)["processes"]} == {0}

    return send


def from_many(packet, count=FLOOD):
    """Swaps the halves of the source address about, so that every checksum stays right."""
    packet[IP].src = "10.1.255.0"
    frame = bytes(packet)
    total = sum(struct.unpack("!HH", frame[26:30])) % 65535
    halves = (struct.pack("!HH", n, (total - n) % 65535) for n in range(2560, 2560 + count))
    return [frame[:26] + each + frame[30:] for each in halves]


def test_a_syn_flood(site, endures):
    endures(from_many(Flow().tcp(CLIENT, "S")))
    until(lambda: status(site)["flows"]["evicted"] > FLOWS)
    with Client(site.network) as later:
        later.download()


def test_a_flood_of_fragments_that_never_complete(site, endures):
    heads, tails = (Flow().udp(CLIENT, bytes(400)) for _ in range(2))
    heads[IP].flags, tails[IP].frag = "MF", 100
    endures(from_many(heads, FLOOD // 2) + from_many(tails, FLOOD // 2)[::-1])
    until(lambda: status(site)["dropped"]["fragment_orphan"])


def test_an_alert_storm_is_stored_whole(site, endures):
    packet = Flow().udp(CLIENT, b"STORM")
    packet[UDP].chksum = 0
    endures([bytes(packet)] * FLOOD)

    def all_stored():
        logged = sum(each.read_bytes().count(b'"storm"') for each in paths.alerts_dir().glob("*/*"))
        groups = site.api("GET", "/alerts/groups?sid=1")["groups"]
        return logged > 1000 and [each["count"] for each in groups] == [logged]

    until(all_stored, 300)


def test_the_front_end_cannot_be_made_to_reach_the_host(site, tmp_path):
    flags = tandem("monitor-flags").stdout.split()
    source, module = Path(__file__).with_name("escapes.c"), tmp_path / "escapes.so"
    subprocess.run(["cc", "-shared", "-fPIC", *flags, "-o", module, source], check=True)
    options = {"record": str(chains.running()[0].folder / "record.json")}
    step = f"- monitor: {{module: {module}, options: {options}}}\n"
    site.chain.write_text(site.chain.read_text() + step)
    tandem("reload", site.chain, network=site.network)
    counters = watching.status(None)[0].steps[2].counters
    assert [name for name, could in counters.items() if could] == ["read_library"]
    assert len(counters) == 5


@pytest.mark.parametrize(
    ("path", "size"), [("/composer/validate", 8 << 20), ("/rule-sets/x/uploads", 256 << 20)]
)
def test_a_body_past_its_limit_is_refused_unread(site, path, size):
    head = (
        f"POST /api/v1{path} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {site.token('admin')}\r\n"
        f"Content-Type: {'multipart/form-data; boundary=x' if 'up' in path else 'application/json'}"
        f"\r\nContent-Length: {size + (1 << 20)}\r\n\r\n"
    )
    address = ("127.0.0.1", site.port)
    with within(site.network.middle, lambda: socket.create_connection(address, 60)) as connection:
        connection.sendall(head.encode())
        assert b" 413 " in connection.recv(100)


def test_a_full_disk(site):
    filler = paths.state_dir().with_name("filler")
    with filler.open("wb", buffering=0) as file, suppress(OSError):
        while True:
            file.write(bytes(1 << 16))
    with pytest.raises(OSError, match=str(errno.ENOSPC)):
        filler.with_name("more").write_bytes(bytes(1 << 16))
    Wire(site.network.client).send([Flow().udp(CLIENT, b"STORM")] * 200)
    with Client(site.network) as blocked:
        blocked.ask(MARKED)
        site.client.download()
    until(lambda: any("is full" in each for each in status(site)["problems"]))
    assert "alerts" in site.api("GET", "/alerts?limit=1")
    site.api("PATCH", "/users/admin1", {"role": "admin"})  # it writes, as a log-in does
    filler.unlink()
    with Client(site.network) as blocked:
        blocked.ask(MARKED)
        query = "/alerts?sid=9000001"
        until(lambda: blocked.port in {e["src_port"] for e in site.api("GET", query)["alerts"]})
    assert MARKED not in site.seen


def test_a_table_full_of_connections_refuses_only_new_ones(site, endures):
    near, far = Wire(site.network.client), Wire(site.network.server)
    flows = (Flow(client_port=10_000 + n) for n in range(2 * FLOWS))

    def settled():
        before = watching.status(None)[0].packets_in
        return before == watching.status(None)[0].packets_in

    for count in [330] * 3 + [1] * 40:  # the last few would push each other out
        some = list(islice(flows, count))
        for wire, end, flags in ((near, CLIENT, "S"), (far, SERVER, "SA"), (near, CLIENT, "A")):
            wire.send([each.tcp(end, flags) for each in some])
            until(settled)
    endures(from_many(Flow().tcp(CLIENT, "S"), 5000))
    until(lambda: status(site)["dropped"]["flow_table_full"])
    assert status(site)["flows"]["active"] <= FLOWS
