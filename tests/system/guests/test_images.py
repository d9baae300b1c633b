"""What the guests' images hold, and when they are refused."""

import json
import os
import subprocess

import pytest

from appliance.host import commands
from harness import inspect_step, tandem, write_chain
from packets import write_pcap


def manifest(folder):
    return json.loads((folder / "manifest.json").read_text())


def test_the_manifest_has_versions_and_checksums(images):
    found = json.loads(tandem("images", "show", "--json").stdout)
    assert found == manifest(images)
    assert {"packer", "mmdebstrap"} <= found["tools"].keys()
    assert found["images"]["ids"]["packages"]["suricata"]
    assert "suricata" not in found["images"]["front"]["packages"]


@pytest.mark.parametrize("role", ["front", "ids"])
def test_a_guest_is_small_and_has_no_way_in(images, tmp_path, role):
    image = manifest(images)["images"][role]
    disk = tmp_path / "disk.img"
    commands.run("qemu-img", "convert", "-O", "raw", str(images / image["disk"]["name"]), str(disk))
    assert max(image["disk"]["bytes"], disk.stat().st_size) < 600e6
    (root := tmp_path / "root").mkdir()
    subprocess.run(["debugfs", "-R", f"rdump /etc /root /home {root}", disk], capture_output=True)
    accounts = [each for each in (root / "etc/passwd", root / "etc/shadow") if each.exists()]
    passwords = {line.split(":")[1] for each in accounts for line in each.read_text().splitlines()}
    assert passwords
    assert passwords <= {"x", "*", "!", "!*"}
    assert not [name for name in image["packages"] if "ssh" in name or "dropbear" in name]
    files = [each for each in root.rglob("*") if each.is_file() and not each.is_symlink()]
    assert not [each for each in files if b"PRIVATE KEY-----" in each.read_bytes()]
    assert not [each for each in files if each.name in ("authorized_keys", "sources.list")]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda found: found.clear(), "is damaged"),
        (lambda found: found.update(tandem="0.0.1"), "are from Tandem 0.0.1"),
        (lambda found: found["kernel"].update(sha256="0"), "does not match its checksum"),
        (lambda found: found["images"]["ids"]["programs"].clear(), "hold no suricata"),
    ],
)
def test_unfit_images_are_refused_with_the_cure(images, tmp_path, monkeypatch, spoil, message):
    found = manifest(images)
    for name in os.listdir(images):  # noqa: PTH208
        if name != "manifest.json":
            (tmp_path / name).symlink_to(images / name)
    spoil(found)
    (tmp_path / "manifest.json").write_text(json.dumps(found))
    monkeypatch.setenv("TANDEM_IMAGES", str(tmp_path))
    chain = write_chain(tmp_path, inspect_step(tmp_path), runtime="vm")
    capture = write_pcap(tmp_path / "in.pcap", [])
    error = tandem("replay", chain, capture, "--out", tmp_path / "out", status=1).stderr
    assert message in error
    assert "tandem images build" in error
