#!/usr/bin/python3 -I
"""volume.py DISK: makes the state volume ready to mount. Formats it only if every byte is zero."""

import subprocess
import sys
from pathlib import Path

LABEL = "tandem-state"
REPAIRED = 3
"""The highest exit status of e2fsck that leaves a sound file system."""


def run(*command: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)


def is_ours(disk: str) -> bool:
    found = run("blkid", "--probe", "--output", "export", disk).stdout.splitlines()
    return {"TYPE=ext4", f"LABEL={LABEL}"} <= set(found)


def is_blank(disk: str) -> bool:
    """Having no known signature is not enough: an encrypted disk or a database may have none."""
    zeros = bytes(1 << 20)
    with Path(disk).open("rb", buffering=0) as file:
        while chunk := file.read(len(zeros)):
            if chunk != zeros[: len(chunk)]:
                return False
    return True


def prepare(disk: str) -> None:
    if is_ours(disk):
        if run("e2fsck", "-p", disk).returncode > REPAIRED:
            sys.exit(f"the state volume is damaged. Run `sudo e2fsck {disk}`, and reboot.")
    elif not is_blank(disk):
        sys.exit(
            f"{disk} holds data that is not Tandem's, and was left as it is. Attach a blank disk "
            f"instead, or erase this one with `sudo mkfs.ext4 -L {LABEL} {disk}`. Then reboot."
        )
    elif (made := run("mkfs.ext4", "-q", "-L", LABEL, disk)).returncode != 0:
        sys.exit(f"{disk} cannot be formatted: {made.stderr.strip()}. Attach another, and reboot.")


if __name__ == "__main__":
    try:
        prepare(sys.argv[1])
    except OSError as error:
        sys.exit(f"{sys.argv[1]} cannot be read: {error.strerror}. Attach another, and reboot.")
