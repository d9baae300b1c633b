"""The folder that holds the live chains is also the lock on their cores and ports."""

import stat
import tempfile
from pathlib import Path

from appliance.runtime import instance as instances


def test_no_other_user_can_open_it_and_so_keep_chains_from_starting(monkeypatch):
    with tempfile.TemporaryDirectory(dir="/tmp") as short:
        folder = Path(short, "run")
        monkeypatch.setenv("TANDEM_RUN_DIR", str(folder))
        with instances.held("test"):
            assert not folder.stat().st_mode & (stat.S_IRGRP | stat.S_IROTH)
        assert not folder.exists()
