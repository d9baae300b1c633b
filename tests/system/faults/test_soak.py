"""Real transfers through a served chain, under seeded faults.

By default each fault comes once. `make soak` sets TANDEM_SOAK_MINUTES, and has ten for each minute.
"""

import base64
import itertools
import json
import os
import random
import signal
import socket
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from appliance.bench import lab
from appliance.host import commands
from appliance.service import chains, watching
from harness import inspect_step, tandem
from served import served
from transfers import MARKED, Client, resident_mb, web_server
from wires import PORTS, until, within

MINUTES = float(os.environ.get("TANDEM_SOAK_MINUTES", 0))
SEED = int(os.environ.get("TANDEM_SOAK_SEED", 1))
IN_FLIGHT_MAX = 8192
"""For each death of the front end or the switch, with two workers: docs/reference/failures.md."""

NOTE = 'alert udp any any -> any 7 (msg:"note"; content:"NOTE"; sid:1; rev:%d;)\n'
WORKERS = ("step2-worker1", "step2-worker2")
FAULTS = [
    *(("kill", name) for name in (*WORKERS, "front", "switch", "switch-database", "supervisor")),
    *(("kill", name) for name in ("controller", "ingest")),
    *(("stop", name) for name in (*WORKERS, "front", "switch")),
    *(("restart", name) for name in (WORKERS[0], "front", "controller")),
    *(("reload", what) for what in ("rules", "steps")),
]
SWITCH_DROPS = ("edge_overflow", "edge_unusable", "edge_send_failed", "switch_overflow")
SPARED = {"front", "switch", WORKERS[1]}
"""These live through the middle of a long run, so that a leak has time to show."""


class Traffic:
    """Each method is one thread's work."""

    def __init__(self, network):
        self.network, self.done, self.flowing = network, threading.Event(), threading.Event()
        self.flowing.set()
        self.counts, self.notes = Counter(), []

    def _turns(self, pause):
        for number in itertools.count():
            self.flowing.wait()
            if self.done.wait(pause):
                return
            yield number

    def one_long_connection(self, name):
        with Client(self.network) as client:
            for number in self._turns(0.1):
                client.download(100_000, f"{name}-{number}")
                self.counts[name] += 1

    def connections_that_end_in_a_marked_request(self, name):
        dice = random.Random(name)
        for number in self._turns(0.1):
            with Client(self.network) as client:
                for _ in itertools.islice(self._turns(0.1), dice.choice((0, 1, 20))):
                    client.download(30_000, number)
                    self.counts["downloads"] += 1
                client.ask(MARKED)
                self.counts[name] += 1

    def noted_datagrams(self, name):
        near, far = (
            within(end, lambda: socket.socket(type=socket.SOCK_DGRAM))
            for end in (self.network.client, self.network.server)
        )
        with near, far:
            far.bind((lab.SERVER[4], 7))
            far.setblocking(False)
            for number in self._turns(0.02):
                with suppress(OSError):
                    near.sendto(b"NOTE %d" % number, far.getsockname())
                with suppress(BlockingIOError):
                    while True:
                        self.notes.append(far.recv(100))
                        self.counts[name] += 1


class Site:
    def __init__(self, server, path, dice):
        self.server, self.path, self.dice = server, path, dice

    def status(self):
        return next((each.model_dump() for each in watching.status(None)), {"state": "down"})

    def pid(self, name):
        controller = self.server.process.pid
        if name == "ingest":
            children = Path(f"/proc/{controller}/task/{controller}/children").read_text().split()
            found = (e for e in children if "ingest" in Path(f"/proc/{e}/cmdline").read_text())
            return int(next(found, 0))
        return controller if name == "controller" else chains.running()[0].processes(name)[0].pid

    def _reload(self, what):
        if what == "rules":
            self.path.parent.with_name("0.rules").write_text(NOTE % self.dice.randrange(1, 10**6))
        else:
            chain = json.loads(self.path.read_text())
            limit = [{"limit": {"rate": "1gbit"}}] if len(chain["steps"]) == 2 else []
            self.path.write_text(json.dumps(chain | {"steps": chain["steps"][:2] + limit}))
        tandem("reload", self.path, network=self.server.network)

    def inject(self, how, name):
        if how == "reload":
            return self._reload(name)
        pid = until(lambda: self.pid(name))
        os.kill(pid, {"kill": signal.SIGKILL, "stop": signal.SIGSTOP}.get(how, signal.SIGTERM))
        if how == "stop":
            time.sleep(self.dice.uniform(0.2, 2.8))
            os.kill(pid, signal.SIGCONT)
        elif name == "controller":
            self.server.process.wait()
            self.server.start("--chains", self.path.parent)
        else:
            until(lambda: self.pid(name) != pid)
        return None

    def _on_the_wires(self):
        """Frames that the kernel has given the chain, and those that it has got back."""
        lines = Path(f"/proc/{self.server.process.pid}/net/dev").read_text().splitlines()
        rows = [line.split() for line in lines if line.split()[0].rstrip(":") in PORTS]
        return sum(int(row[2]) for row in rows), sum(int(row[10]) for row in rows)

    def unaccounted(self):
        """Once traffic has paused: frames that are neither delivered nor in today's counters."""

        def still():
            before = self._on_the_wires()
            time.sleep(0.05)
            status = self.status()
            quiet = status["state"] == "up" and not status["in_flight"]
            return quiet and before == self._on_the_wires() and (before, status)

        (came, left), status = until(still, 180)
        return came + status["packets_made"] - left - sum(status["dropped"].values())

    def forgotten_with(self, name):
        """The counts that start afresh with this program."""
        status = self.status()
        dropped, made = status["dropped"], status["packets_made"]
        in_switch = sum(dropped[each] for each in SWITCH_DROPS)
        in_front = sum(dropped.values()) - in_switch - dropped["switch_down"] - made
        return in_switch if name == "switch" else in_front


