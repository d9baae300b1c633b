"""Makes the host run the chains in a folder. systemd starts it, and traffic goes on without it."""

import os
import select
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from appliance.chain import chainfile
from appliance.cli import render
from appliance.core.errors import BadInputError, TandemError
from appliance.core.text import printable
from appliance.host import facts, privileges
from appliance.rules import importing, store
from appliance.runtime import instance as instances
from appliance.runtime import loaded_rules, supervisor
from appliance.runtime.instance import SUPERVISOR, BusyError, Instance
from appliance.service import chain_store, chains
from appliance.service.change import applying
from tandem_ovs.switch import SwitchError

LOOK_SECONDS = 1
FEEDS_SECONDS = 60
FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS = 2, 60

_FAILURES = (TandemError, SwitchError, OSError)


def _notify(state: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd, suppress(OSError):
            systemd.sendto(state.encode(), "\0" + address[1:] if address[0] == "@" else address)


def _say(text: str) -> None:
    print(printable(text), flush=True)


class Controller:
    def __init__(self, folders: list[Path]) -> None:
        self._folders = [each.absolute() for each in folders]
        self._retries: dict[Path, tuple[float, float]] = {}
        """For each file that is not yet applied: when to try, and how long to wait after that."""
        self._updater: subprocess.Popen[bytes] | None = None
        self._feeds_due = 0.0
        self._resuming = True
        """Until SIGHUP, a chain comes up with the versions of its rule sets that it last ran."""

    def _own(self) -> dict[Path, Instance]:
        sources = ((each.record.source, each) for each in chains.running())
        return {path: each for path, each in sources if path and path.parent in self._folders}

    def attempt(self, what: object, action: Callable[[], object]) -> bool:
        try:
            action()
        except _FAILURES as error:
            render.complain("error", f"{what}: {error}" if str(what) not in str(error) else error)
            return False
        return True

    def scan(self) -> None:
        """Stop the chains whose files are gone, and have every other file applied."""
        files = {
            path
            for folder in self._folders
            for path in folder.glob("*")
            if path.suffix.lower() in (".yaml", ".yml") and not path.name.startswith(".")
        }
        for path, instance in self._own().items():
            if path not in files:
                self.attempt(path, partial(self._down, instance))
        self._retries = dict.fromkeys(sorted(files), (0, FIRST_RETRY_SECONDS))

    def rescan(self) -> None:
        self._resuming = False
        self.scan()

    def _down(self, instance: Instance) -> None:
        render.warnings(chains.down(instance.record.name)["warnings"])
        _say(f"{instance.record.name} is down")

    def _apply(self, path: Path, first_time: bool) -> None:
        instances.sweep()
        live = self._own().get(path)
        if live and first_time:  # a restart of the controller must leave traffic alone
            return
        try:
            self._apply_file(path, live)
        except (TandemError, SwitchError) as error:
            before = None if path in self._own() else loaded_rules.last_applied(path)
            if before and path.exists() and before.text.encode() != path.read_bytes():
                raise applying.start_as_before(before, error) from None
            raise

    def _apply_file(self, path: Path, live: Instance | None) -> None:
        name = chainfile.load(path).chain.name
        if live and live.record.name != name:
            chains.check(path)
            self._down(live)
            live = None
        with store.as_of(loaded_rules.remembered(name) if self._resuming and not live else {}):
            result = applying.apply(path, live)
        render.warnings(result["warnings"])
        _say(f"{result['name']} {result['how']}")

    def apply_due(self, first_time: bool = False) -> None:
        for path, (due, delay) in list(self._retries.items()):
            if due > time.monotonic():
                continue
            applied = self.attempt(path, partial(self._apply, path, first_time))
            # A chain that is up goes on as it was, until its file is put right.
            if applied or path in self._own() or not path.exists():
                del self._retries[path]
            else:
                self._retries[path] = (
                    time.monotonic() + delay,
                    min(2 * delay, LONGEST_RETRY_SECONDS),
                )

    def update_feeds(self) -> None:
        """In a process of its own, since a feed may be slow."""
        if time.monotonic() < self._feeds_due or (self._updater and self._updater.poll() is None):
            return
        self._feeds_due = time.monotonic() + FEEDS_SECONDS
        if importing.due():
            command = [sys.executable, "-P", "-m", "appliance", "rules", "update", "--due"]
            self._updater = subprocess.Popen(command, stdin=subprocess.DEVNULL)

    def tend(self) -> None:
        """Give each chain here a supervisor, which starts whatever else has died."""
        for found in chains.running():
            if found.record.namespace != facts.network_namespace() or found.is_running(SUPERVISOR):
                continue
            with suppress(BusyError, FileNotFoundError), instances.locked(found.folder):
                instance = Instance.open(found.folder)
                if instance.record.ready and not instance.is_running(SUPERVISOR):
                    supervisor.start(instance)
                    _say(f"{instance.record.name} has a new supervisor")


def _reap() -> None:
    """Chains' processes lead their own sessions. Other children are left to whoever waits."""
    with suppress(ChildProcessError, ProcessLookupError):
        while dead := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            if os.getsid(dead.si_pid) != dead.si_pid:
                return
            os.waitpid(dead.si_pid, 0)


def run(folder: Path | None, each_turn: Callable[[], None] = lambda: None) -> None:
    """For the folder's chains and the web UI's, until SIGTERM or Ctrl-C."""
    privileges.require_root("The controller")
    if folder and not folder.is_dir():
        raise BadInputError(f"--chains {folder}: there is no such folder. Create it")
    controller = Controller([chain_store.folder(), *([folder] if folder else [])])
    hangups, hang_up = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.signal(signal.SIGHUP, lambda *_: os.write(hang_up, b"."))
    with suppress(KeyboardInterrupt):
        _notify("READY=1")
        controller.scan()
        controller.apply_due(first_time=True)
        while True:
            if select.select([hangups], [], [], LOOK_SECONDS)[0]:
                os.read(hangups, 1 << 16)
                controller.rescan()
            _reap()
            for duty in (controller.tend, controller.update_feeds, each_turn):
                controller.attempt("the controller", duty)
            controller.apply_due()
