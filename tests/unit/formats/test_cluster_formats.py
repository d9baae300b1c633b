"""What members of adjacent releases write to etcd and say to each other about changes."""

import json

import pytest

from appliance.cluster.records import FORMAT
from appliance.core.errors import TandemError
from appliance.daemon.member import deploying
from appliance.service.cluster_changes.calls import Answer, Call
from appliance.service.cluster_changes.records import ChainRecord, SetRecord
from appliance.service.cluster_changes.standing import Standing
from appliance.sets.replicas import Replica
from stored import versions

MODELS = {
    "chain": ChainRecord,
    "set": SetRecord,
    "version": Replica,
    "call": Call,
    "answer": Answer,
    "standing": Standing,
}
NEWEST = json.loads(versions("changes")[-1].read_text())


def test_the_newest_format_has_a_fixture():
    assert [int(each.stem) for each in versions("changes")] == [*range(1, FORMAT + 1)]


@pytest.mark.parametrize("path", versions("changes"), ids=lambda path: path.name)
def test_each_means_what_it_meant(path):
    written = json.loads(path.read_text())
    read = {part: model.model_validate(written[part]) for part, model in MODELS.items()}
    for part, value in read.items():
        assert value.model_dump(mode="json", exclude_unset=True) == written[part]
    assert read["chain"].content == written["content"]
    assert [read["version"].key] == read["set"].versions


def test_the_next_formats_new_fields_are_ignored():
    later = NEWEST["chain"] | {"format": FORMAT + 1, "colour": "green"}
    assert ChainRecord.parse(json.dumps(later), "edge").content == NEWEST["content"]


@pytest.mark.parametrize(
    ("data", "error"),
    [
        (json.dumps(NEWEST["chain"] | {"format": FORMAT + 2}), "Only adjacent releases work"),
        (json.dumps(NEWEST["chain"] | {"files": {"a": "../../etc"}}), "cannot be read"),
        ("[]", "cannot be read"),
    ],
    ids=["too far apart", "no digest", "no object"],
)
def test_a_record_that_cannot_be_understood_is_refused(data, error):
    with pytest.raises(TandemError, match=error):
        ChainRecord.parse(data, "edge")


@pytest.mark.parametrize(
    ("changes", "error"),
    [({"format": FORMAT + 2}, "Only adjacent releases"), ({"action": "new"}, "Upgrade the older")],
    ids=["too far apart", "unknown action"],
)
def test_and_so_is_a_call(changes, error):
    assert error in deploying._reply_to(NEWEST["call"] | changes, "b")["error"]
