"""The commands for timed blocks, and for the authors of monitors."""

import click

from appliance.cli import render
from appliance.cli.common import json_option, name_argument, print_json, tandem
from appliance.host import native
from appliance.runtime import blocking


@tandem.command()
@click.argument("address")
@name_argument
@click.option(
    "--seconds", type=int, default=600, show_default=True, help="How many seconds the block lasts."
)
@json_option
def block(address: str, name: str | None, seconds: int, as_json: bool) -> None:
    """Drop all traffic of an address for a time, on the named chain or all."""
    result = blocking.block(name, address, seconds)
    if as_json:
        return print_json(result)
    chains = ", ".join(result.chains)
    render.out.print(f"{result.address} is blocked for {seconds:,} s on {chains}")


@tandem.command()
@click.argument("address")
@name_argument
@json_option
def unblock(address: str, name: str | None, as_json: bool) -> None:
    """End an address's block, on the named chain or all."""
    result = blocking.unblock(name, address)
    if as_json:
        return print_json(result)
    render.out.print(f"{result.address} is not blocked on {', '.join(result.chains)}")


@tandem.command()
@name_argument
@json_option
def blocks(name: str | None, as_json: bool) -> None:
    """List the addresses that are blocked."""
    found = list(blocking.blocks(name))
    if as_json:
        return print_json(found)
    lines = (f"{each.chain}  {each.address}  {each.seconds:,} s left" for each in found)
    render.out.print("\n".join(lines) or "No address is blocked.")


@tandem.command("monitor-flags")
def monitor_flags() -> None:
    """Print the compiler's flags for a monitor."""
    click.echo(f"-I{native.path('include')}")
