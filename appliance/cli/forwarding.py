"""The commands for forwarding targets. They import late, so that other commands start sooner."""

import os
import sys
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any, get_args

import click
from pydantic import ValidationError

from appliance import accounts
from appliance.cli import render
from appliance.cli.common import PATH, json_option, print_json, tandem
from appliance.cli.web import state_option
from appliance.core import text
from appliance.core.complaints import first_fault
from appliance.core.errors import BadInputError
from appliance.forwarding import to_file
from appliance.forwarding.model import ALL, PEM_MAX, Protocol, Target, TargetState
from appliance.host import privileges, web_user


@tandem.group()
def forward() -> None:
    """Forward alerts and records to syslog collectors and files."""


def _enter() -> None:
    from appliance.forwarding import first_release, targets

    privileges.require_root("Forwarding")
    to_file.prepare()
    web_user.enter(to_file.folder())
    first_release.adopt()
    targets.place_restored()


def _audit(action: str) -> None:
    accounts.record(os.environ.get("SUDO_USER", "root"), "console", f"tandem forward {action}", 200)


def _pem(path: Path | None) -> str:
    try:
        return text.read(path, PEM_MAX) if path else ""
    except ValueError as error:
        raise BadInputError(f"{path}: {error}") from None


def _time(moment: float | None) -> str:
    return f"{datetime.fromtimestamp(moment):%Y-%m-%d %H:%M:%S}" if moment else "never"


def _lines(target: TargetState) -> Iterator[str]:
    health = "is failing" if target.failing_since else "works" if target.last_success else "is new"
    yield f"{target.name} {health}: {target.settings.protocol} to {target.destination}"
    yield f"  kinds         {', '.join(target.settings.kinds)}"
    yield (
        f"  records       {target.sent:,} sent, {target.behind:,} behind, {target.lost:,} lost, "
        f"{target.shortened:,} shortened"
    )
    yield f"  last success  {_time(target.last_success)}"
    if target.last_error:
        yield f"  last error    {_time(target.last_error_time)}: {target.last_error}"


@forward.command("list")
@state_option
@json_option
def list_targets(as_json: bool) -> None:
    """Show each target, and how it is doing."""
    from appliance.forwarding import targets

    _enter()
    found = targets.states()
    if as_json:
        return print_json({"targets": found})
    lines = "\n".join(line for each in found for line in _lines(each))
    render.out.print(text.printable(lines) or "No targets. Add one with `tandem forward set`.")


@forward.command("set")
@click.argument("name")
@click.argument("protocol", type=click.Choice(get_args(Protocol)))
@click.argument("host", default="")
@click.option("--port", type=int, help="The collector's port. By default 514, or 6514 for tls.")
@click.option("--kinds", default=ALL, show_default=True, help="What to send, like alert,drop,dns.")
@click.option("--message-bytes", type=int, help="Longer syslog messages are shortened. [8000]")
@click.option("--server-name", help="The name in the collector's certificate, if not HOST.")
@click.option("--ca", type=PATH, help="Trust this CA, and not the system's.")
@click.option("--cert", type=PATH, help="A client certificate.")
@click.option("--key", type=PATH, help="Its key. Leave it out to keep the stored one.")
@click.option("--file-mb", type=int, help="A file is rotated at this size. [64]")
@state_option
def set_target(
    name: str, kinds: str, ca: Path | None, cert: Path | None, key: Path | None, **rest: Any
) -> None:
    """Add a target, or replace its settings. Records that are waiting are still sent."""
    from appliance.forwarding import targets

    given = {option: value for option, value in rest.items() if value is not None}
    try:
        chosen = [each.strip() for each in kinds.split(",")]
        settings = Target(kinds=chosen, ca=_pem(ca), client_certificate=_pem(cert), **given)
    except ValidationError as error:
        field, cause = first_fault(error)
        raise BadInputError(f"{field}: {cause}" if field else cause) from None
    secret = _pem(key)
    _enter()
    saved = targets.save(name, settings, secret)
    _audit(f"set {name} {settings.protocol} {saved.destination}")
    render.out.print(
        f"{name} sends to {saved.destination}. Try it with `tandem forward test {name}`."
    )


@forward.command()
@click.argument("name")
@state_option
def remove(name: str) -> None:
    """Remove a target. Its files stay."""
    from appliance.forwarding import targets

    _enter()
    targets.remove(name)
    _audit(f"remove {name}")


@forward.command()
@click.argument("name")
@state_option
@json_option
def test(name: str, as_json: bool) -> None:
    """Send a test record to a target, and report the result."""
    from appliance.forwarding import targets

    _enter()
    trial = targets.test(name)
    if as_json:
        print_json(trial)
    elif trial.ok:
        render.out.print(f"It works: {trial.message}.")
    else:
        render.complain("error", trial.message)
    if not trial.ok:
        sys.exit(1)
