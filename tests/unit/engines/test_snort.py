"""Snort's configuration and rules. None of these tests needs Snort itself."""

from ipaddress import ip_network
from pathlib import Path

import pytest

from appliance.chain.fields import FieldError
from appliance.chain.steps.inspect import Inspect
from appliance.core import settings
from appliance.core.errors import BadInputError
from appliance.functions.engines.capacity import Capacity
from appliance.functions.engines.report import RefusalError
from appliance.functions.engines.snort import config, sizing, statements, validation
from appliance.functions.engines.snort.install import Install
from appliance.rules.sources import RuleFile, RuleSet
from appliance.rules.syntax import Rule


def test_the_settings_file_names_a_prefix_unless_the_environment_does(tmp_path, monkeypatch):
    monkeypatch.setenv("TANDEM_SETTINGS", str(tmp_path / "settings.yaml"))
    monkeypatch.setenv("TANDEM_SNORT", "")
    assert settings.install_prefix("snort") is None
    (tmp_path / "settings.yaml").write_bytes(b"\xef\xbb\xbfsnort: here\r\n")
    assert settings.install_prefix("snort") == tmp_path / "here"
    (tmp_path / "settings.yaml").write_text("snrot: /opt")
    with pytest.raises(BadInputError, match="`snort: FOLDER`"):
        settings.install_prefix("snort")
    monkeypatch.setenv("TANDEM_SNORT", "/opt/snort")
    assert settings.install_prefix("snort") == Path("/opt/snort")


def rendered(hooked=True, **step):
    install = Install(Path("/opt"), "2.9.20", hooked)
    inspect = Inspect(rules=[], **step)
    sizes = sizing.Sizes.of(Capacity.of(inspect, 1_000_000))
    found = config.settings(inspect, [ip_network("10.0.0.0/8")], install, sizes)
    return config.render(found).splitlines()


def test_options_replace_add_and_remove_lines():
    options = {
        "vars": {
            "HTTP_PORTS": "[$SSH_PORTS, 8000:8002]",
            "DNS_SERVERS": "$LATER",
            "LATER": "10.0.0.53",
        },
        "config": {"paf_max": 9000, "vlan_agnostic": True},
        "preprocessor": {"sip": False, "bo": True},
        "stream": {"midstream": False, "timeout": 30},
    }
    lines = rendered(options=options)
    assert lines.index("ipvar LATER 10.0.0.53") < lines.index("ipvar DNS_SERVERS $LATER")
    assert {
        "ipvar HOME_NET [10.0.0.0/8]",
        "portvar HTTP_PORTS [$SSH_PORTS,8000:8002]",
        "config paf_max: 9000",
        "config vlan_agnostic",
        "preprocessor bo",
        "preprocessor stream5_udp: timeout 30",
    } <= set(lines)
    text = "\n".join(lines)
    assert "ports { 22 8000 8001 8002 }" in text
    assert "timeout 30, require_3whs" in text
    assert "preprocessor sip" not in text


def test_the_defaults_follow_the_program_and_the_mode():
    assert "search-method hyperscan" in "".join(rendered())
    assert "search-method ac-split" in "".join(rendered(hooked=False))
    assert set(rendered()) - set(rendered(mode="ids")) == {
        "preprocessor normalize_tcp: ips",
        "config response: attempts 1",
    }


def test_the_limits_follow_the_flows_and_the_memory():
    text = "\n".join(rendered())
    assert "max_tcp 1000000," in text
    assert "tcp_cache_nominal_timeout 7500" in text
    assert "preprocessor stream5_udp: timeout 600" in text
    assert "max_tcp 312500," in "".join(rendered(workers=4))
    own = {"preprocessor.stream5_global": "max_tcp 5"}
    assert "preprocessor stream5_global: max_tcp 5" in rendered(options=own)
    assert sizing.warnings(Capacity(1_000_000, 2048)) == []
    assert "in 512 MB Snort holds 138," in sizing.warnings(Capacity(1_000_000, 512))[0]
    assert "at most 1,048,576" in sizing.warnings(Capacity(2_000_000, 8192))[0]


@pytest.mark.parametrize("memory_mb", [256, 384, 2048, 1 << 18])
@pytest.mark.parametrize("flows", [1024, 1_000_000, 16_000_000])
def test_snort_is_left_room_for_segments_within_its_own_bounds(flows, memory_mb):
    sizes = sizing.Sizes.of(Capacity(flows, memory_mb))
    states = sizes.tcp_sessions * sizing.TCP_STATE_BYTES
    left = sizes.memcap - states if sizes.memcap > states else sizes.memcap
    assert min(memory_mb // 8, 400) <= left >> 20 < memory_mb
    assert sizes.memcap <= 1 << 30
    assert all(10_000 < count <= 1 << 20 for count in (sizes.udp_sessions, sizes.tcp_sessions))


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("output.log", "x", "Snort's options are"),
        ("config.a b", "x", "Snort's options are"),
        ("config.DAQ_dir", "/tmp", "Tandem sets this"),
        ("config.logdir.x", "/tmp", "Snort's options are"),
        ("vars.HOME_NET", "any", "Tandem sets this"),
        ("config.paf_max", "1\ndynamicengine /tmp/x.so", "on one line"),
        ("config.paf_max", "1 \\", "without a backslash"),
        ("detection.search-method", "quick", "use one of"),
        ("detection.search-method", "hyperscan", "built without Tandem's hooks"),
        *(
            ("vars.HTTP_PORTS", ports, "a list of ports")
            for ports in ("any", "!22", "1:65535", "[80,7000:]", "$HTTP_PORTS")
        ),
        ("stream.midstrem", "true", "Snort's options are"),
        ("stream.timeout", "0", "from 1 to 65535"),
        ("stream.midstream", "maybe", "true or false"),
    ],
)
def test_bad_options_are_refused(key, value, message):
    with pytest.raises(FieldError, match=message):
        rendered(hooked=False, options={key: value})


