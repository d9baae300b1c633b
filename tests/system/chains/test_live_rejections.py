"""What a live chain tells of its stored set, and what the set learns from the chain."""

import pytest

from appliance.bench import lab
from appliance.rules import sets
from appliance.rules.recipe import Choice
from appliance.service import rule_sets
from harness import write_chain
from sample_rules import UDP, import_feed
from wires import PORTS, live

pytestmark = pytest.mark.usefixtures("own_state")


def test_a_step_s_rejections_are_remembered_and_old_notes_are_not_repeated(tmp_path):
    """The set is changed below the service, so only the chain has the engine load it."""
    import_feed(tmp_path)
    sets.override("set", ["4", "5"], "off")
    local = f"alert udp $MINE any -> any any (sid:7;)\n{UDP}(colour:red; sid:8;)\n"
    sets.write_local("set", local.encode())
    (tmp_path / "own.rules").write_text(UDP + "(flowbits:isset,b; sid:50;)")
    step = {"rules": ["set", "own.rules"], "options": {"vars.address-groups.MINE": "10.0.0.1"}}
    step["on_match"] = [{"sids": [7, 77], "mark": "m"}]
    path = write_chain(tmp_path, {"inspect": step}, ports=PORTS)
    with lab.network(addressed=False) as network, live(network, path) as chain:
        [rule] = rule_sets.search("set", "", "rejected").rules
        assert (rule.sid, rule.refusals[0].chain, rule.refusals[0].step) == (8, "test", 1)
        said = chain.run("reload", path).stderr
        assert "colour" in said and "flowbits" not in said
        assert "alerts with them: 77\n" in said
        rule_sets.choose("set", Choice(action="off", category=["web"]))
        said = chain.run("rules", "apply", "set").stderr
        assert "another source's rules need their flowbits: 1:5" in said
        assert "flowbits" not in chain.run("reload", path).stderr
