"""What an engine's adapter reads and refuses before anything starts."""

import os
import shutil

import pytest
import yaml

from appliance.chain import chainfile
from appliance.core.errors import BadInputError
from appliance.functions import inspection
from appliance.service import deployments
from chain_with_files import RULE, chain_with_files
from sample_chain import CLEAN

pytestmark = pytest.mark.usefixtures("own_state")


@pytest.fixture
def path(tmp_path):
    return chain_with_files(tmp_path)


def resolve(path, **more):
    return deployments.resolve(chainfile.load(path), **more)


def test_engines_are_given_the_copies(path, tmp_path):
    deployment = resolve(path)
    assert (deployment.sets, list(deployment.files)) == ({"starter": 0}, ["rules", "limits"])
    assert deployments.copy_files(deployment) == []
    shutil.rmtree(path.parent)
    engine = inspection.prepare(deployment.file)[0]
    engine.write_config(tmp_path / "engine")
    assert RULE % 1 in (tmp_path / "engine" / engine.RULES).read_text()
    assert "sig_id 77" in (tmp_path / "engine/threshold-file").read_text()


def test_a_reload_keeps_the_plug_in_that_its_workers_restart_with(path, tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    old.mkdir()
    (old / "suricata.yaml").write_text("%YAML 1.1\n---\nplugins: [/for/suricata-7.so]\n")
    inspection.prepare(resolve(path).file)[0].write_config(new, running=old)
    assert yaml.safe_load((new / "suricata.yaml").read_text())["plugins"] == ["/for/suricata-7.so"]


def test_what_cannot_be_read_has_no_digest_and_is_refused_by_its_own_name(path):
    shutil.rmtree(path.parent / "rules")
    os.mkfifo(path.parent / "rules")
    deployment = resolve(path)
    assert (deployment.files["rules"], deployments.copy_files(deployment)) == ("", [])
    with pytest.raises(chainfile.ChainError, match="mine/rules is not a regular file"):
        inspection.prepare(deployment.file)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[starter]", "[starter, x.rules]", ":12: steps[1].inspect.rules[1]: "),
        ("stream.midstream", "plugins.0", ":16: steps[1].inspect.options.plugins.0: Tandem sets"),
        ("true}", '"a\\nb"}', ":16: steps[1].inspect.options.stream.midstream: use a dotted name"),
        ("stream.midstream: true", "threshold-file: x", "x is not a file"),
    ],
)
def test_an_error_names_its_line_and_field(tmp_path, old, new, message):
    (path := tmp_path / "chain.yaml").write_text(CLEAN)
    assert list(inspection.prepare(chainfile.load(path))) == [1]
    path.write_text(CLEAN.replace(old, new))
    with pytest.raises(BadInputError) as error:
        inspection.prepare(chainfile.load(path))
    assert message in str(error.value)
