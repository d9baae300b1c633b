"""The commands for rule sets."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args

import click
from pydantic import ValidationError

from appliance.cli import render, render_rules, render_sets, sets
from appliance.cli.common import (
    PATH,
    json_option,
    print_json,
    progress,
    tandem,
    timeout_option,
)
from appliance.core.complaints import first_fault
from appliance.core.errors import BadInputError, TandemError
from appliance.rules import recipe, store
from appliance.rules.exceptions import RuleException
from appliance.rules.filters import Suppression, Threshold, Track
from appliance.rules.recipe import Choice, Tool
from appliance.rules.results import SetChange
from appliance.rules.sources import BUILT_IN
from appliance.rules.tuning_files import kinds, lines
from appliance.service import rollout, rule_costs, rule_sets
from appliance.service.results import TriedDifference
from appliance.supported import DEFAULT_ENGINE, RULE_FEEDS, EngineName

ENGINE = click.Choice(get_args(EngineName))

set_argument = click.argument("name", metavar="SET")
view_option = click.option(
    "--engine",
    type=ENGINE,
    help="Show which rules this engine rejects. By default, the engines that use the set.",
)


def _changed(result: SetChange, as_json: bool) -> None:
    sets.show(result, as_json, render_rules.changed)


def _made(kind: Callable[..., Any], **fields: Any) -> Any:
    try:
        return kind(**{name: value for name, value in fields.items() if value not in (None, ())})
    except ValidationError as error:
        raise BadInputError(": ".join(filter(None, first_fault(error)))) from None


def _subject(sid: str) -> dict[str, str]:
    try:
        return dict(zip(("gid", "sid"), recipe.identity(sid).split(":"), strict=True))
    except ValueError as error:
        raise BadInputError(str(error)) from None


@tandem.group()
def rules() -> None:
    """Import, tune and apply rule sets."""


@rules.command()
@click.argument("path")
@click.option("--engine", type=ENGINE, default=DEFAULT_ENGINE, show_default=True)
@json_option
def check(path: str, engine: EngineName, as_json: bool) -> None:
    """Check which rules of a file, folder, archive or rule set load. Changes nothing."""
    with progress():
        result = rule_sets.check(path, engine)
    render.warnings(result.warnings)
    sets.show(result, as_json, render_rules.checked)


@rules.command("list")
@view_option
@json_option
def list_sets(engine: EngineName | None, as_json: bool) -> None:
    """List the stored sets."""
    sets.show(rule_sets.listing(engine), as_json, render_rules.listing)


@rules.command()
@set_argument
@click.option("--version", type=sets.VERSION)
@view_option
@json_option
def show(name: str, version: int | None, engine: EngineName | None, as_json: bool) -> None:
    """Show a set's sources, policy, overrides, filters, exceptions and silent rules."""
    sets.show(rule_sets.show(name, version, engine), as_json, render_rules.shown)


@rules.command("import")
@set_argument
@click.argument("source")
@sets.label_option
@click.option("--engine", type=ENGINE, help="Download a preset's edition for this engine.")
@sets.feed_options
@click.option("--keep-both", is_flag=True, help="Keep the source's earlier edition too.")
@click.option(
    "--force", is_flag=True, help="Replace an earlier edition, even with under half as many rules."
)
@json_option
def import_source(
    name: str,
    source: str,
    label: str | None,
    engine: EngineName | None,
    keep_both: bool,
    force: bool,
    as_json: bool,
    **feed_options: Any,
) -> None:
    """Add a source to a set, and create the set if necessary.

    SOURCE is a file, folder, archive, URL, starter, et-open or snort-community. With -, a URL is
    read from standard input, which keeps its credentials out of `ps`.
    """
    placing = rule_sets.Placing(keep_both, force)
    if feed := sets.FeedOptions(**feed_options).feed(source, RULE_FEEDS):
        result = rule_sets.add_feed(name, *feed, engine, label, placing)
    elif source in BUILT_IN:
        result = rule_sets.add_built_in(name, source)
    else:
        result = rule_sets.add_file(name, Path(source), label, placing=placing)
    _changed(result, as_json)


@rules.command()
@click.argument("name", metavar="[SET]", required=False)
@sets.update_options
@json_option
def update(name: str | None, due: bool, force: bool, as_json: bool) -> None:
    """Read or download a set's sources again. Without SET, update every set."""
    sets.check_due(due, name, force)
    names = [name] if name else sorted(store.latest())
    results = rollout.update_due() if due else (rule_sets.update(n, force) for n in names)
    sets.report_updates(list(results), as_json, render_rules.changed)


