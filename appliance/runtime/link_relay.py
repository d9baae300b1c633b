"""The supervisor's thread that passes a lost link on from one side of a cluster's chain to the
other, so that the switch there stops sending at once."""

import fcntl
import logging
import socket
import struct
import time
from pathlib import Path

from appliance.chain.ports import is_interface, is_pci_address
from appliance.core import log
from appliance.host import commands
from appliance.runtime import gate, lost_link
from appliance.runtime.instance import Instance
from appliance.runtime.lost_link import LostLink

KERNEL_SECONDS, OTHER_SECONDS = 0.1, 1
NEGOTIATION_SECONDS = 10
"""A port that has just been set up may take this long to get its link."""

_SIOCGIFFLAGS, _IFF_RUNNING = 0x8913, 0x40
_REQUEST = struct.Struct("16sH22x")

_logger = logging.getLogger(__name__)


def decide(links: dict[str, bool], note: LostLink | None, exempt: set[str]) -> LostLink | None:
    """`links` has two ports. The loss of one that is `exempt` is not passed on."""
    if note and note.lowered in links and note.port in links:
        return None if links[note.port] else note
    lost = [port for port, has_link in links.items() if not has_link]
    if not lost:
        return None
    others = (port for port in links if port not in lost)
    return LostLink(port=lost[0], lowered=None if lost[0] in exempt else next(others, None))


def _is_running(interface: str) -> bool:
    with socket.socket(socket.AF_UNIX) as any_socket:
        try:
            answer = fcntl.ioctl(any_socket, _SIOCGIFFLAGS, _REQUEST.pack(interface.encode(), 0))
        except OSError:  # there is no such interface
            return False
    return bool(_REQUEST.unpack(answer)[1] & _IFF_RUNNING)


def _links(instance: Instance) -> dict[str, bool]:
    """Of a chain between two ports that have cables."""
    ports = instance.record.ports
    nics = {n: instance.record.port_numbers[n] for n in ports if is_pci_address(ports[n])}
    links = {port: _is_running(port) for port in ports.values() if is_interface(port)}
    if nics:
        reports = instance.switch.ports(nics, OTHER_SECONDS)
        links |= {ports[name]: name in reports and reports[name].link for name in nics}
    return links if len(links) == len(ports) == 2 else {}


def _set(instance: Instance, port: str, is_up: bool) -> None:
    names = {each: name for name, each in instance.record.ports.items()}
    if is_pci_address(port) and port in names:
        instance.switch.set_port(instance.record.port_numbers[names[port]], is_up)
    elif is_up:
        lost_link.raise_interface(port)
    else:
        commands.run("ip", "link", "set", "dev", port, "down")


class LinkRelay:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._raised: dict[str, float] = {}
        """When each port was first seen, or was last set up. It is 0 once it has had its link."""

    def _negotiating(self, links: dict[str, bool]) -> set[str]:
        now = time.monotonic()
        self._raised = {port: 0 if links[port] else self._raised.get(port, now) for port in links}
        return {port for port, at in self._raised.items() if at and now - at < NEGOTIATION_SECONDS}

    def _turn(self, instance: Instance, links: dict[str, bool]) -> None:
        before, negotiating = lost_link.read(self._folder), self._negotiating(links)
        may_be_shared = bool(instance.record.vlans)
        after = decide(links, before, set(links) if may_be_shared else negotiating)
        if after == before:
            return
        if before and before.lowered:
            _set(instance, before.lowered, True)
            self._raised.pop(before.lowered, None)
            _logger.info("%s is set up again", before.lowered)
        lost_link.write(self._folder, after)
        if after and after.lowered:
            _logger.warning("%s has no link, so %s is set down", after.port, after.lowered)
            _set(instance, after.lowered, False)

    def run(self) -> None:
        relaying = log.Recurring(_logger, "passing a lost link on")
        instance, due = Instance.open(self._folder), 0.0
        applies = False
        while True:
            links = {}
            try:
                if time.monotonic() >= due:
                    instance, due = Instance.open(self._folder), time.monotonic() + OTHER_SECONDS
                    applies = instance.record.ready and gate.applies(instance.record.chain)
                links = _links(instance) if applies else {}
                self._turn(instance, links)
            except Exception as error:  # nothing would start this thread again
                relaying.failed(error)
            else:
                relaying.succeeded()
            is_cheap = links and all(map(is_interface, links))
            time.sleep(KERNEL_SECONDS if is_cheap else OTHER_SECONDS)
