"""Slow operations, each in its own process, which reports on its standard output."""

import json
import logging
import os
import stat
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from appliance.core.errors import BadInputError, ConflictError, NotFoundError
from appliance.core.rpc import Job, Message

RUNNING_MAX, KEPT = 4, 100
UPLOAD_MAX = 256 << 20

_jobs: dict[str, Job[object]] = {}
_lock = threading.Lock()
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Request:
    """What a job's process is told. It answers with lines of JSON, which change its Job."""

    operation: str
    arguments: Message
    author: str
    upload: str | None
    """The path of the file that came with it."""


def _copy(source: int, target: IO[bytes]) -> None:
    facts = os.fstat(source)
    if not stat.S_ISREG(facts.st_mode) or facts.st_size > UPLOAD_MAX:
        raise BadInputError(f"an upload may hold {UPLOAD_MAX >> 20} MiB")
    for offset in range(0, facts.st_size, 1 << 20):
        target.write(os.pread(source, 1 << 20, offset))
    target.flush()


def _update(name: str, changes: Message) -> None:
    with _lock:
        _jobs[name] = _jobs[name].model_copy(update=changes)


def _watch(name: str, request: Request, scratch: tempfile.TemporaryDirectory[str]) -> None:
    command = [sys.executable, "-P", "-m", "appliance.daemon.rpc.job_process"]
    has_ended = False
    try:
        with (
            scratch,
            subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child,
        ):
            assert child.stdin
            assert child.stdout
            child.stdin.write(json.dumps(vars(request)).encode())
            child.stdin.close()
            for changes in map(json.loads, child.stdout):
                _update(name, changes)
                has_ended = "state" in changes
    except (OSError, ValueError) as error:
        _log.error("the job %s cannot be followed: %s", request.operation, error)
    finally:
        if not has_ended:
            _log.error("the job %s was interrupted", request.operation)
            _update(name, {"state": "failed", "error": "it was interrupted"})


def start(operation: str, arguments: Message, author: str, file: int | None) -> Job[object]:
    scratch = tempfile.TemporaryDirectory(prefix="tandem-", dir="/var/tmp")
    path = Path(scratch.name, "upload")
    if file is not None:
        with path.open("wb") as target:
            _copy(file, target)
    job: Job[object] = Job(id=os.urandom(8).hex(), operation=operation, started=time.time())
    with _lock:
        if sum(each.state == "running" for each in _jobs.values()) >= RUNNING_MAX:
            scratch.cleanup()
            raise ConflictError(f"{RUNNING_MAX} jobs are running. Wait for one to end")
        for old in [name for name, each in _jobs.items() if each.state != "running"][:-KEPT]:
            del _jobs[old]
        _jobs[job.id] = job
    request = Request(operation, arguments, author, None if file is None else str(path))
    threading.Thread(target=_watch, args=(job.id, request, scratch), daemon=True).start()
    return job


def find(name: str) -> Job[object]:
    if (job := _jobs.get(name)) is None:
        raise NotFoundError("there is no such job. The controller may have restarted")
    return job
