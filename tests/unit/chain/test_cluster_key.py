"""The `cluster` key: whose chain it is, and what each member has of its own."""

from pathlib import Path

import pytest

from appliance.chain import chainfile
from appliance.chain.deployment import Deployment
from appliance.core.errors import BadInputError
from appliance.service.change.diff import Effect, diff

CHAIN = """name: edge
ports: {inside: eth1, outside: eth2}
steps: [{firewall: {rules: []}}]
"""
OWN = """cluster:
  members:
    b:
      ports: {inside: enp1, outside: enp2}
      cpus: [2, 3]
"""


def parsed(text, member=None):
    return chainfile.parse(Path("edge.yaml"), CHAIN + text, member)


@pytest.mark.parametrize(
    ("text", "is_clustered"),
    [("", True), ("cluster: on", True), (OWN, True), ("cluster: off", False)],
)
def test_a_chain_is_the_clusters_unless_it_says_off(text, is_clustered):
    assert parsed(text).chain.is_clustered is is_clustered


def test_a_member_gets_its_own_ports_and_cores_and_errors_point_at_them():
    own, other = parsed(OWN, "b"), parsed(OWN, "a")
    assert (own.chain.ports.outside, own.chain.cpus) == ("enp2", [2, 3])
    assert (other.chain.ports.outside, other.chain.cpus) == ("eth2", [])
    assert str(own.error(("ports", "inside"), "gone")).startswith("edge.yaml:7: ports.inside")


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("cluster: maybe", "edge.yaml:4: cluster: write on, off"),
        (OWN.replace("[2, 3]", "[2]"), "edge.yaml:8: cluster.members.b.cpus: list 2 cores"),
        (OWN.replace("cpus", "cpu"), "cluster.members.b.cpu: unknown key. Did you mean cpus?"),
    ],
)
def test_every_members_settings_are_checked_on_any_host(text, error):
    with pytest.raises(BadInputError) as raised:
        parsed(text)
    assert error in str(raised.value)


@pytest.mark.parametrize(("member", "effect"), [("a", Effect.NONE), ("b", Effect.RESTART)])
def test_only_the_member_whose_ports_change_restarts(member, effect):
    before, after = (Deployment(text=CHAIN + text, member=member) for text in ("", OWN))
    assert diff(before, after).effect == effect
