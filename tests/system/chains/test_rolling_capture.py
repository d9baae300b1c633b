"""Real connections through a NAT, taken out of the chain's rolling capture and read by tshark."""

import json
import os
import signal
import subprocess
from contextlib import contextmanager

import pytest
from scapy.layers.inet import IP, UDP
from scapy.layers.l2 import Ether

from appliance.bench import lab
from appliance.core import paths
from appliance.host import commands
from harness import frozen, inspect_step, read_alerts, require, tandem, write_chain
from packets import MACS, write_pcap
from served import served
from transfers import MARKED, Client, content, web_server
from wires import PORTS, Wire, live, until

PUBLIC = "10.99.0.9"
RULE = f'reject http any any -> any any (msg:"marked"; http.uri; content:"{MARKED}"; sid:1;)'
MB = 1 << 20


def tshark(path, *arguments):
    done = subprocess.run(["tshark", "-n", "-r", path, *arguments], capture_output=True, check=True)
    return done.stdout.decode()


def fields(path, *names):
    text = tshark(path, "-T", "fields", *(word for name in names for word in ("-e", name)))
    return [dict(zip(names, line.split("\t"), strict=True)) for line in text.splitlines()]


def disk_used(folder):
    return sum(each.stat().st_blocks * 512 for each in (folder, *folder.iterdir()))


class Gateway:
    def __init__(self, network, folder, **settings):
        self.network, self.folder, self.settings = network, folder, settings
        self.steps = [{"nat": {"to": PUBLIC}}]

    def file(self, **capture):
        settings = self.settings | ({"capture": capture} if capture else {})
        return write_chain(
            self.folder, *self.steps, ports=PORTS, home_net=[lab.CLIENT[4]], **settings
        )

    @contextmanager
    def up(self, **capture):
        with live(self.network, self.file(**capture)) as self.live:
            yield self.live

    def reload(self, **capture):
        front = self.live.pid("front")
        assert "capture" not in self.live.run("reload", self.file(**capture)).stderr
        assert self.live.pid("front") == front

    def flow_id(self, client):
        flows = self.live.json("flows")
        return next(each["flow_id"] for each in flows if each.get("src_port") == client.port)

    def download(self, size):
        with Client(self.network) as client:
            client.download(size)
            return self.flow_id(client)

    def pcap(self, flow_id):
        path = self.folder / f"{flow_id}.pcapng"
        return json.loads(tandem("pcap", flow_id, "test", "-o", path, "--json").stdout), path

    def omissions(self, flow_id):
        return [each["reason"] for each in self.pcap(flow_id)[0]["omissions"]]


@pytest.fixture
def gateway(tmp_path, own_state):
    with lab.network() as network, web_server(network):
        yield Gateway(network, tmp_path)


def test_an_alert_gives_its_whole_connection(tmp_path, own_state):
    with served(own_state) as server, web_server(server.network) as asked:
        gateway = Gateway(server.network, tmp_path)
        gateway.steps.insert(0, inspect_step(tmp_path, RULE, workers=2))
        with gateway.up(size_mb=64) as chain, Client(server.network) as client:
            client.download(3 * MB)
            client.ask(MARKED)
            with pytest.raises(ConnectionResetError):
                client.socket.recv(1)
            [alert] = until(lambda: server.api("GET", "/alerts")["alerts"])
            about = f"/connections/test/{alert['flow_id']}"
            until(lambda: server.api("GET", f"{about}/capture")["listed"][-1]["made"])
            status = chain.status()
        assert asked == [f"/{3 * MB}/0"]
        assert (status["state"], status["capture"]["missed"]) == ("up", 0)

        summary = server.api("GET", f"{about}/capture", role="viewer")
        server.api("GET", f"{about}/pcap", role="viewer", status=403)
        download = server.request("GET", f"/api/v1{about}/pcap", role="operator").data
        of_alert = server.request("GET", f"/api/v1/alerts/{alert['id']}/connection/pcap").data
        audit = server.api("GET", "/audit")["entries"]
        unknown = server.api("GET", "/connections/test/5/capture")
        assert "no packet" in server.api("GET", "/connections/test/5/pcap", status=404)["error"]
        assert "no rolling" in server.api("GET", "/connections/other/5/pcap", status=404)["error"]
        server.api("GET", "/connections/%2e%2e/5/capture", status=422)

    assert (unknown["packets"], unknown["omissions"][0]["reason"]) == (0, "not_captured")
    downloads = [(e["user"], e["status"]) for e in audit if e["action"].endswith("/pcap")]
    assert downloads == [("admin1", 200), ("operator1", 200)]
    from_cli, path = gateway.pcap(alert["flow_id"])
    assert (from_cli, path.read_bytes(), of_alert) == (summary, download, download)
    assert path.stat().st_mode & 0o777 == 0o600

    packets = fields(
        path, "tcp.stream", "ip.addr", "frame.len", "http.request.uri", "frame.comment"
    )
    assert summary["whole"]
    assert summary["packets"] == len(packets)
    assert summary["bytes"] == sum(int(each["frame.len"]) for each in packets)
    assert {each["tcp.stream"] for each in packets} == {"0"}
    assert not any(PUBLIC in each["ip.addr"] for each in packets)
    assert list(filter(None, (each["http.request.uri"] for each in packets))) == [*asked, MARKED]
    assert any(each["frame.comment"] == "Made by Tandem" for each in packets)
    assert [each["summary"] for each in summary["listed"][:2]] == ["TCP SYN", "TCP SYN, ACK"]
    assert [each["sender"] for each in summary["listed"][:2]] == ["client", "server"]
    assert len(summary["listed"]) == 200
    for each in summary["listed"]:
        assert each["length"] == int(packets[each["number"] - 1]["frame.len"])
    tshark(path, "-q", "--export-objects", f"http,{tmp_path / 'objects'}")
    assert [each.read_bytes() for each in (tmp_path / "objects").iterdir()] == [content(asked[0])]


