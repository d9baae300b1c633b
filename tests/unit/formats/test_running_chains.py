"""What a chain that runs on through an upgrade, or is stopped for one, leaves to this release."""

import json
import os
from pathlib import Path

import pytest

from appliance.chain import chainfile, layout, plan
from appliance.functions import inspection
from appliance.runtime import in_guests, saved_flows
from appliance.runtime.instance import Instance, Record
from appliance.service.change import editing

RECORD = Path(__file__).with_name("fixtures") / "record/1.json"


def load(text):
    return chainfile.load(Path("old.yaml"), text.encode())


def test_keys_that_a_later_release_has_added_are_no_change(tmp_path):
    record = Record.model_validate_json(RECORD.read_text())
    record = Record.model_validate_json(record.model_dump_json())  # as after a reload of rules
    file = load(record.text)
    assert record.fixed == inspection.fixed_settings(file.chain)
    assert not editing.needs_restart(Instance(tmp_path, record), file)

    def arranged(text):
        before = layout.updated(load(text), record.layout, record.added_keys)
        return editing._changes(before, layout.arrange(load(text), before))

    def with_key(key):
        return arranged(record.text.replace("[starter]", f"[starter], {key}"))

    assert arranged(record.text) == {"added": [], "changed": [], "removed": []}
    assert with_key("strictness: normal") == {"added": [], "changed": [], "removed": []}
    assert with_key("workers: 2") == {"added": [], "changed": [3], "removed": []}
    assert with_key("strictness: lax") == {"added": [3], "changed": [], "removed": [3]}


def test_any_missing_key_is_read_as_its_default():
    document = json.loads(RECORD.read_text())
    fixed = document["fixed"]
    del fixed["home_net"], fixed["steps"][0]["click"], fixed["steps"][1]["nat"]["filtering"]
    assert Record(**document).fixed == inspection.fixed_settings(load(document["text"]).chain)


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
