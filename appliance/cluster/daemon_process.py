"""Starts a member's daemon, and finds and stops it again from a later command."""

import os
from pathlib import Path

import appliance
from appliance.cluster import identity
from appliance.cluster.records import Record
from appliance.core import files, paths
from appliance.host import processes
from appliance.host.processes import Process, Program

STOP_SECONDS = 15

_NOT_INHERITED = ("NOTIFY_SOCKET", "JOURNAL_STREAM", "TANDEM_CONTROL")


class _Started(Record):
    process: Process
    installed: int


def log_path() -> Path:
    return identity.folder() / "member.log"


def _path() -> Path:
    return identity.folder() / "daemon.json"


def _installed() -> int:
    """It changes when Tandem is upgraded."""
    return Path(appliance.__file__).stat().st_mtime_ns


def _started() -> _Started | None:
    try:
        found = _Started.model_validate_json(_path().read_bytes())
    except (FileNotFoundError, ValueError):
        return None
    return found if found.process.alive() else None


def running() -> Process | None:
    return found.process if (found := _started()) else None


def is_outdated() -> bool:
    """Whether it runs the code of a Tandem that has since been replaced."""
    found = _started()
    return found is not None and found.installed != _installed()


def start() -> Process:
    """In this network namespace. The caller keeps others from starting one too."""
    command = processes.module("appliance.daemon.member", identity.folder())
    program = Program(name="member", role="supervisor", command=command, isolated=False)
    environment = {name: value for name, value in os.environ.items() if name not in _NOT_INHERITED}
    environment["TANDEM_STATE_DIR"] = str(paths.state_dir())
    child = processes.start(program, log_path(), environment, tied=False, piped=False)
    started = _Started(process=Process.of("member", child.pid), installed=_installed())
    files.write(_path(), started.model_dump_json(), 0o600, durable=False)
    processes.release(child)
    return started.process


def stop() -> None:
    """Its etcd ends with it."""
    if process := running():
        processes.stop([process], STOP_SECONDS)
