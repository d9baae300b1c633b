"""Keeps the host's stack off an interface with the tc programs of dataplane/guard."""

import re
import subprocess
from pathlib import Path

from appliance.core.errors import TandemError
from appliance.host import commands, stacked

TC = "/usr/sbin/tc"
HOOKS = ("ingress", "egress")
_HANDLE = "0x7464"


def qdisc(interface: str) -> str | None:
    """The kind of qdisc that has its ingress hook."""
    words = commands.run(TC, "qdisc", "show", "dev", interface, "ingress").split()
    return words[1] if words else None


def _filters(interface: str, hook: str) -> str:
    return commands.run(TC, "filter", "show", "dev", interface, hook)


def _has_ours(interface: str, hook: str) -> bool:
    return f" tandem_{hook}" in _filters(interface, hook)


def is_attached(interface: str) -> bool:
    return all(_has_ours(interface, hook) for hook in HOOKS)


def attach(loader: Path, interface: str, index: int, devices: list[stacked.Device]) -> None:
    """The devices' frames are left to the host. Raises TandemError, perhaps with half done."""
    if (kind := qdisc(interface)) is None:
        commands.run(TC, "qdisc", "add", "dev", interface, "clsact")
    elif kind != "clsact":
        raise TandemError(f"its {kind} qdisc has no egress hook")
    hosts = (each.mac or each.vlan for each in devices)
    command = [str(each) for each in (loader, loader.with_suffix(".o"), index, *hosts)]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode != 0:  # libbpf's own lines come first
        raise TandemError(result.stderr.strip().rpartition("\n")[2] or f"{loader.name} failed")


def _delete(interface: str, hook: str, handle: str) -> None:
    which = ("protocol", "all", "pref", "1", "handle", handle, "bpf")
    commands.run(TC, "filter", "delete", "dev", interface, hook, *which)


def _clear_offloaders(interface: str) -> bool:
    """Deletes the filters that dataplane/offloader has added. True if there were any."""
    handles = re.findall(r" handle (\w+) tandem_offload\b", _filters(interface, "ingress"))
    for handle in handles:
        _delete(interface, "ingress", handle)
    return bool(handles)


def detach(interface: str, with_qdisc: bool) -> None:
    """The qdisc stays all the same if someone has put other filters on it."""
    kind = qdisc(interface)
    had_offloader = kind is not None and _clear_offloaders(interface)
    if had_offloader and kind == "ingress" and not _filters(interface, "ingress"):
        commands.run(TC, "qdisc", "delete", "dev", interface, "ingress")
    if kind != "clsact":
        return
    for hook in HOOKS:
        if _has_ours(interface, hook):
            _delete(interface, hook, _HANDLE)
    if with_qdisc and not any(_filters(interface, hook) for hook in HOOKS):
        commands.run(TC, "qdisc", "delete", "dev", interface, "clsact")
