"""The supervisor's thread that follows a chain's kernel interfaces as they come and go."""

import logging
import select
import socket
import struct
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from appliance.core import log
from appliance.runtime import edge_assignment, guard_nftables, kernel_ports, port_holds
from appliance.runtime.kernel_ports import News

IDLE_SECONDS = 1
PAUSE_SECONDS = 0.05
"""Between two looks, so that a host whose interfaces never rest costs little."""

_NETLINK_NETFILTER = 12
_NFTABLES_GROUP = 1 << 6
_LINK_TC_AND_ADDRESS_GROUPS = 0x1 | 0x8 | 0x10 | 0x100
_RTM_DELLINK, _RTM_DELQDISC, _RTM_DELTFILTER = 17, 37, 45
_MESSAGE = struct.Struct("=IH10xB3xi")
"""Its length and type. Those of links, addresses and tc then all have a family and an index."""

_logger = logging.getLogger(__name__)


def _subscribe(protocol: int, groups: int) -> socket.socket:
    listener = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW | socket.SOCK_NONBLOCK, protocol)
    listener.bind((0, groups))
    return listener


def _drain(listener: socket.socket, news: News) -> Iterator[bytes]:
    while True:
        try:
            yield listener.recv(1 << 16)
        except BlockingIOError:
            return
        except OSError:  # its queue has overflowed
            news.incomplete = True
            return


def _note(datagram: bytes, news: News) -> None:
    at = 0
    while at + _MESSAGE.size <= len(datagram):
        length, kind, family, index = _MESSAGE.unpack_from(datagram, at)
        if kind == _RTM_DELLINK and family == socket.AF_UNSPEC:  # a bridge sends its own kind
            news.gone.add(index)
        elif kind in (_RTM_DELQDISC, _RTM_DELTFILTER):
            news.filters_changed.add(index)
        at += (length + 3) & ~3


class PortWatch:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._links = _subscribe(socket.NETLINK_ROUTE, _LINK_TC_AND_ADDRESS_GROUPS)
        self._tables: list[socket.socket] = []
        with suppress(OSError):  # the kernel may have no nftables
            self._tables.append(_subscribe(_NETLINK_NETFILTER, _NFTABLES_GROUP))

    def _listen(self, news: News, seconds: float) -> bool:
        """Whether there is a reason to look."""
        ready = select.select([self._links, *self._tables], [], [], seconds)[0]
        for datagram in _drain(self._links, news):
            _note(datagram, news)
        table = guard_nftables.table_name(self._folder.name).encode()
        for listener in self._tables:
            news.tables_changed |= table in b"".join(_drain(listener, news))
        return self._links in ready or news != News()

    def _has_lost_one(self) -> bool:
        """The switch can tell that an interface left and came back while no supervisor watched."""
        return any(edge_assignment.read(e.assignment).is_lost for e in port_holds.of(self._folder))

    def run(self) -> None:
        following = log.Recurring(_logger, "following the chain's interfaces")
        news, waiting = News(incomplete=True), True
        while True:
            try:
                has_news = self._listen(news, PAUSE_SECONDS if waiting else IDLE_SECONDS)
                if (has_news or waiting or self._has_lost_one()) and port_holds.of(self._folder):
                    holds = kernel_ports.tend(self._folder, news)
                    waiting = any(each.to_raise for each in holds)
                else:
                    waiting = False
                news = News()
            except Exception as error:  # nothing would start this thread again
                following.failed(error)
                news.incomplete, waiting = True, False
                select.select([self._links], [], [], IDLE_SECONDS)
            else:
                following.succeeded()
            time.sleep(PAUSE_SECONDS)
