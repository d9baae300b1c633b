"""Folders of compiled Hyperscan databases. Only root may write them: Hyperscan trusts them."""

import logging
import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

from appliance.core import paths

SIZE_MAX = 512 << 20
UNUSED_SECONDS = 30 * 86400
FREE_MIN = 256 << 20
"""With less room than this, the disk is left to the alerts."""

_logger = logging.getLogger(__name__)


def place(name: str) -> Path:
    return paths.state_dir() / "hyperscan" / name


def folder(name: str) -> Path | None:
    """None if there can be none. A worker's jail shows it without the closed folder around it."""
    path = place(name)
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.mkdir(exist_ok=True)
        if any(each.lstat().st_uid != os.geteuid() for each in (path.parent, path)):
            return None
        path.parent.chmod(0o700)
        path.chmod(0o755)
        return path if shutil.disk_usage(path).free >= FREE_MIN else None
    except PermissionError:  # only root has one
        return None
    except OSError as error:
        _logger.warning("Hyperscan's databases cannot be kept, so engines start slowly: %s", error)
        return None


def tidy(name: str) -> None:
    """Keep those that were used last, and let jailed workers read them whatever the umask was."""
    files = []
    for path in place(name).glob("*"):
        with suppress(FileNotFoundError, PermissionError):  # another command's to tidy
            files.append((path.stat(), path))
    size = 0
    for found, path in sorted(files, key=lambda each: -each[0].st_mtime):
        size += found.st_size
        try:
            if size > SIZE_MAX or found.st_mtime < time.time() - UNUSED_SECONDS:
                path.unlink()
            else:
                path.chmod(0o644)
        except (FileNotFoundError, PermissionError):
            continue
        except OSError as error:
            _logger.warning("a Hyperscan database cannot be tidied: %s", error)
