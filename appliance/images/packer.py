"""Runs one of the templates in packer/."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from appliance.core.errors import TandemError
from appliance.host import commands, facts, native

FINISHED = "tandem: provisioned"
"""What a template's guest prints on its console if all went well."""

_TOOLS = {
    "cpio": "cpio",
    "depmod": "kmod",
    "mke2fs": "e2fsprogs",
    "mmdebstrap": "mmdebstrap",
    "packer": "packer",
    "qemu-img": "qemu-utils",
    "qemu-system-x86_64": "qemu-system-x86",
}


def require_tools() -> None:
    if missing := [package for tool, package in _TOOLS.items() if not shutil.which(tool)]:
        raise TandemError(
            f"building images needs more packages. Run `apt-get install {' '.join(missing)}` on "
            "Debian 12. Debian 13 has no Packer, so copy images to it instead"
        )


def versions() -> dict[str, str]:
    """Of the tools that make an image."""
    said = {tool: commands.run(tool, "--version") for tool in ("mmdebstrap", "qemu-system-x86_64")}
    said["packer"] = commands.run("env", "CHECKPOINT_DISABLE=1", "packer", "version")
    return {tool: re.findall(r"\d+(?:\.\d+)+", text)[0] for tool, text in sorted(said.items())}


def make_disk(tree: Path, disk: Path, size_mb: int, *options: str) -> None:
    """An ext4 file system that holds a copy of the tree."""
    commands.run("mke2fs", "-q", "-t", "ext4", *options, "-d", str(tree), str(disk), f"{size_mb}M")


def size_mb(tree: Path) -> int:
    return int(commands.run("du", "-sm", str(tree)).split()[0])


def build(template: str, work: Path, variables: dict[str, object]) -> None:
    """Run a template in the folder `work`, with no network.

    Besides these variables it gets `accelerator` and `cpu`. It is to log its guest's console to
    console.log. Nothing logs in to that guest: it provisions itself, and powers off.
    """
    kvm = facts.has_kvm()
    variables = variables | {
        "accelerator": "kvm" if kvm else "tcg",
        "cpu": "host" if kvm else "max",
    }
    # Packer opens ports on every address, so it gets a network of its own.
    private = ["unshare", "--net", "--pid", "--fork", "--kill-child", "sh", "-ec"]
    result = subprocess.run(
        [
            *("setpriv", "--pdeathsig", "KILL", *private, 'ip link set lo up; exec "$@"', "-"),
            *("packer", "build", "-color=false"),
            *(f"-var={name}={value}" for name, value in variables.items()),
            str(native.shared("packer") / template),
        ],
        cwd=work,
        env={"PATH": os.environ["PATH"], "HOME": str(work), "CHECKPOINT_DISABLE": "1"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )
    log = work / "console.log"
    console = log.read_text(errors="replace") if log.exists() else ""
    if result.returncode != 0 or FINISHED not in console:
        cause = result.stdout if result.returncode else console.partition("Kernel panic")[0]
        said = "\n".join(cause.splitlines()[-15:])
        raise TandemError(f"Packer did not finish {template}. Its files are in {work}:\n{said}")
