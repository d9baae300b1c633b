"""The chain files in the guides, and the comparison that the tutorial's test relies on."""

import pytest

import manual
from appliance.chain import chainfile
from harness import REPOSITORY

GUIDES = REPOSITORY / "docs/guides"


@pytest.mark.parametrize("name", ["transparent-ips", "gateway", "investigation"])
def test_a_guides_chain_files_load(name, tmp_path):
    steps = manual.steps((GUIDES / f"{name}.md").read_text())
    files = [each for each in steps if isinstance(each, manual.File)]
    assert files
    for file in files:
        (path := tmp_path / "chain.yaml").write_text(file.text)
        assert file.name.endswith(f"{chainfile.load(path).chain.name}.yaml")


@pytest.mark.parametrize(
    ("shown", "fits"),
    [
        ("lab is up\n  7 ms\nend\n", True),
        ("lab is ...\n...\nend\n", True),
        ("lab is up\n...\n", True),
        ("lab is up\nend\n", False),
        ("lab is up\n  7 s\nend\n", False),
        ("lab is degraded\n...\n", False),
        ("...\nend\nlab is up\n", False),
        ("", False),
    ],
)
def test_only_what_is_marked_or_varies_may_differ(shown, fits):
    assert manual.fits(shown, "lab is up\n  12 ms\nend\n", [r"\d+"]) == fits
