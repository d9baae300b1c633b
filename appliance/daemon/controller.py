"""Keeps the web UI's chains up, and those in a folder. Traffic goes on without it."""

import logging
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
from appliance.chain.chainfile import ChainFile
from appliance.chain.deployment import Deployment
from appliance.cluster import identity
from appliance.core import log, paths
from appliance.core.errors import BadInputError, TandemError
from appliance.daemon.member.keeper import Keeper
from appliance.host import facts, privileges
from appliance.runtime import attachments, supervisor
from appliance.runtime import instance as instances
from appliance.runtime.instance import SUPERVISOR, BusyError, Instance
from appliance.service import applied, chains, deployments
from appliance.service.change.apply import FAILURES, Options
from appliance.service.cluster_changes import here, ledger
from appliance.service.results import ChainChange
from appliance.sets import schedule
from appliance.sets.versions import Holds

LOOK_SECONDS = 1
FEEDS_SECONDS = 60
FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS = 2, 60

Origin = Path | str
"""A chain's file, or the name of one of the web UI's."""

_log = logging.getLogger(__name__)


class _LeftAloneError(Exception):
    """The chain is not the controller's to start."""


def _notify(state: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
            systemd.sendto(state.encode(), "\0" + address[1:] if address[0] == "@" else address)


def _attempt(what: object, action: Callable[[], object]) -> bool:
    try:
        action()
    except FAILURES as error:
        _log.error("%s", error if str(what) in str(error) else f"{what}: {error}")
        return False
    return True


def _report(result: ChainChange) -> None:
    for warning in result.warnings:
        _log.warning("%s", warning)
    _log.info("%s %s", result.name, result.how)


def _origin(deployment: Deployment) -> Origin:
    return deployment.source or deployment.name


def _is_clusters(deployment: Deployment) -> bool:
    """Then any member's file may change it."""
    return deployment.chain.is_clustered and identity.with_chains() is not None


def _live() -> dict[Origin, str]:
    """The name of each chain that is up."""
    ready = (each for each in chains.running() if each.record.ready)
    return {_origin(deployments.of(each)): each.record.name for each in ready}


def _down(name: str) -> None:
    for warning in chains.down(name, for_good=False).warnings:
        _log.warning("%s", warning)
    _log.info("%s is down", name)


def _start_as_before(before: Deployment) -> bool:
    def want(live: Deployment | None) -> Deployment:
        chains.require_down(before.name, live)
        if before.files:
            return before
        return deployments.resolve(before.file, last=before, accepts_empty=True).keeping_sets_of(
            before
        )

    try:
        _report(chains.deploy(before.name, want, Options()))
    except FAILURES as error:
        _log.debug("%s does not start as it was either: %s", before.name, error)
        return False
    return True


class Controller:
    def __init__(self, folders: list[Path]) -> None:
        self._folders = [each.absolute() for each in folders]
        self._retries: dict[Origin, tuple[float, float]] = {}
        """For each chain that is not yet applied: when to try, and how long to wait after that."""
        self._updaters: dict[Holds, subprocess.Popen[bytes]] = {}
        self._feeds_due = 0.0
        self._resuming = True
        """Until SIGHUP, a chain comes up with the versions of its rule sets that it last ran."""
        self._clearing_due = 0.0

    def scan(self) -> None:
        """Stop the chains whose files are gone, and have every other chain applied."""
        files = {
            path
            for folder in self._folders
            for path in folder.glob("*")
            if path.suffix.lower() in (".yaml", ".yml") and not path.name.startswith(".")
        }
        for origin, name in _live().items():
            if isinstance(origin, Path) and origin.parent in self._folders and origin not in files:
                _attempt(origin, partial(_down, name))
        named = [name for name, each in applied.every().items() if each.source is None]
        self._retries = dict.fromkeys([*sorted(files), *sorted(named)], (0, FIRST_RETRY_SECONDS))

    def rescan(self) -> None:
        self._resuming = False
        _attempt("the cluster", ledger.let_start)
        self.scan()

    def _deploy(self, name: str, file: ChainFile | None) -> None:
        """Without a file, it is one of the web UI's."""

        def want(live: Deployment | None) -> Deployment:
            last = applied.of(name)
            # With no earlier files to go back to, refusing an empty one would keep the chain down.
            has_no_fallback = self._resuming and not live and not (last and last.files)
            if file:
                if live and live.source != file.path and not _is_clusters(live):
                    chains.require_down(name, live)
                wanted = deployments.resolve(file, live, last, accepts_empty=has_no_fallback)
            elif (own := live or last) and own.source is None:
                wanted = deployments.resolve(own.file, live, last, accepts_empty=has_no_fallback)
            else:
                raise _LeftAloneError(f"{name} is no longer the web UI's")
            if last and not live and last.source == wanted.source and last.stays_down():
                raise _LeftAloneError(f"{name} has been stopped, and stays down")
            resumes = self._resuming and not live
            return wanted.keeping_sets_of(last.deployment()) if last and resumes else wanted

        try:
            if here.leaves_to_cluster(name, file, self._resuming):
                raise _LeftAloneError(f"{name} runs as its cluster has it")
            _report(chains.deploy(name, want, Options(may_restart=True)))
        except _LeftAloneError as reason:
            _log.info("%s", reason)

    def _apply_file(self, path: Path, live: str | None) -> None:
        file = chainfile.load(path)
        if live and live != file.chain.name:
            chains.check(file)
            attachments.usable_edges(file)
            _down(live)
        self._deploy(file.chain.name, file)

    def _apply(self, origin: Origin, first_time: bool) -> None:
        instances.sweep()
        live = _live().get(origin)
        if live and first_time:  # a restart of the controller must leave traffic alone
            return
        last = applied.from_file(origin) if isinstance(origin, Path) else applied.of(origin)
        try:
            self._apply_file(origin, live) if isinstance(origin, Path) else self._deploy(
                origin, None
            )
        except FAILURES as error:
            is_wanted = last and not last.stopped and _exists(origin) and origin not in _live()
            if last and is_wanted and _start_as_before(last.deployment()):
                raise TandemError(f"{error}\n{last.name} has been started as it was") from None
            raise

    def apply_due(self, first_time: bool = False) -> None:
        for origin, (due, delay) in list(self._retries.items()):
            if due > time.monotonic():
                continue
            done = _attempt(origin, partial(self._apply, origin, first_time))
            # A chain that is up goes on as it was, until its file is put right.
            if done or origin in _live() or not _exists(origin):
                del self._retries[origin]
            else:
                later = min(2 * delay, LONGEST_RETRY_SECONDS)
                self._retries[origin] = (time.monotonic() + delay, later)

    def update_feeds(self) -> None:
        """Rule sets and lists have a process each, since a feed may be slow."""
        if time.monotonic() < self._feeds_due:
            return
        self._feeds_due = time.monotonic() + FEEDS_SECONDS
        for holds in Holds:
            is_busy = holds in self._updaters and self._updaters[holds].poll() is None
            if not is_busy and schedule.due(holds):
                command = [sys.executable, "-P", "-m", "appliance", holds, "update", "--due"]
                self._updaters[holds] = subprocess.Popen(command, stdin=subprocess.DEVNULL)

    def _clear_up(self, name: str) -> None:
        if time.monotonic() >= self._clearing_due:
            _log.warning("a change to %s was interrupted, and is cleared up", name)
            if not _attempt(name, lambda: _report(chains.finish_interrupted(name))):
                self._clearing_due = time.monotonic() + LONGEST_RETRY_SECONDS

    def tend(self) -> None:
        """Give each chain here a supervisor, which starts whatever else has died."""
        for found in chains.running():
            if found.record.namespace != facts.network_namespace():
                continue
            if not found.is_running(SUPERVISOR):
                _supervise(found.folder)
            if found.record.is_interrupted():
                self._clear_up(found.record.name)


def _exists(origin: Origin) -> bool:
    return isinstance(origin, str) or origin.exists()


def _supervise(folder: Path) -> None:
    with suppress(BusyError, FileNotFoundError), instances.locked(folder):  # it starts or stops
        instance = Instance.open(folder)
        if instance.record.ready and not instance.is_running(SUPERVISOR):
            supervisor.start(instance)
            _log.warning("%s has a new supervisor", instance.record.name)


def _reap() -> None:
    """Chains' processes lead their own sessions. Other children are left to whoever waits."""
    with suppress(ChildProcessError, ProcessLookupError):
        while dead := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            if os.getsid(dead.si_pid) != dead.si_pid:
                return
            os.waitpid(dead.si_pid, 0)


def run(folder: Path | None, each_turn: Callable[[], None] = lambda: None) -> None:
    """Until SIGTERM or Ctrl-C."""
    privileges.require_root("The controller")
    if folder and not folder.is_dir():
        raise BadInputError(f"--chains {folder}: there is no such folder. Create it")
    log.start()
    if folder:
        os.environ[paths.ADMINISTERED] = str(folder.absolute())
    controller = Controller([paths.web_chains_dir(), *([folder] if folder else [])])
    keeper = Keeper()
    hangups, hang_up = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.signal(signal.SIGHUP, lambda *_: os.write(hang_up, b"."))
    with suppress(KeyboardInterrupt):
        _attempt("systemd", partial(_notify, "READY=1"))
        _attempt("the cluster", keeper.tend)
        _attempt("the cluster", ledger.let_start)
        controller.scan()
        controller.apply_due(first_time=True)
        while True:
            if select.select([hangups], [], [], LOOK_SECONDS)[0]:
                os.read(hangups, 1 << 16)
                controller.rescan()
            _reap()
            for duty in (controller.tend, controller.update_feeds, keeper.tend, each_turn):
                _attempt("the controller", duty)
            controller.apply_due()
