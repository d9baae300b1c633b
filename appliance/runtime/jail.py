"""What a process of a chain may still see, once dataplane/lib/base/jail.c has shut it in."""

import os
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from appliance.host import privileges
from appliance.runtime.instance import Instance

_FIRST_ID = privileges.FIRST_USER + (1 << 22)
"""Past those that are made of a process's number."""

_SYSTEM = (
    *("/usr", "/lib", "/lib64", "/dev/null", "/dev/urandom", "/proc/self/fd"),
    *(
        "/etc/ld.so.cache",
        "/etc/localtime",
        "/etc/nsswitch.conf",
        "/etc/protocols",
        "/etc/services",
    ),
)


def _number(path: Path) -> int:
    return privileges.usable(_FIRST_ID + zlib.crc32(bytes(path)) % (1 << 27))


def settings(
    instance: Instance, function: str, reads: Iterable[Path], writes: Iterable[Path]
) -> dict[str, Any]:
    """Each function has a user of its own. Their group may enter the chain's folder."""
    group, root = _number(instance.folder), instance.folder / "jail"
    root.mkdir(exist_ok=True)
    os.chown(instance.folder, 0, group)
    instance.folder.chmod(0o710)
    shown = (*map(Path, _SYSTEM), *reads, instance.folder)
    return {
        "root": str(root),
        "user": _number(instance.folder / function),
        "group": group,
        "read": [str(each) for each in shown if each.exists()],
        "write": list(map(str, writes)),
        "tied": instance.is_replay,
    }


def let_read(paths: Iterable[Path]) -> None:
    """Whatever the umask was."""
    for path in paths:
        path.chmod(0o755 if path.is_dir() else 0o644)
