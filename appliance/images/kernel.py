"""The guests' kernel, and an initramfs with the few drivers that they have."""

import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from appliance.host import commands
from appliance.images import cache
from appliance.images.debian import Archive, Root


@dataclass(frozen=True)
class Kernel:
    version: str
    image: Path
    initrd: Path


def _initramfs(tree: Path, target: Path) -> None:
    names = "".join(f"{path.relative_to(tree)}\n" for path in sorted(tree.rglob("*")))
    with target.open("wb") as file:
        command = ["cpio", "--quiet", "--create", "--format=newc", "--owner=0:0"]
        subprocess.run(command, cwd=tree, input=names.encode(), stdout=file, check=True)


def build(archive: Archive, base: Root, package: str, modules: list[str], init: Path) -> Kernel:
    """`package` depends on the kernel's own. That is unpacked, since little of it is wanted."""
    [(name, version)] = [
        each
        for each in archive.resolve([package], base).items()
        if each[0].startswith("linux-image-") and each[0] != package
    ]
    release, busybox = name.removeprefix("linux-image-"), base.tree / "bin/busybox"

    def make(draft: Path) -> None:
        work = draft / "work"
        [deb] = archive.download({name: version}, work)
        commands.run("dpkg-deb", "-x", str(deb), str(work))
        shutil.copy(work / f"boot/vmlinuz-{release}", draft / "vmlinuz")
        commands.run("depmod", "-b", str(work), release)
        needed = commands.run(
            *("modprobe", "-C", "/dev/null", "-d", str(work), "-S", release),
            *("--show-depends", "--all", *modules),
        )
        tree = work / "initramfs"
        for folder in ("bin", "modules"):
            (tree / folder).mkdir(parents=True)
        lines = (line.strip() for line in needed.splitlines() if line.startswith("insmod "))
        for order, line in enumerate(dict.fromkeys(lines)):
            module = Path(line.removeprefix("insmod "))
            shutil.copy(module, tree / "modules" / f"{order:02}-{module.name}")
        shutil.copy(busybox, tree / "bin")
        shutil.copyfile(init, tree / "init")
        (tree / "init").chmod(0o755)
        _initramfs(tree, draft / "initrd.img")
        shutil.rmtree(work)

    key = cache.digest(name, version, modules, busybox, init, Path(__file__))
    folder = cache.made("kernel", key, make)
    return Kernel(version, folder / "vmlinuz", folder / "initrd.img")
