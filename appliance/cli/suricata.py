"""The commands that keep Suricata up to date."""

from dataclasses import asdict
from typing import Any

from appliance.cli import render
from appliance.cli.common import json_option, print_json, progress, tandem
from appliance.core.text import printable
from appliance.images.manifest import BUILD
from appliance.service import suricata_updates


def _say(line: str) -> None:
    render.out.print(printable(line))


def _show(state: dict[str, Any]) -> None:
    for key in ("current", "previous"):
        if build := state[key]:
            origin = "as it came with Tandem" if build["bundled"] else f"in {build['folder']}"
            _say(f"{key.capitalize()}: Suricata {build['version'] or '(missing)'}, {origin}")
    if state["set_aside"]:
        _say(
            f"A newer build was made for another Tandem, and is unused. {suricata_updates.UPDATE}."
        )
    if chains := ", ".join(state["chains_to_restart"]):
        _say(f"These chains keep another build until you take them down and up again: {chains}.")
    if state["images_to_build"]:
        _say(f"The guests' images hold another build. {BUILD}, and restart the chains in guests.")


@tandem.group()
def suricata() -> None:
    """The Suricata that chains run, which comes from Debian 13's backports."""


@suricata.command()
@json_option
def show(as_json: bool) -> None:
    """Say which build is in use, and what still runs another."""
    (print_json if as_json else _show)(suricata_updates.show())


@suricata.command()
@json_option
def update(as_json: bool) -> None:
    """Take up Debian's newer Suricata or libraries, once they have passed a check."""
    with progress() as report:
        changes = suricata_updates.update(report)
    state = suricata_updates.show()
    if as_json:
        return print_json(state | {"changes": list(map(asdict, changes))})
    _say(f"Updated: {', '.join(map(str, changes))}." if changes else "Debian has nothing newer.")
    _show(state)


@suricata.command()
@json_option
def rollback(as_json: bool) -> None:
    """Go back to the build that was in use before. A second rollback undoes the first."""
    suricata_updates.rollback()
    (print_json if as_json else _show)(suricata_updates.show())
