"""Whatever dies in a live chain is started again."""

import os
import signal

import pytest

from appliance.bench import lab
from harness import inspect_step, write_chain
from packets import CLIENT, Flow
from wakeups import all_grow, interrupts, kicks
from wires import PORTS, Wire, live, until

RULE = 'drop udp any any -> any any (msg:"no"; content:"FORBIDDEN"; sid:1;)'


@pytest.fixture(scope="module")
def chain(tmp_path_factory, pairing):
    folder = tmp_path_factory.mktemp("restarts")
    path = write_chain(folder, inspect_step(folder, RULE), name="restarts", ports=PORTS)
    with lab.network(addressed=False) as network, live(network, path) as running:
        yield running


@pytest.mark.parametrize(("port", "name"), list(enumerate(["step1-worker1", "front", "switch"], 1)))
def test_traffic_resumes_and_is_inspected(chain, port, name):
    pid = chain.pid(name)
    os.kill(pid, signal.SIGKILL)
    until(lambda: chain.pid(name) != pid)
    near, far = Wire(chain.network.client), Wire(chain.network.server)
    far.socket.settimeout(0.5)
    good, bad = Flow(port).udp(CLIENT, b"fine"), Flow(100 + port).udp(CLIENT, b"FORBIDDEN")

    def passes():
        near.send([bad, good])
        try:
            return far.receive(1)
        except TimeoutError:
            return None

    assert until(passes) == [bytes(good)]
    until(lambda: chain.status()["state"] == "up")
    until(lambda: any(each["dest_port"] == 100 + port for each in chain.json("alerts")))
    assert f"1 {name}" in chain.run("status").stdout or chain.status()["steps"][0]["link"] == "ring"
    if chain.status()["steps"][0]["link"] != "ring":  # heartbeats wake everyone, as before
        switch, shards = chain.pid("switch"), len(chain.status()["shards"])
        until(lambda: len(kicks(switch)) == 3 * shards + 1)
        all_grow(lambda: [*interrupts(chain), sum(kicks(switch).values())])
