"""Each link and program of a live chain is broken in turn. `status`, /metrics and the Overview
must say so and why in time, and say `up` again once it is mended."""

import ctypes
import json
import os
import signal
import socket
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from appliance.bench import lab
from appliance.host import commands
from appliance.runtime import instance as instances
from appliance.service import watching
from harness import frozen, inspect_step, tandem, write_chain
from wires import PORTS, live, until, within

PROMISED_SECONDS = 5
MTU, LONG = "9000", 3000
WORKER, RECORDER = "step1-worker1", "step2-recorder"
PTRACE_DETACH, PTRACE_SEIZE, PTRACE_INTERRUPT = 17, 0x4206, 0x4207
ON_PAGE = {
    "passes": "Traffic still passes",
    "partial": "Traffic passes only in part",
    "stopped": "Traffic cannot pass",
}


class Site:
    """A live chain, and ways to break it for the length of a block."""

    def __init__(self, network):
        self.network = network
        [self.instance] = instances.running("test")

    def crosses(self, size=100, seconds=0.3):
        """Whether a datagram gets there and back."""
        ends = self.network.client, self.network.server
        near, far = (within(end, lambda: socket.socket(type=socket.SOCK_DGRAM)) for end in ends)
        with near, far, suppress(OSError):  # no answer in time, or no route
            far.bind((lab.SERVER[4], 0))
            far.settimeout(seconds)
            near.settimeout(seconds)
            near.sendto(bytes(size), far.getsockname())
            far.sendto(*far.recvfrom(LONG))
            return len(near.recv(LONG)) == size
        return False

    def process(self, name):
        return self.instance.processes(name)[0]

    def stopped(self, name):
        return frozen(self.process(name).pid)

    @contextmanager
    def killed(self, name):
        """The supervisor would start it again before anyone could look."""
        with self.stopped("supervisor"):
            self.process(name).send(signal.SIGKILL)
            yield

    @contextmanager
    def supervisor_killed(self):
        """The controller starts another once it can have the chain's lock."""
        self.process("supervisor").send(signal.SIGKILL)
        yield

    @contextmanager
    def hung(self, name):
        """Its main thread stands still, and only its silence shows that."""
        ptrace, pid = ctypes.CDLL(None).ptrace, self.process(name).pid
        assert (
            ptrace(PTRACE_SEIZE, pid, None, None) == ptrace(PTRACE_INTERRUPT, pid, None, None) == 0
        )
        os.waitpid(pid, 0)
        try:
            yield
        finally:
            ptrace(PTRACE_DETACH, pid, None, None)

    @contextmanager
    def link(self, namespace, interface, broken, mended):
        command = ("ip", "-n", namespace, "link", "set", interface)
        commands.run(*command, *broken.split())
        yield
        commands.run(*command, *mended.split())

    @contextmanager
    def narrowed(self, namespace, interface):
        with self.link(namespace, interface, "mtu 1500", f"mtu {MTU}"):
            assert self.crosses(seconds=60)
            assert health()["state"] == "up", "no frame has been dropped yet"
            self.crosses(LONG, 0.01)
            yield

    @contextmanager
    def deleted(self):
        network = self.network
        commands.run("ip", "-n", network.middle, "link", "delete", "outside")
        yield
        peer = ("peer", "name", "wire", "mtu", MTU, "netns", network.server)
        add = ("link", "add", "outside", "up", "mtu", MTU, "type", "veth", *peer)
        commands.run("ip", "-n", network.middle, *add)
        commands.run(
            "ip", "-n", network.server, "addr", "add", f"{lab.SERVER[4]}/24", "dev", "wire"
        )
        commands.run("ip", "-n", network.server, "link", "set", "wire", "up")
        commands.run("ip", "-n", network.client, "neighbour", "flush", "all")

    def _vsctl(self, *arguments):
        database = f"--db=unix:{self.instance.switch.database_socket}"
        return commands.run("ovs-vsctl", database, *arguments).strip()

    def _ofctl(self, command, *arguments):
        commands.run("ovs-ofctl", command, f"unix:{self.instance.switch.bridge_socket}", *arguments)

    @contextmanager
    def without_rules(self):
        self._ofctl("del-flows")
        yield
        self.instance.switch.restore_rules()

    @contextmanager
    def turned_off(self, port):
        self._ofctl("mod-port", port, "no-forward")
        yield
        self._ofctl("mod-port", port, "forward")

    @contextmanager
    def removed(self, port, stand_in=()):
        columns = ("type", "options", "mtu_request", "ofport_request")
        values = self._vsctl("get", "Interface", port, *columns).splitlines()
        settings = [f"{column}={value}" for column, value in zip(columns, values, strict=True)]
        add = ("add-port", "tandem", port, "--", "set", "Interface", port, *settings)
        self._vsctl("del-port", port)
        if stand_in:
            self._vsctl(*add, *stand_in)
        yield
        self._vsctl("--if-exists", "del-port", port)
        self._vsctl(*add)

    def cut(self, port):
        """The switch has the port, and it leads nowhere."""
        return self.removed(port, [f"options:vhost-server-path={self.instance.folder}/nowhere"])


