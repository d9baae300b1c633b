"""The commands that prepare, measure and serve a host."""

import sys
from pathlib import Path
from typing import TextIO

import click

from appliance.cli import render, render_cores
from appliance.cli.common import PATH, json_option, print_json, progress, tandem
from appliance.core import paths
from appliance.core.errors import BadInputError, TandemError
from appliance.daemon import controller
from appliance.host import native, system_packages
from appliance.images import guests, manifest
from appliance.runtime import instance as instances
from appliance.service import doctor
from appliance.supported import CLICK_FRONT


@tandem.command("doctor")
@click.argument("chain", type=PATH, required=False)
@json_option
def examine(chain: Path | None, as_json: bool) -> None:
    """Examine this host, and the ports of a chain file. Exits with 1 if it cannot run.

    With a chain file, it also proposes how to spread the chain over the host's cores.
    """
    found = doctor.examine(chain)
    placement = doctor.placement(chain) if chain else None
    if as_json:
        print_json({"checks": found} | ({"placement": placement} if placement else {}))
    else:
        render.findings(found)
        if placement:
            render_cores.placement(placement)
    if any(finding.status == "failed" for finding in found):
        sys.exit(1)


@tandem.command("install-packages")
@click.argument(
    "extras", type=click.Choice(["build", "cluster", CLICK_FRONT, "guests", "images"]), nargs=-1
)
def install_packages(extras: tuple[str, ...]) -> None:
    """Install the Debian packages that Tandem lacks, and those of these optional groups."""
    system_packages.install(*native.package_groups(), *extras)
    native.prepare()
    render.out.print("Tandem has the packages that it needs.")


@tandem.command("bench")
@click.option("--rounds", type=click.IntRange(1, 50), default=5, show_default=True)
@click.option(
    "--packets", type=click.IntRange(100_000, 10**8), default=1_000_000, show_default=True
)
@click.option("--alerts", type=click.IntRange(1000, 10**8), default=5_000_000, show_default=True)
@click.option("--records", type=click.IntRange(1000, 10**8), default=5_000_000, show_default=True)
@click.option(
    "--only",
    metavar="SUITE",
    multiple=True,
    help="Run only this suite. You can repeat it. `--only list` names the suites.",
)
@click.option("--plot", type=click.File("w", lazy=False), help="Draw the ratios in this SVG file.")
@json_option
def benchmark(
    rounds: int,
    packets: int,
    alerts: int,
    records: int,
    only: tuple[str, ...],
    plot: TextIO | None,
    as_json: bool,
) -> None:
    """Measure Tandem beside the stock engines, in network namespaces of its own."""
    from appliance import bench  # here, so that other commands start sooner
    from appliance.bench import measure
    from appliance.bench import plot as drawing

    if only == ("list",):
        return render.out.print("\n".join(bench.SUITES))
    if unknown := [name for name in only if name not in bench.SUITES]:
        raise BadInputError(f"there is no suite {unknown[0]!r}. Use {', '.join(bench.SUITES)}")
    with progress() as show:
        result = bench.run(only, measure.Options(rounds, packets, show, alerts, records))
    (print_json if as_json else render.benchmark)(result)
    if plot:
        plot.write(drawing.svg(result))
    if result.failed:
        raise TandemError("\n".join(map(": ".join, result.failed.items())))


@tandem.command("controller")
@click.option("--chains", type=PATH, default="/etc/tandem/chains", show_default=True)
def control(chains: Path) -> None:
    """Keep a folder's chains up, even after this command ends. SIGHUP reads it again."""
    controller.run(chains)


@tandem.group()
def images() -> None:
    """The images that guests boot from."""


def _show_images(folder: Path, found: manifest.Manifest, as_json: bool) -> None:
    print_json(found.model_dump()) if as_json else render.images(folder, found)


def _images_in_use() -> list[Path]:
    records = (instances.Instance.open(folder).record for folder in instances.folders())
    return [image for record in records for image in record.images]


@images.command("build")
@click.option(
    "--out",
    type=PATH,
    help="The folder for the images. The default is TANDEM_IMAGES, or /var/lib/tandem-images.",
)
@json_option
def build_images(out: Path | None, as_json: bool) -> None:
    """Build the guests' images, with every front end and engine that this host has."""
    folder = out.absolute() if out else paths.images_dir()
    with progress() as show:
        found = guests.build(folder, show, _images_in_use)
    _show_images(folder, found, as_json)


@images.command("show")
@json_option
def show_images(as_json: bool) -> None:
    """Verify the images' checksums, and say what they hold."""
    found = manifest.load(folder := paths.images_dir())
    for file in found.files():
        file.verified(folder)
    _show_images(folder, found, as_json)
