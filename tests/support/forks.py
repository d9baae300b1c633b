"""Runs the CLI in a fork of a process that has already imported it.

Importing takes most of a command's time, and the tests give thousands of commands. Each still has
its own process, environment, streams and exit status, and sees nothing that a test has patched.
"""

import ctypes
import multiprocessing
import os
import resource
import subprocess
import sys
import tempfile
import threading
from functools import cache
from multiprocessing import forkserver
from pathlib import Path
from unittest import mock

from appliance import cli

CLONE_NEWNS, CLONE_NEWNET = 0x20000, 0x40000000
MS_REC, MS_SLAVE, MNT_DETACH = 0x4000, 0x80000, 2

_server = multiprocessing.get_context("forkserver")
_server.set_forkserver_preload(["fork_server"])


@cache
def _start_server():
    """It takes no notice of this process's sys.path."""
    with mock.patch.dict(os.environ, PYTHONPATH=str(Path(__file__).parent)):
        forkserver.ensure_running()


def _enter(namespace):
    """As `ip netns exec` does, with a /sys that shows the namespace's interfaces."""
    libc = ctypes.CDLL(None)
    with namespace.open() as handle:
        assert libc.setns(handle.fileno(), CLONE_NEWNET) == 0
    assert libc.unshare(CLONE_NEWNS) == 0
    assert libc.mount(b"", b"/", None, MS_SLAVE | MS_REC, None) == 0
    libc.umount2(b"/sys", MNT_DETACH)
    assert libc.mount(b"sysfs", b"/sys", b"sysfs", 0, None) == 0


def _command(arguments, namespace, environment, limits, outputs):
    for number, path in enumerate(outputs, 1):
        with path.open("w") as file:
            os.dup2(file.fileno(), number)
    os.environ.clear()
    os.environ.update(environment)
    if not namespace.samefile("/proc/self/ns/net"):
        _enter(namespace)
    for kind, most in limits.items():
        resource.setrlimit(kind, (most, most))
    sys.argv = ["tandem", *arguments]
    cli.main()


def run(arguments, network=None, limits=None):
    """In the middle of a lab, or where this thread is. Returns what subprocess.run() would."""
    _start_server()
    here = Path(f"/proc/{threading.get_native_id()}/ns/net")
    namespace = Path("/run/netns", network.middle) if network else here
    with tempfile.TemporaryDirectory(prefix="tandem-said-") as folder:
        outputs = [Path(folder, name) for name in ("stdout", "stderr")]
        child = _server.Process(
            target=_command, args=(arguments, namespace, dict(os.environ), limits or {}, outputs)
        )
        child.start()
        try:
            child.join()
        finally:
            child.kill()
        said = [path.read_text() for path in outputs]
    return subprocess.CompletedProcess(arguments, child.exitcode, *said)
