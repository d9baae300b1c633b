"""The CLI's output for people. Text from rules and packets is never read as markup."""

import socket
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.text import Text

from appliance.chain.replies import Account, EventLog
from appliance.chain.steps.status import Worker, counts
from appliance.core.text import printable
from appliance.images.manifest import Manifest
from appliance.runtime.status import CaptureStatus, ChainStatus, Flow
from appliance.service.doctor import Finding
from appliance.service.results import MemberChange

if TYPE_CHECKING:  # other commands start sooner without it
    from appliance.bench.results import Benchmark

out = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
err = Console(markup=False, emoji=False, highlight=False, soft_wrap=True, stderr=True)

_STYLES = {"ok": "green", "up": "green", "warning": "yellow", "degraded": "red", "failed": "red"}
_ACCELERATORS = {"none": "no accelerator needed", "kvm": "on KVM", "tcg": "emulated (TCG)"}
_TRAFFIC = {
    "passes": "still passes",
    "partial": "passes only in part",
    "unknown": "may not pass",
    "stopped": "cannot pass",
}
_PATHS = {"engine": "engine", "front": "front end", "switch": "switch", "kernel": "kernel"}
_PROTOCOLS = {socket.IPPROTO_ICMP: "ICMP", 6: "TCP", 17: "UDP", socket.IPPROTO_ICMPV6: "ICMPv6"}


def complain(label: str, message: object) -> None:
    style = "yellow" if label == "warning" else "red"
    err.print(Text.assemble((f"{label}: ", style), printable(message)))


def warnings(messages: Iterable[str]) -> None:
    for message in messages:
        complain("warning", message)


def _share(part: int, whole: int) -> str:
    """Only none is 0%, and only all is 100%."""
    percent = 100 * part / whole
    if 0 < percent < 0.1:
        return "under 0.1%"
    return "over 99.9%" if 99.9 < percent < 100 else f"{round(percent, 1):g}%"


def _paths(counters: Account) -> None:
    by_name = counters.paths.by_name() if counters.paths else {}
    if total := sum(each.bytes for each in by_name.values()):
        shares = (
            f"{_share(each.bytes, total)} {_PATHS[name]}"
            for name, each in by_name.items()
            if each.bytes
        )
        out.print(f"  paths     {', '.join(shares)}, of {total:,} bytes")
    if (offload := counters.offload) and (offload.started or offload.refused):
        others = {"taken back": offload.taken_back, "refused": offload.refused}
        out.print(
            f"  offloaded {offload.flows:,} flows of {offload.max:,}, {offload.started:,} in all"
            + (f"; {counts(others)}" if any(others.values()) else "")
        )


def _path(counters: Account) -> None:
    if counters.path:
        out.print(f"  path      {counters.path}")


def _shards(counters: Account) -> None:
    total = sum(each.packets for each in counters.shards)
    if len(counters.shards) > 1 and total:
        shares = ", ".join(_share(each.packets, total) for each in counters.shards)
        out.print(f"  shards    {shares} of the packets")


def _event_log(log: EventLog | None) -> None:
    if log is None:
        text = "none, since the front end is of an earlier release"
    elif not log.drop_rate:
        text = "off"
    else:
        text = f"{log.records:,} records"
        if log.drops_left_out:
            text += f"; {log.drops_left_out:,} drops past the rate were only counted"
    out.print(f"  drop log  {text}")


def account(counters: Account) -> None:
    out.print(
        f"  packets   {counters.packets_in:,} in, {counters.packets_made:,} made, "
        f"{counters.packets_out:,} out"
    )
    out.print(f"  dropped   {counts(counters.dropped)}")
    if isinstance(counters, ChainStatus):
        _event_log(counters.event_log)
    table = counters.flows
    pressure = {"evicted": table.evicted, "refused": table.refused}
    out.print(
        f"  flows     {table.active:,} active of {table.max:,}, {table.created:,} in all"
        + (f"; {counts(pressure)}" if any(pressure.values()) else "")
    )
    _paths(counters)
    _path(counters)
    _shards(counters)
    if unsaved := table.given().get("journal_refused"):
        out.print(
            printable(
                f"  warning   the crash journal had no room {unsaved} times, so some flows or "
                "blocks would not outlast a crash of the front end. Free space in the run folder"
            ),
            style="yellow",
        )
    if blocked := counters.addresses_blocked:
        out.print(f"  blocked   {blocked:,} addresses; `tandem blocks` lists them")
    for number, step in enumerate(counters.steps, 1):
        line = step.line().replace("\n", f"\n{'':14}")
        out.print(printable(f"  step {number}    {line}"))
        for label, text in step.details():
            out.print(printable(f"  {label:<10}{text}"))


