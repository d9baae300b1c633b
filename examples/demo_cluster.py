"""`make demo-cluster`: three hosts share the connections of a client, and one of them dies.

Everything runs in network namespaces made for the purpose, and is removed at the end.
"""

import signal
import subprocess
import sys
import time
from pathlib import Path

from appliance.bench import cluster_lab, lab, long_connections
from appliance.bench.cluster_lab import Host, Site
from appliance.bench.long_connections import Connections
from appliance.core.errors import TandemError
from appliance.host import privileges

CHAIN = Path(__file__).with_name("cluster.yaml").absolute()
CONNECTIONS, MARKED = 100, 10


def say(text: str) -> None:
    print(f"\n== {text}", flush=True)


def tandem(host: Host, *arguments: object) -> None:
    print(f"{host.name}$ tandem", *arguments, flush=True)
    if subprocess.run(host.command(*arguments)).returncode != 0:
        raise TandemError("the demo cannot go on")


def check(connections: Connections, hosts: list[Host]) -> None:
    result = connections.round()
    if result.failures or result.marked_delivered:
        raise TandemError(f"something is lost or has got through: {result}")
    print(f"All {result.open} innocent connections still get their answers.")
    for host in hosts:
        [chain] = host.json("status")["chains"]
        print(f"  {host.name} is {chain['path']['state']}, after {chain['packets_in']:,} packets")


def show(site: Site, connections: Connections) -> None:
    first, second, third = site.hosts
    check(connections, site.hosts)

    say(f"{MARKED} of them send a request that a rule blocks, and keep trying")
    connections.mark(MARKED)
    check(connections, [])

    say(f"{first.name} dies. Its links stay up, so only BFD can tell")
    first.kill()
    began = time.monotonic()
    site.wait_for_members([second, third])
    print(f"Both switches had stopped using it after {time.monotonic() - began:.1f} s.")
    check(connections, [second, third])
    tandem(second, "cluster", "status")

    say(f"{first.name} comes back, and {second.name} is drained, as for an upgrade")
    first.revive()
    tandem(second, "drain")
    check(connections, site.hosts)
    tandem(second, "drain", "--undo")
    check(connections, [])
    print("No marked request has reached the server.")


def main() -> None:
    privileges.require_root("The demo")
    say("Making a cluster of three hosts, between two switches that watch them with BFD")
    with cluster_lab.site() as site:
        site.form_cluster()
        tandem(site.hosts[0], "up", CHAIN)
        site.wait_for_members(site.hosts)
        say(f"A client opens {CONNECTIONS} connections, and the switches spread them")
        ends = site.inside.namespace, site.outside.namespace
        with long_connections.between(*ends, lab.SERVER[4], CONNECTIONS) as connections:
            show(site, connections)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        main()
    except TandemError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(1)
