"""`make appliance` and `make box`: builds them, and puts each in a folder beside its manifest."""

import json
import os
import shutil
import signal
import sys
from pathlib import Path

import click

from appliance.core import files
from appliance.core.errors import TandemError
from appliance.host import privileges
from appliance.images import appliance, box, cache, packer

_EXISTING = click.Path(exists=True, resolve_path=True, path_type=Path)


def publish(built: Path, out: Path, description: dict[str, object]) -> dict[str, object]:
    """Copy it, since whoever boots it changes it. Returns its name, size and checksum."""
    target = out / built.name
    out.mkdir(parents=True, exist_ok=True)
    with files.replacing(target) as draft:
        shutil.copyfile(built, draft)
    size = target.stat().st_size
    file: dict[str, object] = {"file": target.name, "bytes": size, "sha256": cache.sha256(target)}
    manifest = out / f"{built.name}.json"
    files.write(manifest, json.dumps(file | description, indent=2) + "\n")
    print(f"{target}: {size / 1e6:,.0f} MB, described in {manifest.name}")
    return file


def _say(stage: str, _done: int, _total: int | None) -> None:
    print(stage, flush=True)


@click.command()
@click.argument("deb", type=_EXISTING)
@click.argument("guests", type=_EXISTING)
@click.argument("out", type=click.Path(path_type=Path))
@click.option("--box", "with_box", is_flag=True, help="Build the Vagrant box too.")
def main(deb: Path, guests: Path, out: Path, with_box: bool) -> None:
    """Build the appliance from Tandem's .deb and the folder of its guests' images."""
    privileges.require_root("Building the appliance")
    packer.require_tools()
    os.umask(0o022)
    built = appliance.build(deb, guests, _say)
    image = publish(built.image, out, built.description)
    if with_box:
        publish(box.build(built, _say), out, {"appliance": image} | built.description)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        main()
    except (TandemError, OSError) as error:
        sys.exit(f"error: {error}")
