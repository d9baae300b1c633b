"""Changes and examines the interfaces in a lab's middle namespace, which stands for the host."""

import json
import signal
import sys

from appliance.core import paths
from appliance.host import commands
from appliance.runtime import port_states
from appliance.runtime.instance import Instance
from wires import Live, until


def on_host(network, line):
    return commands.run(*network.within(network.middle, *line.split()))


def ip(network, *lines):
    return "".join(commands.run("ip", "-n", network.middle, *line.split()) for line in lines)


def link(network, name):
    return json.loads(ip(network, f"-json -details link show dev {name}"))[0]


def plug(network):
    """Make the inside port again. It is down, as a new interface is."""
    ip(network, f"link add inside type veth peer name wire netns {network.client}")
    commands.run("ip", "-n", network.client, "link", "set", "wire", "up")


class Chain(Live):
    @property
    def instance(self):
        return Instance.open(paths.run_dir() / self.name)

    def port(self, name="inside"):
        """As this process sees it, from another namespace."""
        return next(each for each in port_states.of(self.instance) if each.port == name)

    def wait_for(self, name="inside"):
        until(lambda: not self.port(name).problem)

    def unplug(self):
        ip(self.network, "link delete inside")
        until(lambda: not self.port().present)

    def start_supervisor(self):
        """As the controller does."""
        code = (
            "from appliance.runtime import instance, supervisor\n"
            f"supervisor.start(*instance.running({self.name!r}))"
        )
        commands.run(*self.network.within(self.network.middle, sys.executable, "-c", code))

    def kill(self, name):
        [process] = self.instance.processes(name)
        process.send(signal.SIGKILL)
        until(lambda: not process.alive())
