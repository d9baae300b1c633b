"""The `tandem` command."""

import json
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from itertools import islice
from pathlib import Path

import click
from rich import progress as bars

from appliance import (
    bench,
    chainfile,
    controller,
    doctor,
    first_use,
    paths,
    reloading,
    render,
    replay,
    service,
    system_packages,
)
from appliance.bench.measure import Options
from appliance.engines.snort import hooks
from appliance.errors import TandemError
from appliance.fronts import click_config
from appliance.images import guests, manifest
from appliance.model import NAME
from appliance.runtime.processes import INTERRUPTS
from ovs.switch import SwitchError

_PATH = click.Path(path_type=Path, readable=False)
_runtime_option = click.option(
    "--runtime",
    type=click.Choice(["process", "vm"]),
    help="By default the chain file's, or vm where there are KVM and images.",
)
_json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def _chain_name(_context: object, _parameter: object, value: str | None) -> str | None:
    """Takes a chain's name, or its file."""
    if value is None or NAME.fullmatch(value):
        return value
    return chainfile.load(Path(value)).chain.name


_name_argument = click.argument("name", required=False, callback=_chain_name)


def _print_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2))


@contextmanager
def _progress() -> Iterator[replay.Progress]:
    """A bar on a terminal, and a line for each stage elsewhere."""
    columns = (bars.SpinnerColumn(), "{task.description}", bars.BarColumn())
    with bars.Progress(
        *columns,
        bars.TaskProgressColumn(),
        bars.TimeElapsedColumn(),
        console=render.err,
        transient=True,
        disable=not render.err.is_terminal,
    ) as bar:

        def show(stage: str, done: int, total: int | None) -> None:
            if not bar.tasks or bar.tasks[-1].description != stage:
                for task in bar.task_ids:
                    bar.remove_task(task)
                bar.add_task(stage, total=total)
                if bar.disable:
                    render.err.print(stage)
            bar.update(bar.task_ids[-1], completed=done)

        yield show


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="tandem")
def tandem() -> None:
    """Run chains of network security functions on Open vSwitch-DPDK."""


@tandem.command()
@click.argument("chain", type=_PATH)
@_json_option
def check(chain: Path, as_json: bool) -> None:
    """Validate a chain file and its rules. Changes nothing."""
    result = service.check(chain)
    render.warnings(result["warnings"])
    if as_json:
        return _print_json(result)
    rules = sum(step["rules"]["loaded"] for step in result["steps"] if "rules" in step)
    kinds = ", ".join(step["kind"] for step in result["steps"])
    render.out.print(f"{result['name']} is valid: {kinds}; {rules:,} IDS rules load")


@tandem.command()
@click.argument("chain", type=_PATH)
@_runtime_option
@_json_option
def up(chain: Path, runtime: str | None, as_json: bool) -> None:
    """Start a chain. It keeps running after this command returns."""
    with _progress() as show:
        show("Starting the chain and compiling its rules", 0, None)
        result = service.up(chain, runtime)
    render.warnings(result["warnings"])
    (_print_json if as_json else render.status)(result)


@tandem.command()
@click.argument("chain", type=_PATH)
@_json_option
def reload(chain: Path, as_json: bool) -> None:
    """Give a live chain the IDS rules that its file now names."""
    with _progress() as show:
        show("Checking and compiling the rules", 0, None)
        result = reloading.reload(chain)
    render.warnings(result["warnings"])
    if as_json:
        return _print_json(result)
    rules = sum(step["loaded"] for step in result["steps"])
    render.out.print(f"{result['name']} now runs {rules:,} IDS rules")


@tandem.command()
@_name_argument
@_json_option
def down(name: str | None, as_json: bool) -> None:
    """Stop the named chain, or all of them. Their alerts are kept."""
    result = service.down(name)
    render.warnings(result["warnings"])
    if as_json:
        return _print_json(result)
    nothing = f"No chain named {name} is up." if name else "No chain is up."
    render.out.print("\n".join(f"{each} is down" for each in result["stopped"]) or nothing)


@tandem.command()
@_name_argument
@_json_option
def status(name: str | None, as_json: bool) -> None:
    """Show the health and counters of live chains."""
    chains = service.status(name)
    if as_json:
        return _print_json({"chains": chains})
    for chain in chains:
        render.status(chain)
    if not chains:
        render.out.print("No chain is up. Start one with `tandem up CHAIN`.")


@tandem.command()
@_name_argument
@click.option("--limit", "-n", type=click.IntRange(0), default=100, help="How many; 0 for all.")
@click.option("--follow", "-f", is_flag=True, help="Go on showing new ones until Ctrl-C.")
@click.option("--json", "as_json", is_flag=True, help="Print EVE: an array, or lines if following.")
def alerts(name: str | None, limit: int, follow: bool, as_json: bool) -> None:
    """Show the latest alerts, oldest first."""
    reader = service.alert_reader(name)
    latest = reader.latest(limit + 1 if limit else None)
    if limit and len(latest) > limit:
        latest = latest[1:]
        render.err.print(f"These are the latest {limit:,}. --limit 0 shows all.")
    if as_json and not follow:
        return _print_json(latest)
    if not latest and not follow:
        render.out.print("No alerts.")
    with suppress(KeyboardInterrupt):
        for source in (latest, reader.follow() if follow else ()):
            for alert in source:
                click.echo(json.dumps(alert)) if as_json else render.alert(alert)


@tandem.command()
@_name_argument
@click.option("--limit", "-n", type=click.IntRange(0), default=1000, help="How many; 0 for all.")
@_json_option
def flows(name: str | None, limit: int, as_json: bool) -> None:
    """List the flows that live chains are tracking."""
    source = service.flows(name)
    found = list(islice(source, limit or None))
    if next(source, None):
        render.err.print(f"These are the first {limit:,}. --limit 0 shows all.")
    if as_json:
        _print_json(found)
    elif found:
        render.flows(found)
    else:
        render.out.print("No flows.")


