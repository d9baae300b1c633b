"""How long a flow stops when its worker dies or hangs."""

import signal
import threading
import time
from functools import partial

from appliance.bench import traffic
from appliance.bench.measure import Options, Report, interleave
from appliance.bench.traffic import Contender
from appliance.chain.plan import worker_name
from appliance.core.errors import TandemError
from appliance.service import chains, watching

RATE, SECONDS, FAULT_SECONDS = 2000, 3, 0.3
PATIENCE_SECONDS = 120

_CASES: dict[str, tuple[str, dict[str, object], signal.Signals]] = {
    "failover_killed": ("one of two workers is killed", {"workers": 2}, signal.SIGKILL),
    "failover_hung": ("one of two workers hangs", {"workers": 2}, signal.SIGSTOP),
    "failover_open": ("an open step's only worker hangs", {"on_failure": "open"}, signal.SIGSTOP),
}


def _outage_ms(chain: Contender, fault: signal.Signals) -> float:
    """The longest silence at the far port, in one steady flow."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while watching.status(chain.name)[0].state != "up":
        if time.monotonic() > deadline:
            raise TandemError("the worker did not come back")
        time.sleep(0.1)
    chain.measure(100, 1, traffic.WARM_UP_TRIES)
    name = worker_name(0, next(watching.flows(chain.name)).worker - 1)
    [worker] = chains.running(chain.name)[0].processes(name)
    threading.Timer(FAULT_SECONDS, worker.send, [fault]).start()
    answer = chain.wires.order(RATE * SECONDS, 1, RATE)
    worker.send(signal.SIGCONT)
    return answer.silence_ns / 1e6


def run(options: Options, report: Report) -> None:
    for name, (about, step, fault) in _CASES.items():
        with (
            traffic.udp(on_dpdk=True) as wires,
            traffic.chain(wires, step | {"rules": ["starter"]}) as chain,
        ):
            found = interleave(about, options, {name: partial(_outage_ms, chain, fault)})
        report.add(name, f"milliseconds without traffic when {about}", found[name])
