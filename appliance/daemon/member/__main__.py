"""The daemon's process: it keeps etcd, the member's port and the duties running."""

import json
import logging
import os
import signal
import subprocess
import threading
import time
from typing import IO

from appliance.cluster import daemon_process, etcd, identity, members
from appliance.cluster.reports import FAULTS
from appliance.core import log
from appliance.core.errors import TandemError
from appliance.daemon.member import duties
from appliance.daemon.member.context import Context
from appliance.daemon.member.listener import Listener
from appliance.host.processes import INTERRUPTS
from appliance.runtime.supervisor import Backoff

LOOK_SECONDS = 0.25
STOP_SECONDS = 3
MENDED_SECONDS = 30
"""A part that has failed counts as mended once it has run for so long."""
LOG_MAX = 4 << 20
ETCD_NOISE = (
    "simple token is not cryptographically signed",
    "ignoring common name in gRPC-gateway proxy request",
)
"""Warnings about etcd's own users, of which there are none."""

_log = logging.getLogger("appliance.daemon.member")


class _Faults:
    """The parts of the daemon that have failed lately, for the cluster's status."""

    def __init__(self, member: Context) -> None:
        self._member = member
        self._last: dict[str, tuple[str, float]] = {}

    def note(self, part: str, error: object) -> None:
        if self._last.get(part, ("", 0))[0] != str(error):
            is_bug = isinstance(error, Exception) and not isinstance(error, TandemError | OSError)
            _log.error("%s: %s", part, error, exc_info=is_bug)
        self._last[part] = str(error), time.monotonic()

    def publish(self) -> None:
        for part, (_, when) in list(self._last.items()):
            if time.monotonic() - when > MENDED_SECONDS:
                del self._last[part]
        self._member.publish(FAULTS, {part: text for part, (text, _) in list(self._last.items())})


class _Etcd:
    def __init__(self, member: Context, faults: _Faults) -> None:
        self._own, self._faults, self._backoff = member.identity, faults, Backoff()
        self._process: subprocess.Popen[bytes] | None = None
        self._last_words = ""

    def _relay(self, output: IO[bytes]) -> None:
        """It repeats itself several times a second while a member is down."""
        said: dict[str, float] = {}
        for line in output:
            text = line.decode(errors="replace").strip()
            try:
                record = json.loads(text)
                text = ": ".join(str(record[key]) for key in ("msg", "error") if key in record)
            except (ValueError, TypeError):
                pass
            self._last_words = text
            said = {each: when for each, when in said.items() if time.monotonic() - when < 60}
            if text not in said and text not in ETCD_NOISE:
                said[text] = time.monotonic()
                _log.warning("etcd: %s", text)

    def _start(self) -> None:
        self._backoff.start(time.monotonic())
        if not etcd.has_data() and any(each.name == self._own.name for each in members.known()):
            # It has voted before. With no memory of that, it could undo what was agreed.
            raise TandemError(
                f"its data in {etcd.folder()} is gone",
                "Run `tandem cluster leave --force`, remove this member on another, and join again",
            )
        self._process = etcd.start(self._own)
        threading.Thread(target=self._relay, args=(self._process.stdout,), daemon=True).start()

    def tend(self) -> None:
        if members.is_removed():
            return self.stop()
        try:
            if self._process and self._process.poll() is not None:
                status, self._process = self._process.returncode, None
                how = f"was ended by signal {-status}" if status < 0 else "has stopped"
                raise TandemError(f"it {how}" + (f": {self._last_words}" if status > 0 else ""))
            if not self._process and (self._backoff.due or 0) <= time.monotonic():
                self._start()
        except (TandemError, OSError) as error:
            self._faults.note("etcd", error)
            self._backoff.died(time.monotonic())

    def stop(self) -> None:
        if self._process:
            self._process.terminate()
            try:
                self._process.wait(STOP_SECONDS)
            except subprocess.TimeoutExpired:  # it waits for a successor that does not answer
                self._process.kill()
                self._process.wait()
            self._process = None


def _perform(name: str, member: Context, faults: _Faults) -> None:
    backoff = Backoff()
    while True:
        backoff.start(time.monotonic())
        try:
            duties.load(name).run(member)
            return
        except Exception as error:
            if member.stopping.is_set():
                return
            faults.note(name, error)
        backoff.died(time.monotonic())
        if not member.wait(backoff.delay):
            return


def _trim_log() -> None:
    path = daemon_process.log_path()
    if path.stat().st_size > LOG_MAX:
        path.replace(path.with_suffix(".log.1"))
        with path.open("ab") as fresh:
            for stream in (1, 2):
                os.dup2(fresh.fileno(), stream)


def _due_duties(member: Context) -> tuple[str, ...]:
    own = member.identity
    has_joined = any(each.name == own.name for each in members.known())
    has_chains = has_joined and not own.is_witness
    return duties.OF_EVERY_MEMBER + (duties.WITH_CHAINS if has_chains else ())


def main() -> None:
    log.start()
    member = Context(identity.required())
    signals: list[int] = []
    for each in INTERRUPTS:
        signal.signal(each, lambda number, _: signals.append(number))
    _log.info("the member %s starts", member.identity.name)
    faults = _Faults(member)
    server = _Etcd(member, faults)
    listener: Listener | None = None
    threads: dict[str, threading.Thread] = {}
    while not signals and identity.is_member():
        server.tend()
        for name in (each for each in _due_duties(member) if each not in threads):
            threads[name] = threading.Thread(
                target=_perform, args=(name, member, faults), name=name, daemon=True
            )
            threads[name].start()
        try:
            listener = listener or Listener(member.identity)  # its address may come later
            listener.cut_off_former_members()
            _trim_log()
        except (TandemError, OSError) as error:
            faults.note("the daemon", error)
        faults.publish()
        time.sleep(LOOK_SECONDS)
    member.stopping.set()
    deadline = time.monotonic() + STOP_SECONDS
    for thread in threads.values():
        thread.join(max(0, deadline - time.monotonic()))
    server.stop()
    _log.info("the member has stopped")
    os._exit(0)  # a duty's pool of threads would otherwise be waited for


if __name__ == "__main__":
    main()
