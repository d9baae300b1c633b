"""A host that is no member pays nothing for clusters."""

import subprocess
import sys


def test_commands_load_no_library_that_only_members_need():
    script = "import sys, appliance.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "appliance.cli.cluster" in loaded
    assert not {"cryptography", "etcd3gw"} & set(loaded)
