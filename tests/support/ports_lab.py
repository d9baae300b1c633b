"""Changes and examines the interfaces in a lab's middle namespace, which stands for the host."""

import json

from appliance.host import commands


def ip(network, *lines):
    return "".join(commands.run("ip", "-n", network.middle, *line.split()) for line in lines)


def link(network, name):
    return json.loads(ip(network, f"-json -details link show dev {name}"))[0]


def plug(network):
    """Make the inside port again. It is down, as a new interface is."""
    ip(network, f"link add inside type veth peer name wire netns {network.client}")
    commands.run("ip", "-n", network.client, "link", "set", "wire", "up")
