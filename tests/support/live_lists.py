"""Checks of a live chain's lists with real sockets, for both runtimes."""

import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import yaml

from appliance.bench import lab
from encrypted_flows import contexts
from listed_traffic import query
from wires import until, within

PATIENCE = 120
"""For what must arrive. An emulated guest is slow."""


def _datagram_ends(chain, port):
    near, far = (
        within(end, lambda: socket.socket(type=socket.SOCK_DGRAM))
        for end in (chain.network.client, chain.network.server)
    )
    far.bind((lab.SERVER[4], port))
    near.connect(far.getsockname())
    for each in (near, far):
        each.settimeout(PATIENCE)
    return near, far


def resolved(chain, *names):
    """Those that get an answer. One socket asks for them all, and then for an innocent one."""
    resolver, server = _datagram_ends(chain, 53)
    asked, answered = [*names, "last.example"], []
    with resolver, server:
        for number, name in enumerate(asked):
            resolver.send(query(name, number))
        while len(names) not in answered:
            question, sender = server.recvfrom(512)
            number = int.from_bytes(question[:2])
            server.sendto(query(asked[number], number, answer=True), sender)
            answered.append(int.from_bytes(resolver.recv(512)[:2]))
    return [asked[number] for number in answered[:-1]]


def shakes_hands(chain, name, seconds=PATIENCE):
    """Whether a TLS connection for that name is made."""
    ours, theirs = contexts(ssl.TLSVersion.TLSv1_3)
    ours.check_hostname = False
    listener = within(chain.network.server, lambda: socket.create_server((lab.SERVER[4], 443)))
    client = within(
        chain.network.client, lambda: socket.create_connection(listener.getsockname(), PATIENCE)
    )
    with listener, client, listener.accept()[0] as server, ThreadPoolExecutor(1) as thread:
        for each in (client, server):
            each.settimeout(seconds)
        served = thread.submit(theirs.wrap_socket, server, server_side=True)
        with (
            suppress(TimeoutError, ssl.SSLError, ConnectionResetError),
            ours.wrap_socket(client, server_hostname=name),
            served.result(),
        ):
            return True
    return False


def reaches_server(chain, seconds=PATIENCE):
    near, far = _datagram_ends(chain, 0)
    with near, far, suppress(TimeoutError):
        far.settimeout(seconds)
        near.send(b"plain")
        return far.recv(100) == b"plain"
    return False


@contextmanager
def gaining(chain, path, step, *names):
    """The chain has those lists for a while."""
    before = path.read_text()
    document = yaml.safe_load(before)
    document["steps"][step]["inspect"]["lists"] = list(names)
    path.write_text(yaml.safe_dump(document))
    try:
        yield chain.run("reload", path)
    finally:
        path.write_text(before)
        chain.run("reload", path)


def _rules(chain, step):
    return chain.status()["steps"][step]["workers"][0]["rules"]


def blocked_by(chain, name):
    alerts = (each for each in chain.json("alerts", "--limit", 0))
    ours = (each for each in alerts if f"list {name}:" in each["alert"]["signature"])
    return {each["proto"] for each in ours if each["alert"]["action"] == "blocked"}


def check_domains(chain, path, step):
    chain.run("lists", "add", "names", "bad.example")
    chain.run("lists", "set", "names", "drop")
    with gaining(chain, path, step, "names"):
        assert resolved(chain, "www.bad.example", "worse.example") == ["worse.example"]
        assert shakes_hands(chain, "worse.example")
        assert not shakes_hands(chain, "www.bad.example", 1)
        until(lambda: blocked_by(chain, "names") == {"UDP", "TCP"})

        first = _rules(chain, step)
        chain.run("lists", "add", "names", "worse.example")
        chain.run("lists", "remove", "names", "local", "bad.example")
        assert "names" in " ".join(chain.status()["unapplied"])
        chain.run("lists", "apply", "names")
        second = _rules(chain, step)
        assert second["sets"]["names"] == first["sets"]["names"] + 2
        assert second["digest"] != first["digest"] and chain.status()["unapplied"] == []
        assert resolved(chain, "www.bad.example", "worse.example") == ["www.bad.example"]
        assert shakes_hands(chain, "www.bad.example")
        assert not shakes_hands(chain, "worse.example", 1)
    chain.run("lists", "delete", "names", "--yes")


def check_addresses(chain, path, step):
    chain.run("lists", "add", "hosts", "192.0.2.1", lab.SERVER[4])
    chain.run("lists", "set", "hosts", "drop")
    with gaining(chain, path, step, "hosts"):
        assert not reaches_server(chain, 0.5)
        until(lambda: "UDP" in blocked_by(chain, "hosts"))
        chain.run("lists", "remove", "hosts", "local", lab.SERVER[4])
        chain.run("lists", "apply", "hosts")
        assert reaches_server(chain)
    chain.run("lists", "delete", "hosts", "--yes")
