"""Asks the kernel about the far end of a veth, which `ip` can show only from its own namespace."""

import socket
import struct

RTM_NEWLINK, RTM_GETLINK, NLM_F_REQUEST = 16, 18, 1
IFLA_MTU, IFLA_TARGET_NETNSID = 4, 46

_LINK_MESSAGE = struct.Struct("=IHH8x4xi8x")
"""struct nlmsghdr and struct ifinfomsg: length, type, flags and the interface's index."""
_ATTRIBUTE = struct.Struct("=HHi")
"""Length, type, and the first four bytes of the value."""


def far_mtu(index: int, namespace_id: int) -> int | None:
    """Takes the `link_index` and `link_netnsid` that `ip` shows. None if that end has gone."""
    size = _LINK_MESSAGE.size + _ATTRIBUTE.size
    request = _LINK_MESSAGE.pack(size, RTM_GETLINK, NLM_F_REQUEST, index)
    request += _ATTRIBUTE.pack(_ATTRIBUTE.size, IFLA_TARGET_NETNSID, namespace_id)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE) as kernel:
        kernel.send(request)
        reply = kernel.recv(1 << 16)
    at = _LINK_MESSAGE.size
    while _LINK_MESSAGE.unpack_from(reply)[1] == RTM_NEWLINK and at + _ATTRIBUTE.size <= len(reply):
        length, kind, value = _ATTRIBUTE.unpack_from(reply, at)
        if kind == IFLA_MTU:
            return int(value)
        at += (length + 3) & ~3
    return None