@rules.command("set")
@set_argument
@click.argument("action", type=click.Choice(["alert", "drop", "off", "on"], case_sensitive=False))
@click.option("--sid", multiple=True, help="A SID, GID:SID, or a range like 100-199.")
@click.option("--category", multiple=True, help="A rule file's name, like exploit or web_*.")
@click.option("--class", "classtype", multiple=True)
@click.option("--severity", type=int, multiple=True, help="A severity, where 1 is the most severe.")
@click.option("--metadata", multiple=True, help="Like 'deployment perimeter'.")
@click.option("--reference", multiple=True, help="Like cve,2021-44228.")
@click.option("--pattern", help="A regular expression.")
@click.option("--all", "everything", is_flag=True, help="Every rule.")
@click.option("--wake", is_flag=True, help="Also turn on rules that your tuning has turned off.")
@click.option(
    "--wake-all",
    is_flag=True,
    help="Like --wake, and also turn on rules that the source has commented out.",
)
@json_option
def choose(
    name: str,
    action: Any,
    everything: bool,
    wake: bool,
    wake_all: bool,
    as_json: bool,
    **selector: Any,
) -> None:
    """Set the selected rules to alert, drop, off or on.

    This adds a line to the set's policy. Single SIDs become overrides, which win over the policy.
    """
    if (wake or wake_all) and action not in ("alert", "drop"):
        raise BadInputError("--wake and --wake-all can be used only with alert or drop")
    given = {field for field, value in selector.items() if value}
    if everything == bool(given):
        raise BadInputError(
            "select rules either with options such as --sid and --category, or with --all"
        )
    selector["sid"] = tuple(each for text in selector["sid"] for each in text.split(","))
    if given == {"sid"} and "-" not in "".join(selector["sid"]):
        return _changed(rule_sets.override(name, list(selector["sid"]), action), as_json)
    among = "all" if wake_all else "shipped" if wake else "on"
    _changed(rule_sets.choose(name, _made(Choice, action=action, among=among, **selector)), as_json)


@rules.command("keep-off")
@set_argument
@json_option
def keep_off(name: str, as_json: bool) -> None:
    """Stop policy lines that an earlier release saved from turning on rules that are off."""
    _changed(rule_sets.keep_off(name), as_json)


@rules.command()
@set_argument
@click.argument("sid")
@click.option("--ip", help="Only for these addresses or networks, joined by commas.")
@click.option("--track", type=click.Choice(["by_src", "by_dst", "by_either"]))
@json_option
def suppress(name: str, sid: str, as_json: bool, **fields: Any) -> None:
    """Hide a rule's alerts. A drop rule still drops: to stop that, use `except`."""
    _changed(rule_sets.add_filter(name, _made(Suppression, **_subject(sid), **fields)), as_json)


@rules.command("except")
@set_argument
@click.argument("sid")
@click.option("--ip", multiple=True, required=True, help="Addresses or networks, joined by commas.")
@click.option(
    "--track",
    type=click.Choice(["by_src", "by_dst", "by_either"]),
    help="Whether they must be a packet's source or destination. By default, either.",
)
@click.option("--comment", help="The reason, which is shown with the exception.")
@json_option
def add_exception(name: str, sid: str, ip: list[str], as_json: bool, **fields: Any) -> None:
    """Let some hosts through one rule. It still applies to all other hosts."""
    added = _made(RuleException, **_subject(sid), ip=",".join(ip), **fields)
    _changed(rule_sets.add_exception(name, added), as_json)


@rules.command()
@set_argument
@click.argument("sid")
@click.option("--count", type=int, required=True)
@click.option("--seconds", type=int, required=True)
@click.option("--type", type=click.Choice(["limit", "threshold", "both"]))
@click.option("--track", type=click.Choice(get_args(Track)))
@json_option
def threshold(name: str, sid: str, as_json: bool, **fields: Any) -> None:
    """Limit how often a rule alerts."""
    _changed(rule_sets.add_filter(name, _made(Threshold, **_subject(sid), **fields)), as_json)


@rules.command()
@set_argument
@click.argument(
    "part", type=click.Choice(["source", "policy", "override", "edit", "filter", "exception"])
)
@click.argument("which")
@json_option
def remove(name: str, part: str, which: str, as_json: bool) -> None:
    """Remove a part of a set. WHICH is its name, its SID, or its number in `show`."""
    if part == "source":
        return _changed(rule_sets.remove_source(name, which), as_json)
    if part == "override":
        return _changed(rule_sets.override(name, [which], None), as_json)
    if not which.isdecimal():
        raise BadInputError(f"give its number, as `tandem rules show {name}` lists it")
    number = int(which)
    _changed(rule_sets.forget(name, part if part == "policy" else f"{part}s", number), as_json)


@rules.command("import-lists")
@set_argument
@click.argument("files", type=PATH, nargs=-1, required=True)
@click.option(
    "--kind",
    type=click.Choice(kinds.KINDS),
    help="The kind of file, if its name does not show that.",
)
@click.option(
    "--tool",
    type=click.Choice([each.value for each in Tool]),
    help="The tool that the files are for, if it cannot be detected.",
)
@click.option(
    "--state-order",
    metavar="A,B,C",
    help="PulledPork's state_order. A new set has enable,drop,disable.",
)
@json_option
def import_lists(
    name: str,
    files: list[Path],
    kind: kinds.Kind | None,
    tool: str | None,
    state_order: str | None,
    as_json: bool,
) -> None:
    """Import the tuning files of PulledPork or suricata-update, and threshold.conf."""
    contents = {each.name: sets.read_file(each, lines.SIZE_MAX) for each in files}
    if len(contents) < len(files):
        raise BadInputError("two of these files have the same name. Rename one, or combine them")
    whose = Tool(tool) if tool else None
    _changed(rule_sets.import_lists(name, contents, kind, whose, state_order), as_json)


