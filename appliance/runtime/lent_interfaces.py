"""Lends kernel interfaces to a chain's switch, and takes them back.

DPDK drives a Mellanox NIC through its kernel interface, which it looks for in its own network
namespace and in that namespace's sysfs. The switch cannot come out to it, since its tap devices
would collide with those of any other Open vSwitch. So the interface goes in, which also keeps the
host's stack off the wire.

The switch's database holds the namespace, so a switch that restarts finds the interfaces there.
When a namespace ends, however that happens, the kernel gives its NICs back to the host.

    python -m appliance.runtime.lent_interfaces FOLDER COMMAND...
"""

import json
import logging
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from pydantic import BaseModel, TypeAdapter

from appliance.core import files
from appliance.core.errors import TandemError
from appliance.host import commands, facts, processes
from appliance.host.processes import Program

RETURN_SECONDS = 10
"""For the kernel to give back the NICs of a namespace that has ended."""

_NOTES = "lent-interfaces.json"
_NAMESPACE = "lent-interfaces.namespace"
_SYSCTLS = Path("/proc/sys/net")
_SILENCE = {"ipv6/conf/default/disable_ipv6": "1", "ipv4/conf/default/forwarding": "0"}

_log = logging.getLogger(__name__)


class Interface(BaseModel):
    """As it was. DPDK changes its MTU and flags, and a change of namespace resets its sysctls."""

    name: str
    mtu: int
    flags: list[str]
    sysctls: dict[Path, str]


_INTERFACES = TypeAdapter(list[Interface])


def _sysctls(name: str) -> dict[Path, str]:
    found = {}
    for folder in ("ipv4/conf", "ipv6/conf"):
        for path in (_SYSCTLS / folder / name).glob("*"):
            with suppress(OSError):  # stable_secret cannot be read until it is set
                found[path] = path.read_text()
    return found


def _as_it_is(name: str) -> Interface:
    [link] = json.loads(commands.run("ip", "-json", "link", "show", "dev", name))
    return Interface(name=name, mtu=link["mtu"], flags=link["flags"], sysctls=_sysctls(name))


def _noted(folder: Path) -> list[Interface]:
    path = folder / _NOTES
    return _INTERFACES.validate_json(path.read_bytes()) if path.exists() else []


def note(folder: Path, names: list[str]) -> None:
    """Before the programs start, from the network namespace of the chain's ports."""
    text = _INTERFACES.dump_json([_as_it_is(name) for name in names]).decode()
    files.write(folder / _NOTES, text, durable=False)


def holding(folder: Path, database: Program) -> Program:
    """The database, made to fetch the interfaces into its namespace each time that it starts."""
    command = [*processes.module(__name__, folder), *database.command]
    sockets = [*database.sockets, folder / _NAMESPACE]
    return database.model_copy(update={"command": command, "sockets": sockets})


def joining(folder: Path, switch: Program, database: str) -> Program:
    """The switch, made to run in that namespace and to see it in /sys."""
    command = [
        *("nsenter", f"--net={folder / _NAMESPACE}"),
        *("unshare", "--mount", "--propagation", "slave"),
        *("sh", "-ec", 'mount -t sysfs sysfs /sys; exec "$@"', "sh", *switch.command),
    ]
    return switch.model_copy(update={"command": command, "within": database, "isolated": False})


def _move(name: str, source: str, target: str) -> None:
    commands.run("nsenter", f"--net={source}", "ip", "link", "set", "dev", name, "netns", target)


def _fetch(name: str) -> None:
    """From the namespace of whoever started this process. It may still be on its way there."""
    deadline = time.monotonic() + RETURN_SECONDS
    while True:
        try:
            return _move(name, f"/proc/{os.getppid()}/ns/net", str(os.getpid()))
        except TandemError as error:
            if time.monotonic() > deadline:
                sys.exit(f"{name} cannot be moved into the switch's network namespace: {error}")
            time.sleep(0.1)


def _restore(was: Interface) -> None:
    deadline = time.monotonic() + RETURN_SECONDS
    while was.name not in facts.interfaces() and time.monotonic() < deadline:
        time.sleep(0.1)
    link = ("ip", "link", "set", "dev", was.name)
    commands.run(
        *(*link, "mtu", str(was.mtu)),
        *("promisc", "on" if "PROMISC" in was.flags else "off"),
        *("allmulticast", "on" if "ALLMULTI" in was.flags else "off"),
    )
    for path, value in _sysctls(was.name).items():
        if was.sysctls.get(path, value) != value:
            path.write_text(was.sysctls[path])
    commands.run(*link, "up" if "UP" in was.flags else "down")


def _take_back(interfaces: list[Interface], namespace: str | None) -> None:
    for each in interfaces:
        try:
            if namespace and each.name not in facts.interfaces():
                _move(each.name, namespace, str(threading.get_native_id()))
            _restore(each)
        except (TandemError, OSError) as error:
            _log.warning("%s is not put back as it was: %s", each.name, error)


@contextmanager
def taken_back(folder: Path, among_ports: Callable[[Callable[[], None]], object]) -> Iterator[None]:
    """Around the stop of the switch and its database. `among_ports` runs a function in the network
    namespace of the chain's ports."""
    with ExitStack() as stack:
        namespace = None
        with suppress(FileNotFoundError):  # nothing is lent, or the database has died
            held = stack.enter_context((folder / _NAMESPACE).open("rb"))
            namespace = f"/proc/{os.getpid()}/fd/{held.fileno()}"
        yield
        if interfaces := _noted(folder):
            among_ports(lambda: _take_back(interfaces, namespace))


def main(folder: Path, command: list[str]) -> None:
    """In a new network namespace. Its own stack has no address, and must not make itself one."""
    for name, value in _SILENCE.items():
        with suppress(FileNotFoundError):  # the kernel may have no IPv6
            (_SYSCTLS / name).write_text(value)
    for each in _noted(folder):
        _fetch(each.name)
    files.link(folder / _NAMESPACE, f"/proc/{os.getpid()}/ns/net")
    os.execv(command[0], command)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
