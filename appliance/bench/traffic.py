"""Sources of traffic, each with two ports between which a contender goes."""

import json
import os
import re
import signal
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from appliance.alerts import eve
from appliance.bench import lab
from appliance.bench.measure import Costs, Run, UnavailableError, require_programs
from appliance.chain import plan
from appliance.core.errors import TandemError
from appliance.host import commands, facts, native
from appliance.host.processes import Process
from appliance.runtime import dpdk
from appliance.service import chains

FLOWS_MAX = 100_000
START_SECONDS = 300
WARM_UP_TRIES = 5
SIDES = ("inside", "outside")

Steps = list[dict[str, Any]]

_TIED = ("setpriv", "--pdeathsig", "KILL")


class Outcome(BaseModel):
    """What came of one order to tandem-blast. See dataplane/bench/wire.h."""

    sent: int
    delivered: int
    seconds: float
    stalled: bool
    p50_ns: int
    p99_ns: int
    silence_ns: int
    unanswered_ns: int


def _no_generator(*_: int) -> Outcome:
    raise TypeError("these wires have no packet generator")


def _no_chain(*_: object) -> None:
    raise TypeError("this contender is not a chain")


@dataclass(frozen=True)
class Wires:
    folder: Path
    network: lab.Lab
    sockets: dict[str, Path]
    """The two vhost-user ports. Without them, the lab's inside and outside are the ports."""
    send: Callable[[int, int], tuple[int, float] | None]
    """Takes an amount and a number of flows. Returns what arrived and in how many seconds."""
    order: Callable[..., Outcome] = _no_generator
    """Gives tandem-blast a line of numbers, and returns its answer."""
    cut_short: Callable[[], object] = _no_generator
    """Ends an order that has a rate, from another thread."""

    def dpdk_devices(self) -> dict[str, str]:
        """The arguments of each port's DPDK device, by its name."""
        if self.sockets:
            return {f"net_vhost_{s}": f"iface={self.sockets[s]},client=1" for s in SIDES}
        return {f"net_af_packet_{side}": f"iface={side},framecnt=4096" for side in SIDES}

    def dpdk_arguments(self, size_mb: int) -> list[str]:
        devices = [("--vdev", f"{name},{more}") for name, more in self.dpdk_devices().items()]
        arguments = dpdk.function_arguments(dpdk.Memory(0), size_mb, {})
        return [*arguments, *(word for device in devices for word in device)]


@dataclass(frozen=True)
class Contender:
    wires: Wires
    processes: list[Process]
    spinning: Process | None = None
    """One that never sleeps, and so is held while others are measured."""
    start_seconds: float = 0
    finish: Callable[[], Counter[int]] = Counter
    """Stops it, and counts its alerts by rule."""
    name: str = ""
    """Of its chain."""
    reload: Callable[[Steps], None] = _no_chain
    """Gives that other steps, as an operator would."""
    command: Callable[..., None] = _no_chain
    """Runs `tandem` with these arguments, and that chain's stored data."""

    def costs(self) -> Costs:
        """Memory that processes share is split between them."""
        maps = (Path(f"/proc/{p.pid}/smaps_rollup") for p in self.processes if p.alive())
        text = "".join(each.read_text() for each in maps)
        sizes_kb = re.findall(r"^(?:Pss|Private_Hugetlb): +(\d+)", text, re.M)
        return Costs(sum(map(int, sizes_kb)) >> 10, round(self.start_seconds, 1))

    def measure(self, amount: int, flows: int, tries: int = 1) -> Run:
        """More tries are for warming up, while a port may still be connecting."""
        for _ in range(tries):
            before = {each.name: each.cpu_seconds() for each in self.processes}
            if self.spinning:
                self.spinning.send(signal.SIGCONT)
            arrived = self.wires.send(amount, flows)
            if self.spinning:
                self.spinning.send(signal.SIGSTOP)
            if arrived:
                used = {
                    each.name: each.cpu_seconds() - before[each.name] for each in self.processes
                }
                return Run(*arrived, used)
        names = ", ".join(each.name for each in self.processes)
        raise TandemError(f"traffic was lost in {names}, so the run is void. Try a quiet machine")


@contextmanager
def place(addressed: bool) -> Iterator[tuple[Path, lab.Lab]]:
    with (
        tempfile.TemporaryDirectory(prefix="tandem-", dir="/run") as folder,
        lab.network(addressed) as network,
    ):
        yield Path(folder), network


@contextmanager
def _child(command: list[str], **settings: Any) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen([*_TIED, *command], text=True, **settings) as child:
        try:
            yield child
        finally:
            child.kill()


@contextmanager
def daemon(
    wires: Wires, namespace: str, name: str, command: list[str], ready: str | Path
) -> Iterator[Process]:
    """A program that runs in one of the lab's namespaces, once it has said or made `ready`."""
    log = wires.folder / f"{name}.log"
    environment = {"PATH": os.environ["PATH"], "RUNTIME_DIRECTORY": str(wires.folder)}
    with (
        log.open("w") as output,
        _child(
            wires.network.within(namespace, *command), env=environment, stdout=output, stderr=output
        ) as child,
    ):
        deadline = time.monotonic() + START_SECONDS
        while True:
            said = log.read_text(errors="replace")
            if ready.exists() if isinstance(ready, Path) else ready in said:
                break
            if child.poll() is not None or time.monotonic() > deadline:
                raise UnavailableError(f"{name} did not start: {' '.join(said.split())[-300:]}")
            time.sleep(0.05)
        yield Process.of(name, child.pid)


