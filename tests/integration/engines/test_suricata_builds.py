"""The choice among builds of Suricata. tests/system/fresh makes real updates."""

import json
import shutil
import subprocess

import pytest

from appliance.core.errors import TandemError
from appliance.functions.engines import suricata
from appliance.functions.engines.suricata import builds, install, updates
from appliance.service import doctor, engine_trial
from harness import REPOSITORY, tandem


@pytest.fixture
def update(tmp_path, monkeypatch, no_mirror):
    """The bundled build under a later version, chosen. No mirror answers."""
    monkeypatch.setenv("TANDEM_SURICATA_DIR", str(tmp_path))
    monkeypatch.setenv("TANDEM_CACHE_DIR", str(tmp_path / "cache"))
    bundled, made = install.find(), install.Install(builds.folder("later"))
    shutil.copytree(bundled.root, made.root, symlinks=True)
    shutil.copy(bundled.plugin, made.plugin)
    listing = made.root / "packages"
    listing.write_text(listing.read_text().replace("\n", "+later\n", 1))
    builds.choose("later")
    return made


def test_rollback_leaves_a_damaged_build_and_does_not_return_to_it(update):
    assert install.find() == update
    assert doctor.updates("suricata").detail.startswith("cannot tell whether")
    update.plugin.unlink()
    with pytest.raises(TandemError, match="tandem suricata rollback"):
        install.find()
    assert json.loads(tandem("suricata", "rollback", "--json").stdout)["current"]["bundled"]
    assert "is incomplete" in tandem("suricata", "rollback", status=1).stderr
    assert install.find().folder == builds.folder(builds.BUNDLED)


def test_an_update_for_another_tandem_is_set_aside_and_due_again(update):
    path = builds.store() / "choice.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"tandem": "another"}))
    assert install.find().folder == builds.folder(builds.BUNDLED)
    assert doctor.updates("suricata").status == "warning"
    assert "+later" in doctor.updates("suricata").detail
    assert "no earlier Suricata" in tandem("suricata", "rollback", status=1).stderr


def test_the_trial_fails_an_engine_that_alerts_and_does_not_block(monkeypatch):
    harmless = updates.SuricataUpdater.TRIAL_RULES.replace("drop", "alert")
    monkeypatch.setattr(updates.SuricataUpdater, "TRIAL_RULES", harmless)
    with pytest.raises(TandemError, match="had 30 marked requests that passed"):
        engine_trial.run("suricata")


@pytest.mark.parametrize(
    ("misfit", "message"),
    [("version", "built for 8.0.0."), ("packet", "its Packet has 460 bytes")],
)
def test_the_plug_in_refuses_a_suricata_with_another_layout(tmp_path, misfit, message):
    plugin = REPOSITORY / f"build/native/suricata/misfit-{misfit}.so"
    suricata.write_yaml(tmp_path / "s.yaml", {"plugins": [str(plugin)]})
    command = [*suricata.install.find().command(), "-c", tmp_path / "s.yaml", "-l", tmp_path, "-T"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 1
    assert "does not fit this Suricata" in result.stderr
    assert message in result.stderr
