"""An edit in the composer's forms changes only its own part of the YAML."""

import copy
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from appliance.core import merging
from appliance.service import composing

TEXT = """\
# The edge of the office.
version: 1
name: "edge"   # as on the rack
home_net: 10.0.0.0/8
ports: { inside: eth1, outside: 'eth2' }

steps:
  # the wall
  - firewall:
      default: DENY
      rules:
        # no telnet
        - deny tcp to any port 23
        # for the admins
        - 'allow tcp to any port 22'  # ticket 7
        - allow outbound ip
        # - allow inbound ip

  # the IPS
  - inspect: {rules: [starter], offload: off}  # tuned

  - record:
# The end.
"""
IN_BRACKETS = """\
name: edge
steps:
- firewall:
    rules: [  # in order
      # no telnet
      deny tcp to any port 23,  # ever
      allow ip  # the rest
    ]
"""
ANCHORED = """\
name: edge
steps:
- firewall: &wall  # twice
    default: deny
    rules: [allow ip]
- firewall: *wall
- firewall:
    <<: *wall
    default: reject
"""
JSON = '{"name": "edge", "steps": [{"firewall": {"rules": ["allow ip"]}}, {"record": null}]}'


def edited(text, change):
    document = composing.validate(text).document
    change(document)
    found = composing.edited(text, document)
    assert (
        composing.validate(found).document
        == composing.validate(composing.as_yaml(document)).document
    )
    return found


def rules(document):
    return document["steps"][0]["firewall"]["rules"]


def test_no_edit_changes_nothing():
    assert edited(TEXT, lambda _: None) == TEXT


@pytest.mark.parametrize(
    ("change", "old", "new"),
    [
        (lambda d: d.update(name="core"), '"edge"', '"core"'),
        (lambda d: d["ports"].update(outside="eth3"), "'eth2'", "'eth3'"),
        (lambda d: d["ports"].update(mtu=9000), "'eth2' }", "'eth2', mtu: 9000 }"),
        (lambda d: d["steps"][1]["inspect"].pop("offload"), ", offload: off", ""),
        (lambda d: d["steps"][1]["inspect"].update(workers=2), "off}", "off, workers: 2}"),
        (lambda d: d["steps"][2]["record"].update(files=2), "record:", "record:\n      files: 2"),
        (lambda d: d.update(fast_path="off"), "# The end", "fast_path: 'off'\n# The end"),
        (lambda d: rules(d).__setitem__(1, "allow tcp to any port 2222"), "22'", "2222'"),
        (lambda d: rules(d).append("deny ip"), "outbound ip\n", "outbound ip\n        - deny ip\n"),
        (lambda d: rules(d).pop(0), "        # no telnet\n        - deny tcp to any port 23\n", ""),
        (
            lambda d: d["home_net"].append("192.168.0.0/16"),
            " 10.0.0.0/8",
            "\n  - 10.0.0.0/8\n  - 192.168.0.0/16",
        ),
    ],
)
def test_an_edit_touches_only_its_own_text(change, old, new):
    assert edited(TEXT, change) == TEXT.replace(old, new)


def test_a_rule_moves_with_its_comments():
    found = edited(TEXT, lambda d: rules(d).insert(0, rules(d).pop(1)))
    telnet = "        # no telnet\n        - deny tcp to any port 23\n"
    assert found == TEXT.replace(telnet, "").replace("ticket 7\n", f"ticket 7\n{telnet}")


def test_a_step_moves_with_its_comments():
    found = edited(TEXT, lambda d: d["steps"].insert(0, d["steps"].pop(1)))
    ips = "  # the IPS\n  - inspect: {rules: [starter], offload: off}  # tuned\n\n"
    assert found == TEXT.replace(ips, "").replace("  # the wall\n", f"{ips}  # the wall\n")


def test_a_step_goes_with_its_own_comments_alone():
    found = edited(TEXT, lambda d: d["steps"].pop(0))
    assert found == TEXT[: TEXT.index("  # the wall")] + TEXT[TEXT.index("  # the IPS") :]


def test_comments_between_brackets_move_too():
    assert edited(IN_BRACKETS, lambda d: rules(d).reverse()).endswith(
        "[  # in order\n      allow ip,  # the rest\n"
        "      # no telnet\n      deny tcp to any port 23,  # ever\n    ]\n"
    )


def test_a_change_to_an_anchored_step_does_not_reach_its_aliases():
    assert "# twice" in edited(ANCHORED, lambda d: rules(d).append("deny ip"))
    assert "*wall" in edited(ANCHORED, lambda d: d.update(max_flows=2000))


def test_a_draft_with_a_fault_keeps_its_comments_too():
    before = composing.validate(TEXT).document
    faulty = before | {"steps": [{"nat": {}}, *before["steps"]]}
    text = composing.edited(TEXT, faulty)
    [problem] = composing.validate(text).problems
    assert text.splitlines()[problem.line - 1] == "  - nat: {}"
    assert composing.edited(text, before, faulty) == TEXT


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.sampled_from([TEXT, IN_BRACKETS, ANCHORED, JSON]), st.data())
def test_any_move_and_edit_keeps_the_meaning_and_every_comment(text, data):
    def change(document):
        own = rules(document)
        own[:] = data.draw(st.permutations([*own, "deny udp to any port 1,2 comment it's: #1"]))
        steps = [*document["steps"], {"limit": {"rate": "1mbit"}}]
        document["steps"] = copy.deepcopy(data.draw(st.permutations(steps)))

    found = edited(text, change)
    assert sorted(re.findall("# .*", found)) == sorted(re.findall("# .*", text))
    assert found.splitlines()[0][:8] == text.splitlines()[0][:8]


def test_two_changes_to_different_lines_are_merged():
    theirs, mine = TEXT.replace("23", "2323"), TEXT.replace("eth1", "eth0")
    assert merging.merged(TEXT, theirs, mine) == theirs.replace("eth1", "eth0")
    assert merging.merged("a\n", "a\nb\n", "a\nc\n") == "a\nb\nc\n"


def test_two_changes_to_one_line_are_not_merged():
    assert merging.merged(TEXT, TEXT.replace("23", "24"), TEXT.replace("23", "25")) is None


WALL = "name: edge\nsteps:\n- firewall:\n    rules:\n    - deny udp\n"
SECOND_WALL = "- firewall:\n    default: deny\n    rules:\n    - allow tcp\n"
NEW_RULE = "    - deny gre\n"


def test_a_merged_rule_stays_in_its_own_step():
    both = WALL + NEW_RULE + SECOND_WALL
    assert merging.merged(WALL, WALL + SECOND_WALL, WALL + NEW_RULE) == both
    assert merging.merged(WALL, WALL + NEW_RULE, WALL + SECOND_WALL) == both


def test_a_rule_is_not_merged_if_its_step_has_gone():
    base = WALL + SECOND_WALL
    assert merging.merged(base, WALL, base + NEW_RULE) is None
    assert merging.merged(base, base + NEW_RULE, WALL) is None


def test_a_block_scalar_keeps_the_comment_beside_its_header():
    text = WALL + "    - >-  # telnet\n      deny tcp\n      to any port 23\n"
    found = edited(text, lambda document: rules(document).__setitem__(1, "deny gre"))
    assert found == WALL + "    - deny gre  # telnet\n"