def tally(records: Iterable[eve.Alert]) -> Counter[int]:
    return Counter(each["alert"]["signature_id"] for each in records)


@contextmanager
def chain(
    wires: Wires, step: dict[str, Any], shared_state: Path | None = None, **settings: Any
) -> Iterator[Contender]:
    """Tandem with one ips step, by default without rules. Its alerts stay out of the host's.
    Chains with one `shared_state` folder compile their rules only once."""
    name = f"bench-{os.urandom(3).hex()}"
    ports = {side: f"vhost-user:{wires.sockets[side]}" if wires.sockets else side for side in SIDES}
    steps = [{"inspect": {"mode": "ips", "rules": []} | step}]
    path = wires.folder / "chain.json"
    document = {"name": name, "ports": ports, "steps": steps} | settings
    path.write_text(json.dumps(document))
    with tempfile.TemporaryDirectory(prefix="tandem-") as own_state:
        state = shared_state or own_state

        def command(*arguments: object) -> None:
            commands.run("env", f"TANDEM_STATE_DIR={state}", *wires.network.tandem(*arguments))

        def reload(steps: Steps) -> None:
            path.write_text(json.dumps(document | {"steps": steps}))
            command("reload", path)

        def finish() -> Counter[int]:
            chains.down(name)
            return tally(eve.every(Path(state, "alerts", name)))

        try:
            began = time.monotonic()
            command("up", path, "--runtime", "process")
            running = chains.running(name)[0].processes()
            seconds = time.monotonic() - began
            yield Contender(wires, running, None, seconds, finish, name, reload, command)
        finally:
            chains.down(name)


@contextmanager
def _generator(on_dpdk: bool, config: dict[str, Any]) -> Iterator[Wires]:
    with place(addressed=False) as (folder, network):
        sockets = {side: folder / f"{side}.sock" for side in SIDES if on_dpdk}
        config = config | {"from": "wire", "to": "sink"}
        if on_dpdk:
            memory = dpdk.choose_memory([96], facts.free_hugepages())
            config["dpdk"] = dpdk.function_arguments(memory, 96, sockets)
            config |= {"from": plan.device("inside"), "to": plan.device("outside")}
        else:  # both far ends go where the generator can see them
            move = ("link", "set", "wire", "down", "netns", network.client, "name", "sink")
            commands.run("ip", "-n", network.server, *move)
            commands.run("ip", "-n", network.client, "link", "set", "sink", "up")
        (folder / "blast.json").write_text(json.dumps(config))
        with _child(
            network.within(network.client, native.path("tandem-blast"), folder / "blast.json"),
            env=os.environ | {"RUNTIME_DIRECTORY": str(folder)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        ) as generator:

            def order(*numbers: int) -> Outcome:
                assert generator.stdin and generator.stdout
                with suppress(BrokenPipeError):  # then no answer comes
                    os.write(generator.stdin.fileno(), f"{' '.join(map(str, numbers))}\n".encode())
                if not (line := generator.stdout.readline()):
                    raise TandemError("the packet generator has died. `tandem doctor` may show why")
                return Outcome.model_validate_json(line)

            def send(amount: int, flows: int) -> tuple[int, float] | None:
                answer = order(amount, flows)
                return None if answer.stalled else (answer.delivered, answer.seconds)

            cut_short = partial(generator.send_signal, signal.SIGUSR1)
            yield Wires(folder, network, sockets, send, order, cut_short)


def udp(on_dpdk: bool, flows: int = FLOWS_MAX) -> AbstractContextManager[Wires]:
    """64-byte packets, counted in packets."""
    return _generator(on_dpdk, {"flows": flows})


def capture(on_dpdk: bool, path: Path, home_net: list[str]) -> AbstractContextManager[Wires]:
    """Sent in copies, each with new addresses, and counted in packets."""
    return _generator(on_dpdk, {"capture": str(path), "home_net": home_net})


@contextmanager
def tcp() -> Iterator[Wires]:
    """The kernel's own TCP in full-size frames, sent for so many seconds and counted in bytes."""
    require_programs("iperf3")
    with place(addressed=True) as (folder, network):
        for end in (network.client, network.server):  # or stock Snort would get frames of 64 KB
            commands.run(*network.within(end, "ethtool", "-K", "wire", "tx", "off", "gso", "off"))

        def send(seconds: int, flows: int) -> tuple[int, float] | None:
            serve = ["iperf3", "--server", "--one-off", "--forceflush", "--bind", lab.SERVER[4]]
            call = ["iperf3", "--json", "--connect-timeout", "3000", "--client", lab.SERVER[4]]
            with daemon(wires, network.server, "iperf3", serve, "listening"):
                command = network.within(network.client, *call, "-t", seconds, "-P", flows)
                result = subprocess.run(
                    ["timeout", str(seconds + 60), *command], capture_output=True
                )
            total = json.loads(result.stdout or "{}").get("end", {}).get("sum_received")
            return (total["bytes"], total["seconds"]) if total and total["bytes"] else None

        wires = Wires(folder, network, {}, send)
        yield wires
