"""Builds the front end's guest and the IDS guest."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterable
from multiprocessing.pool import ThreadPool
from pathlib import Path

import yaml

from appliance.core import files, release
from appliance.core.progress import Progress
from appliance.functions import programs
from appliance.host import commands, native, privileges
from appliance.images import cache, kernel, manifest, packer, payload
from appliance.images.debian import Archive, Root
from appliance.images.kernel import Kernel
from appliance.images.manifest import File, Image, Manifest, Role

TEMPLATE = "guest.pkr.hcl"


def _installed_mb(debs: list[Path]) -> int:
    sizes = (commands.run("dpkg-deb", "--field", str(deb), "Installed-Size") for deb in debs)
    return sum(map(int, sizes)) >> 10


def _build_disk(
    role: Role, archive: Archive, base: Root, boot: Kernel, gathered: Path, added: dict[str, str]
) -> Path:
    def make(work: Path) -> None:
        files_mb = packer.size_mb(gathered)
        debs = archive.download(added, gathered / "debs")
        disk_mb = (packer.size_mb(base.tree) + files_mb + _installed_mb(debs)) * 11 // 10 + 32
        plain = ("-O", "^has_journal", "-m", "0")  # nothing writes to it after this build
        packer.make_disk(base.tree, work / "base.img", disk_mb, *plain)
        packer.make_disk(gathered, work / "payload.img", packer.size_mb(gathered) * 2 + 16, *plain)
        for each in (boot.image, boot.initrd):
            (work / each.name).symlink_to(each)
        packer.build(TEMPLATE, work, {"disk_mb": disk_mb})
        (work / "output/disk.qcow2").rename(work / "disk.qcow2")
        for each in work.iterdir():
            if each.name not in ("disk.qcow2", "console.log"):
                shutil.rmtree(each) if each.is_dir() else each.unlink()

    template = native.shared("packer") / TEMPLATE
    key = cache.digest(str(base.tree), added, gathered, template, Path(__file__))
    return cache.made(role, key, make) / "disk.qcow2"


def _publish(source: Path, name: str, out: Path) -> File:
    """Under a name of its own, so that a chain which is up keeps the images that it began with."""
    checksum = cache.sha256(source)
    stem, dot, suffix = name.partition(".")
    target = out / f"{stem}-{checksum[:12]}{dot}{suffix}"
    if not target.exists() or cache.sha256(target) != checksum:
        with files.replacing(target) as draft:
            shutil.copyfile(source, draft)
            draft.chmod(0o644)
    return File(name=target.name, bytes=target.stat().st_size, sha256=checksum)


def _prune(out: Path, result: Manifest, in_use: Iterable[Path]) -> None:
    used = {out / file.name for file in result.files()} | set(in_use)
    ours = "-" + "[0-9a-f]" * 12
    for pattern in (
        f"vmlinuz{ours}",
        f"initrd{ours}.img",
        f"front{ours}.qcow2",
        f"ids{ours}.qcow2",
    ):
        for path in set(out.glob(pattern)) - used:
            path.unlink()


def build(out: Path, progress: Progress, in_use: Callable[[], Iterable[Path]]) -> Manifest:
    """With every front end and engine that this host has. The manifest is replaced last.

    Older images are then removed, except those that `in_use` gives.
    """
    privileges.require_root("Building images")
    packer.require_tools()
    os.umask(0o022)
    recipe = native.shared("vm-images") / "guest"
    parts = yaml.safe_load((recipe / "guest.yaml").read_text())
    roles: dict[Role, dict[str, programs.Program]] = {
        "front": programs.present(programs.front, programs.FRONTS),
        "ids": programs.present(programs.engine, programs.ENGINES),
    }
    out.mkdir(parents=True, exist_ok=True)
    progress("Making the Debian base", 0, None)
    archive = Archive()
    base = archive.bootstrap("base", parts["base"])
    boot = kernel.build(archive, base, parts["kernel"], parts["modules"], recipe / "boot")

    def build_role(role: Role) -> Image:
        file_sets = {name: program.guest_files() for name, program in roles[role].items()}
        with tempfile.TemporaryDirectory(prefix="tandem-") as scratch:
            wanted = payload.gather(archive, list(file_sets.values()), recipe, Path(scratch))
            added = archive.resolve(wanted, base)
            disk = _build_disk(role, archive, base, boot, Path(scratch), added)
        described = {
            name: manifest.Program(
                description=roles[role][name].describe(),
                sha256=guest_files.supplied and cache.sha256(guest_files.supplied),
            )
            for name, guest_files in file_sets.items()
        }
        rooted = payload.packages_in_roots(file_sets.values())
        packages = dict(sorted((base.packages | added | rooted).items()))
        return Image(
            disk=_publish(disk, f"{role}.qcow2", out), programs=described, packages=packages
        )

    progress("Making the guests with Packer", 0, None)
    # These threads do not outlast Ctrl-C, and Packer dies with them.
    with ThreadPool(len(roles)) as threads:
        images = dict(zip(roles, threads.map(build_role, roles), strict=True))
    result = Manifest(
        tandem=release.version(),
        source=payload.source_digest(),
        tools=packer.versions(),
        kernel_version=boot.version,
        kernel=_publish(boot.image, "vmlinuz", out),
        initrd=_publish(boot.initrd, "initrd.img", out),
        images=images,
        hands_over_events=True,
        front_reads_groups=True,
    )
    files.write(out / manifest.NAME, result.model_dump_json(indent=2) + "\n")
    _prune(out, result, in_use())
    return result
