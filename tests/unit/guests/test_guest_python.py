import subprocess
import sys

from appliance.images import payload
from harness import REPOSITORY


def test_a_guest_has_every_module_that_its_agent_and_its_spool_import(tmp_path):
    payload.add_agent(REPOSITORY / "vm-images/guest", tmp_path)
    script = "import runpy, agent.service, agent.function as f; runpy.run_module(f.SPOOL[-1])"
    home = tmp_path / payload.HOME.relative_to("/")
    # -S leaves it only the standard library.
    result = subprocess.run([sys.executable, "-ES", "-c", script], cwd=home, capture_output=True)
    assert (result.returncode, result.stderr) == (0, b"")
