"""The commands that save and restore what users have stored."""

from pathlib import Path

import click

from appliance.cli import render
from appliance.cli.common import PATH, json_option, print_json, tandem
from appliance.cli.web import state_option


@tandem.command("backup")
@click.argument("file", type=PATH)
@click.option("--alerts", "with_alerts", is_flag=True, help="Save the alerts too.")
@state_option
@json_option
def save(file: Path, with_alerts: bool, as_json: bool) -> None:
    """Save the chains, rule sets, users and settings. The file holds secrets."""
    from appliance.service import backup  # here, so that other commands start sooner

    result = backup.save(file, with_alerts)
    if as_json:
        return print_json(result)
    render.warnings(result.warnings)
    render.out.print(f"Saved {len(result.files)} files.")


@tandem.command()
@click.argument("file", type=PATH)
@click.option(
    "--replace",
    is_flag=True,
    help="Replace this host's stored state, which is moved to before-restore-*.",
)
@state_option
@json_option
def restore(file: Path, replace: bool, as_json: bool) -> None:
    """Restore a backup. Stop all chains and `tandem serve` first."""
    from appliance.service import backup

    result = backup.restore(file, replace)
    if as_json:
        return print_json(result)
    render.out.print(f"Restored {len(result.files)} files. `tandem serve` starts the chains.")
    if result.set_aside:
        render.out.print(f"What was here before is in {result.set_aside}")