@dataclass(frozen=True)
class Break:
    make: Callable[[], AbstractContextManager]
    reason: str
    subject: str
    words: str
    traffic: str = "stopped"


def breaks(site):
    middle, server = site.network.middle, site.network.server
    unknown_device = ["options:dpdk-devargs=0000:ff:1f.7"]
    yield from (
        Break(lambda: site.link(server, "wire", "down", "up"), "no_link", "outside", "has no link"),
        Break(lambda: site.link(middle, "inside", "down", "up"), "down", "inside", "is set down"),
        Break(site.deleted, "missing", "outside", "no interface outside"),
        Break(
            lambda: site.narrowed(middle, "outside"),
            *("mtu", "outside", f"ip link set outside mtu {MTU}", "partial"),
        ),
        Break(lambda: site.narrowed(server, "wire"), "mtu", "outside", "far end 1500", "partial"),
        Break(
            lambda: site.link(middle, "copy", "down", "up"), "down", "tap3", "set down", "passes"
        ),
        Break(site.without_rules, "rules_lost", "switch", "of its rules"),
        Break(lambda: site.removed("inside"), "not_on_switch", "inside", "has lost inside"),
        Break(
            lambda: site.removed("inside", unknown_device),
            *("not_on_switch", "inside", "could not set up inside: Error attaching device"),
        ),
        Break(lambda: site.turned_off("front-outside"), "link_cut", "front-outside", "turned off"),
        Break(lambda: site.cut("front-inside"), "link_cut", "front-inside", "not connected"),
        Break(lambda: site.cut(WORKER), "link_cut", WORKER, "not connected"),
        Break(lambda: site.hung("front"), "silent", "front", "front end does not answer"),
    )
    effects = dict.fromkeys(("switch", "front", WORKER), "stopped") | {RECORDER: "passes"}
    for name, traffic in effects.items():
        yield Break(lambda name=name: site.stopped(name), "stopped", name, "kill -CONT", traffic)
        yield Break(lambda name=name: site.killed(name), "died", name, f"{name} has died", traffic)
    database = "switch-database"
    yield from (
        Break(lambda: site.stopped(database), "stopped", database, "kill -CONT", "passes"),
        Break(lambda: site.killed(database), "died", database, "has died", "unknown"),
        Break(lambda: site.stopped("supervisor"), "stopped", "supervisor", "kill -CONT", "passes"),
        Break(site.supervisor_killed, "died", "supervisor", "has died", "passes"),
    )


def health(status=0, *flags):
    """From outside the namespace of the chain's ports."""
    return json.loads(tandem("status", "--json", *flags, status=status).stdout)["chains"][0]


def metrics(server):
    text = server.request("GET", "/metrics", role="viewer").data.decode()
    samples = (each for family in text_string_to_metric_families(text) for each in family.samples)
    return {(each.name, *sorted(each.labels.values())): each.value for each in samples}


def sample(found, name, *labels):
    return found.get((f"tandem_{name}", *sorted(("test", *labels))))


def crowding():
    """How many threads want each core. A host that is short of cores does everything later."""
    average, _, _, runnable, _ = Path("/proc/loadavg").read_text().split()
    return max(float(average), int(runnable.split("/")[0])) / len(os.sched_getaffinity(0))


