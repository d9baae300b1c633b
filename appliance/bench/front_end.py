"""Header checks, a firewall and flow IDs: our front end beside stock FastClick elements."""

import json
import random
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from appliance.bench import traffic
from appliance.bench.measure import Options, Report, interleave, optional
from appliance.bench.traffic import SIDES, Contender, Wires
from appliance.chain import plan
from appliance.chain.model import Chain
from appliance.functions.fronts import click_package
from appliance.host import native

FLOWS = 100_000
SECONDS = 2

_CLICK = """
check :: Classifier(12/0800, -);
FromDPDKDevice(0, PROMISC false) -> check -> Strip(14) -> CheckIPHeader(CHECKSUM true)
    -> CheckUDPHeader -> IPFilter({rules}, allow all) -> SetTimestamp -> AggregateIPFlows
    -> Unstrip(14) -> ToDPDKDevice(1, BLOCKING false);
check[1] -> Discard;
Script(print "forwarding");
"""


def _denials(count: int) -> list[tuple[str, str, str, int]]:
    """Protocol, source, destination and port. None stops the generator's packets."""
    dice = random.Random(count)

    def network(first: int) -> str:
        return f"{first}.{dice.randrange(256)}.{dice.randrange(256)}.0/24"

    return [
        (dice.choice(("tcp", "udp")), network(10), network(198), dice.randrange(10, 65536))
        for _ in range(count)
    ]


def steps(count: int) -> list[dict[str, object]]:
    rules = ["deny {} from {} to {} port {}".format(*each) for each in _denials(count)]
    return [{"firewall": {"rules": rules}}]


@contextmanager
def _alone(wires: Wires, count: int) -> Iterator[Contender]:
    """On the very ports that the peer has, so without a switch."""
    front = plan.live(Chain.model_validate({"name": "bench", "steps": steps(count)})).functions[0]
    control, path = wires.folder / "front.ctl", wires.folder / "front.json"
    config = front.config | {
        "ports": dict(zip(SIDES, wires.dpdk_devices(), strict=True)) | {"workers": "net_ring0"},
        "dpdk": [*wires.dpdk_arguments(front.memory_mb), "--vdev", "net_ring0"],
        "control": str(control),
    }
    path.write_text(json.dumps(config))
    command = [str(native.path("tandem-front")), str(path)]
    with traffic.daemon(wires, wires.network.middle, "front", command, control) as process:
        yield Contender(wires, [process])


@contextmanager
def _stock(wires: Wires, count: int, program: Path) -> Iterator[Contender]:
    rule = "deny src net {1} && dst net {2} && dst {0} port {3}"
    path = wires.folder / "stock.click"
    path.write_text(_CLICK.format(rules=", ".join(rule.format(*each) for each in _denials(count))))
    command = [str(program), "--dpdk", *wires.dpdk_arguments(512), "--", "--file", str(path)]
    with traffic.daemon(wires, wires.network.middle, "click", command, "forwarding") as click:
        yield Contender(wires, [click], spinning=click)


def run(count: int, options: Options, report: Report) -> None:
    with optional():
        program = click_package.find().program
    name = f"front_{count}_rules"
    rows = {
        name: ("Tandem's front end", partial(_alone, count=count)),
        f"{name}_peer": ("stock FastClick", partial(_stock, count=count, program=program)),
        f"{name}_switched": (
            "Tandem's front end and its switch",
            partial(traffic.chain, step={}, steps=steps(count)),
        ),
    }
    with ExitStack() as stack:
        sends = {}
        for row, (label, start) in rows.items():
            options.progress(f"Starting {label}", 0, None)
            contender = stack.enter_context(start(stack.enter_context(traffic.udp(on_dpdk=True))))
            contender.measure(FLOWS, FLOWS, traffic.WARM_UP_TRIES)
            rate = contender.measure(FLOWS, FLOWS).per_second
            amount = max(FLOWS, min(10 * options.packets, int(SECONDS * rate)))
            sends[row] = partial(contender.measure, amount, FLOWS)
        runs = interleave(f"{count:,} firewall rules", options, sends)
    for row, (label, _) in rows.items():
        beside = None if row.endswith("_peer") else runs[f"{name}_peer"]
        report.add_rate(row, f"{count:,} firewall rules: {label}", runs[row], beside)
