"""A rule that the engine rejects is not shown as enabled, and its reason is remembered."""

import json

import pytest

import harness
from appliance.chain import chainfile
from appliance.functions.engines import ENGINES
from appliance.rules import sets
from appliance.rules.exceptions import RuleException
from appliance.rules.recipe import Choice
from appliance.service import applied, deployments, judging, rule_sets
from harness import tandem, write_chain
from sample_rules import UDP

pytestmark = pytest.mark.usefixtures("own_state")
GOOD, BAD = f'{UDP}(content:"a"; sid:1;)\n', f"{UDP}(colour:red; sid:2;)\n"


@pytest.fixture
def source(tmp_path):
    (path := tmp_path / "a.rules").write_text(GOOD + BAD)
    return path


@pytest.fixture
def trials(monkeypatch):
    """The SIDs that an engine is given each time."""
    given, real = [], judging._trial

    def trial(seat, found, some):
        given.append([each.number("sid", 0) for each in some])
        return real(seat, found, some)

    monkeypatch.setattr(judging, "_trial", trial)
    return given


def states(engine=None):
    return [each.state for each in rule_sets.search("set", "", engine=engine).rules]


def test_a_rejection_lasts_as_long_as_the_rule_and_the_engine(source, trials, monkeypatch):
    result = rule_sets.add_file("set", source)
    assert (result.enabled, result.newly_rejected, result.rejected[0].line) == (1, 1, 2)
    result = rule_sets.choose("set", Choice(action="drop"))
    assert (result.drop, len(result.rejected), result.newly_rejected) == (1, 1, 0)
    [rule] = rule_sets.search("set", "", "rejected").rules
    assert rule.reason.startswith("Suricata rejects it") and "colour" in rule.reason
    counts = rule_sets.listing()[0].counts
    assert (counts.enabled, counts.rejected) == (1, 1)
    assert rule_sets.overview("set").categories[0].states == {"drop": 1, "rejected": 1}

    source.write_text(GOOD + BAD.replace("colour:red", "ttl:1") + BAD.replace("2", "3"))
    assert rule_sets.update("set").newly_rejected == 1
    change = rule_sets.difference("set")
    assert [[each.sid for each in way] for way in (change.added, change.rejected)] == [[2], [3]]
    assert trials == [[1, 2], [2, 3]]

    monkeypatch.setattr(ENGINES["suricata"], "build", lambda: "a later one")
    assert (states(), rule_sets.show("set").judgements[0].unchecked) == (["drop"] * 3, 3)
    rule_sets.check_set("set", "suricata")
    assert states() == ["drop", "drop", "rejected"]


def test_each_engine_has_its_own(source):
    harness.require("snort")
    source.write_text(GOOD + f'{UDP}(dns.query; content:"a"; sid:2;)')
    rule_sets.add_file("set", source)
    rule_sets.check_set("set", "snort")
    assert (states(), states("snort")) == (["alert", "alert"], ["alert", "rejected"])
    assert [each.engine for each in rule_sets.search("set", "2").rules[0].refusals] == ["snort"]


def test_the_step_that_uses_a_set_decides(source, tmp_path):
    own = "alert udp $MINE any -> any any (sid:%d;)\n"
    source.write_text(own % 1 + 'alert tls any any -> any any (ja3.string; content:"a"; sid:2;)\n')
    rule_sets.add_file("set", source)
    assert states() == ["rejected", "alert"]
    options = {"vars.address-groups.MINE": "10.0.0.1"}
    options["app-layer.protocols.tls.ja3-fingerprints"] = "no"
    path = write_chain(tmp_path, {"inspect": {"rules": ["set"], "options": options}})
    applied.remember(deployments.resolve(chainfile.load(path)))
    assert rule_sets.write_local("set", (own % 3).encode()).enabled == 2
    assert states() == ["alert", "rejected", "alert"]
    assert "in step 1 of" in rule_sets.search("set", "2").rules[0].reason


def test_a_data_file_decides_it_for_each_version(source):
    source.write_text(GOOD + f"{UDP}(ip.src; dataset:isset,a,type ipv4,load a.lst; sid:2;)")
    (data := source.with_name("a.lst")).write_text("10.0.0.1\n")
    assert rule_sets.add_file("set", source).enabled == 2
    data.unlink()
    assert rule_sets.update("set").enabled == 1
    assert [each.sid for each in rule_sets.difference("set").rejected] == [2]
    assert rule_sets.show("set", 1).enabled == 2


@pytest.mark.parametrize("engine", ["suricata", "snort"])
def test_a_rejected_rule_is_told_once_and_so_are_the_rules_that_need_it(engine):
    """Its exception gives it silent copies. Another rule sets one of its bits too."""
    harness.require(engine)
    options = [
        "colour:red; flowbits:set,lost; flowbits:set,kept; flowbits:isset,lost;",
        "flowbits:set,kept;",
        "flowbits:isset,kept;",
        "flowbits:isnotset,lost;",
    ]
    rules = (f"{UDP}({each} sid:{sid};)\n" for sid, each in enumerate(options, 1))
    sets.write_local("set", "".join(rules).encode())
    sets.add_exception("set", RuleException(sid=1, ip="10.0.0.7"))
    found = json.loads(tandem("rules", "check", "set", "--engine", engine, "--json").stdout)
    assert [each["line"] for each in found["rejected"]] == [1]
    [warning] = (each for each in found["warnings"] if "flowbit" in each)
    assert warning.endswith("always does: 1:4 (lost)")
