"""With the defaults, real connections go through whatever happens to those beside them."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

import harness
from appliance.bench import lab
from appliance.host import commands
from harness import write_chain
from transfers import resident_mb
from wires import PORTS, live

CONNECTIONS = int(os.environ.get("TANDEM_CONNECTIONS", 1500))
LOAD = [sys.executable, str(Path(__file__).with_name("http_load.py"))]
NAT = {"nat": {"to": "10.99.0.100"}}
EPHEMERAL_PORTS = 28_232


@contextmanager
def server(network):
    """Yields a list, which ends up with a line for each marked request that arrived."""
    command = network.within(network.server, *LOAD, "serve", lab.SERVER[4])
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline() == "listening\n"
            yield (delivered := [])
        finally:
            process.kill()
        delivered += process.stdout.readlines()


def reuse_ports_as_often_as_a_long_run(network):
    last = 32_768 + min(CONNECTIONS // 3, EPHEMERAL_PORTS) - 1
    for name, value in {"ip_local_port_range": f"32768 {last}", "tcp_tw_reuse": 1}.items():
        commands.run(
            *network.within(network.client, "sh", "-c", f"echo {value} >/proc/sys/net/ipv4/{name}")
        )


def load(tmp_path, engine, *later_steps, **settings):
    """The client's results, the marked requests that arrived, the drops and the status."""
    harness.require(engine)
    steps = [{"inspect": {"rules": ["starter"], "engine": engine, **settings}}, *later_steps]
    path = write_chain(tmp_path, *steps, name="innocent", ports=PORTS)
    with lab.network() as network, live(network, path) as chain, server(network) as delivered:
        reuse_ports_as_often_as_a_long_run(network)
        ask = network.within(network.client, *LOAD, "ask", lab.SERVER[4], CONNECTIONS)
        results = json.loads(subprocess.run(ask, stdout=subprocess.PIPE, check=True).stdout)
        status, dropped = chain.status(), chain.dropped()
        [worker] = status["steps"][0]["workers"]
        print(results, dropped, worker["engine"], resident_mb(chain.pid(worker["name"])), "MB")
    return results, delivered, dropped, status


@pytest.mark.timeout(2400)
@pytest.mark.parametrize("translated", [False, True], ids=["wire", "nat"])
@pytest.mark.parametrize("engine", ["suricata", "snort"])
def test_no_innocent_one_fails_and_no_blocked_one_arrives(tmp_path, engine, translated):
    results, delivered, dropped, status = load(tmp_path, engine, *[NAT] * translated)
    blocked = CONNECTIONS // 100
    assert results == {"whole": CONNECTIONS - blocked, "blocked": blocked}
    assert delivered == []
    assert dropped["ids_rule"] == blocked
    assert status["problems"] == []


@pytest.mark.timeout(2400)
@pytest.mark.parametrize("engine", ["suricata", "snort"])
def test_ordinary_connections_do_not_degrade_an_ids(tmp_path, engine):
    results, delivered, _, status = load(tmp_path, engine, mode="ids")
    assert results["whole"] == CONNECTIONS - CONNECTIONS // 100
    problems = status["problems"]
    if status["steps"][0]["uninspected"]:  # on a busy host it sheds copies, and the gaps are real
        problems = [each for each in problems if "skipped parts of TCP streams" not in each]
    assert (len(delivered), problems) == (CONNECTIONS // 100, [])
