"""The commands that are for one engine, and are named after it."""

from pathlib import Path

import click

from appliance.cli import render
from appliance.cli.common import PATH, json_option, print_json, progress, tandem
from appliance.core.text import printable
from appliance.functions.engines import UPDATERS
from appliance.functions.engines.snort import hooks
from appliance.images.manifest import BUILD
from appliance.service import engine_updates

SURICATA = "suricata"


def _say(line: str) -> None:
    render.out.print(printable(line))


def _show(state: engine_updates.Builds, as_json: bool) -> None:
    if as_json:
        return print_json(state)
    for label, build in (("Current", state.current), ("Previous", state.previous)):
        if build:
            origin = "as it came with Tandem" if build.bundled else f"in {build.folder}"
            _say(f"{label}: Suricata {build.version or '(missing)'}, {origin}")
    if state.set_aside:
        cure = UPDATERS[SURICATA].UPDATE
        _say(f"A newer build was made for another release of Tandem, and is unused. {cure}.")
    if chains := ", ".join(state.chains_to_restart):
        _say(f"These chains keep another build until you take them down and up again: {chains}.")
    if state.images_to_build:
        _say(f"The guests' images hold another build. {BUILD}, and restart the chains in guests.")


@tandem.group()
def suricata() -> None:
    """The Suricata that chains run, which comes from Debian 13's backports."""


@suricata.command()
@json_option
def show(as_json: bool) -> None:
    """Show which build is in use, and which chains still use another."""
    _show(engine_updates.show(SURICATA), as_json)


@suricata.command()
@json_option
def update(as_json: bool) -> None:
    """Fetch Debian's newer Suricata or libraries, test them, and switch to them."""
    with progress() as report:
        state = engine_updates.update(SURICATA, report)
    if not as_json:
        changes = ", ".join(map(str, state.changes))
        _say(f"Updated: {changes}." if changes else "Debian has nothing newer.")
    _show(state, as_json)


@suricata.command()
@json_option
def rollback(as_json: bool) -> None:
    """Go back to the build that was in use before. A second rollback undoes the first."""
    _show(engine_updates.rollback(SURICATA), as_json)


@tandem.command("snort-hooks")
@click.argument("action", type=click.Choice(["add", "remove"]))
@click.argument("tree", type=PATH)
@json_option
def snort_hooks(action: str, tree: Path, as_json: bool) -> None:
    """Add Tandem's hooks to a Snort source tree, or take them out."""
    changed = (hooks.add if action == "add" else hooks.remove)(tree)
    if as_json:
        return print_json({"changed": list(map(str, changed))})
    done = f"{len(changed)} files changed. Now build and install Snort again."
    render.out.print(done if changed else "Nothing needed changing.")
