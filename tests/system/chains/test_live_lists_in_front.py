"""New versions of the lists that a live front end uses."""

import logging
import subprocess

from appliance.bench import lab
from appliance.daemon.controller import Controller
from appliance.service import chains
from harness import tandem, write_chain
from offloading import offloading
from tracing import describe
from typed_lists import keep_list

HOST, FAR = lab.CLIENT[4], lab.SERVER[4]
BOGONS = ["0.0.0.0/8", "10.0.0.0/8", "169.254.0.0/16", "224.0.0.0/3", "8000::/1"]
RULE = "deny tcp to @live-servers port @live-ports"


def test_a_new_version_stops_just_the_offloaded_flows_that_it_lists(tmp_path, front):
    keep_list("live-bad", "addresses", BOGONS)
    keep_list("live-servers", "addresses", [FAR])
    keep_list("live-ports", "ports", ["23"])
    steps = [{"blocklist": {"lists": "live-bad"}}, {"firewall": {"rules": ["deny gre", RULE]}}]
    settings = {"front": front, "home_net": ["10.99.0.0/24", "fd99::/64"]}
    with offloading(tmp_path, "kernel", steps, **settings) as chain:

        def ping(address):
            command = lab.Lab.within(chain.network.client, "ping", "-c1", "-w30", address)
            subprocess.run(command, check=True, capture_output=True)

        ping(FAR)
        ping(lab.SERVER[6])
        assert "10.0.0.0/8 (home_net)" in chain.status()["warnings"][0]

        with chain.download() as denied, chain.download(port=444) as allowed:
            version = keep_list("live-ports", "ports", ["443"])
            assert chain.status()["unapplied"] == [f"version {version} of live-ports"]
            chain.run("lists", "apply", "live-ports")
            chain.stops(denied, "firewall")
            chain.carries(allowed.port)
            assert describe(chain.name, f"tcp from {HOST} to {FAR} port 443").steps[1].line == RULE

            keep_list("live-bad", "addresses", [*BOGONS, FAR])
            said = chain.run("lists", "apply", "live-bad").stderr
            assert f"which are blocked: {FAR}" in " ".join(said.split())
            chain.stops(allowed, "blocklist")
            (step,) = describe(chain.name, f"tcp from {HOST} to {FAR} port 444").steps
            assert step.text == "the list live-bad holds one of its addresses"

            keep_list("live-bad", "addresses", [*BOGONS, FAR], exempt=[HOST])
            keep_list("live-ports", "ports", ["23"])
            chain.run("reload", chain.write(*steps))
            status = chain.adds_up()
            assert status["steps"][0]["dropped"] == status["dropped"]["blocklist"]
            assert status["steps"][1]["rule_hits"] == [0, status["dropped"]["firewall"]]
            assert status["unapplied"] == []
            ping(FAR)


def test_at_boot_an_empty_file_keeps_no_chain_down(tmp_path, caplog):
    """The first release left no copy of its files. A later one goes back to its copy."""
    ports = {side: f"vhost-user:{tmp_path}/{side}" for side in ("inside", "outside")}
    step = {"blocklist": {"files": "bad.txt"}}
    path = write_chain(tmp_path, step, name="booted", ports=ports, max_flows=1024, hugepages=False)

    def boot():
        (tmp_path / "bad.txt").write_text("")
        controller = Controller([tmp_path])
        controller.scan()
        controller.apply_due(first_time=True)
        return tandem("status", "booted").stdout

    try:
        with caplog.at_level(logging.WARNING):
            assert "networks: 0" in boot()
            assert "bad.txt is empty, so it blocks nothing" in caplog.text
            (tmp_path / "bad.txt").write_text("192.0.2.1\n")
            tandem("reload", path)
            chains.down("booted", for_good=False)
            assert "networks: 1" in boot()
            assert "which is what a failed download leaves" in caplog.text
    finally:
        tandem("down", "booted")
        tandem("forget", "booted")
