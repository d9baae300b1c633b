"""The appliance formats a state volume only if it is blank. Files stand in for disks."""

import subprocess

import pytest

from appliance.host import commands
from appliance.images import cache
from harness import REPOSITORY

VOLUME = REPOSITORY / "vm-images/appliance/files/usr/lib/tandem-appliance/volume.py"
SIZE = (16 << 20) + 512


@pytest.fixture
def disk(tmp_path):
    with (tmp_path / "disk").open("wb") as file:
        file.truncate(SIZE)
    return tmp_path / "disk"


def prepare(disk):
    return subprocess.run([VOLUME, disk], capture_output=True, text=True)


def assert_refused(disk):
    before = cache.sha256(disk)
    result = prepare(disk)
    assert result.returncode == 1
    assert "holds data that is not Tandem's" in result.stderr
    assert cache.sha256(disk) == before


def test_a_blank_disk_is_formatted_once(disk):
    assert prepare(disk).returncode == 0
    commands.run("debugfs", "-w", "-R", "mkdir stored", str(disk))
    assert prepare(disk).returncode == 0
    assert "stored" in commands.run("debugfs", "-R", "ls", str(disk))


@pytest.mark.parametrize("offset", [0, SIZE // 2, SIZE - 1])
def test_one_byte_anywhere_counts_as_data(disk, offset):
    with disk.open("r+b") as file:
        file.seek(offset)
        file.write(b"\1")
    assert_refused(disk)


def test_another_file_system_is_left_alone(disk):
    commands.run("mkfs.ext4", "-q", "-L", "photos", str(disk))
    assert_refused(disk)


def test_a_damaged_volume_is_not_formatted_again(disk):
    prepare(disk)
    identity = commands.run("blkid", "--probe", str(disk))
    commands.run("debugfs", "-w", "-R", "clri <2>", str(disk))
    commands.run("debugfs", "-w", "-R", "ssv state 2", str(disk))
    result = prepare(disk)
    assert result.returncode == 1
    assert "sudo e2fsck" in result.stderr
    assert commands.run("blkid", "--probe", str(disk)) == identity


def test_a_disk_that_cannot_be_read_is_reported(tmp_path):
    assert "cannot be read" in prepare(tmp_path / "absent").stderr
