"""Chains that offload flows, and proof of the path that a flow takes."""

from contextlib import ExitStack, contextmanager

import tls_downloads
from appliance.bench import lab
from appliance.core.errors import TandemError
from appliance.service import watching
from harness import inspect_step, write_chain
from vhost_hosts import vhost_hosts
from wires import PORTS, Live, live, until

PATHS = ("kernel", "switch")
RULES = 'drop tcp any any -> any any (msg:"word"; flow:established; content:"FORBIDDEN"; sid:1;)\n'
"""None can match a TLS flow after its handshake."""
PROOF_BYTES = 100_000
UNCOUNTED_BY_ENDS = 4
"""A socket does not count its listener's SYN-ACKs, nor what is sent for it once it has closed."""
BEFORE_THE_FRONT_END = ("edge_overflow", "edge_unusable", "switch_overflow", "switch_down")


class Offloading(Live):
    """A live chain whose long flows should take `path`."""

    def __init__(self, network, name, path, seconds=60):
        super().__init__(network, name)
        self.path, self.seconds = path, seconds

    def status(self):
        return watching.status(self.name)[0].model_dump()

    def flow(self, port):
        """The one from this port. It is empty while there is none, or no front end."""
        try:
            found = [each for each in watching.flows(self.name) if each.src_port == port]
        except TandemError:
            return {}
        return found[-1].model_dump() if found else {}

    def carried(self, path):
        return self.status().get("paths", {}).get(path, {}).get("bytes", 0)

    def carries(self, port, path=None):
        """Waits until the flow is on the path, and both its count and the path's grow there."""
        path = path or self.path

        def on_path():
            flow = self.flow(port)
            return flow.get("path") == path and (flow["bytes"], self.carried(path))

        def has_grown():
            now = on_path()
            return now and min(a - b for a, b in zip(now, before, strict=True)) >= PROOF_BYTES

        before = until(on_path, self.seconds)
        until(has_grown, self.seconds)

    @contextmanager
    def download(self, near=None, far=None, **more):
        """One that has been offloaded."""
        ends = near or self.network.client, far or self.network.server
        with tls_downloads.download(*ends, **more) as running:
            self.carries(running.port)
            yield running

    def adds_up(self):
        """Waits until no packet is on its way, and each has one path and one end."""

        def settled():
            status = self.status()
            if "paths" not in status:
                return None
            paths, dropped = status["paths"].values(), status["dropped"]
            unseen = sum(n for why, n in dropped.items() if why in BEFORE_THE_FRONT_END)
            came, gone = status["packets_in"], status["packets_out"] + sum(dropped.values())
            return (
                came + status["packets_made"] == gone
                and sum(each["packets"] for each in paths) == came - unseen
                and sum(each["bytes"] for each in paths) == status["bytes_in"]
                and status
            )

        return until(settled, self.seconds)

    def has_counted(self, download):
        """All of it, once: no fewer packets than its ends received, and no more than they sent."""

        def counted():
            flow, ends = self.flow(download.port), download.segments()
            enough = flow["packets"] >= sum(each.received for each in ends)
            return enough and flow["bytes"] > download.received and (flow, ends)

        flow, ends = until(counted, self.seconds)
        assert flow["packets"] <= sum(each.sent for each in ends) + UNCOUNTED_BY_ENDS

    def completes(self, download):
        download.arrives_whole()
        self.has_counted(download)
        self.adds_up()

    def stops(self, download, reason):
        dropped = self.dropped().get(reason, 0)
        until(lambda: self.dropped().get(reason, 0) > dropped, self.seconds)
        download.is_cut_off()
        assert self.flow(download.port).get("path") not in PATHS


@contextmanager
def offloading(folder, path, steps=None, addressed=True, **settings):
    """Between ports of the kind that has this path. `write` gives its file other steps."""
    name = f"by-{path}"
    with ExitStack() as stack:
        network = stack.enter_context(lab.network(addressed))
        ports = PORTS
        if path == "switch":
            ports = stack.enter_context(vhost_hosts(network, addressed=addressed))
        chain = Offloading(network, name, path)
        chain.steps = steps or [inspect_step(folder, RULES)]
        settings |= {"name": name, "ports": ports, "max_flows": 1024, "hugepages": False}
        chain.write = lambda *steps: write_chain(folder, *steps, **settings)
        stack.enter_context(live(network, chain.write(*chain.steps)))
        yield chain