def _loaded_rules(workers: list[Worker]) -> None:
    for worker in workers:
        if rules := worker.rules:
            sets = "".join(f", {name} version {number}" for name, number in rules.sets.items())
            state = "; reloading" if rules.reloading else ""
            out.print(f"  rules     {worker.name} runs {rules.digest}{sets}{state}")


def _capture(capture: CaptureStatus) -> None:
    line = f"{capture.packets:,} packets, {capture.missed:,} missed"
    if capture.connections_cut:
        line += f", {capture.connections_cut:,} connections cut"
    if capture.disk_bytes is not None:
        line += f"; {capture.disk_bytes >> 20:,} MB of {capture.size_mb:,}"
    if capture.since:
        line += f", back to {datetime.fromtimestamp(capture.since).astimezone():%Y-%m-%d %H:%M:%S}"
    out.print(f"  capture   {line}")


def _load(chain: ChainStatus) -> None:
    """The busiest poller of each stage."""
    busiest: dict[str, int] = {}
    for each in chain.pollers:
        stage = f"step {each.step}" if each.step else _PATHS[each.stage]
        busiest[stage] = max(busiest.get(stage, 0), each.busy_percent)
    if busiest:
        out.print(f"  busy      {', '.join(f'{name} {n}%' for name, n in busiest.items())}")
    if chain.bottleneck:
        out.print(f"  bottleneck {printable(chain.bottleneck)}", style="yellow")


def status(chain: ChainStatus) -> None:
    named = [f"{port} ({side})" for side, port in chain.ports.items()]
    ports = " and ".join(filter(None, (", ".join(named[:-1]), *named[-1:])))
    runtime = f"{chain.runtime} runtime, {_ACCELERATORS[chain.accelerator]}"
    where = "on" if "span" in chain.ports else "between"
    pages = "with" if chain.hugepages else "without"
    latency = ", low latency" if chain.latency == "low" else ""
    out.print(
        Text.assemble(
            (chain.name, "bold"),
            " is ",
            (chain.state, _STYLES.get(chain.state, "")),
            printable(f" {where} {ports}; {runtime}, {pages} hugepages{latency}"),
        )
    )
    if chain.state == "degraded":
        out.print(f"  traffic   {_TRAFFIC[chain.traffic]}")
    for cause in chain.causes:
        out.print(f"  problem   {printable(cause)}", style="red")
    if chain.port_states:
        states = (f"{each.port} {each.state.replace('_', ' ')}" for each in chain.port_states)
        out.print(printable(f"  ports     {', '.join(states)}"))
    of_ports = [each for port in chain.port_states for each in port.warnings]
    for warning in of_ports + chain.warnings:
        out.print(f"  warning   {printable(warning)}", style="yellow")
    _load(chain)
    if restarts := {each.name: each.restarts for each in chain.processes if each.restarts}:
        out.print(f"  restarts  {counts(restarts)}")
    for change in chain.unapplied:
        out.print(f"  unapplied {printable(change)}", style="yellow")
    if chain.has_counters:
        account(chain)
        _loaded_rules(chain.workers())
    if chain.capture:
        _capture(chain.capture)
    _copies(chain)


def _copies(chain: ChainStatus) -> None:
    if chain.copy_links:
        links = ", ".join(f"{each.member} {each.state}" for each in chain.copy_links)
        out.print(printable(f"  peers     {links}"))
    if copies := chain.copies:
        counts = f"{copies.held:,} held, {copies.picked_up:,} picked up, {copies.lost:,} lost"
        out.print(f"  copies    {counts}")


def _endpoint(record: dict[str, Any], end: str) -> str:
    """Of an alert or a flow, by EVE's keys."""
    address, port = record.get(f"{end}_ip", "?"), record.get(f"{end}_port")
    if port is None:
        return str(address)
    return f"[{address}]:{port}" if ":" in address else f"{address}:{port}"


