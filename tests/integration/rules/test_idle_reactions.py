"""A SID in `on_match` that can set nothing off is warned of."""

import json

import pytest

import harness
import typed_lists
from appliance.rules import sets, step_lists
from harness import inspect_step, tandem, write_chain
from packets import CLIENT, Flow
from sample_rules import UDP

pytestmark = pytest.mark.usefixtures("own_state")


@pytest.mark.parametrize("engine", ["suricata", "snort"])
def test_the_sids_that_mark_no_flow_are_those_that_check_names(replay, tmp_path, engine):
    harness.require(engine)
    options = ["", "flowbits:set,b;", "flowbits:isset,b;", "flowbits:set,c; flowbits:noalert;"]
    rules = (f'{UDP}(content:"x{n}"; {each} sid:{n};)\n' for n, each in enumerate(options, 1))
    sets.write_local("set", "".join(rules).encode())
    sets.override("set", ["2"], "off")
    typed_lists.keep_list("bad", "addresses", ["198.51.100.77"], action="alert")
    idle = ["2", "4", "5-9", "77"]
    reactions = [
        {"sids": [1, "3-9", 50, step_lists.sids("bad")[0]], "mark": "m"},
        {"sids": idle, "mark": "m"},
    ]
    own = f'{UDP}(content:"own"; sid:50;)'
    step = inspect_step(tmp_path, own, engine=engine, lists=["bad"], on_match=reactions)
    step["inspect"]["rules"].append("set")
    said = tandem("check", write_chain(tmp_path, step), "--json")
    [warning] = (each for each in json.loads(said.stdout)["warnings"] if "on_match" in each)
    assert warning.endswith("alerts with them: " + ", ".join(idle))

    step["inspect"]["on_match"] = [{"sids": [1, *idle], "mark": "m"}]
    found = replay([Flow(n).udp(CLIENT, b"x%d" % n) for n in (1, 2, 4)], step)
    assert found.summary["steps"][0]["flows_marked"] == 1
    assert warning in found.stderr
