"""The folder in which protected VMs have their vhost-user sockets.

libvirtd makes each socket as root, and hands it to QEMU already open. So nobody else needs to
write here, and nobody else may: the switch is root, and would follow a link to any other socket.
"""

import stat
from pathlib import Path

from appliance.core import paths
from appliance.core.errors import Diagnosis

_OTHERS_WRITE = stat.S_IWGRP | stat.S_IWOTH


def prepare(socket: Path) -> Diagnosis | None:
    """Make the folder if need be, and say why the switch may not connect to this socket in it."""
    folder = socket.parent
    try:
        folder.mkdir(mode=0o755, parents=True, exist_ok=True)
    except OSError as error:
        return Diagnosis(f"{folder} cannot be made: {error.strerror}", "Create it as root")
    found = folder.stat()
    if found.st_uid != 0 or found.st_mode & _OTHERS_WRITE:
        return Diagnosis(
            f"others than root can write to {folder}",
            f"Run `chown root {folder}` and `chmod 755 {folder}`",
        )
    if socket.is_symlink() or (socket.exists() and not socket.is_socket()):
        return Diagnosis(f"{socket} is not a socket", "Remove it")
    return None


def names() -> list[str]:
    """Of the sockets that VMs have there now."""
    found = paths.sockets_dir().glob("*.sock")
    return sorted(each.stem for each in found if each.is_socket() and not each.is_symlink())
