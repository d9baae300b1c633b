"""The commands that make a cluster, and change who is in it.

They import what they need when they run, so that other commands start sooner.
"""

import sys

import click

from appliance.cli import render
from appliance.cli.common import Duration, json_option, print_json, progress, tandem
from appliance.cluster import identity, members
from appliance.cluster.identity import DEFAULT_PORT, PORTS, Identity
from appliance.host import privileges

TOKEN_MINUTES, TOKEN_MINUTES_MAX = 60, 24 * 60

_name_option = click.option("--name", help="This member's name. The default is the host name.")
_port_option = click.option(
    "--port",
    type=click.IntRange(1024, 65536 - PORTS),
    default=DEFAULT_PORT,
    show_default=True,
    help=f"The first of the {PORTS} TCP ports that this member listens on.",
)


@tandem.group()
def cluster() -> None:
    """Run the same chains on several hosts."""


def _described(own: Identity) -> dict[str, object]:
    return own.model_dump(include={"name", "address", "port", "is_witness"})


def _invite(own: Identity, minutes: float, as_json: bool) -> None:
    from appliance.cluster import admission, invitations
    from appliance.cluster.store import Store

    admission.require_room(members.known())
    token, expires = invitations.make(own, Store(own), minutes)
    command = f"tandem cluster join {token.text()}"
    if as_json:
        invitation = {"token": token.text(), "command": command, "expires": round(expires)}
        return print_json(_described(own) | invitation)
    render.out.print(f"To add a host, run this on it as root within {minutes:g} minutes:\n")
    render.out.print(f"  {command}\n")
    render.out.print("The token is a secret, for one host. `tandem cluster invite` makes another.")


@cluster.command()
@_name_option
@click.option("--address", required=True, help="This host's IP address on the management network.")
@_port_option
@json_option
def create(name: str | None, address: str, port: int, as_json: bool) -> None:
    """Make a cluster with this host as its first member."""
    from appliance.daemon.member import lifecycle

    with progress():
        own = lifecycle.create(name, address, port)
    if not as_json:
        render.out.print(f"{own.name} is the first member of a new cluster.")
    _invite(own, TOKEN_MINUTES, as_json)


@cluster.command()
@click.option(
    "--minutes",
    type=Duration(0, TOKEN_MINUTES_MAX, min_open=True),
    default=TOKEN_MINUTES,
    show_default=True,
    help="How many minutes the token is valid for.",
)
@json_option
def invite(minutes: float, as_json: bool) -> None:
    """Print the command that lets one more host join."""
    privileges.require_root("Inviting a host")
    _invite(identity.required(), minutes, as_json)


@cluster.command()
@click.argument("token")
@_name_option
@click.option(
    "--address",
    help="This host's management address. The default is the one from which it reaches the "
    "inviting member.",
)
@_port_option
@click.option(
    "--witness", is_flag=True, help="Join only to vote, and run none of the cluster's chains."
)
@json_option
def join(
    token: str, name: str | None, address: str | None, port: int, witness: bool, as_json: bool
) -> None:
    """Join the cluster that gave this token. With `-`, read the token from standard input."""
    from appliance.daemon.member import lifecycle

    text = sys.stdin.readline(1024) if token == "-" else token
    with progress():
        own = lifecycle.join(text, name, address, port, witness)
    names = [each.name for each in members.known()]
    if as_json:
        return print_json(_described(own) | {"members": names})
    render.out.print(f"{own.name} has joined. The members are {', '.join(names)}.")


@cluster.command("status")
@json_option
def show(as_json: bool) -> None:
    """Show each member's health and chains, and whether changes can be made."""
    from appliance.cli import render_cluster
    from appliance.service import cluster_status

    found = cluster_status.after_any_election()
    print_json(found) if as_json else render_cluster.status(found)


@cluster.command()
@click.option("--force", is_flag=True, help="Leave even if the other members cannot be told.")
@json_option
def leave(force: bool, as_json: bool) -> None:
    """Take this host out of its cluster. It keeps its chains, and they stay up."""
    from appliance.daemon.member import lifecycle

    warnings = lifecycle.leave(force)
    if as_json:
        return print_json({"warnings": warnings})
    render.warnings(warnings)
    render.out.print("This host is no longer a member. Any chain that is up here stays up.")


@cluster.command()
@click.argument("name")
@click.option("--force", is_flag=True, help="Remove the member even if it still answers.")
@json_option
def remove(name: str, force: bool, as_json: bool) -> None:
    """Take a dead member out of the cluster, and refuse its certificate from now on."""
    from appliance.daemon.member import lifecycle

    lifecycle.remove(name, force)
    print_json({"removed": [name]}) if as_json else render.out.print(f"{name} has been removed.")


@cluster.command()
@click.option("--force", is_flag=True, help="Recover even if the cluster has a quorum.")
@json_option
def recover(force: bool, as_json: bool) -> None:
    """Make this host the only member, when most of the others are gone for good."""
    from appliance.daemon.member import lifecycle

    with progress():
        removed = lifecycle.recover(force)
    if as_json:
        return print_json({"removed": removed})
    render.out.print("This host is now the only member, and changes are possible again.")
    if removed:
        render.out.print(
            f"Removed: {', '.join(removed)}. To bring one back, run `tandem cluster leave --force` "
            "there, and `tandem cluster invite` here."
        )


@cluster.command()
def start() -> None:
    """Start this member's daemon and etcd, on a host where no controller does."""
    from appliance.daemon.member import lifecycle

    lifecycle.start()


@cluster.command()
def stop() -> None:
    """Stop this member's daemon and etcd. Traffic goes on. A controller starts them again."""
    from appliance.daemon.member import lifecycle

    lifecycle.stop()
