"""The command that takes a connection out of a rolling capture."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

import click

from appliance.capture import folders
from appliance.capture.connection import Connection
from appliance.cli import render
from appliance.cli.common import PATH, json_option, name_argument, print_json, tandem
from appliance.core import paths
from appliance.core.errors import BadInputError, NotFoundError
from appliance.core.text import printable
from appliance.host import privileges


def _find(name: str | None, flow_id: int) -> Connection:
    if paths.captures_dir().exists():
        privileges.require_root("Reading a capture")
    names = [name] if name else folders.chains()
    if not names:
        raise NotFoundError(
            "no chain has a rolling capture", "Add `capture: {size_mb: 1000}` to a chain file"
        )
    every = [folders.find(each, flow_id) for each in names]
    holding = [each for each in every if each.parts]
    if len(holding) > 1:
        listed = ", ".join(each.chain for each in holding)
        raise BadInputError(f"several chains have a connection {flow_id}. Name one of {listed}")
    if not holding and len(every) > 1:
        raise NotFoundError(f"connection {flow_id} is in none of the captures: {', '.join(names)}")
    return Connection((holding or every)[0], folders.open_segment)


def _write(pieces: Iterator[bytes], path: Path) -> None:
    """Only its owner may read a new file, since it holds whatever the connection carried."""
    with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.writelines(pieces)


@tandem.command()
@click.argument("flow_id", type=click.IntRange(0, (1 << 64) - 1))
@name_argument
@click.option(
    "-o", "--output", type=PATH, help="By default CHAIN-FLOW_ID.pcapng. `-` is standard output."
)
@json_option
def pcap(flow_id: int, name: str | None, output: Path | None, as_json: bool) -> None:
    """Write a whole connection from the rolling capture, by the flow_id of its alert or record."""
    is_piped = output == Path("-")
    if is_piped and (as_json or sys.stdout.isatty()):
        raise BadInputError(
            "`-o -` writes the packets to standard output, so it needs a pipe and cannot be "
            "used with --json"
        )
    connection = _find(name, flow_id)
    pieces, summary = connection.pcapng(), connection.summary()
    output = output or Path(connection.file_name)
    if is_piped:
        sys.stdout.buffer.writelines(pieces)
    else:
        _write(pieces, output)
    if as_json:
        return print_json(summary)
    render.warnings(each.text for each in summary.omissions)
    if not is_piped:
        extent = "the whole connection" if summary.whole else "a part of the connection"
        size = f"{summary.packets:,} packets, {summary.bytes:,} bytes"
        render.out.print(printable(f"{output} has {extent}: {size}"))
