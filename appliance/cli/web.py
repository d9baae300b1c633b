"""The commands for the web UI and its users."""

import os
import sys
from contextlib import suppress
from pathlib import Path

import click

from appliance import accounts
from appliance.accounts import Role
from appliance.cli import render
from appliance.cli.common import PATH, json_option, print_json, tandem
from appliance.core import paths
from appliance.core.errors import BadInputError
from appliance.host import web_user

ROLE = click.Choice(accounts.ROLES)


def _use_state(_context: object, _parameter: object, folder: Path | None) -> None:
    if folder:
        os.environ["TANDEM_STATE_DIR"] = str(folder.absolute())


state_option = click.option(
    "--state",
    type=click.Path(path_type=Path, file_okay=False),
    callback=_use_state,
    expose_value=False,
    help="By default TANDEM_STATE_DIR, or /var/lib/tandem.",
)


@tandem.command()
@click.option("--listen", default="127.0.0.1:8080", show_default=True, metavar="HOST:PORT")
@state_option
@click.option("--chains", type=PATH, help="A folder of chain files to keep up as well.")
@click.option("--cert", type=PATH, help="For TLS. Off loopback, the default is a self-signed one.")
@click.option("--key", type=PATH)
def serve(listen: str, chains: Path | None, cert: Path | None, key: Path | None) -> None:
    """Run the controller and the web UI. Chains outlive it."""
    from appliance.daemon import serving  # here, so that other commands start sooner

    if bool(cert) != bool(key):
        raise BadInputError("--cert and --key go together")
    serving.serve(listen, chains, (cert, key) if cert and key else None)


@tandem.group()
def users() -> None:
    """The web UI's users."""


def _begin(action: str) -> None:
    author = os.environ.get("SUDO_USER", "root")
    web_user.enter()
    accounts.record(author, "console", f"tandem users {action}", 200)


def _new_password() -> str:
    if sys.stdin.isatty():
        return str(click.prompt("Password", hide_input=True, confirmation_prompt=True))
    return sys.stdin.readline().rstrip("\r\n")


@users.command("list")
@state_option
@json_option
def list_users(as_json: bool) -> None:
    """List them."""
    web_user.enter()
    found = accounts.users()
    if as_json:
        return print_json(found)
    render.out.print("\n".join(f"{each.role:<9}{each.name}" for each in found) or "No users.")


@users.command()
@click.argument("name")
@click.option("--role", type=ROLE, default="viewer", show_default=True)
@state_option
def add(name: str, role: Role) -> None:
    """Add one. The password is asked for, or read from standard input."""
    password = _new_password()
    _begin(f"add {name} --role {role}")
    accounts.add(name, role, password)


@users.command("password")
@click.argument("name")
@state_option
def set_password(name: str) -> None:
    """Give one a new password."""
    password = _new_password()
    _begin(f"password {name}")
    accounts.set_password(name, password)


@users.command()
@click.argument("name")
@state_option
def remove(name: str) -> None:
    """Remove one, with their tokens."""
    _begin(f"remove {name}")
    accounts.remove(name)


@users.command()
@click.argument("name", default="admin")
@state_option
def link(name: str) -> None:
    """Print an address that logs a user in, once, within an hour."""
    url = ""
    with suppress(FileNotFoundError):  # it has never been served
        url = (paths.state_dir() / "address").read_text()
    _begin(f"link {name}")
    if not accounts.users():
        accounts.add(name, "admin")
    click.echo(f"{url}/login#{accounts.issue('link', name, accounts.LINK_SECONDS)}")


@users.command()
@click.argument("name")
@click.option("--role", type=ROLE, help="A lower one than the user's.")
@click.option("--label", default="from the console")
@state_option
def token(name: str, role: Role | None, label: str) -> None:
    """Print a new API token for a user."""
    _begin(f"token {name}")
    click.echo(accounts.issue("token", name, None, role, label))