def test_only_rules_and_filters_reach_snort():
    lines = [
        "# a comment \\",
        r'alert tcp any any -> any any (msg:"a \"b\"\; sid:9"; ' + "\\",
        "  classtype:new-kind; sid:1;)",
        "dynamicengine /tmp/x.so",
        "include /etc/passwd",
        "suppress gen_id 1, sig_id 1",
        "alert " + "x" * 40_000,
        'ALERT (msg:"d"; sid:2; gid:116; classtype:attempted-dos;) \\',
    ]
    rule_set = RuleSet([RuleFile("a", "\n".join(lines).encode())])
    kept, rejected = statements.split(rule_set, True, ())
    assert ([rule.line for rule in kept], [each.line for each in rejected]) == (
        [2, 6, 8],
        [4, 5, 7],
    )
    assert statements.signatures(rule_set, kept) == {
        "1:1": ['a "b"; sid:9', "new-kind"],
        "116:2": ["d", "Attempted Denial of Service"],
    }
    assert "config classification: new-kind,new-kind,3\n" in statements.table_lines(rule_set, kept)


def test_rules_that_would_load_and_never_alert_are_reported():
    options = [
        'alert (msg:"older"; sid:1; rev:1;)',
        'alert (msg:"real"; content:"x(msg:fake"; rev:2; sid:1)',
        'alert (msg:"oldest"; sid:1;)',
        *['alert (msg:"twice"; sid:2; flowbits:set,a&b,group; flowbits:noalert;)'] * 2,
        "log (sid:3;)",
        "sdrop (sid:4;)",
        "alert (gid:3; sid:5; metadata:engine shared, soid 3|5;)",
    ]
    rule_set = RuleSet([RuleFile("a", "\n".join(options).encode())])
    rule_set.tables["classification.config"].append(b"config classification: broken\n")
    kept, rejected = statements.split(rule_set, False, ())
    assert statements.signatures(rule_set, kept) == {"1:1": ["real", ""], "1:2": ["twice", ""]}
    assert [each.line for each in rejected] == [6, 7, 8, 1, 3, 4]
    assert rejected[3].reason == "a:2 has the same SID"
    assert statements.flowbit_names(kept) == {"a", "b"}
    assert "broken" not in statements.table_lines(rule_set, kept)


def scripted(rules):
    """Names the line of a `bad` rule, dies on a `crash`, and takes only one `twin`."""
    texts = [rule.text for rule in rules]
    for index, text in enumerate(texts):
        if text in ("bad", "crash") or (text == "twin" and texts.index(text) < index):
            return validation.Complaint(text, None if text == "crash" else index)
    return None


def as_rules(words):
    return [Rule("a", line, word) for line, word in enumerate(words, 1)]


def test_each_bad_rule_costs_only_itself():
    kept, rejected = validation.sift(
        as_rules(["bad", "twin", "ok", "crash", "ok", "bad", "twin", "ok", "crash"]), scripted
    )
    assert [rule.line for rule in kept] == [2, 3, 5, 8]
    assert sorted((each.line, each.reason) for each in rejected) == [
        *((1, "bad"), (4, "crash"), (6, "bad"), (7, "twin"), (9, "crash"))
    ]


def test_sifting_gives_up_on_another_dialect_and_on_bad_settings():
    with pytest.raises(RefusalError, match="over 1,000 rules, the first at a:1"):
        validation.sift(as_rules(["bad"] * 10_000), scripted)
    with pytest.raises(RefusalError, match="settings"):
        validation.sift(as_rules(["ok"]), lambda _: validation.Complaint("settings", None))


def test_a_keyword_that_snort_lacks_costs_one_start_however_many_rules_have_it():
    texts = ["alert (colour:red;)", 'alert (msg:"a\\; colour:red";)', "alert (colours;)"] * 2000
    starts = []

    def trial(rules):
        starts.append(len(rules))
        index = next((n for n, rule in enumerate(rules) if rule.text == texts[0]), None)
        return None if index is None else validation.Complaint(reason, index)

    reason = "Unknown rule option: 'colour'."
    kept, rejected = validation.sift(as_rules(texts), trial)
    assert [rule.text for rule in kept] == texts[1:3] * 2000
    assert [(each.line, each.reason) for each in rejected] == [
        (line, reason) for line in range(1, 6000, 3)
    ]
    assert starts == [6000, 4000]


def test_bad_rules_are_found_across_batches():
    words = ["bad" if line % 1999 == 0 else "ok" for line in range(1, 9000)]
    kept, rejected = validation.sift(as_rules(words), scripted)
    assert (len(kept), [each.line for each in rejected]) == (8995, [1999, 3998, 5997, 7996])
