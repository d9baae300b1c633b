"""Whose fault an engine's failure is, and what doctor makes of an error."""

import json

import pytest

from appliance.core.errors import BadInputError
from appliance.functions import inspection, programs
from appliance.functions.engines.snort import validation
from appliance.functions.engines.suricata import messages
from appliance.service import doctor


def from_suricata(message):
    line = json.dumps({"log_level": "Error", "engine": {"message": message}})
    return messages.about_rules(line, [])[0].refusal()


def from_snort(message):
    return validation.complaints(f"ERROR: {message}\n")[0].refusal()


@pytest.mark.parametrize(
    ("refusal", "is_the_users"),
    [
        (from_suricata("Tandem: cannot start the packet thread"), False),
        (from_suricata("invalid value for flow.memcap"), True),
        (from_snort("Can't start DAQ (-1) - no port!"), False),
        (from_snort("snort.conf(3) Tandem is no search method"), True),
    ],
)
def test_only_the_users_faults_are_laid_on_the_chain_file(refusal, is_the_users):
    error = inspection.refusal(programs.typical(), 0, refusal)
    assert isinstance(error, BadInputError) == is_the_users
    assert refusal.reasons[0] in str(error)


def test_a_full_stop_in_a_path_does_not_begin_the_cure(tmp_path, monkeypatch):
    monkeypatch.setenv("TANDEM_SNORT", str(prefix := tmp_path / "ver. 2"))
    monkeypatch.setenv("TANDEM_FASTCLICK", "")
    monkeypatch.setattr(programs, "ENGINES", ["snort"])
    finding = next(doctor._programs(programs.typical().chain))
    assert finding.detail.endswith(f"{prefix} has no program bin/snort")
    assert finding.cure.startswith("Install it")
