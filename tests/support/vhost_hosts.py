"""A lab's client and server on vhost-user ports, as if they were VMs."""

import json
import os
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from appliance.bench import lab
from appliance.chain import plan
from appliance.host import commands
from appliance.runtime import dpdk
from harness import REPOSITORY
from vlan_hosts import open_tap
from wires import PORTS, until, within

PROGRAM = REPOSITORY / "build/native/virtio-tap"


def _replace_veth(namespace, addresses):
    ip = ("ip", "-n", namespace)
    commands.run(*ip, "link", "delete", "wire")
    tap = within(namespace, open_tap)
    os.set_blocking(tap, False)
    if addresses:
        commands.run(*ip, "address", "add", f"{addresses[4]}/24", "dev", "wire")
        commands.run(*ip, "address", "add", f"{addresses[6]}/64", "dev", "wire", "nodad")
    commands.run(*ip, "link", "set", "wire", "up")
    return tap


@contextmanager
def vhost_hosts(network, sides=tuple(PORTS), addressed=True, queues=1):
    """Yields a chain's `ports`. The other side, if any, keeps its veth."""
    ends = {"inside": (network.client, lab.CLIENT), "outside": (network.server, lab.SERVER)}
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="vm-", dir="/tmp")))
        sockets, taps = {side: folder / f"{side}.sock" for side in sides}, {}
        for side in sides:
            namespace, addresses = ends[side]
            taps[plan.device(side)] = tap = _replace_veth(namespace, addressed and addresses)
            stack.callback(os.close, tap)
        arguments = dpdk.function_arguments(dpdk.Memory(0), 96 * queues, sockets, queues=queues)
        config = {"dpdk": arguments, "taps": taps, "queues": queues}
        (folder / "config.json").write_text(json.dumps(config))
        program = subprocess.Popen(
            ["setpriv", "--pdeathsig", "KILL", PROGRAM, folder / "config.json"],
            env={"PATH": os.environ["PATH"], "RUNTIME_DIRECTORY": str(folder)},
            pass_fds=taps.values(),
        )
        stack.enter_context(program)
        stack.callback(program.kill)
        until(lambda: any(each.exists() for each in sockets.values()))
        yield PORTS | {side: f"vhost-user:{path}" for side, path in sockets.items()}
