"""Has a daemon run on spare CPU time only."""

import logging
import os
from contextlib import suppress
from pathlib import Path

_log = logging.getLogger(__name__)


def yield_to_packets() -> None:
    """Where Linux shares the CPU out between sessions, only the nice of the session counts."""
    os.nice(19)
    os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
    if os.getsid(0) == os.getpid():
        try:
            with suppress(FileNotFoundError):  # this kernel does not share it out so
                Path("/proc/self/autogroup").write_text("19")
        except OSError as error:
            _log.warning("storing and forwarding may take CPU time from packets: %s", error)
