"""Finds and tries the modules of a chain's monitor steps."""

import json
import os
import subprocess
from pathlib import Path

from appliance.chain.chainfile import ChainFile
from appliance.chain.fields import NAME
from appliance.core.errors import BadInputError
from appliance.host import native

SIZE_MAX = 64 << 20
TRIAL_SECONDS = 10


def shipped() -> dict[str, Path]:
    return {path.stem: path for path in sorted(native.path("monitors").glob("*.so"))}


def _error(file: ChainFile, index: int, message: str) -> BadInputError:
    return file.error(("steps", index, "monitor", "module"), message)


def _find(file: ChainFile, index: int) -> Path:
    step = file.chain.steps[index].monitor
    assert step
    if step.module in shipped():
        return shipped()[step.module]
    path, readable = file.locate(step.module), file.readable(step.module)
    if not readable.is_file():
        others = f", or use one of {', '.join(shipped())}" if NAME.fullmatch(step.module) else ""
        raise _error(file, index, f"{path} is not a file. Correct the path{others}")
    if readable.stat().st_size > SIZE_MAX:
        raise _error(file, index, f"{path} has over {SIZE_MAX >> 20} MiB. Strip it")
    return readable


def read(file: ChainFile, index: int) -> bytes:
    path = _find(file, index)
    try:
        content = path.read_bytes()
    except OSError as error:
        raise _error(file, index, f"{path}: {error.strerror}") from None
    if not content.startswith(b"\x7fELF"):
        raise _error(
            file,
            index,
            "it is not a shared object. Compile it with "
            "`cc -shared -fPIC $(tandem monitor-flags) -o NAME.so NAME.c`",
        )
    return content


def check(file: ChainFile) -> None:
    """Load and start each, in a process of its own."""
    for index, step in enumerate(file.chain.steps):
        if not step.monitor:
            continue
        read(file, index)
        program, options = native.path("tandem-try-monitor"), json.dumps(step.monitor.options)
        try:
            result = subprocess.run(
                [program, _find(file, index), options],
                env={"PATH": os.defpath},
                cwd="/",
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=TRIAL_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise _error(file, index, f"it did not start within {TRIAL_SECONDS} s") from None
        if result.returncode < 0:
            raise _error(file, index, f"it was killed by signal {-result.returncode} as it started")
        if result.returncode > 0:
            raise _error(file, index, result.stderr.strip().rpartition("\n")[2][:300])
