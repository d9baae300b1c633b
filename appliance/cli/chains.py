"""The commands that run and inspect chains."""

import json
import sys
from contextlib import suppress
from pathlib import Path

import click

from appliance.alerts import eve
from appliance.chain import chainfile
from appliance.cli import render
from appliance.cli.common import (
    PATH,
    chain_name,
    json_option,
    name_argument,
    print_json,
    progress,
    runtime_option,
    tandem,
    timeout_option,
)
from appliance.cluster import identity
from appliance.core.text import printable
from appliance.forwarding import health as forwarding_health
from appliance.functions import inspection
from appliance.functions.fronts import click_config
from appliance.service import chains, lost, member_alerts, replay, watching


@tandem.command()
@click.argument("chain", type=PATH)
@json_option
def check(chain: Path, as_json: bool) -> None:
    """Validate a chain file and its rules. Changes nothing."""
    with progress():
        inspection.check_options(file := chainfile.load(chain))
        result = chains.check(file, finds_holds=True, refuses_foreign=True)
    render.warnings(result.warnings)
    if as_json:
        return print_json(result.model_dump(mode="json"))
    rules = sum(step.rules.loaded for step in result.steps if step.rules)
    kinds = ", ".join(step.kind for step in result.steps)
    render.out.print(f"{result.name} is valid: {kinds}; {rules:,} IDS rules load")
    for number, step in enumerate(result.steps, 1):
        for line in step.holding_rules.lines() if step.holding_rules else ():
            render.out.print(printable(f"  step {number}: {line}"), soft_wrap=True)


@tandem.command()
@click.argument("chain", type=PATH)
@runtime_option
@json_option
def up(chain: Path, runtime: str | None, as_json: bool) -> None:
    """Start a chain. It keeps running after this command returns."""
    with progress() as show:
        show("Starting the chain and compiling its rules", 0, None)
        result = chains.up(chain, runtime)
    render.warnings(result.warnings)
    [now] = watching.status(result.name)
    if as_json:
        now.warnings = result.warnings + now.warnings
        return print_json(now)
    render.status(now)
    render.members(result.members)


@tandem.command()
@click.argument("chain", type=PATH)
@timeout_option
@json_option
def reload(chain: Path, timeout: float | None, as_json: bool) -> None:
    """Apply a chain file's steps and IDS rules to a chain that is up."""
    with progress() as show:
        show("Checking and compiling the rules", 0, None)
        file = chainfile.load(chain)
        result = chains.reload(file.chain.name, file, timeout)
    render.warnings(result.warnings)
    if as_json:
        return print_json(result.model_dump(mode="json"))
    rules = sum(step.loaded for step in result.steps)
    numbers = {"added": result.added, "changed": result.changed, "removed": result.removed}
    changes = "".join(
        f"; {how} {'step' if len(each) == 1 else 'steps'} {', '.join(map(str, each))}"
        for how, each in numbers.items()
        if each
    )
    render.out.print(f"{result.name} is reloaded, with {rules:,} IDS rules{changes}")
    render.members(result.members)


@tandem.command()
@name_argument
@click.option("--here", is_flag=True, help="In a cluster, stop the chain on this host only.")
@json_option
def down(name: str | None, here: bool, as_json: bool) -> None:
    """Stop the named chain, or all of them. Their alerts are kept.

    A named chain stays down until you start it. With no name, as for a shutdown, the controller
    brings its own chains back when it next starts. In a cluster, only a named chain stops on the
    other members too.
    """
    with progress():
        result = chains.down(name, only_here=here)
    render.warnings(result.warnings)
    if as_json:
        return print_json(result.model_dump())
    nothing = f"No chain named {name} is up." if name else "No chain is up."
    render.out.print("\n".join(f"{each} is down" for each in result.stopped) or nothing)
    render.members(result.members)


@tandem.command()
@click.argument("name", callback=chain_name)
def forget(name: str) -> None:
    """Delete the history of a chain that is not up. Its file and its alerts stay."""
    chains.forget(name)
    render.out.print(f"{name} is forgotten")


@tandem.command()
@name_argument
@click.option(
    "--check", is_flag=True, help="Exit with 1 if there is no chain, or if any chain is not up."
)
@json_option
def status(name: str | None, check: bool, as_json: bool) -> None:
    """Show the health and counters of the chains that are up."""
    found, warnings = watching.status(name), forwarding_health.warnings()
    if name is None:
        warnings += lost.of_chains_down([chain.name for chain in found])
    if as_json:
        print_json({"chains": found} | ({"warnings": warnings} if warnings else {}))
    else:
        for chain in found:
            render.status(chain)
        if not found:
            render.out.print("No chain is up. Start one with `tandem up CHAIN`.")
        for warning in warnings:
            render.out.print(printable(f"warning: {warning}"), style="yellow")
    if check and {chain.state for chain in found} != {"up"}:
        sys.exit(1)


@tandem.command()
@name_argument
@click.option(
    "--limit",
    "-n",
    type=click.IntRange(0),
    default=100,
    help="How many alerts to show, or 0 for all.",
)
@click.option("--follow", "-f", is_flag=True, help="Keep showing new alerts until Ctrl-C.")
@click.option("--member", help="Show only the alerts of this member of the cluster.")
@click.option(
    "--json",
    "as_json",
    is_flag=True,
    help="Print EVE JSON: an array, or one alert a line with --follow.",
)
def alerts(name: str | None, limit: int, follow: bool, member: str | None, as_json: bool) -> None:
    """Show the latest alerts, oldest first. In a cluster, those of all its members."""
    reader: eve.Reader | member_alerts.Logs
    if member is not None or identity.is_member():
        reader = member_alerts.Logs(name, member, lambda text: render.warnings([text]))
    else:
        reader = watching.alert_reader(name)
    latest = reader.latest(limit + 1 if limit else None)
    if limit and len(latest) > limit:
        latest = latest[1:]
        render.err.print(f"These are the latest {limit:,}. --limit 0 shows all.")
    if as_json and not follow:
        return print_json(latest)
    if not latest and not follow:
        render.out.print("No alerts.")
    with suppress(KeyboardInterrupt):
        for source in (latest, reader.follow() if follow else ()):
            for alert in source:
                click.echo(json.dumps(alert)) if as_json else render.alert(alert)


@tandem.command("replay")
@click.argument("chain", type=PATH)
@click.argument("capture", type=PATH)
@click.option("--out", type=PATH, required=True, help="The folder for the results.")
@runtime_option
@click.option(
    "--fix-checksums",
    is_flag=True,
    help="Repair the capture's bad checksums before the chain sees them.",
)
@json_option
def send_capture(
    chain: Path, capture: Path, out: Path, runtime: str | None, fix_checksums: bool, as_json: bool
) -> None:
    """Send a pcap or pcapng file through a private copy of a chain."""
    with progress() as show:
        summary = replay.run(chainfile.load(chain), capture, out, fix_checksums, show, runtime)
    render.warnings(summary.warnings)
    if as_json:
        return print_json(summary)
    render.out.print(f"{summary.chain} raised {summary.alerts:,} alerts")
    render.account(summary)
    render.out.print(printable(f"Results are in {out}: {', '.join(replay.OUTPUTS)}"))


@tandem.command("click")
@click.argument("chain", type=PATH)
def show_click(chain: Path) -> None:
    """Print the Click configuration that a chain compiles to."""
    click.echo(click_config.render(chainfile.load(chain)), nl=False)
