"""The CLI's output for people. Text from rules and packets is never read as markup."""

import socket
from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.text import Text

from appliance.chain.drop_reasons import REASONS, is_fault
from appliance.chain.replies import Account, EventLog
from appliance.chain.steps.status import counts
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
_RUNTIMES = {
    "none": "processes of this host",
    "kvm": "guest VMs on KVM",
    "tcg": "guest VMs, emulated without KVM",
}
"""By the chain's accelerator."""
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


def _plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _row(label: str, *lines: str, style: str = "") -> None:
    """A label, and under one another the lines that belong to it."""
    for line in lines:
        out.print(printable(f"  {label:<9} {line}"), style=style)
        label = ""


def _by_reason(dropped: dict[str, int]) -> Iterator[str]:
    for reason, count in sorted(dropped.items(), key=lambda each: -each[1]):
        meaning = f": {REASONS[reason].meaning}" if reason in REASONS else ""
        yield f"{count:,} {reason}{meaning}"


def _packets(counters: Account) -> None:
    occurred = {reason: count for reason, count in counters.dropped.items() if count}
    dropped = {reason: count for reason, count in occurred.items() if is_fault(reason)}
    ended = {reason: count for reason, count in occurred.items() if not is_fault(reason)}
    parts = [f"{counters.packets_in:,} received"]
    if counters.packets_made:
        parts.append(f"{counters.packets_made:,} made by the chain")
    parts += [f"{counters.packets_out:,} delivered", f"{sum(dropped.values()):,} dropped"]
    if ended:
        parts.append(f"{sum(ended.values()):,} ended here")
    _row("packets", ", ".join(parts))
    _row("dropped", *_by_reason(dropped))
    _row("ended", *_by_reason(ended))


def _flow_table(counters: Account) -> None:
    table = counters.flows
    pressure = {"evicted": table.evicted, "refused": table.refused}
    _row(
        "flows",
        f"{table.active:,} active (room for {table.max:,}), {table.created:,} since the start"
        + (f"; {counts(pressure)} for lack of room" if any(pressure.values()) else ""),
    )
    if unsaved := table.given().get("journal_refused"):
        _row(
            "warning",
            f"the crash journal had no room {unsaved} times, so some flows or blocks would not "
            "outlast a crash of the front end. Free space in the run folder",
            style="yellow",
        )


def _paths(counters: Account) -> None:
    by_name = counters.paths.by_name() if counters.paths else {}
    if total := sum(each.bytes for each in by_name.values()):
        shares = (
            f"{_share(each.bytes, total)} {_PATHS[name]}"
            for name, each in by_name.items()
            if each.bytes
        )
        _row("paths", f"{', '.join(shares)}, of {total:,} bytes")
    if (offload := counters.offload) and (offload.started or offload.refused):
        others = {"taken back": offload.taken_back, "refused": offload.refused}
        _row(
            "offloaded",
            f"{_plural(offload.flows, 'flow')} now (room for {offload.max:,}), "
            f"{offload.started:,} since the start"
            + (f"; {counts(others)}" if any(others.values()) else ""),
        )


def _shards(counters: Account) -> None:
    total = sum(each.packets for each in counters.shards)
    if len(counters.shards) > 1 and total:
        shares = ", ".join(_share(each.packets, total) for each in counters.shards)
        _row("shards", f"{shares} of the packets")


def _event_log(log: EventLog | None) -> None:
    if log is None:
        _row("drop log", "none, since the front end is of an earlier release")
    elif not log.drop_rate:
        _row("drop log", "off")
    elif log.records or log.drops_left_out:
        text = _plural(log.records, "record")
        if log.drops_left_out:
            text += f"; {log.drops_left_out:,} drops past the rate were only counted"
        _row("drop log", text)


def account(counters: Account) -> None:
    _packets(counters)
    if isinstance(counters, ChainStatus):
        _event_log(counters.event_log)
    _flow_table(counters)
    _paths(counters)
    if counters.path:
        _row("path", str(counters.path))
    _shards(counters)
    if blocked := counters.addresses_blocked:
        addresses = "1 address" if blocked == 1 else f"{blocked:,} addresses"
        _row("blocked", f"{addresses}; see `tandem blocks`")
    for number, step in enumerate(counters.steps, 1):
        details = (f"{label}: {text}" for label, text in step.details())
        _row(f"step {number}", *step.line().split("\n"), *details)


def _capture(capture: CaptureStatus) -> None:
    line = f"{capture.packets:,} packets, {capture.missed:,} missed"
    if capture.connections_cut:
        line += f", {capture.connections_cut:,} connections cut"
    if capture.disk_bytes is not None:
        line += f"; {capture.disk_bytes >> 20:,} MB of {capture.size_mb:,}"
    if capture.since:
        since = datetime.fromtimestamp(capture.since).astimezone()
        line += f", back to {since:%Y-%m-%d %H:%M:%S %Z}"
    _row("capture", line)


def _load(chain: ChainStatus) -> None:
    """The busiest poller of each stage."""
    busiest: dict[str, int] = {}
    for each in chain.pollers:
        stage = f"step {each.step}" if each.step else _PATHS[each.stage]
        busiest[stage] = max(busiest.get(stage, 0), each.busy_percent)
    if busiest:
        _row("busy", ", ".join(f"{name} {n}%" for name, n in busiest.items()))
    if chain.bottleneck:
        _row("bottleneck", str(chain.bottleneck), style="yellow")


def status(chain: ChainStatus) -> None:
    named = [f"{port} ({side})" for side, port in chain.ports.items()]
    ports = " and ".join(filter(None, (", ".join(named[:-1]), *named[-1:])))
    where = "on" if "span" in chain.ports else "between"
    out.print(
        Text.assemble(
            (chain.name, "bold"),
            " is ",
            (chain.state, _STYLES.get(chain.state, "")),
            printable(f" {where} {ports}"),
        )
    )
    if chain.state == "degraded":
        _row("traffic", _TRAFFIC[chain.traffic])
    for cause in chain.causes:
        _row("problem", str(cause), style="red")
    of_ports = [each for port in chain.port_states for each in port.warnings]
    for warning in of_ports + chain.warnings:
        _row("warning", warning, style="yellow")
    for change in chain.unapplied:
        _row("pending", f"not applied: {change}", style="yellow")
    if chain.port_states:
        states = (f"{each.port} {each.state.replace('_', ' ')}" for each in chain.port_states)
        _row("ports", ", ".join(states))
    pages = "with" if chain.hugepages else "without"
    latency = ", low latency" if chain.latency == "low" else ""
    _row("runtime", f"{_RUNTIMES[chain.accelerator]}, {pages} hugepages{latency}")
    _load(chain)
    if restarts := {each.name: each.restarts for each in chain.processes if each.restarts}:
        _row("restarts", counts(restarts))
    if chain.has_counters:
        account(chain)
    if chain.capture:
        _capture(chain.capture)
    _copies(chain)


def _copies(chain: ChainStatus) -> None:
    if chain.copy_links:
        _row("peers", ", ".join(f"{each.member} {each.state}" for each in chain.copy_links))
    if copies := chain.copies:
        _row(
            "copies", f"{copies.held:,} held, {copies.picked_up:,} picked up, {copies.lost:,} lost"
        )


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
