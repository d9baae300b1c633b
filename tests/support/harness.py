"""Runs the CLI, and writes the files that it reads."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
import yaml

import forks
from appliance.functions.engines.snort import install
from appliance.host import facts

REPOSITORY = Path(__file__).parents[2]
TANDEM = [sys.executable, "-m", "appliance"]
HOME_NET = ["10.0.0.0/8", "2001:db8:1::/48"]
CHAIN_DEFAULTS, INSPECT_DEFAULTS = {}, {}
"""What write_chain() fills in. The conformance tests set them."""
SHARDS = int(os.environ.get("TANDEM_TEST_SHARDS", "0"))
"""The `front_cores` of each chain whose test does not choose that, or 0."""


def tandem(*arguments, status=0, network=None, limits=None, prefix=None):
    """Runs a command, perhaps in a lab's `network` or under resource `limits`.

    With a `prefix`, it starts that program in place of a fork.
    """
    words = list(map(str, arguments))
    if prefix:
        result = subprocess.run([*prefix, *words], capture_output=True, text=True)
    else:
        result = forks.run(words, network, limits)
    assert "Traceback" not in result.stderr, result.stderr
    assert result.returncode == status, result.stderr
    return result


def write_chain(folder, *steps, **settings):
    path = folder / f"{settings.get('name', 'test')}.yaml"
    steps = [
        {"inspect": INSPECT_DEFAULTS | each["inspect"]} if "inspect" in each else each
        for each in steps
    ]
    chain = {"name": "test", "home_net": HOME_NET, "steps": steps}
    if SHARDS:
        chain["front_cores"] = SHARDS
    path.write_text(yaml.safe_dump(chain | CHAIN_DEFAULTS | settings))
    return path


def inspect_step(folder, rules="", **settings):
    """A step with these rules, which go into a file of their own."""
    path = folder / f"{len(list(folder.glob('*.rules')))}.rules"
    path.write_text(rules)
    return {"inspect": {"rules": [str(path)]} | settings}


def read_alerts(path):
    records = map(json.loads, path.read_text().splitlines())
    return [record for record in records if record["event_type"] == "alert"]


def absent(*names):
    """The variable for the first of these that the operator has to supply, and has not."""
    variables = (f"TANDEM_{name.upper()}" for name in names if name in ("snort", "fastclick"))
    return next((each for each in variables if not os.environ.get(each)), None)


def require(*names, hooks=False):
    """Skip unless each of these that the operator supplies is there."""
    if variable := absent(*names):
        pytest.skip(f"{variable} is not set")
    if hooks and not install.find().hooked:
        pytest.skip("the Snort in TANDEM_SNORT has no hooks")


@contextmanager
def hugepages(wanted=True, pages=640):
    """Reserves so many more for a while."""
    setting = Path("/sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages")
    if not wanted:
        yield
        return
    assert "PYTEST_XDIST_WORKER" not in os.environ, "mark this test `alone`"
    try:
        before = int(setting.read_text())
        setting.write_text(str(before + pages))
    except OSError as error:
        pytest.skip(f"hugepages cannot be reserved here: {error}")
    try:
        if facts.free_hugepages()[2] < pages:
            pytest.skip("there is no memory for enough hugepages")
        yield
    finally:
        setting.write_text(str(before))


def _is_running(thread):
    with suppress(FileNotFoundError, ProcessLookupError):  # it has ended
        return (thread / "stat").read_text().rpartition(") ")[2][0] in "RS"
    return False


@contextmanager
def frozen(pid):
    """The other threads go on until the one that takes the signal gets a core, so it waits."""
    threads = list(Path(f"/proc/{pid}/task").iterdir())
    os.kill(pid, signal.SIGSTOP)
    try:
        while any(map(_is_running, threads)):
            time.sleep(0.001)
        yield
    finally:
        with suppress(ProcessLookupError):  # the test, or a watchdog, has killed it
            os.kill(pid, signal.SIGCONT)
