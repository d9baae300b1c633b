"""What a chain that runs on through an upgrade, or is stopped for one, leaves to this release."""

import json
import os
from pathlib import Path

import pytest

from appliance.chain import chainfile, layout, plan
from appliance.chain.deployment import Deployment
from appliance.runtime import in_guests, saved_flows
from appliance.runtime.instance import Record
from appliance.service.change.diff import diff

RECORD = Path(__file__).with_name("fixtures") / "record/1.json"


def load(text):
    return chainfile.load(Path("old.yaml"), text.encode())


def test_keys_that_a_later_release_has_added_are_no_change():
    record = Record.model_validate_json(RECORD.read_text())
    record = Record.model_validate_json(record.model_dump_json())
    running = Deployment(text=record.text)

    def with_key(key):
        text = record.text.replace("[starter]", f"[starter], {key}")
        change = diff(running, Deployment(text=text))
        slots = layout.arrange(load(text).chain, record.layout, change.kept)
        return change.effect, change.added, change.changed, [each.slot for each in slots]

    assert with_key("strictness: normal") == ("none", [], [], [0, 1, 2])
    assert with_key("workers: 2") == ("live", [], [2], [0, 1, 2])
    assert with_key("strictness: lax") == ("live", [2], [], [0, 1, 3])


def test_the_first_releases_supervisor_finds_what_it_reads_in_a_record():
    written = json.loads(Record.model_validate_json(RECORD.read_text()).model_dump_json())
    pairs = zip(written["steps"], written["fixed"]["steps"], strict=True)
    assert [step[shown["kind"]]["workers"] for shown, step in pairs] == [0, 0, 1]


@pytest.mark.parametrize(("memory_mb", "room_mb"), [(1024, 2048), (4096, 4096 + 256)])
def test_a_guest_has_room_for_its_engine(memory_mb, room_mb):
    file = load(f"name: a\nsteps: [inspect: {{rules: [starter], memory_mb: {memory_mb}}}]")
    [worker] = plan.live(file.chain).workers
    assert in_guests.guest_mb(file, worker) == room_mb + in_guests.dpdk_mb(worker)


def test_saved_flows_are_bounded_expire_and_stay_in_their_namespace(tmp_path, own_state):
    (old := tmp_path / "old/edge").mkdir(parents=True)
    (new := tmp_path / "new/edge").mkdir(parents=True)

    def brought_back(namespace=1):
        for path in new.iterdir():
            path.unlink()
        saved_flows.bring_back(new, namespace)
        return {path.name: path.read_bytes() for path in new.iterdir()}

    (old / "ledger").write_bytes(b"all that the last release leaves")
    (old / "front.flows").write_bytes(bytes(saved_flows.most_bytes(1024) + 1))
    assert saved_flows.keep(old, 1, 1024) == []
    assert list(brought_back()) == ["ledger"]
    (old / "front.flows").write_bytes(b"flows")
    saved_flows.keep(old, 1, 1024)
    assert brought_back(namespace=2) == {}
    assert brought_back() == {"front.flows": b"flows"}
    [kept] = (own_state / "flows").iterdir()
    os.utime(kept, (0, kept.stat().st_mtime - 7441))
    assert (brought_back(), kept.exists()) == ({}, False)

    kept.parent.rmdir()
    kept.parent.touch()
    assert "will not survive a restart" in saved_flows.keep(old, 1, 1024)[0]
