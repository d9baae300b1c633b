"""What each engine keeps across a reload, and what it refuses."""

import os

import pytest

import harness
from appliance.bench import lab
from appliance.core import paths
from appliance.functions.engines import hyperscan
from harness import inspect_step, write_chain
from wires import PORTS, live


def test_a_reload_that_would_overflow_the_flowbits_is_refused(tmp_path):
    harness.require("snort")

    def rules(prefix):
        line = "alert udp any any -> any any (flowbits:set,%s%d; sid:%d;)\n"
        return "".join(line % (prefix, n, n) for n in range(1, 1101))

    path = write_chain(tmp_path, inspect_step(tmp_path, rules("a"), engine="snort"), ports=PORTS)
    with lab.network(addressed=False) as network, live(network, path) as chain:
        (tmp_path / "0.rules").write_text(rules("b"))
        assert "2,200 flowbits between them" in chain.run("reload", path, status=2).stderr
        assert chain.status()["state"] == "up"


def rule(sid, options, header="alert tcp any any -> any any"):
    return f"{header} ({options} sid:{sid};)\n"


@pytest.mark.usefixtures("own_state")
def test_workers_fill_the_cache_mend_it_and_only_read_it_in_a_reload(tmp_path):
    harness.require("suricata")
    folder = hyperscan.place("suricata")
    options = {"vars.port-groups.MINE": "4000"}
    text = rule(1, 'content:"first";', "alert udp any any -> any $MINE")
    step = inspect_step(tmp_path, text, workers=2, options=options)
    path = write_chain(tmp_path, step, ports=PORTS)
    harness.tandem("check", path)
    assert not folder.exists()

    def contents():
        return {each.name: each.stat().st_size for each in folder.iterdir()}

    with lab.network() as network:
        with live(network, path):
            whole = contents()
        assert whole
        for name, size in whole.items():
            os.truncate(folder / name, size // 2)
        with live(network, path) as chain:
            assert contents() == whole
            (tmp_path / "0.rules").write_text(
                text + text.replace("first", "next").replace(":1", ":2")
            )
            chain.run("reload", path)
            said = (paths.run_dir() / "test/step1-worker1.log").read_text()
            assert "2 rules successfully loaded" in said  # so it still knows the variable
            assert contents() == whole
