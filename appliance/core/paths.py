"""Where Tandem keeps its files."""

import os
import re
from pathlib import Path

from appliance.core.errors import BadInputError

RUN_DIR_MAX = 40
"""Leaves room, in a socket's 107 bytes, for a chain's name and the socket's own."""


def images_dir() -> Path:
    """Holds the guests' images and their manifest."""
    return Path(os.environ.get("TANDEM_IMAGES", "/var/lib/tandem-images")).absolute()


def cache_dir() -> Path:
    """Holds what can be made or fetched again. It is root's, and is made if need be."""
    path = Path(os.environ.get("TANDEM_CACHE_DIR", "/var/cache/tandem")).absolute()
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    return path


def run_dir() -> Path:
    """Holds a folder for each chain that is running."""
    text = os.environ.get("TANDEM_RUN_DIR", "/run/tandem")
    if len(text) > RUN_DIR_MAX or not re.fullmatch(r"/[A-Za-z0-9_./-]+", text):
        raise BadInputError(
            f"TANDEM_RUN_DIR: sockets are made there, so use an absolute path of at most "
            f"{RUN_DIR_MAX} letters, digits and _ . / -"
        )
    return Path(text)


def sockets_dir() -> Path:
    """Holds the vhost-user sockets of protected VMs. It outlasts a reboot, since a VM may start
    before any chain does."""
    return Path(os.environ.get("TANDEM_SOCKETS_DIR", "/var/lib/tandem-sockets")).absolute()


def state_dir() -> Path:
    return Path(os.environ.get("TANDEM_STATE_DIR", "/var/lib/tandem")).absolute()


def records_dir() -> Path:
    """Holds a folder for each chain whose steps write captures or logs. They outlive it."""
    return state_dir() / "records"


def captures_dir() -> Path:
    """Holds the rolling capture of each chain that has had one. It outlives the chain."""
    return state_dir() / "captures"


def alerts_dir() -> Path:
    """Holds a folder of alert logs for each chain. They outlive it."""
    return state_dir() / "alerts"


def events_dir() -> Path:
    """Holds a folder for each chain, with its logs of EVE records other than alerts. They outlive
    it."""
    return state_dir() / "events"


def copies_dir() -> Path:
    """Holds a copy of each file that a deployment names."""
    return state_dir() / "copies"


def web_chains_dir() -> Path:
    """The web UI's chains' relative paths start here. The first release kept their files in it."""
    return state_dir() / "chains"


ADMINISTERED = "TANDEM_ADMINISTERED"
"""With this variable, the controller tells its jobs which folder of chain files it keeps up."""


def administered_dir() -> Path | None:
    return Path(os.environ[ADMINISTERED]) if ADMINISTERED in os.environ else None