@rules.command()
@set_argument
@click.argument("file", type=PATH, required=False)
@click.option("--edit", is_flag=True, help="Open them in your editor.")
@json_option
def local(name: str, file: Path | None, edit: bool, as_json: bool) -> None:
    """Print a set's local rules, edit them, or replace them with a file's."""
    if file:
        result = rule_sets.write_local(name, sets.read_file(file, recipe.LOCAL_MAX))
    elif edit:
        found = store.version(name) if name in store.latest() else store.first(name)
        text = click.edit(found.recipe.local, extension=".rules", require_save=False) or ""
        try:
            result = rule_sets.write_local(name, text.encode(), based_on=found.number)
        except TandemError:
            click.echo(text)  # so that the work is not lost
            raise
    else:
        text = store.version(name).recipe.local
        return print_json({"local": text}) if as_json else click.echo(text, nl=False)
    _changed(result.model_copy(update={"newly_rejected": len(result.rejected)}), as_json)


@rules.command()
@set_argument
@click.argument("words", nargs=-1)
@click.option(
    "--state", type=click.Choice(["alert", "drop", "off", "silent", "rejected", "pass", "reject"])
)
@click.option(
    "--limit",
    "-n",
    type=click.IntRange(0),
    default=50,
    help="How many rules to show, or 0 for all.",
)
@view_option
@json_option
def search(name: str, words: list[str], state: str | None, as_json: bool, **choices: Any) -> None:
    """Find rules by SID, CVE, or any text; msg:TEXT and content:TEXT look only there."""
    query = " ".join(f'"{word}"' for word in words)
    sets.show(rule_sets.search(name, query, state or "", **choices), as_json, render_rules.found)


@rules.command()
@set_argument
@json_option
def history(name: str, as_json: bool) -> None:
    """List a set's versions."""
    sets.show(rule_sets.history(name), as_json, render_sets.history)


@rules.command()
@set_argument
@sets.diff_options
@view_option
@json_option
def diff(
    name: str,
    old: int | None,
    new: int | None,
    capture: Path | None,
    chain: Path | None,
    fix_checksums: bool,
    engine: EngineName | None,
    as_json: bool,
) -> None:
    """Show what applying a set would change."""
    result = rule_sets.difference(name, old, new, engine)
    if capture:
        with progress() as stage:
            effect = rollout.effect(result, capture, chain, fix_checksums, stage)
        result = TriedDifference(**dict(result), effect=effect)
    sets.show(result, as_json, render_rules.difference)


@rules.command()
@set_argument
@click.option("--capture", type=PATH, required=True, help="A sample of your usual traffic.")
@click.option(
    "--chain",
    type=PATH,
    help="Use this chain file's settings. By default, those of a chain that is up.",
)
@click.option(
    "--engine", type=ENGINE, help="The engine to measure. By default, the one that uses the set."
)
@click.option("--fix-checksums", is_flag=True, help="Repair bad checksums in the capture.")
@click.option(
    "--limit",
    "-n",
    type=click.IntRange(0),
    default=rule_costs.LISTED,
    help="How many rules to show, or 0 for all.",
)
@json_option
def cost(name: str, capture: Path, as_json: bool, **choices: Any) -> None:
    """Show which rules take the most of an engine's time on a capture."""
    with progress() as stage:
        result = rule_costs.measure(name, capture, stage, **choices)
    sets.show(result, as_json, render_rules.costs)


def _apply(name: str, timeout: float | None, as_json: bool) -> None:
    sets.apply(store.version(name).name, "Checking and compiling the rules", timeout, as_json)


@rules.command()
@set_argument
@timeout_option
@json_option
def apply(name: str, timeout: float | None, as_json: bool) -> None:
    """Apply a set's newest version to the chains that are up and use it."""
    _apply(name, timeout, as_json)


@rules.command()
@set_argument
@sets.rollback_options
@timeout_option
@json_option
def rollback(
    name: str, version: int | None, no_apply: bool, timeout: float | None, as_json: bool
) -> None:
    """Go back to a version, by default the one before, and apply it."""
    result = rule_sets.roll_back(name, version)
    _changed(result, as_json) if no_apply else _apply(name, timeout, as_json)


@rules.command()
@set_argument
@click.confirmation_option(prompt="Delete this set, with all of its versions?")
def delete(name: str) -> None:
    """Delete a set that no chain uses."""
    rule_sets.delete(name)
    render.out.print(f"{name} is deleted")
