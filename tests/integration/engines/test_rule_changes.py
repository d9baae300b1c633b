"""After a change, an engine is asked about few rules, and reports what it would about them all."""

import random
from dataclasses import replace
from itertools import count

import pytest

import harness
from appliance.chain import chainfile
from appliance.functions import inspection
from appliance.functions.engines.report import Running
from appliance.functions.engines.snort.config import RULES
from harness import tandem, write_chain

pytestmark = pytest.mark.usefixtures("own_state")

GOOD = 'alert udp any any -> any any (msg:"good"; content:"word%d"; sid:%d;)'
BAD = "alert udp any any -> any any (colour:red%d; sid:%d;)"
MANY = [GOOD % (sid, sid) for sid in range(1, 61)]


class Step:
    """Stands for a live step: it keeps the folder and the report of the rules that it last took."""

    def __init__(self, folder, engine="suricata"):
        self.folder, self.engine, self.running, self.numbers = folder, engine, None, count()

    def prepare(self, lines, **settings):
        (self.folder / "a.rules").write_text("\n".join(lines))
        step = {"inspect": {"engine": self.engine, "rules": ["a.rules"]} | settings}
        return inspection.prepare(chainfile.load(write_chain(self.folder, step)))[0]

    def new_folder(self):
        return self.folder / str(next(self.numbers))

    def change(self, lines, **settings):
        """Returns the report, and the rules of the engine's last trial."""
        engine, trial, folder = (
            self.prepare(lines, **settings),
            self.new_folder(),
            self.new_folder(),
        )
        report = engine.try_out(trial, self.running)
        engine.write_config(folder)
        self.running = Running(folder, report, in_guests=False)
        return report, (trial / engine.RULES).read_text().splitlines()


def test_suricata_is_asked_about_new_rules_and_those_that_it_has_refused(tmp_path):
    step, bad, new = Step(tmp_path), BAD % (1, 100), GOOD % (101, 101)
    assert step.change([*MANY, bad])[1] == [*MANY, bad]
    report, asked = step.change([new, bad, *MANY[1:]])
    assert (asked, report.loaded, [each.line for each in report.rejected]) == ([new, bad], 60, [2])
    report, asked = step.change(MANY[1:])
    assert (asked, report.loaded, report.rejected, report.errors) == ([], 59, [], [])


def test_suricata_is_asked_about_all_if_anything_else_differs(tmp_path):
    step, options = Step(tmp_path), {"vars.port-groups.MINE": "1"}
    step.change(MANY)
    assert step.change(MANY, options=options)[1] == MANY
    (step.running.folder / "all.rules").write_text("\n".join(MANY[:30]))
    assert step.change(MANY, options=options)[1] == MANY
    step.running = replace(step.running, report=replace(step.running.report, verdicts=None))
    assert step.change(MANY, options=options)[1] == MANY  # as after the first release's start


@pytest.mark.parametrize("engine", ["suricata", "snort"])
def test_random_changes_are_judged_as_a_whole_set_is(tmp_path, engine):
    harness.require(engine)
    header, dice = "alert http any any -> any any", random.Random(1)
    awkward = [
        *(BAD % (sid, sid) for sid in (1, 2, 200)),
        *(GOOD.replace("sid", "rev:2; sid") % (0, sid) for sid in (1, 3)),
        'alert udp any any -> any any (pcre:"/(/"; sid:201;)',
        "alert udp any any -> any any (flowbits:isset,a; sid:202;)",
        "alert udp any any -> any any (flowbits:set,a; sid:203;)",
        f"{header} (http.uri; dataset:set,one,type string; sid:204;)",
        f"{header} (http.uri; dataset:isset,one,type md5; sid:205;)",
        f"{header} (http.uri; dataset:isset,one; sid:206;)",
        f"{header} (requires: version >= 99; sid:207;)",
        "threshold gen_id 1, sig_id 4, type limit, track by_src, count 1, seconds 9",
    ]
    step = Step(tmp_path, engine)
    for _ in range(6):
        lines = dice.sample(MANY, 55) + dice.sample(awkward, 8)
        dice.shuffle(lines)
        whole = step.prepare(lines).try_out(step.new_folder())
        assert whole.rejected
        assert step.change(lines)[0] == whole


def test_snort_is_spared_a_rule_that_is_bad_only_beside_the_others(tmp_path):
    """It has room for 500 lists of ports that share a port."""
    harness.require("snort")
    line = 'alert tcp any any -> any 1000:%d (content:"a"; sid:%d;)'
    step, lines = Step(tmp_path, "snort"), [line % (1000 + n, n) for n in range(1, 502)]
    assert step.change(lines[:-1])[0].rejected == []
    report, _ = step.change(lines)
    assert (report.loaded, [each.line for each in report.rejected]) == (500, [501])
    assert (step.running.folder / RULES).read_text().splitlines() == lines[:-1]


@pytest.mark.parametrize("engine", ["suricata", "snort"])
def test_check_refuses_a_set_for_an_engine_that_the_step_does_not_have(tmp_path, engine):
    harness.require(engine)
    line = 'alert tcp any any -> any any (content:"a",nocase; sid:%d;)'
    (tmp_path / "a.rules").write_text("\n".join([MANY[0], *(line % n for n in range(2, 61))]))
    chain = write_chain(tmp_path, {"inspect": {"engine": engine, "rules": ["a.rules"]}})
    said = "59 of these 60 rules are written for Snort 3"
    assert f"steps[0].inspect.rules: {said}" in tandem("check", chain, status=2).stderr
    assert said in tandem("rules", "check", tmp_path / "a.rules", "--engine", engine).stderr
    file = chainfile.load(chain)  # a chain still starts with the rest
    report = inspection.try_out(file, 0, inspection.prepare(file)[0])
    assert report.loaded == 1
    assert any(said in each for each in inspection.review(file, 0, report))
