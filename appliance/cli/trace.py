"""`tandem trace`."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime

import click
from click.core import ParameterSource
from rich.text import Text

from appliance.chain import matching
from appliance.chain.trace_replies import PACKETS_MAX, SECONDS_MAX
from appliance.cli import render
from appliance.cli.common import chain_name, print_json, progress, tandem
from appliance.core.errors import BadInputError, TandemError
from appliance.core.models import to_json
from appliance.core.text import printable
from appliance.runtime.instance import running
from appliance.service.trace import live
from appliance.service.trace.results import (
    PATTERN_MAX,
    PAYLOAD_MAX,
    Description,
    TracedPacket,
    Wanted,
)

_FIRST_WORDS = ("inbound", "outbound", "vlan", "not", "from", "to", "port", "host")
_FOR_LIVE, _FOR_DESCRIBED = ("count", "timeout"), ("flags", "ttl", "payload", "engines")
_STYLES = {"dropped": "red", "forwarded": "green", "undecided": "yellow", "skipped": "dim"}


def _begins_pattern(word: str) -> bool:
    with suppress(ValueError):
        return bool(matching.parse_rule(f"allow {word}"))
    return word.lower() in _FIRST_WORDS or " " in word.strip()


def _split(words: tuple[str, ...]) -> tuple[str | None, str]:
    """The chain's name, if it is given, and the pattern."""
    names = {each.record.name for each in running()}
    is_named = bool(words) and (words[0] in names or not _begins_pattern(words[0]))
    if len(pattern := " ".join(words[is_named:])) > PATTERN_MAX:
        raise BadInputError(f"a pattern may have {PATTERN_MAX:,} characters")
    return chain_name(None, None, words[0]) if is_named else None, pattern


def _rows(packet: TracedPacket) -> Iterator[tuple[str, str, str]]:
    """Each has a label, a result and a text."""
    if packet.flow:
        names = {"flow_id": packet.flow_id, "community_id": packet.community_id}
        yield "flow", "", packet.flow.text
        yield "", "", ", ".join(f"{name} {value}" for name, value in names.items() if value)
    for each in packet.steps:
        took = each.microseconds or 0
        waited = f" ({took / 1000:,.1f} ms)" if took >= 1000 else ""
        yield f"{each.step} {each.kind}", each.result, each.text + waited
    yield "path", "", "front end" if packet.path == "front" else packet.path
    yield "end", packet.end.result, packet.end.text.removeprefix("dropped").lstrip(": ")
    for label, text in (("meaning", packet.end.meaning), ("cure", packet.end.cure)):
        yield label, "", text or ""


def _show(packet: TracedPacket) -> None:
    time = datetime.fromisoformat(packet.timestamp).strftime("%H:%M:%S.%f")
    title = "Described packet" if packet.described else f"Packet {packet.number} at {time}"
    render.out.print(Text.assemble((f"{title}: ", "bold"), printable(packet.text)))
    for label, result, text in _rows(packet):
        if result or text:
            start = (f"{result:<10} " if result else "", _STYLES.get(result, ""))
            line = Text.assemble(f"  {label:<12} ", start, printable(text.replace("\n", " ")))
            line.rstrip()
            render.out.print(line)


def _stop_on_interrupt() -> threading.Event:
    """So that Ctrl-C cuts no packet short, and those that have been chosen are still shown."""
    stop = threading.Event()

    def note(number: int, _frame: object) -> None:
        stop.set()
        signal.signal(number, signal.default_int_handler)

    signal.signal(signal.SIGINT, note)
    return stop


def _follow(name: str | None, wanted: Wanted, as_json: bool) -> None:
    stop = _stop_on_interrupt()
    trace, shown = live.start(name, wanted), 0
    try:
        render.err.print(
            f"Tracing {trace.chain}: up to {wanted.count} packets, for {wanted.seconds:,} s. "
            "Ctrl-C stops."
        )
        for page in live.follow(trace, wanted.seconds, stop.is_set):
            for packet in page.packets:
                if as_json:
                    click.echo(to_json(packet))
                else:
                    _show(packet)
                    render.out.print()
            shown += len(page.packets)
    except BaseException:  # as when the reader of a pipe has gone
        with suppress(TandemError):
            live.read(trace, PACKETS_MAX, stop=True)
        raise
    render.err.print(f"{page.text} Packets traced: {shown}.")
    if page.state == "gone":
        sys.exit(1)


def _refuse_given(options: tuple[str, ...], why: str) -> None:
    context = click.get_current_context()
    for option in options:
        if context.get_parameter_source(option) != ParameterSource.DEFAULT:
            raise BadInputError(f"--{option} {why}")


@tandem.command(short_help="Show what each step does to real packets, or to a described one.")
@click.argument("words", nargs=-1, metavar="[NAME] [PATTERN]...")
@click.option(
    "--count", "-n", type=click.IntRange(1, PACKETS_MAX), default=10, help="How many packets."
)
@click.option(
    "--timeout",
    type=click.IntRange(1, SECONDS_MAX),
    default=60,
    help="Stop after this many seconds.",
)
@click.option(
    "--describe",
    "-d",
    is_flag=True,
    help="Show what would happen to the packet that the pattern describes.",
)
@click.option(
    "--flags",
    help="The described packet's TCP flags, such as SA. By default S, or PA with a payload.",
)
@click.option("--ttl", type=click.IntRange(0, 255), default=64, help="The described packet's TTL.")
@click.option("--payload", default="", help=r"Its payload, with \r, \n and \xNN. Sets --engines.")
@click.option(
    "--engines", is_flag=True, help="Also get its verdict from a private copy of each engine."
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON: a line for each real packet.")
def trace(
    words: tuple[str, ...],
    count: int,
    timeout: int,
    describe: bool,
    flags: str | None,
    ttl: int,
    payload: str,
    engines: bool,
    as_json: bool,
) -> None:
    """Show what each step of a chain does to the next packets that match a pattern.

    The pattern is written as a step's `match`, and several are joined with `or`. With one chain up,
    its name may be left out.

    \b
      tandem trace edge tcp to any port 80
      tandem trace edge --describe tcp from 10.0.0.5 to 192.0.2.1 port 80
    """
    name, pattern = _split(words)
    if not describe:
        _refuse_given(_FOR_DESCRIBED, "is for a described packet. Add --describe")
        return _follow(name, Wanted(pattern=pattern, count=count, seconds=timeout), as_json)
    _refuse_given(_FOR_LIVE, "is for real packets. Leave it out, or leave out --describe")
    if len(payload) > 4 * PAYLOAD_MAX or len(flags or "") > 40:
        raise BadInputError(f"--payload may have {PAYLOAD_MAX:,} bytes, and --flags 40 letters")
    from appliance.service.trace import described  # other commands start sooner without it

    description = Description(packet=pattern, flags=flags, ttl=ttl, payload=payload)
    with progress() as show:
        packet = described.trace(name, description, show if engines or payload else None)
    if as_json:
        return print_json(packet)
    _show(packet)
    if any(each.result == "undecided" and each.notes.get("undecided") for each in packet.steps):
        render.err.print("No engine was asked. Add --engines or --payload to get their verdicts.")
