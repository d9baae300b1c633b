"""Boots what `make box` built, one machine at a time. `make test-appliance` runs these tests."""

import shutil
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from hypervisor import BUILT, hypervisor

TIMES = {}


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent == Path(__file__).parent:
            item.add_marker(pytest.mark.timeout(3600))


@pytest.fixture(scope="module")
def host(request):
    """Its logs are kept if a test fails."""
    assert (BUILT / "tandem.box").exists(), "Run `sudo make box` first"
    folder = Path(tempfile.mkdtemp(prefix="tandem-boot-", dir="/var/tmp"))
    print(f"The logs of libvirt and of the console are in {folder}")
    failed = request.session.testsfailed
    with hypervisor(folder) as started:
        started.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "key")
        yield started
    if request.session.testsfailed == failed:
        shutil.rmtree(folder)


@pytest.fixture(scope="session")
def timed():
    @contextmanager
    def measure(what):
        start = time.monotonic()
        yield
        TIMES[what] = time.monotonic() - start

    return measure


def pytest_terminal_summary(terminalreporter):
    for what, seconds in TIMES.items():
        terminalreporter.write_line(f"{seconds:5.0f} s  {what}")
