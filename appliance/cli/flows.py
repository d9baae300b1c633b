"""The command that lists live flows."""

from itertools import islice
from typing import get_args

import click
from pydantic import ValidationError

from appliance.chain.flow_filter import FlowFilter, FlowPath, FlowState
from appliance.cli import render
from appliance.cli.common import json_option, name_argument, print_json, tandem
from appliance.core.complaints import first_fault
from appliance.core.errors import BadInputError
from appliance.service import live_flows


def _filter(options: dict[str, object]) -> FlowFilter:
    try:
        return FlowFilter.model_validate(options)
    except ValidationError as error:
        field, cause = first_fault(error)
        raise BadInputError(f"--{field.replace('_', '-')}: {cause}") from None


@tandem.command()
@name_argument
@click.option(
    "--address", help="A source or destination address or network, on either side of a NAT."
)
@click.option("--port", type=int, help="A source or destination port, on either side of a NAT.")
@click.option("--proto", help="A protocol's name, such as tcp, or a number.")
@click.option("--state", type=click.Choice(get_args(FlowState)))
@click.option("--path", type=click.Choice(get_args(FlowPath)))
@click.option("--flow-id", type=int, help="A connection's ID, as in alerts and other records.")
@click.option("--community-id", help="A connection's Community ID, on either side of a NAT.")
@click.option(
    "--limit",
    "-n",
    type=click.IntRange(0),
    default=1000,
    help="How many flows to show, or 0 for all.",
)
@json_option
def flows(name: str | None, limit: int, as_json: bool, **options: object) -> None:
    """List the flows that chains are tracking, or those that match all the options given."""
    wanted = _filter(options)
    source = live_flows.every(name, wanted)
    found = list(islice(source, limit or None))
    if next(source, None):
        render.err.print(f"These are the first {limit:,}. --limit 0 shows all.")
    if as_json:
        print_json(found)
    elif found:
        render.flows(found)
    else:
        render.out.print("No flow fits." if wanted.for_front() else "No flows.")
