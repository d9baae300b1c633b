"""Tandem and the real suricata-update make the same rules from the same seeded files."""

import os
import random

import pytest

import seeded_tuning
from appliance.rules import filters, importing, sets, store

SEEDS = range(*map(int, os.environ.get("TANDEM_TUNING_SEEDS", "0-12").split("-")))
SILENCERS = [("noalert", ""), ("flowbits", "noalert")]
DROPS = ("drop", "reject")


def outcome(rule):
    """A rule that does not alert has no action to speak of."""
    options = [each for each in rule.options if each not in SILENCERS]
    action = "silent" if rule.is_silent else rule.action
    return rule.enabled, action, rule.header.removeprefix(rule.action), options


def differences(folder, archive, loose, files):
    """By rule, Tandem's outcome and suricata-update's."""
    theirs, their_filters = seeded_tuning.suricata_update(folder, archive, loose, files)
    for source in filter(None, (archive, loose)):
        importing.add_file("set", source)
    sets.import_lists("set", {name: text.encode() for name, text in files.items()})
    tuned = store.tuned(store.version("set"))
    assert theirs.keys() <= tuned.rules.keys()
    found = {}
    for identity, rule in tuned.rules.items():
        came = tuned.shipped[identity]
        if (their := theirs.get(identity)) is None:
            assert (rule.file.endswith("deleted.rules"), rule.enabled) == (True, False), identity
            continue
        if came.action == "pass" and their.action in DROPS and identity not in tuned.silent:
            their = their.with_action("pass")  # Tandem never makes it drop
        if rule.is_silent and came.action not in DROPS:
            assert rule.action not in DROPS, identity
        if outcome(rule) != outcome(their):
            found[identity] = (outcome(rule), outcome(their))
    alerting = {i for i, r in tuned.rules.items() if not r.is_silent and r.action != "pass"}
    ours, expected = (
        {line for line in lines if filters.parse(line).identity in alerting}
        for lines in ([each.text for each in tuned.filters], their_filters)
    )
    assert ours == expected
    return found


@pytest.mark.parametrize("seed", SEEDS)
def test_generated_rules(tmp_path, seed):
    chance = random.Random(seed)
    archive, loose = seeded_tuning.write_rules(chance, tmp_path)
    sids = list(range(1, seeded_tuning.SIDS + 1))
    files = seeded_tuning.tuning_files(chance, sids, seeded_tuning.GROUPS, seeded_tuning.PATTERNS)
    assert differences(tmp_path, archive, loose, files) == {}


@pytest.mark.parametrize("seed", SEEDS[:: len(SEEDS) if len(SEEDS) <= 12 else 1])
def test_et_open(tmp_path, corpus, seed):
    groups = ["emerging-dns", "dns", "*info*", "emerging-web_*", "*deleted*", "botcc", "*policy"]
    words = ["heartbleed", r"MS(0[3-8]|1[07])-\d+", "classtype:trojan", "ET (INFO|POLICY)", "java"]
    files = seeded_tuning.tuning_files(
        random.Random(seed), list(range(2_010_000, 2_030_000)), groups, words
    )
    assert differences(tmp_path, corpus / "rules/et-suricata-2024-04.tar.gz", None, files) == {}