def test_reloads_and_restarts_keep_the_bound(gateway):
    folder = paths.captures_dir() / "test"
    with gateway.up() as chain, Client(gateway.network) as early:
        early.download()
        assert "capture" not in chain.status()
        gateway.reload(size_mb=32)
        early.download()
        assert gateway.omissions(gateway.flow_id(early)) == ["began_earlier"]

        long = gateway.download(20 * MB)
        assert gateway.omissions(long) == []
        recorder = chain.pid("capture")
        gateway.reload(size_mb=16, connection_kb=100)
        assert 12 * MB < disk_used(folder) <= 16 * MB
        assert gateway.omissions(long) == ["rolled_out"]
        assert chain.pid("capture") == recorder

        cut = gateway.download(MB)
        assert gateway.omissions(cut) == ["limit"]
        assert 100 << 10 <= gateway.pcap(cut)[0]["bytes"] < 102 << 10
        assert "0 missed, 1 connections cut; " in chain.run("status").stdout

        gateway.reload()
        early.download()
        assert "capture" not in [each["name"] for each in chain.status()["processes"]]
        assert chain.status()["state"] == "up"
    gateway.settings["front_cores"] = 2
    with gateway.up(size_mb=16):
        whole = gateway.download(8 * MB)
        assert disk_used(folder) <= 16 * MB
    assert (gateway.omissions(cut), gateway.omissions(whole)) == (["limit"], [])


def test_a_full_disk_and_a_dead_recorder_harm_no_traffic(gateway):
    (folder := paths.captures_dir()).mkdir(parents=True)
    commands.run("mount", "-t", "tmpfs", "-o", "size=80m", "tandem", str(folder))
    try:
        with gateway.up(size_mb=16) as chain, Client(gateway.network) as client:
            before = gateway.download(1000)
            client.download()
            with (folder / "other").open("wb") as other:
                os.posix_fallocate(other.fileno(), 0, 70 * MB)
            client.download(2 * MB)
            status = chain.status()
            assert [each["reason"] for each in status["causes"]] == ["disk_full"]
            assert (status["traffic"], status["capture"]["missed"] > 0) == ("passes", True)
            cut = gateway.flow_id(client)
            assert gateway.omissions(cut) == ["missed"]
            assert gateway.omissions(before) == []

            (folder / "other").unlink()
            until(lambda: any(each["packets"] for each in gateway.pcap(cut)[0]["omissions"]))
            with frozen(recorder := chain.pid("capture")):
                client.download()
                os.kill(recorder, signal.SIGKILL)
                client.download()
            until(lambda: chain.status()["state"] == "up")
            assert gateway.omissions(before) == gateway.omissions(gateway.download(1000)) == []
    finally:
        commands.run("umount", "--lazy", str(folder))


def test_under_fastclick(gateway):
    require("fastclick")
    gateway.settings["front"] = "fastclick"
    with gateway.up(size_mb=16, match="tcp to any port 80"):
        flow_id = gateway.download(MB)
    summary, path = gateway.pcap(flow_id)
    assert summary["whole"]
    assert (
        tshark(path, "-Y", "http.response", "-T", "fields", "-e", "http.content_length")
        == f"{MB}\n"
    )


def test_on_a_span_port_and_not_in_a_replay(tmp_path, own_state):
    step = inspect_step(tmp_path, "alert udp any any -> any 9 (sid:1;)", mode="ids")
    link = Ether(src=MACS[0], dst=MACS[1])
    asked = link / IP(src="10.0.0.1", dst="192.0.2.1") / UDP(sport=5, dport=9)
    answer = link / IP(src="192.0.2.1", dst="10.0.0.1") / UDP(sport=9, dport=5) / b"yes"
    chain = write_chain(tmp_path, step, ports={"span": "inside"}, capture={"size_mb": 16})
    tandem("replay", chain, write_pcap(tmp_path / "in.pcap", [asked]), "--out", tmp_path / "out")
    assert len(read_alerts(tmp_path / "out/alerts.jsonl")) == 1
    assert not paths.captures_dir().exists()

    with lab.network(addressed=False) as network, live(network, chain) as running:
        Wire(network.client).send([asked, answer])
        until(lambda: running.status()["capture"]["packets"] == 2)
    [alert] = [a for log in (paths.alerts_dir() / "test").glob("*.jsonl") for a in read_alerts(log)]
    said = tandem("pcap", alert["flow_id"], "-o", tmp_path / "span.pcapng").stdout
    assert "has the whole connection: 2 packets" in said
    assert [each["udp.dstport"] for each in fields(tmp_path / "span.pcapng", "udp.dstport")] == [
        "9",
        "5",
    ]