def alert(record: dict[str, Any]) -> None:
    rule = record["alert"]
    where = "  ".join(str(record[key]) for key in ("member", "chain") if key in record)
    out.print(
        Text.assemble(
            printable(f"{record['timestamp'][:19].replace('T', ' ')}  {where}  "),
            (rule["action"], "red" if rule["action"] == "blocked" else "yellow"),
            printable(
                f"  {rule['signature_id']}  {rule['signature']}  {record.get('proto', '')} "
                f"{_endpoint(record, 'src')} > {_endpoint(record, 'dest')}"
                + (f"  [{record['flow_id']}]" if "flow_id" in record else "")
            ),
        )
    )


def _notes(flow: Flow) -> str:
    notes = [f"marked {name}" for name in flow.marks]
    if flow.translated:
        ends = flow.translated.given()
        notes.append(f"as {_endpoint(ends, 'src')} > {_endpoint(ends, 'dest')}")
    return ", ".join(notes) or "-"


def flows(found: list[Flow]) -> None:
    rows = [
        (
            "CHAIN",
            "PROTO",
            "FROM",
            "TO",
            "VLAN",
            "STATE",
            "VERDICT",
            "PATH",
            "PACKETS",
            "BYTES",
            "IDLE",
            "FLOW_ID",
            "NOTES",
        )
    ]
    rows += [
        (
            flow.chain,
            _PROTOCOLS.get(flow.proto, str(flow.proto)),
            _endpoint(flow.given(), "src"),
            _endpoint(flow.given(), "dest"),
            ".".join(map(str, flow.vlan)) or "-",
            flow.state,
            flow.verdict or "-",
            flow.path or "-",
            f"{flow.packets:,}",
            f"{flow.bytes:,}",
            f"{flow.idle} s",
            str(flow.flow_id or "-"),
            _notes(flow),
        )
        for flow in found
    ]
    # Padded by hand, since a table would cut addresses to fit the terminal.
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        out.print(printable("  ".join(map(str.ljust, row, widths)).rstrip()))


def findings(found: list[Finding]) -> None:
    """Only the terminal wraps a line, so that a command in a cure can be copied whole."""
    for each in found:
        status = (f"{each.status:<9}", _STYLES.get(each.status, ""))
        out.print(
            Text.assemble(status, f"{each.check:<11}", printable(each.detail)), soft_wrap=True
        )
        if each.cure:
            out.print(Text(" " * 20 + printable(each.cure), "bold"), soft_wrap=True)


def images(folder: Path, found: Manifest) -> None:
    out.print(printable(f"{folder}: Tandem {found.tandem}, Linux {found.kernel_version}"))
    for role, image in found.images.items():
        programs = "; ".join(program.description for program in image.programs.values())
        out.print(printable(f"  {role:<6}{image.disk.bytes / 1e6:4.0f} MB  {programs}"))


def benchmark(result: "Benchmark") -> None:
    out.print(f"Medians of {result.rounds} rounds, and the ratio to the peer (lowest to highest):")
    for name, each in result.results.items():
        alone = "peer" if name.endswith(("_peer", "_af_packet")) else ""
        value, ratio = each.value.median, each.ratio
        beside = f"{ratio.median:.2f} ({ratio.min:.2f} to {ratio.max:.2f})" if ratio else alone
        out.print(f"{value:>12,.{0 if value >= 10 else 2}f}  {beside:<22}  {each.description}")
        if each.memory_mb is not None:
            out.print(f"{'':38}{each.memory_mb:,} MB; started in {each.start_seconds} s")
    if result.traffic == "generated":
        out.print("TANDEM_CORPUS is not set, so any mixed traffic and its rules were made up.")
    for name, reason in result.skipped.items():
        out.print(printable(f"Skipped {name}: {reason}"))


def members(changes: list[MemberChange] | None) -> None:
    """What a change has done on each member of a cluster."""
    words = {"none": "unchanged", "live": "changed without stopping", "restart": "restarted"}
    words |= {"start": "started", "stop": "stopped"}
    for each in changes or ():
        said = f"later, since {each.reason}" if each.reason else words.get(each.effect, each.effect)
        out.print(printable(f"  {each.member}: {said}"), soft_wrap=True)
