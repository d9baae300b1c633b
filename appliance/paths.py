"""Where Tandem's programs and files are."""

import os
import re
import sys
from pathlib import Path

from appliance.errors import BadInputError, TandemError

RUN_DIR_MAX = 40
"""Leaves room, in a socket's 107 bytes, for a chain's name and the socket's own."""


def native(name: str) -> Path:
    """One of the programs or libraries built from dataplane/."""
    path = Path(sys.prefix) / "libexec" / "tandem" / name
    if not path.exists():
        raise TandemError(f"{path} is missing. Run `sudo make install` in Tandem's source folder")
    return path


def shared(name: str) -> Path:
    """One of the folders vm-images/ and packer/."""
    path = Path(sys.prefix) / "share" / "tandem" / name
    if not path.exists():
        raise TandemError(f"{path} is missing. Run `sudo make install` in Tandem's source folder")
    return path


def images_dir() -> Path:
    """Holds the guests' images and their manifest."""
    return Path(os.environ.get("TANDEM_IMAGES", "/var/lib/tandem-images")).absolute()


def run_dir() -> Path:
    """Holds a folder for each chain that is running."""
    text = os.environ.get("TANDEM_RUN_DIR", "/run/tandem")
    if len(text) > RUN_DIR_MAX or not re.fullmatch(r"/[A-Za-z0-9_./-]+", text):
        raise BadInputError(
            f"TANDEM_RUN_DIR: sockets are made there, so use an absolute path of at most "
            f"{RUN_DIR_MAX} letters, digits and _ . / -"
        )
    return Path(text)


def state_dir() -> Path:
    return Path(os.environ.get("TANDEM_STATE_DIR", "/var/lib/tandem")).absolute()


def alerts_dir() -> Path:
    """Holds a folder of alert logs for each chain. They outlive it."""
    return state_dir() / "alerts"
