"""An inspect step's `log`."""

import pytest
import yaml
from pydantic import ValidationError

from appliance.chain.deployment import Deployment
from appliance.chain.steps.inspect import Inspect
from appliance.service.change.diff import Effect, diff


def step(**settings):
    return Inspect.model_validate({"rules": []} | settings)


def deployment(**settings):
    steps = [{"inspect": {"rules": []} | settings}]
    return Deployment(text=yaml.safe_dump({"name": "test", "steps": steps}))


@pytest.mark.parametrize(
    ("written", "event_types"),
    [
        ([], ()),
        ("DNS", ("dns",)),
        (["flow", "file", "fileinfo", "files", "tls"], ("tls", "fileinfo", "flow")),
    ],
)
def test_each_kind_is_logged_once_however_it_is_spelt(written, event_types):
    assert step(log=written).event_types() == event_types


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"log": ["alert"]}, "'dns', 'http', 'tls', 'ssh', 'files' or 'flow'"),
        ({"log": ["dns"], "engine": "snort"}, "Snort writes no protocol records"),
    ],
)
def test_what_cannot_be_logged_is_refused(settings, message):
    with pytest.raises(ValidationError, match=message):
        step(**settings)


def test_a_change_gives_the_step_new_workers_without_a_restart():
    change = diff(deployment(log=["dns"]), deployment(log=["dns", "http"]))
    assert (change.effect, change.added, change.removed) == (Effect.LIVE, [0], [0])
    assert diff(deployment(log=["dns", "file"]), deployment(log=["files", "dns"])).effect == "none"


@pytest.mark.parametrize(
    ("settings", "warned"),
    [
        ({"log": "http", "bypass_any_kb": 64}, [("bypass_any_kb",)]),
        ({"log": "flow", "bypass_encrypted_kb": 64}, [("bypass_encrypted_kb",)]),
        ({"log": "tls", "bypass_encrypted_kb": 64}, []),
    ],
)
def test_giving_up_flows_that_are_logged_is_warned_of(settings, warned):
    chain = deployment(**settings).chain
    assert [where for where, _ in chain.steps[0].settings.warnings(chain)] == warned
