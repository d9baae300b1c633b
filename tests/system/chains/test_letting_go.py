"""Changes of rules and of `offload` under TLS connections that their engine has let go."""

import socket
from contextlib import ExitStack, contextmanager

import pytest

import harness
from appliance.bench import lab
from appliance.service import watching
from encrypted_flows import handshake, record
from harness import inspect_step, write_chain
from wires import PORTS, live, until, within

USUAL_TTL, WATCHED_TTL, REFUSED_TTL = 64, 7, 8
EARLY = 'alert tcp any any -> any 80 (msg:"early"; content:"GET"; sid:1;)\n'
LATE = (
    f'alert tcp any any -> any 443 (msg:"watched"; flow:established; ttl:{WATCHED_TTL}; sid:2;)\n'
    f'reject tcp any any -> any 443 (msg:"refused"; flow:established; ttl:{REFUSED_TTL}; sid:3;)\n'
)


class Connection:
    """A real handshake's bytes, and then records in both directions."""

    def __init__(self, client, server):
        self.ends, self.port = (client, server), client.getsockname()[1]
        for end, data in handshake("tls1.3"):
            self.carry(end, data)

    def carry(self, end, data):
        self.ends[end].sendall(data)
        with self.ends[1 - end].makefile("rb") as stream:
            assert stream.read(len(data)) == data

    def talk(self, ttl=USUAL_TTL):
        self.ends[0].setsockopt(socket.IPPROTO_IP, socket.IP_TTL, ttl)
        for end in (0, 1) * 4:
            self.carry(end, record(bytes(16_000)))

    def reaches(self, *paths):
        def is_there():
            self.talk()
            [flow] = [each for each in watching.flows("test") if each.src_port == self.port]
            return flow.path in paths

        until(is_there)

    def close(self):
        for end in (0, 1):
            self.ends[end].shutdown(socket.SHUT_WR)
            assert self.ends[1 - end].recv(1) == b""


@contextmanager
def connection(network, port):
    address = (lab.SERVER[4], port)
    with within(network.server, lambda: socket.create_server(address)) as listener:
        client = within(network.client, lambda: socket.create_connection(address, 60))
        server = listener.accept()[0]
    with client, server:
        server.settimeout(60)
        yield Connection(client, server)


@pytest.mark.usefixtures("own_state")
@pytest.mark.parametrize("engine", ["suricata", "snort"])
def test_flows_come_back_for_a_late_rule_and_go_again_without_it(tmp_path, engine):
    harness.require(engine, hooks=engine == "snort")
    step = inspect_step(tmp_path, EARLY, engine=engine, strictness="strict", resume=False)
    path = write_chain(tmp_path, step, ports=PORTS, max_flows=1024)
    with lab.network() as network, live(network, path) as chain, ExitStack() as stack:

        def change(rules, offload="auto"):
            (tmp_path / "0.rules").write_text(rules)
            step["inspect"]["offload"] = offload
            chain.run("reload", write_chain(tmp_path, step, ports=PORTS, max_flows=1024))

        kept, cut, elsewhere = (
            stack.enter_context(connection(network, n)) for n in (443, 443, 993)
        )
        for each in (kept, cut, elsewhere):
            each.reaches("kernel", "front")
            for _ in range(10):  # far beyond the engine's window
                each.talk()

        change(EARLY + LATE)
        for each in (kept, cut):
            each.reaches("engine")
            each.talk()
        elsewhere.reaches("kernel", "front")
        assert "rule 2 holds the TLS and SSH flows" in chain.run("status").stdout
        kept.talk(WATCHED_TTL)
        kept.talk()
        with pytest.raises(ConnectionResetError):
            cut.talk(REFUSED_TTL)

        def seen():
            return {(each["alert"]["signature"], each["src_port"]) for each in chain.json("alerts")}

        until(lambda: ("refused", cut.port) in seen())
        assert seen() == {("watched", kept.port), ("refused", cut.port)}

        change(EARLY)
        kept.reaches("kernel", "front")
        with connection(network, 443) as new:
            new.reaches("kernel", "front")
            new.close()
        change(EARLY, "off")
        for each in (kept, elsewhere):
            each.reaches("engine")
            each.talk()
            each.close()

        [counters] = chain.status()["steps"]
        assert (counters["flows_let_go"], counters["flows_reset"]) == (4, 0)
        assert counters["flows_taken_back"] >= 4
        assert chain.dropped().keys() <= {"ids_rule", "flow_blocked"}


OWN_BYPASSES = {
    "suricata": (
        'alert tcp any any -> any 443 (msg:"skip"; flow:established; noalert; bypass; sid:4;)\n',
        {"stream.bypass": "true", "stream.reassembly.depth": "64kb"},
    ),
    "snort": ("", {"preprocessor.ssl": "ports { 443 993 }, trustservers, noinspect_encrypted"}),
}


@pytest.mark.parametrize("engine", OWN_BYPASSES)
def test_an_engines_own_bypass_takes_the_same_path_whatever_the_rules(tmp_path, engine):
    harness.require(engine)
    rule, options = OWN_BYPASSES[engine]
    step = inspect_step(tmp_path, rule + LATE.replace("443", "any"), engine=engine, options=options)
    path = write_chain(tmp_path, step, ports=PORTS, max_flows=1024)
    with lab.network() as network, live(network, path) as chain:
        furthest = "front" if chain.status()["offload"]["problem"] else "kernel"
        for port in (443, 993):
            with connection(network, port) as each:
                each.reaches(furthest)
                each.close()
        [counters] = chain.status()["steps"]
        assert (counters["flows_bypassed"], counters["flows_let_go"]) == (2, 0)
