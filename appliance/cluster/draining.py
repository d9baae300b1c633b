"""Whether this member is to stay out of the path.

Both marks are local files, so they work without etcd. An operator's drain lasts through a reboot.
A restart's mark is for one chain, and ends with the process that made it.
"""

import fcntl
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from appliance.core import files, paths


def _flag() -> Path:
    return paths.state_dir() / "cluster" / "draining"


def _restart_mark(chain: str) -> Path:
    return paths.state_dir() / "cluster" / "restarting" / chain


def is_restarting(chain: str) -> bool:
    try:
        with _restart_mark(chain).open("rb") as mark:
            fcntl.flock(mark, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except BlockingIOError:
        return True
    return False


def is_draining(chain: str | None = None) -> bool:
    """Whether the host is drained or, given a chain, a change is about to restart that."""
    return _flag().exists() or (chain is not None and is_restarting(chain))


def begin() -> None:
    if not _flag().exists():
        files.write(_flag(), f"{time.time():.0f}\n")


def end() -> None:
    _flag().unlink(missing_ok=True)


@contextmanager
def for_restart(chain: str) -> Iterator[None]:
    _restart_mark(chain).parent.mkdir(mode=0o700, exist_ok=True)
    with _restart_mark(chain).open("wb") as mark:
        fcntl.flock(mark, fcntl.LOCK_EX)
        yield