def in_time(since, **reports):
    """The first of each kind of report that is asked for after the promised time must be right.
    Returns when each was right."""
    delays, stretch = {}, 1
    while waiting := reports.keys() - delays.keys():
        stretch = max(stretch, crowding())
        for name in waiting:
            is_late = time.monotonic() - since > PROMISED_SECONDS * stretch
            if reports[name]():
                delays[name] = round(time.monotonic() - since, 1)
            else:
                assert not is_late, f"{name} is wrong"
        time.sleep(0.25)
    return delays


def check_it_is_reported(site, server, page, fault, since):
    def in_metrics():
        found = metrics(server)
        is_named = sample(found, "chain_problems", fault.reason, fault.subject) == 1
        return is_named and sample(found, "chain_up") == 0

    def on_page():
        said = " ".join(page.locator(".state, .problems").all_inner_texts()).lower()
        words = ("degraded", fault.words, ON_PAGE.get(fault.traffic, ""))
        return all(each.lower() in said for each in words)

    delays = in_time(since, metrics=in_metrics, page=on_page)
    asked = time.monotonic()
    status = health(1, "--check")
    delays["status took"] = round(time.monotonic() - asked, 1)
    causes = {(each["reason"], each["subject"]): each for each in status["causes"]}
    assert fault.words in "{problem}. {cure}".format(**causes[fault.reason, fault.subject])
    assert (status["state"], status["traffic"]) == ("degraded", fault.traffic)
    if fault.subject in PORTS:
        assert sample(metrics(server), "port_up", fault.subject, fault.subject) == 0
    blamed = {subject for _, subject in causes} - {fault.subject, "supervisor"}
    assert blamed == ({"switch"} if fault.traffic == "unknown" else set())
    return delays


def check_it_recovers(site, server, page):
    until(lambda: site.crosses(LONG) and watching.status("test")[0].state == "up")
    return in_time(
        time.monotonic(),
        metrics=lambda: sample(metrics(server), "chain_up") == 1,
        page=lambda: page.locator(".state .badge").all_inner_texts() == ["up"],
    )


def test_each_break_is_reported_in_time_and_so_is_its_end(server, page, tmp_path, no_mirror):
    network = server.network
    ends = [(network.middle, port) for port in PORTS]
    for namespace, interface in (*ends, (network.client, "wire"), (network.server, "wire")):
        commands.run("ip", "-n", namespace, "link", "set", interface, "mtu", MTU)
    steps = [inspect_step(tmp_path), {"record": {}}, {"mirror": {"interface": "copy"}}]
    with live(network, write_chain(tmp_path, *steps, ports=PORTS, max_flows=1024)):
        site = Site(network)
        server.token("viewer")
        page.emulate_media(reduced_motion="reduce")  # drawing without a GPU takes much CPU time
        page.goto(server.users("link").split()[-1])
        page.locator(".state").wait_for()
        check_it_recovers(site, server, page)
        for fault in breaks(site):
            # The lock keeps the watchdog and the controller from mending it.
            with until(lambda: lock(site)), fault.make():
                delays = check_it_is_reported(site, server, page, fault, time.monotonic())
                assert site.crosses(LONG, 60) if still_passes(fault) else not site.crosses(LONG)
            print(fault.reason, fault.subject, delays, check_it_recovers(site, server, page))

        with site.stopped("front"):
            page.goto("/chains")
            until(lambda: "front is stopped" in page.locator("table").inner_text())
            assert "traffic   cannot pass" in tandem("status").stdout
            last = json.loads(tandem("doctor", "--json", status=1).stdout)["checks"][-1]
            assert (last["status"], last["detail"]) == ("failed", "test: front is stopped")
        assert health(0, "--check")["causes"] == []
        with frozen(server.process.pid):
            until(lambda: "unknown" in page.locator("table").inner_text())


def still_passes(fault):
    """A switch without its database forwards, though it answers nobody."""
    return fault.traffic in ("passes", "unknown")


def lock(site):
    with suppress(instances.BusyError):
        stack = ExitStack()
        stack.enter_context(instances.locked(site.instance.folder))
        return stack
    return None
