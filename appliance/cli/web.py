"""The commands for the web UI and its users."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import click

from appliance import accounts
from appliance.accounts import Role
from appliance.cli import render
from appliance.cli.common import PATH, json_option, print_json, tandem
from appliance.core import paths
from appliance.core.errors import BadInputError, TandemError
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


@contextmanager
def _audited(action: str) -> Iterator[None]:
    entry = (os.environ.get("SUDO_USER", "root"), "console", f"tandem users {action}")
    web_user.enter()
    try:
        yield
    except TandemError as error:
        accounts.record(*entry, 422, facts={"reason": str(error)})
        raise
    accounts.record(*entry, 200)


def _new_password() -> str:
    if sys.stdin.isatty():
        return str(click.prompt("Password", hide_input=True, confirmation_prompt=True))
    return sys.stdin.readline().rstrip("\r\n")


@users.command("list")
@state_option
@json_option
def list_users(as_json: bool) -> None:
    """List the users and their roles."""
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
    """Add a user. The password is asked for, or read from standard input."""
    password = _new_password()
    with _audited(f"add {name} --role {role}"):
        accounts.add(name, role, password)


@users.command("password")
@click.argument("name")
@state_option
def set_password(name: str) -> None:
    """Give a user a new password, and end their sessions."""
    password = _new_password()
    with _audited(f"password {name}"):
        accounts.set_password(name, password)


@users.command()
@click.argument("name")
@state_option
def remove(name: str) -> None:
    """Remove a user, with their sessions and tokens."""
    with _audited(f"remove {name}"):
        accounts.remove(name)


@users.command()
@click.argument("name", default="admin")
@state_option
def link(name: str) -> None:
    """Print an address that logs a user in, once, within an hour.

    For 15 minutes after that log-in, they can replace a forgotten password.
    """
    url = ""
    with suppress(FileNotFoundError):  # it has never been served
        url = (paths.state_dir() / "address").read_text()
    with _audited(f"link {name}"):
        if not accounts.users():
            accounts.add(name, "admin")
        secret = accounts.issue("link", name, accounts.LINK_SECONDS)
    click.echo(f"{url}/login#{secret}")


@users.command()
@click.argument("name")
@click.option("--role", type=ROLE, help="A lower one than the user's.")
@click.option("--label", default="from the console")
@state_option
def token(name: str, role: Role | None, label: str) -> None:
    """Print a new API token for a user."""
    with _audited(f"token {name}"):
        secret = accounts.issue("token", name, None, role, label)
    click.echo(secret)