def schedule(dice):
    """Yields faults until both the time and the count are reached."""
    began, count = time.monotonic(), 0
    while True:
        for how, name in dice.sample(FAULTS, len(FAULTS)):
            share = (time.monotonic() - began) / (60 * MINUTES) if MINUTES else 0
            if MINUTES and share >= 1 and count >= 10 * MINUTES:
                return
            if not (0.25 < share < 0.75 and name in SPARED and how != "stop"):
                count += 1
                yield how, name, share
        if not MINUTES:
            return


def stored_notes(server):
    lines = server.request("GET", "/api/v1/alerts/export?sid=1").data.splitlines()
    return Counter(base64.b64decode(json.loads(line)["payload"]) for line in lines)


@pytest.mark.timeout(900 + 120 * MINUTES)
def test_soak(tmp_path, own_state):
    steps = [{"firewall": {}}, inspect_step(tmp_path, NOTE % 1, workers=2)]
    steps[1]["inspect"]["rules"].append("starter")
    (folder := tmp_path / "chains").mkdir()
    chain = {"name": "soak", "ports": PORTS, "max_flows": 65536, "steps": steps}
    (path := folder / "soak.yaml").write_text(json.dumps(chain))
    dice, faults, losses, memory = random.Random(SEED), Counter(), [0], {}
    with served(own_state, "--chains", folder) as server, web_server(server.network) as seen:
        for end in (server.network.client, server.network.server):  # a frame counts as one
            commands.run(
                *server.network.within(end, "ethtool", "-K", "wire", "tx", "off", "gso", "off")
            )
        site, traffic = Site(server, path, dice), Traffic(server.network)
        until(lambda: site.status()["state"] == "up")
        account = site.unaccounted()
        work = [
            *((traffic.one_long_connection, f"long{n}") for n in range(3)),
            *((traffic.connections_that_end_in_a_marked_request, f"marked{n}") for n in range(2)),
            (traffic.noted_datagrams, "notes"),
        ]
        with ThreadPoolExecutor(len(work)) as pool:
            threads = [pool.submit(*each) for each in work]

            def all_go_on():
                before = traffic.counts.copy()
                names = [name for _, name in work if not name.startswith("marked")]
                until(
                    lambda: (
                        any(each.done() and each.result() for each in threads)
                        or all(traffic.counts[name] > before[name] for name in names)
                    ),
                    200,
                )

            try:
                all_go_on()
                for how, name, share in schedule(dice):
                    time.sleep(dice.uniform(0, 1 if MINUTES else 0.2))
                    forgets = name in ("front", "switch") and how != "stop"
                    account += site.forgotten_with(name) if forgets else 0
                    site.inject(how, name)
                    all_go_on()
                    traffic.flowing.clear()
                    lost = site.unaccounted() - account
                    traffic.flowing.set()
                    print(f"{share:4.0%} {how} {name}: {lost} unaccounted")
                    assert abs(lost) <= (IN_FLIGHT_MAX if forgets else 0), (how, name)
                    assert MARKED not in seen, (how, name)
                    account += lost
                    losses.append(lost)
                    faults[how] += 1
                    for each in SPARED if 0.35 < share < 0.75 else ():
                        memory.setdefault(each, []).append(resident_mb(site.pid(each)))
            finally:
                traffic.done.set()
                traffic.flowing.set()
        for each in threads:
            each.result()
        until(lambda: stored_notes(server).keys() >= set(traffic.notes))
        notes = stored_notes(server)
        assert set(notes.values()) == {1} == set(Counter(traffic.notes).values())
        assert MARKED not in seen
        assert traffic.counts["marked0"] > 0
        assert site.status()["steps"][1]["uninspected"] == 0
    growth = {name: sizes[-1] - sizes[0] for name, sizes in memory.items()}
    print(f"{faults.total()} faults, {dict(faults)}; transfers {dict(traffic.counts)}")
    print(f"{len(notes)} alerts; at most {max(losses)} unaccounted; MB grown {growth}")
    assert all(each <= 16 for each in growth.values())