@tandem.command("doctor")
@click.argument("chain", type=_PATH, required=False)
@_json_option
def examine(chain: Path | None, as_json: bool) -> None:
    """Examine this host, and the ports of a chain file. Exits with 1 if it cannot run."""
    found = doctor.examine(chain)
    if as_json:
        _print_json({"checks": [asdict(finding) for finding in found]})
    else:
        render.findings(found)
    if any(finding.status == "failed" for finding in found):
        sys.exit(1)


@tandem.command("install-packages")
@click.argument("extras", type=click.Choice(["fastclick", "guests", "images"]), nargs=-1)
def install_packages(extras: tuple[str, ...]) -> None:
    """Install the Debian packages that Tandem lacks, and those for these extras."""
    system_packages.install(*first_use.package_groups(), *extras)
    first_use.prepare()
    render.out.print("Tandem has the packages that it needs.")


@tandem.command("replay")
@click.argument("chain", type=_PATH)
@click.argument("capture", type=_PATH)
@click.option("--out", type=_PATH, required=True, help="The folder for the results.")
@_runtime_option
@click.option("--fix-checksums", is_flag=True, help="Repair bad checksums on the way in.")
@_json_option
def send_capture(
    chain: Path, capture: Path, out: Path, runtime: str | None, fix_checksums: bool, as_json: bool
) -> None:
    """Send a pcap or pcapng file through a private copy of a chain."""
    with _progress() as show:
        summary = replay.run(chain, capture, out, fix_checksums, show, runtime)
    render.warnings(summary["warnings"])
    if as_json:
        return _print_json(summary)
    render.out.print(f"{summary['chain']} raised {summary['alerts']:,} alerts")
    render.account(summary)
    render.out.print(render.printable(f"Results are in {out}: {', '.join(replay.OUTPUTS)}"))


@tandem.command("bench")
@click.option("--rounds", type=click.IntRange(1, 50), default=5, show_default=True)
@click.option(
    "--packets", type=click.IntRange(100_000, 10**8), default=1_000_000, show_default=True
)
@click.option("--only", type=click.Choice(list(bench.SUITES)), multiple=True, help="Repeatable.")
@_json_option
def benchmark(rounds: int, packets: int, only: tuple[str, ...], as_json: bool) -> None:
    """Measure Tandem beside the stock engines, in network namespaces of its own."""
    with _progress() as show:
        result = bench.run(only, Options(rounds, packets, show))
    (_print_json if as_json else render.benchmark)(result)
    if result["failed"]:
        raise TandemError("\n".join(map(": ".join, result["failed"].items())))


@tandem.command("controller")
@click.option("--chains", type=_PATH, default="/etc/tandem/chains", show_default=True)
def control(chains: Path) -> None:
    """Keep the chains in a folder up. SIGHUP reads it again; they outlive this command."""
    controller.run(chains)


@tandem.group()
def images() -> None:
    """The images that guests boot from."""


def _show_images(folder: Path, found: manifest.Manifest, as_json: bool) -> None:
    _print_json(found.model_dump()) if as_json else render.images(folder, found)


@images.command("build")
@click.option("--out", type=_PATH, help="By default TANDEM_IMAGES, or /var/lib/tandem-images.")
@_json_option
def build_images(out: Path | None, as_json: bool) -> None:
    """Build the function guests, with every front end and engine that this host has."""
    folder = out.absolute() if out else paths.images_dir()
    with _progress() as show:
        found = guests.build(folder, show)
    _show_images(folder, found, as_json)


@images.command("show")
@_json_option
def show_images(as_json: bool) -> None:
    """Verify the images' checksums, and say what they hold."""
    found = manifest.load(folder := paths.images_dir())
    for file in found.files():
        file.verified(folder)
    _show_images(folder, found, as_json)


@tandem.command("click")
@click.argument("chain", type=_PATH)
def show_click(chain: Path) -> None:
    """Print the Click configuration that a chain compiles to."""
    click.echo(click_config.render(chainfile.load(chain)), nl=False)


@tandem.command("snort-hooks")
@click.argument("action", type=click.Choice(["add", "remove"]))
@click.argument("tree", type=_PATH)
@_json_option
def snort_hooks(action: str, tree: Path, as_json: bool) -> None:
    """Add Tandem's hooks to a Snort source tree, or take them out."""
    changed = (hooks.add if action == "add" else hooks.remove)(tree)
    if as_json:
        return _print_json({"changed": list(map(str, changed))})
    done = f"{len(changed)} files changed. Now build and install Snort again."
    render.out.print(done if changed else "Nothing needed changing.")


def main() -> None:
    # Every way of being told to stop unwinds like Ctrl-C, so that nothing is left behind.
    for each in INTERRUPTS:
        if each != signal.SIGHUP or signal.getsignal(each) != signal.SIG_IGN:  # as under nohup
            signal.signal(each, signal.default_int_handler)
    try:
        tandem(prog_name="tandem")
    except TandemError as error:
        render.complain("error", error)
        sys.exit(error.exit_status)
    except SwitchError as error:
        render.complain("error", f"the switch: {error}. `tandem doctor` may show why")
        sys.exit(1)
    except OSError as error:
        render.complain("error", f"{error.filename or 'system'}: {error.strerror or error}")
        sys.exit(1)
    except Exception as error:
        if os.environ.get("TANDEM_DEBUG"):
            raise
        render.complain("error", f"a fault in Tandem: {error!r}. TANDEM_DEBUG=1 shows where")
        sys.exit(1)
