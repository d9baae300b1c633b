"""Builds the whole appliance: a disk that boots by itself and runs Tandem's .deb."""

import json
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from appliance.core.progress import Progress
from appliance.functions.engines import UPDATERS
from appliance.host import commands, native
from appliance.images import cache, debian, packer

IMAGE = "tandem-appliance.qcow2"
GUEST_IMAGES = "var/lib/tandem-images"
DATA_PLANE = "usr/lib/tandem/libexec/tandem"
DISK_MB = 6144
PARTITION_START_MB = 1

_PACKAGES = [
    # The cloud kernel lacks the drivers of Intel's NICs, and their E810 needs that firmware.
    *("linux-image-amd64", "firmware-misc-nonfree", "grub-pc", "zstd", "e2fsprogs"),
    *("librte-net-mlx4-23", "librte-net-mlx5-23"),  # the .deb brings DPDK's drivers for Intel's
    *("systemd-sysv", "systemd-resolved", "systemd-timesyncd", "udev", "dbus", "libpam-systemd"),
    *("cloud-init", "openssh-server", "sudo", "ca-certificates", "netbase"),
    *("curl", "iputils-ping", "less", "nano", "pciutils", "tcpdump"),
    *("qemu-system-x86", "etcd-server"),
    # The .deb would bring these. Here they are unpacked once, and not at each change of the code.
    *("openvswitch-switch-dpdk", "ethtool", "iproute2"),
]


@dataclass(frozen=True)
class Appliance:
    image: Path
    system: debian.Root
    """What it was made from. The kernel is the image's."""
    description: dict[str, object]


def provision(template: str, work: Path, disk: Path, system: debian.Root, payload: Path) -> None:
    """Have Packer start a copy of the disk, and run the folder `payload`'s `provision` in it."""
    packer.make_disk(payload, work / "payload.img", 16)
    variables: dict[str, object] = {
        "disk": disk,
        "disk_mb": DISK_MB,
        "kernel": (system.tree / "vmlinuz").resolve(),
        "initrd": (system.tree / "initrd.img").resolve(),
        "payload": "payload.img",
    }
    packer.build(template, work, variables)


def _run_in(tree: Path, script: str) -> None:
    """The mounts are private, so they end with the script. It has no network."""
    enter = 'mount -t proc proc "$0/proc"; mount --rbind /dev "$0/dev"; exec chroot "$0" "$@"'
    commands.run(
        *("env", "-i", "PATH=/usr/sbin:/usr/bin:/sbin:/bin", "DEBIAN_FRONTEND=noninteractive"),
        *("unshare", "--mount", "--net", "--uts", "--pid", "--fork", "--kill-child"),
        *("sh", "-ec", enter, str(tree), "sh", "-ec", script),
    )


def _install(tree: Path, debs: list[Path]) -> None:
    for each in debs:
        shutil.copy(each, tree / "tmp")
    # Tandem's manual, unlike Debian's, stays.
    (tree / "etc/dpkg/dpkg.cfg.d/tandem").write_text("path-include=/usr/share/doc/tandem/*\n")
    _run_in(tree, "dpkg --install --force-unsafe-io /tmp/*.deb; rm /tmp/*.deb")


def _make_disk(tree: Path, disk: Path) -> None:
    offset = f"offset={PARTITION_START_MB << 20},nodiscard"
    packer.make_disk(tree, disk, DISK_MB - PARTITION_START_MB, "-L", "tandem-system", "-E", offset)
    table = f"{PARTITION_START_MB}MiB,,L,*"
    commands.run("sh", "-ec", 'echo "$0" | sfdisk --quiet --no-tell-kernel "$1"', table, str(disk))


def _contents(deb: Path) -> tuple[str, dict[str, str]]:
    """A digest, and the packages that it carries for its engines.

    Two builds of one source differ in their times, and in nothing that the digest sees.
    """
    with tempfile.TemporaryDirectory(prefix="tandem-") as scratch:
        commands.run("dpkg-deb", "--raw-extract", str(deb), f"{scratch}/deb")
        carried: dict[str, str] = {}
        for updater in UPDATERS.values():
            carried |= updater.image_packages(Path(scratch, "deb", DATA_PLANE))
        return cache.digest(Path(scratch)), carried


def build(deb: Path, guest_images: Path, progress: Progress) -> Appliance:
    """The image is in the cache. `guest_images` holds the function guests and their manifest."""
    source = native.shared("vm-images") / "appliance"
    template = "appliance.pkr.hcl"

    def make(draft: Path) -> None:
        work = draft / "work"
        tree = work / "root"
        progress("Installing Tandem in the appliance", 0, None)
        downloaded = archive.download(extras, work / "debs")
        commands.run("cp", "-a", "--reflink=auto", str(system.tree), str(tree))
        _install(tree, [*downloaded, deb])
        _run_in(tree, (source / "trim-kernel").read_text())
        commands.run("cp", "-r", f"{source}/files/.", str(tree))
        commands.run("cp", "-rL", f"{guest_images}/.", str(tree / GUEST_IMAGES))
        _run_in(tree, (source / "configure").read_text())
        _make_disk(tree, work / "system.img")
        progress("Packer is installing the boot loader", 0, None)
        provision(template, work, work / "system.img", system, source)
        (work / "output/disk.qcow2").rename(draft / IMAGE)
        shutil.rmtree(work)

    progress("Unpacking Debian for the appliance", 0, None)
    archive = debian.Archive("main non-free-firmware")
    system = archive.bootstrap("appliance-base", _PACKAGES, variant="apt")
    extras = archive.resolve([str(deb)], system)
    version = extras.pop("tandem")
    digest, carried = _contents(deb)
    packages = dict(sorted((system.packages | extras | carried).items()))
    key = cache.digest(
        *(digest, packages, str(system.tree), guest_images, source),
        *(native.shared("packer") / template, Path(__file__)),
    )
    description: dict[str, object] = {
        "tandem": version,
        "tools": packer.versions(),
        "guests": json.loads((guest_images / "manifest.json").read_text()),
        "packages": packages,
    }
    return Appliance(cache.made("appliance", key, make) / IMAGE, system, description)
