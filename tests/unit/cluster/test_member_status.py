"""What the cluster's status makes of members' reports."""

import pytest

from appliance.cluster import admission, invitations, members
from appliance.cluster.members import Member
from appliance.cluster.reports import Heard, Report
from appliance.core.errors import BadInputError, ConflictError
from appliance.service import cluster_status, member_status

NEW = {"format": 2, "added_later": True}


def member(name="b"):
    return Member(name=name, address="192.0.2.2", fingerprint="00", serial=1)


def status(name="b", release="0.1.0", ahead=0, **sections):
    report = {"release": release, "sections": {"etcd": {"has_quorum": True}} | sections} | NEW
    heard = Heard(report=Report.model_validate(report), clock_ahead_seconds=ahead)
    return member_status.of(member(name), heard, "a")


def test_a_later_releases_fields_and_states_are_shown_or_ignored():
    found = status(
        health={"chains": [{"name": "edge", "state": "resting"} | NEW]} | NEW,
        path={"edge": {"state": "out", "reason": "moving", "role": "spread"} | NEW},
    )
    [chain] = found.chains
    assert (found.state, chain.state, chain.path.meaning) == ("up", "resting", "moving")


def test_a_report_that_cannot_be_read_degrades_only_its_member():
    found = status(health={"chains": 7})
    assert (found.state, found.chains) == ("degraded", [])


def test_a_chain_that_a_member_cannot_start_is_listed_with_the_reason():
    behind = {"state": "behind", "cluster_revision": 3, "problem": "there is no port eth9"}
    found = status(deployments={"chains": {"edge": behind}})
    assert (found.state, found.chains[0].state) == ("degraded", "down")
    assert "no port eth9" in found.problems[0]


def test_releases_clocks_and_a_chain_that_is_in_no_path_are_warned_of():
    out = {
        "health": {"chains": [{"name": "edge", "state": "up"}]},
        "path": {"edge": {"state": "out", "reason": "draining", "role": "spread"}},
    }
    each = [status("a", **out), status("b", "0.2.0"), status("c", ahead=-90)]
    whole = cluster_status.ClusterStatus(has_quorum=True, voters=3, can_lose=1, members=each)
    path, releases, clocks = map(str, cluster_status.warnings(whole))
    assert "path of edge" in path and "0.1.0 and 0.2.0" in releases and "90 s" in clocks


def test_a_full_cluster_takes_no_more():
    present = [member(f"m{number}") for number in range(members.MOST)]
    admission.require_room(present[1:])
    with pytest.raises(ConflictError, match="is full"):
        admission.require_room(present)


@pytest.mark.parametrize("address", ["192.0.2.1", "2001:db8::1"])
def test_a_token_survives_wrapping_and_not_a_wrong_letter(address):
    token = invitations.Token("ab" * 32, "cd" * 16, address, 7470)
    text = token.text()
    assert invitations.Token.parse(f" {text[:40]}\n{text[40:]}\n") == token
    assert token.secret not in repr(token)
    for wrong in ("", "é", text[:-8], text[:20] + "7" + text[21:]):
        with pytest.raises(BadInputError, match="not a token"):
            invitations.Token.parse(wrong)
