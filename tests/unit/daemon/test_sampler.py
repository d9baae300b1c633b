"""How soon the controller knows of a fault."""

import re
import threading
from pathlib import Path

import pytest

from appliance.chain.deployment import Deployment
from appliance.daemon import sampler
from appliance.runtime import survey
from appliance.runtime.instance import Instance, Record
from appliance.service import health
from harness import REPOSITORY
from wires import until

PROMISED_SECONDS = 5


def constant(path, pattern):
    return int(re.search(pattern, (REPOSITORY / path).read_text())[1])


def test_the_timeouts_and_periods_add_up_to_less_than_is_promised():
    page = constant("webui/static/lib/health.js", r"POLL_SECONDS = (\d+);")
    heartbeat_ms = constant("dataplane/lib/chain/channel.c", r"HEARTBEAT_NS \((\d+) \* TDM_MILLI")
    chain = Deployment(text="name: a\nsteps: [inspect: {rules: []}]").chain
    config = chain.steps[0].settings.front_config(chain)
    unheard = (heartbeat_ms + max(config["timeout_ms"], config["failover_ms"])) / 1000
    assert max(survey.SILENCE_SECONDS, unheard) + sampler.LOOK_SECONDS + page < PROMISED_SECONDS
    assert sampler.LOOKS_MAX * sampler.LOOK_SECONDS > survey.SILENCE_SECONDS


@pytest.fixture
def chains(tmp_path, monkeypatch):
    """Two chains that are starting, which takes no root to find out."""
    made = {name: Instance(tmp_path / name, Record(name=name)) for name in ("hung", "other")}
    monkeypatch.setattr(sampler, "running", lambda: list(made.values()))
    monkeypatch.setattr(sampler, "_watches", {})
    return made


def states():
    return {each.name: each.state for each in sampler.statuses()}


def test_a_chain_that_hangs_delays_no_report_of_another(chains, monkeypatch):
    assert states() == {"hung": "starting", "other": "starting"}
    released, looks = threading.Event(), []

    def look(instance):
        if instance is chains["hung"]:
            looks.append(instance)
            released.wait()
        return health.unreadable(instance, OSError())

    monkeypatch.setattr(health, "of", look)
    try:
        for _ in range(2 * sampler.LOOKS_MAX):
            sampler.look_at_all()
        until(lambda: states() == {"hung": "starting", "other": "degraded"})
    finally:
        released.set()
    until(lambda: len(looks) == sampler.LOOKS_MAX and states()["hung"] == "degraded")


def test_a_change_that_has_ended_shows_at_once(chains):
    states()
    changed = Record(name="other", runtime="vm")
    chains["other"] = Instance(chains["other"].folder, changed)
    assert [each.runtime for each in sampler.statuses()] == ["process", "vm"]


def test_a_chain_that_cannot_be_examined_is_not_shown_as_it_was(chains, monkeypatch):
    states()
    broken = chains["other"]
    broken.folder.mkdir()
    broken.record.ready = True
    broken.save()
    monkeypatch.setattr(survey, "take", lambda _: Path("/no/such/file").read_text())
    sampler.look_at_all()
    until(lambda: states()["other"] == "degraded")
    assert "/no/such/file" in sampler.statuses()[1].problems[0]
