"""The folder in which protected VMs have their vhost-user sockets.

QEMU makes each socket, so libvirt's user may write here. The switch connects as root, and must not
be led to another socket by a link that a VM has left: in its view of the folder, none is followed.
"""

import grp
import os
import stat
from contextlib import suppress
from pathlib import Path

from appliance.core import paths
from appliance.core.errors import Diagnosis

QEMU_GROUP = "libvirt-qemu"

_ST_NOSYMFOLLOW = 0x2000
_MOUNT = 'mkdir -p "$0" && mount --bind -o nosymfollow "$0" "$0" && exec "$@"'


def _open_to_qemu(folder: Path) -> None:
    """libvirt may be installed after Tandem. A group that the operator has chosen stays."""
    folder.mkdir(mode=0o755, parents=True, exist_ok=True)
    if folder.stat().st_gid == 0:
        with suppress(KeyError):
            os.chown(folder, -1, grp.getgrnam(QEMU_GROUP).gr_gid)
            folder.chmod(0o775)


def prepare(socket: Path) -> Diagnosis | None:
    """Make the folder ready, as root. Says why the switch may not connect to this socket in it."""
    folder = socket.parent
    if os.geteuid() == 0:
        try:
            _open_to_qemu(folder)
        except OSError as error:
            return Diagnosis(f"{folder} cannot be set up: {error.strerror}", "Make it a folder")
    if folder.exists() and folder.stat().st_mode & stat.S_IWOTH:
        return Diagnosis(
            f"any user can write to {folder}, and so pose as a VM", f"Run `chmod o-w {folder}`"
        )
    if socket.is_symlink() or (socket.exists() and not socket.is_socket()):
        return Diagnosis(f"{socket} is not a socket", "Remove it")
    return None


def following_no_links(command: list[str]) -> list[str]:
    """The command, in a mount namespace of its own."""
    private = ["unshare", "--mount", "--propagation", "slave"]
    return [*private, "sh", "-c", _MOUNT, str(paths.sockets_dir()), *command]


def follows_no_links(pid: int) -> bool:
    try:
        return bool(os.statvfs(f"/proc/{pid}/root{paths.sockets_dir()}").f_flag & _ST_NOSYMFOLLOW)
    except FileNotFoundError:
        return False


def names() -> list[str]:
    """Of the sockets that VMs have there now."""
    found = paths.sockets_dir().glob("*.sock")
    return sorted(each.stem for each in found if each.is_socket() and not each.is_symlink())
