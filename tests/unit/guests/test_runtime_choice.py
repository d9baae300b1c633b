import pytest

from appliance.chain.model import Chain
from appliance.core import paths
from appliance.host import facts
from appliance.runtime import choice


@pytest.mark.parametrize(
    ("kvm", "images", "link", "written", "asked", "expected"),
    [
        (True, True, "vhost-user", "auto", None, "vm"),
        (False, True, "vhost-user", "auto", None, "process"),
        (True, False, "vhost-user", "auto", None, "process"),
        (True, True, "ring", "auto", None, "process"),
        (True, True, "vhost-user", "process", None, "process"),
        (False, False, "vhost-user", "process", "vm", "vm"),
    ],
)
def test_guests_are_the_default_with_kvm_and_images(
    tmp_path, monkeypatch, kvm, images, link, written, asked, expected
):
    monkeypatch.setenv("TANDEM_IMAGES", str(tmp_path))
    monkeypatch.setattr(facts, "has_kvm", lambda: kvm)
    if images:
        (paths.images_dir() / "manifest.json").touch()
    steps = [{"inspect": {"rules": "starter", "link": link}}]
    chain = Chain.model_validate({"name": "a", "runtime": written, "steps": steps})
    assert choice.runtime_name(chain, asked) == expected
