"""Real hosts on the VLANs of a lab's inside link, for kernels that have no 802.1Q devices."""

import fcntl
import os
import select
import struct
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from appliance.bench import lab
from appliance.host import commands
from wires import Wire, within

_TUNSETIFF, _TAP_WITHOUT_HEADER = 0x400454CA, 0x1002
_TAG = struct.Struct("!HH")


def open_tap() -> int:
    """An interface named wire, in this thread's namespace."""
    tap = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(tap, _TUNSETIFF, struct.pack("16sH", b"wire", _TAP_WITHOUT_HEADER))
    return tap


def _switch(trunk: Wire, taps: dict[int, int], stop: threading.Event) -> None:
    while not stop.is_set():
        ready = select.select([trunk.socket, *taps.values()], [], [], 0.1)[0]
        with suppress(OSError):  # a full queue loses a frame, as a switch's would
            if trunk.socket in ready:
                [frame] = trunk.receive(1)
                kind, tag = _TAG.unpack_from(frame, 12)
                if kind == 0x8100 and tag & 0xFFF in taps:
                    os.write(taps[tag & 0xFFF], frame[:12] + frame[16:])
            for vlan, tap in taps.items():
                if tap in ready:
                    frame = os.read(tap, 1 << 16)
                    trunk.send([frame[:12] + _TAG.pack(0x8100, vlan) + frame[12:]])


@contextmanager
def vlan_hosts(network: lab.Lab, vlans: list[int]) -> Iterator[dict[int, str]]:
    """Yields a namespace for each VLAN, with an interface named wire that has no address yet."""
    namespaces = {vlan: f"{network.client}-{vlan}" for vlan in vlans}
    with ExitStack() as stack:
        taps = {}
        for vlan, namespace in namespaces.items():
            commands.run("ip", "netns", "add", namespace)
            stack.callback(commands.run, "ip", "netns", "delete", namespace)
            taps[vlan] = within(namespace, open_tap)
            stack.callback(os.close, taps[vlan])
            commands.run("ip", "-n", namespace, "link", "set", "wire", "up")
        trunk, stop = Wire(network.client), threading.Event()
        stack.enter_context(trunk.socket)
        switch = threading.Thread(target=_switch, args=(trunk, taps, stop))
        switch.start()
        stack.callback(switch.join)
        stack.callback(stop.set)
        yield namespaces
