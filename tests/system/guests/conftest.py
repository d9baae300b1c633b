"""The tests in this folder boot real guests, which Packer builds first."""

import shutil
from pathlib import Path

import pytest

import harness
from harness import REPOSITORY, tandem

PAIRINGS = [("builtin", "suricata"), ("fastclick", "snort")]


@pytest.hookimpl(tryfirst=True)  # before `-m` selects
def pytest_collection_modifyitems(items):
    """Emulated guests poll while they wait, so they cost far more CPU time beside other chains."""
    for item in items:
        if item.path.is_relative_to(Path(__file__).parent):
            item.add_marker(pytest.mark.alone)
            item.add_marker(pytest.mark.timeout(1800))
            pairing = getattr(item, "callspec", None) and item.callspec.params.get("pairing")
            if absent := harness.absent(*pairing or ()):  # then no image is built for it
                item.add_marker(pytest.mark.skip(f"{absent} is not set"))


@pytest.fixture(scope="session")
def built_images():
    if not shutil.which("packer"):
        pytest.skip("Packer is not installed")
    folder = REPOSITORY / "build/images"
    tandem("images", "build", "--out", folder)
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
