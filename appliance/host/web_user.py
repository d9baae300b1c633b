"""The user of the web UI and of the alert store, who is not root and owns one folder."""

import ctypes
import os
import sys
from pathlib import Path

from appliance.core import paths
from appliance.host import privileges

_CLONE_NEWNS, _MS_BIND, _MS_REC, _MS_SLAVE = 0x20000, 0x1000, 0x4000, 0x80000


def user() -> int:
    return privileges.usable(privileges.FIRST_USER - 1) if os.geteuid() == 0 else os.geteuid()


def folder() -> Path:
    return paths.state_dir() / "web"


def _call(name: str, *arguments: object) -> None:
    if getattr(ctypes.CDLL(None, use_errno=True), name)(*arguments) != 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{os.strerror(number)}, in letting the web UI reach its files")


def _mount(source: str, target: Path, kind: str, flags: int, options: str = "") -> None:
    names = map(os.fsencode, (source, str(target), kind))
    _call("mount", *names, ctypes.c_ulong(flags), options.encode())


def _reveal(wanted: list[Path]) -> None:
    """For this process alone, a closed folder above one of these holds only the way to it."""

    def closed(path: Path) -> Path | None:
        return next((each for each in reversed(path.parents) if not each.stat().st_mode & 1), None)

    hidden = {path: above for path in sorted(map(Path.resolve, wanted)) if (above := closed(path))}
    if not hidden:
        return
    _call("unshare", _CLONE_NEWNS)
    _mount("none", Path("/"), "", _MS_REC | _MS_SLAVE)
    handles = {path: os.open(path, os.O_PATH) for path in hidden}
    for above in set(hidden.values()):
        _mount("tandem", above, "tmpfs", 0, "mode=0755,size=1m")
    for path, handle in handles.items():
        path.mkdir(parents=True, exist_ok=True)
        _mount(f"/proc/self/fd/{handle}", path, "", _MS_BIND | _MS_REC)
        os.close(handle)


def enter(*readable: Path) -> None:
    """Become that user, for good. Call it before any thread starts."""
    os.umask(0o022)
    paths.state_dir().mkdir(parents=True, exist_ok=True)
    folder().mkdir(mode=0o700, exist_ok=True)
    if os.geteuid() == 0:
        os.chown(folder(), user(), user(), follow_symlinks=False)
        os.environ["TANDEM_STATE_DIR"] = str(paths.state_dir().resolve())
        _reveal([folder(), Path(sys.prefix), Path(__file__).parents[2], *readable])
        privileges.drop([], user())
    os.umask(0o077)
    os.chdir("/")
    (folder() / "tmp").mkdir(exist_ok=True)
    os.environ |= {"TMPDIR": str(folder() / "tmp"), "HOME": str(folder())}
