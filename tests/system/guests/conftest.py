"""The tests in this folder boot real guests, which Packer builds first."""

import fcntl
import os
import shutil
from pathlib import Path

import pytest

import harness
from harness import REPOSITORY, tandem

# Emulated guests poll while they wait, so they cost far more CPU time beside other chains.
PAIRINGS = [
    pytest.param(pairing, marks=pytest.mark.alone)
    for pairing in [("builtin", "suricata"), ("fastclick", "snort")]
]


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.is_relative_to(Path(__file__).parent):
            item.add_marker(pytest.mark.timeout(1800))
            pairing = getattr(item, "callspec", None) and item.callspec.params.get("pairing")
            if absent := harness.absent(*pairing or ()):  # then no image is built for it
                item.add_marker(pytest.mark.skip(f"{absent} is not set"))


@pytest.fixture(scope="session")
def built_images(tmp_path_factory):
    """Built by the first of pytest's workers that needs them."""
    if not shutil.which("packer"):
        pytest.skip("Packer is not installed")
    folder = REPOSITORY / "build/images"
    own = tmp_path_factory.getbasetemp()
    with ((own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "images").open(
        "a+"
    ) as mark:
        fcntl.flock(mark, fcntl.LOCK_EX)
        if not mark.seek(0, os.SEEK_END):
            tandem("images", "build", "--out", folder)
            mark.write("built")
    return folder


@pytest.fixture(scope="module", autouse=True)
def images(built_images):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TANDEM_IMAGES", str(built_images))
        yield built_images


@pytest.fixture(scope="module", params=PAIRINGS, ids="+".join)
def pairing(request):
    front, engine = request.param
    harness.require(front, engine, hooks=engine == "snort")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(harness, "CHAIN_DEFAULTS", {"front": front, "max_flows": 65536})
        patch.setattr(harness, "INSPECT_DEFAULTS", {"engine": engine, "guest_memory_mb": 768})
        yield request.param
