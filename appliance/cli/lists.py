"""The commands for stored lists."""

from pathlib import Path
from typing import Any, get_args

import click

from appliance.cli import render, render_lists, render_sets, sets
from appliance.cli.common import json_option, progress, tandem, timeout_option
from appliance.core.errors import BadInputError
from appliance.lists import browsing, store
from appliance.lists.kinds import Kind
from appliance.lists.recipe import Choices, ListAction, Part
from appliance.lists.results import ListChange
from appliance.service import lists as service
from appliance.service import rollout
from appliance.service.results import TriedListDifference

ACTION = click.Choice(get_args(ListAction), case_sensitive=False)

list_argument = click.argument("name", metavar="LIST")
entries_argument = click.argument("entries", nargs=-1, required=True)
kind_option = click.option(
    "--kind",
    type=click.Choice([each.value for each in Kind], case_sensitive=False),
    callback=lambda _context, _parameter, value: value and Kind(value),
    help="The kind of a new list. By default, it is detected from the content.",
)


def _changed(result: ListChange, as_json: bool) -> None:
    sets.show(result, as_json, render_lists.changed)


@tandem.group()
def lists() -> None:
    """Keep lists of addresses, domains, URLs, fingerprints, file hashes and ports."""


@lists.command("list")
@json_option
def list_lists(as_json: bool) -> None:
    """Show all stored lists."""
    sets.show(service.listing(), as_json, render_lists.listing)


@lists.command()
@list_argument
@click.option("--version", type=sets.VERSION)
@json_option
def show(name: str, version: int | None, as_json: bool) -> None:
    """Show a list's sources, your own entries, and the steps that use it."""
    sets.show(service.show(name, version), as_json, render_lists.shown)


@lists.command("import")
@list_argument
@click.argument("source")
@sets.label_option
@kind_option
@click.option("--column", help="The column to read: a heading, a JSON key, or a number from 1.")
@click.option(
    "--action", type=ACTION, help="What inspect steps do about a match. A new list has alert."
)
@sets.feed_options
@json_option
def import_source(name: str, source: str, as_json: bool, **given: Any) -> None:
    """Add a source to a list, and create the list if necessary.

    SOURCE is a file, folder, archive or URL. With -, a URL is read from standard input, which keeps
    its credentials out of `ps`.
    """
    choices = Choices(**{key: given.pop(key) for key in ("label", "kind", "column", "action")})
    if feed := sets.FeedOptions(**given).feed(source):
        result = service.add_feed(name, *feed, choices)
    else:
        result = service.add_file(name, Path(source), choices)
    _changed(result, as_json)


@lists.command()
@click.argument("name", metavar="[LIST]", required=False)
@sets.update_options
@json_option
def update(name: str | None, due: bool, force: bool, as_json: bool) -> None:
    """Read or download a list's sources again. Without LIST, update every list."""
    sets.check_due(due, name, force)
    names = [name] if name else sorted(store.latest())
    results = rollout.update_due_lists() if due else (service.update(n, force) for n in names)
    sets.report_updates(list(results), as_json, render_lists.changed)


@lists.command("set")
@list_argument
@click.argument("action", type=ACTION)
@json_option
def set_action(name: str, action: ListAction, as_json: bool) -> None:
    """Choose what inspect steps do about a match. With off, only your own rules use the list."""
    _changed(service.set_action(name, action), as_json)


@lists.command()
@list_argument
@entries_argument
@kind_option
@json_option
def add(name: str, entries: list[str], kind: Kind | None, as_json: bool) -> None:
    """Add entries of your own to a list, and create the list if necessary."""
    if name not in store.latest():
        return _changed(service.create(name, kind, "alert", entries), as_json)
    if kind not in (None, known := store.load(name).kind):
        raise BadInputError(f"{name} holds {known}. Leave --kind out, or use another list")
    _changed(service.add(name, "local", entries), as_json)


@lists.command()
@list_argument
@entries_argument
@json_option
def allow(name: str, entries: list[str], as_json: bool) -> None:
    """Keep entries off a list, whatever its sources say."""
    _changed(service.add(name, "allowed", entries), as_json)


@lists.command()
@list_argument
@click.argument("hosts", nargs=-1, required=True)
@json_option
def exempt(name: str, hosts: list[str], as_json: bool) -> None:
    """Do not apply a list to the traffic of some hosts or networks."""
    _changed(service.add(name, "exempt", hosts), as_json)


@lists.command()
@list_argument
@click.argument("part", type=click.Choice(["source", *get_args(Part)]))
@click.argument("which")
@json_option
def remove(name: str, part: Any, which: str, as_json: bool) -> None:
    """Remove a source, a local or allowed entry, or an exempt host."""
    if part == "source":
        return _changed(service.remove_source(name, which), as_json)
    _changed(service.take_out(name, part, [which]), as_json)


@lists.command()
@list_argument
@click.argument("text", default="")
@click.option(
    "--limit",
    "-n",
    type=click.IntRange(0),
    default=50,
    help="How many entries to show, or 0 for all.",
)
@json_option
def search(name: str, text: str, limit: int, as_json: bool) -> None:
    """Say whether a value is listed and by which source, and find entries that contain it."""
    sets.show(browsing.search(name, text, limit=limit), as_json, render_lists.found)


@lists.command()
@list_argument
@json_option
def history(name: str, as_json: bool) -> None:
    """Show a list's versions."""
    sets.show(service.history(name), as_json, render_sets.history)


@lists.command()
@list_argument
@sets.diff_options
@json_option
def diff(
    name: str,
    old: int | None,
    new: int | None,
    capture: Path | None,
    chain: Path | None,
    fix_checksums: bool,
    as_json: bool,
) -> None:
    """Show what applying a list would change."""
    result = service.difference(name, old, new)
    if capture:
        with progress() as stage:
            effect = rollout.effect(result, capture, chain, fix_checksums, stage)
        result = TriedListDifference(**dict(result), effect=effect)
    sets.show(result, as_json, render_lists.difference)


def _apply(name: str, timeout: float | None, as_json: bool) -> None:
    sets.apply(store.load(name).name, "Preparing the list", timeout, as_json)


@lists.command()
@list_argument
@timeout_option
@json_option
def apply(name: str, timeout: float | None, as_json: bool) -> None:
    """Apply a list's newest version to the chains that are up and use it."""
    _apply(name, timeout, as_json)


@lists.command()
@list_argument
@sets.rollback_options
@timeout_option
@json_option
def rollback(
    name: str, version: int | None, no_apply: bool, timeout: float | None, as_json: bool
) -> None:
    """Go back to a version, by default the one before, and apply it."""
    result = service.roll_back(name, version)
    _changed(result, as_json) if no_apply else _apply(name, timeout, as_json)


@lists.command()
@list_argument
@click.confirmation_option(prompt="Delete this list, with all of its versions?")
def delete(name: str) -> None:
    """Delete a list that no chain uses."""
    service.delete(name)
    render.out.print(f"{name} is deleted")
