"""Slow operations, each in its own process, which reports on its standard output."""

import json
import os
import stat
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import IO

from appliance.core.errors import BadInputError, ConflictError, NotFoundError
from appliance.core.rpc import Message

RUNNING_MAX, KEPT = 4, 100
UPLOAD_MAX = 256 << 20

_jobs: dict[str, Message] = {}
_lock = threading.Lock()


def _copy(source: int, target: IO[bytes]) -> None:
    facts = os.fstat(source)
    if not stat.S_ISREG(facts.st_mode) or facts.st_size > UPLOAD_MAX:
        raise BadInputError(f"an upload may hold {UPLOAD_MAX >> 20} MiB")
    for offset in range(0, facts.st_size, 1 << 20):
        target.write(os.pread(source, 1 << 20, offset))
    target.flush()


def _watch(job: Message, request: Message, scratch: tempfile.TemporaryDirectory[str]) -> None:
    command = [sys.executable, "-P", "-m", "appliance.daemon.rpc.job_process"]
    try:
        with (
            scratch,
            subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child,
        ):
            assert child.stdin
            assert child.stdout
            child.stdin.write(json.dumps(request).encode())
            child.stdin.close()
            for line in child.stdout:
                job |= json.loads(line)
    finally:
        if job["state"] == "running":
            job |= {"state": "failed", "error": "it was interrupted"}


def start(request: Message, file: int | None) -> Message:
    scratch = tempfile.TemporaryDirectory(prefix="tandem-", dir="/var/tmp")
    path = Path(scratch.name, "upload")
    if file is not None:
        with path.open("wb") as target:
            _copy(file, target)
    job = {"id": os.urandom(8).hex(), "operation": request["operation"], "started": time.time()}
    job |= {"state": "running", "stage": "Starting", "done": 0, "total": None}
    with _lock:
        if sum(each["state"] == "running" for each in _jobs.values()) >= RUNNING_MAX:
            scratch.cleanup()
            raise ConflictError(f"{RUNNING_MAX} jobs are running. Wait for one to end")
        for old in [name for name, each in _jobs.items() if each["state"] != "running"][:-KEPT]:
            del _jobs[old]
        _jobs[job["id"]] = job
    request = request | {"upload": None if file is None else str(path)}
    threading.Thread(target=_watch, args=(job, request, scratch), daemon=True).start()
    return dict(job)


def find(name: str) -> Message:
    if (job := _jobs.get(name)) is None:
        raise NotFoundError("there is no such job. The controller may have restarted")
    return dict(job)
