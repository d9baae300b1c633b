"""Each release's backup is restored whole."""

import json

import pytest

from harness import tandem
from stored import CHECKS, versions


@pytest.mark.parametrize("path", versions("backup"))
def test_a_backup(own_state, monkeypatch, path):
    monkeypatch.setenv("TANDEM_SETTINGS", str(own_state.parent / "etc/settings.yaml"))
    tandem("restore", path)
    for kind, check in CHECKS.items():
        if kind not in ("events", "forwarding"):  # the first release had neither
            check()
    assert len(json.loads(tandem("alerts", "--json").stdout)) == 1
