"""Reaches the network namespace of a chain's ports from any other."""

import ctypes
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path
from typing import TypeVar

from appliance.host import facts
from appliance.runtime import saved_flows

_CLONE_NEWNET = 0x40000000
_Result = TypeVar("_Result")


def _handles(link: Path, inode: int) -> Iterator[int]:
    """`link` leads through the supervisor, so it is no use once that has died."""
    for path in chain([link], Path("/run/netns").glob("*"), _of_processes()):
        try:
            handle = os.open(path, os.O_RDONLY)
        except OSError:
            continue
        try:
            if os.fstat(handle).st_ino == inode:
                yield handle
        finally:
            os.close(handle)


def _of_processes() -> Iterator[Path]:
    yield from (each / "ns/net" for each in Path("/proc").iterdir() if each.name.isdigit())


def call(link: Path, inode: int, network: int, work: Callable[[], _Result]) -> _Result | None:
    """Do `work` there, or return None if the namespace is gone.

    A later namespace may have its inode, so `network` must match too, unless it is 0.
    """

    def is_here() -> bool:
        return network in (0, saved_flows.network())

    def enter_and_work() -> _Result | None:
        for handle in _handles(link, inode):
            if ctypes.CDLL(None).setns(handle, _CLONE_NEWNET) == 0 and is_here():
                return work()
        return None

    if inode == facts.network_namespace():
        return work() if is_here() else None
    with ThreadPoolExecutor(1) as thread:  # the namespace is the thread's, and ends with it
        return thread.submit(enter_and_work).result()
