"""The command that takes a member of a cluster out of the path, and brings it back."""

import click

from appliance.cli import render
from appliance.cli.common import Duration, json_option, print_json, progress, tandem
from appliance.core.errors import BadInputError
from appliance.service import drain as service
from appliance.sets.updating import fail_if

_STATES = {"in": "is in the path", "out": "is out of the path", "standby": "stands by"}


@tandem.command()
@click.option(
    "--undo", is_flag=True, help="End the drain, so that this host carries traffic again."
)
@click.option(
    "--force", is_flag=True, help="Drain even if no other member can take the traffic over."
)
@click.option(
    "--timeout", type=Duration(0.1, 86400), help="How many seconds to wait for the traffic to move."
)
@json_option
def drain(undo: bool, force: bool, timeout: float | None, as_json: bool) -> None:
    """Move this host's traffic to the other members of its cluster, as for an upgrade.

    It returns once the neighbours have stopped sending to this host. The host stays drained, also
    through a reboot, until `tandem drain --undo`. Meanwhile `down` and `up` act on it alone.
    """
    if undo and force:
        raise BadInputError("--undo needs no --force")
    with progress():
        result = service.undo(timeout) if undo else service.drain(force, timeout)
    render.warnings(result.warnings)
    problems = result.problems()
    if as_json:
        print_json(result)
    else:
        for chain in result.chains:
            render.out.print(f"{chain.name} {_STATES[chain.state]}")
        if result.is_drained:
            render.out.print(f"{result.member} is drained. `tandem drain --undo` brings it back")
        elif not problems:
            render.out.print(f"{result.member} is back")
    fail_if(problems)
