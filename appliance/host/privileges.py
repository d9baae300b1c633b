"""Requires root, or gives it up for a user that no other process has."""

import ctypes
import os
from pathlib import Path

from appliance.core.errors import TandemError

FIRST_USER = 0x70000000
"""Above the ranges that distributions and container managers hand out."""

NOBODY = 65534

_SET_PDEATHSIG, _GET_PDEATHSIG, _SET_NO_NEW_PRIVS = 1, 2, 38


def require_root(action: str) -> None:
    if os.geteuid() != 0:
        raise TandemError(f"{action} needs root. Run it with sudo")


def _mapped(user: int) -> bool:
    for name in ("uid_map", "gid_map"):
        ranges = [
            map(int, line.split()) for line in Path("/proc/self", name).read_text().splitlines()
        ]
        if not any(first <= user < first + count for first, _, count in ranges):
            return False
    return True


def usable(user: int) -> int:
    return user if _mapped(user) else NOBODY  # a container may have only 65,536


def own_user() -> int:
    return usable(FIRST_USER + os.getpid())


def drop(groups: list[int], user: int | None = None) -> None:
    """For good, and for whatever this process executes."""
    user = user or own_user()
    prctl = ctypes.CDLL(None, use_errno=True).prctl
    at_parents_death = ctypes.c_int()
    prctl(_GET_PDEATHSIG, ctypes.byref(at_parents_death))
    os.setgroups(groups)
    os.setresgid(user, user, user)
    os.setresuid(user, user, user)
    prctl(_SET_PDEATHSIG, ctypes.c_ulong(at_parents_death.value))  # a change of user clears it
    if prctl(_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0))) != 0:
        raise OSError(ctypes.get_errno(), "cannot forbid new privileges")
