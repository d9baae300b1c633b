"""A step's options for Suricata: which are valid, and what becomes of the others."""

import json
import re
from pathlib import Path

import pytest
import yaml

from appliance.chain import chainfile
from appliance.chain.chainfile import ChainError
from appliance.chain.fields import flatten
from appliance.functions import inspection
from appliance.functions.engines.suricata import catalogue, inline, install, options
from harness import inspect_step, tandem, write_chain

HTTP = "app-layer.protocols.http.libhtp"
RULE = 'alert tcp any any -> any any (content:"x"; sid:1;)\n'


def chain_file(tmp_path, given):
    return chainfile.load(write_chain(tmp_path, inspect_step(tmp_path, RULE, options=given)))


def read(given):
    return options.read(given, Path(), install.find().root)


def test_check_names_each_faulty_option_and_its_line(tmp_path):
    (path := tmp_path / "chain.yaml").write_text(
        "name: a\nsteps:\n- inspect:\n    rules: [starter]\n    options:\n"
        "      stream.midstrem: true\n      flow:\n        managers: 1\n"
        "        emergency-recovery: 500\n"
    )
    first, second = tandem("check", path, status=2).stderr.splitlines()
    assert re.search(r"yaml:6: .*stream\.midstrem: .* Did you mean stream\.midstream\?", first)
    assert re.search(r"yaml:9: .*flow\.emergency-recovery: Suricata says: .*range", second)


@pytest.mark.parametrize(
    ("name", "value", "fault"),
    [
        ("midstream", "true", "Did you mean stream.midstream?"),
        ("stream.checksum_validation", "no", "Did you mean stream.checksum-validation?"),
        ("decoder.vxlan", "false", "Did you mean decoder.vxlan.enabled?"),
        ("flow.memuse", "1", "no such option"),
        ("app-layer.protocols.htp.enabled", "no", "Did you mean app-layer.protocols.http.enabled?"),
        ("libhtp.default-config.personality", "IDS", f"Did you mean {HTTP}.default-config.pers"),
        ("host-os-policy.linux", "10.0.0.0/8", "Did you mean host-os-policy.linux.0"),
        ("vars.HTTP_PORTS", "81", "Did you mean vars.port-groups.HTTP_PORTS?"),
        ("af-packet.0.threads", "4", "no capture method"),
        ("luajit.states", "128", "Suricata 8 has dropped it"),
        ("detect.profiling.inspect-logging-threshold", "9", "This build of Suricata does not read"),
        ("stream.midstream", "ture", "Use true or false"),
        ("stream.memcap", "lots", "Use a size like 64mb"),
        ("flow-timeouts.tcp.established", "2h", "Use a whole number"),
        ("detect.profile", "hihg", "medium, high"),
    ],
)
def test_an_option_without_effect_is_a_fault(name, value, fault):
    assert fault in read({name: value}).faults[name]


def test_the_sample_configuration_and_our_own_are_valid():
    root = install.find().root
    sample = yaml.load((root / "etc/suricata/suricata.yaml").read_text(), yaml.BaseLoader)
    ours = yaml.safe_load(Path(options.__file__).with_name("defaults.yaml").read_text())
    sections = {name.partition(".")[0] for name in catalogue.of(root).kinds}
    for config in (sample, ours):
        given = {
            name: value
            for name, value in flatten(config).items()
            if isinstance(value, str) and value and name.partition(".")[0] in sections
            if not name.endswith(("-file", "HOME_NET"))
        }
        assert len(given) > 100
        unknown = {name for name, why in read(given).faults.items() if "has no effect" not in why}
        assert unknown <= {"flow-timeouts.udp.closed", "flow-timeouts.icmp.closed"} | {
            "flow-timeouts.udp.emergency-closed",
            "flow-timeouts.icmp.emergency-closed",
        }


def test_every_listed_option_is_in_the_program():
    known = catalogue.of(install.find().root)
    absent = {
        name for name in known.kinds if not re.search("[*#]", name) and known.name_fault(name)
    }
    assert absent == {"detect.profiling.inspect-logging-threshold"}  # it needs a profiling build


def test_a_later_release_brings_its_own_options(tmp_path):
    for folder in ("usr/bin", "etc/suricata"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "usr/bin/suricata").write_bytes(
        b"8.1.0 RELEASE\0flow.new-limit\0fresh\0flow.memuse\0"
    )
    (tmp_path / "etc/suricata/suricata.yaml").write_text("stream:\n  memcap: 1\n  #fresh: no\n")
    known = catalogue.Catalogue(tmp_path)
    names = ("flow.new-limit", "stream.fresh", "flow.new-limi", "flow.memuse", "stream.midstream")
    assert [name for name in names if not known.name_fault(name)] == list(names[:2])


def test_suricata_7s_words_are_translated_with_a_note(tmp_path):
    given = {
        "detect.grouping.tcp-whitelist": "80, 443",
        "app-layer.protocols.tls.encryption-handling": "default",
        "threading.cpu-affinity.0.management-cpu-set.cpu.0": "0",
        "mpm-algo": "ac-bs",
    }
    assert read(given).values == {
        "detect.grouping.tcp-priority-ports": "80, 443",
        "app-layer.protocols.tls.encryption-handling": "track-only",
        "threading.cpu-affinity.management-cpu-set.cpu.0": "0",
        "mpm-algo": "ac",
    }
    found = json.loads(tandem("check", chain_file(tmp_path, given).path, "--json").stdout)
    assert sum("as Suricata 8 has it" in line for line in found["warnings"]) == len(given)


def test_a_chain_runs_without_its_faulty_options(tmp_path):
    file = chain_file(tmp_path, {"luajit.states": "9", "stream.checksum-validation": "ture"})
    with pytest.raises(ChainError):
        inspection.check_options(file, ask_engines=False)
    engine = inspection.prepare(file)[0]
    warnings = inspection.review(file, 0, inspection.try_out(file, 0, engine))
    assert sum("is ignored" in line for line in warnings) == 2
    text = engine.config_text(tmp_path / "engine")
    assert "luajit" not in text and "ture" not in text.replace("capture", "")


def test_the_users_options_win_over_ours(tmp_path, monkeypatch):
    own = {
        "flow.memcap": "1gb",
        "flow.hash-size": "1048576",
        "flow.memcap-policy": "drop-packet",
        "stream.memcap": "1gb",
    }
    monkeypatch.setattr(inline, "settings", lambda *_: dict(own))
    given = {"flow.memcap": "32mb", "exception-policy": "ignore"}
    file = chain_file(tmp_path, given)
    engine = inspection.prepare(file)[0]
    assert inspection.try_out(file, 0, engine).loaded == 1
    shown = flatten(yaml.safe_load(engine.config_text(tmp_path / "engine")))
    assert shown.items() >= (given | {"stream.memcap": "1gb"}).items()
    assert "flow.memcap-policy" not in shown


def test_a_faulty_option_displaces_none_of_ours(tmp_path):
    shown = []
    for name, given in (("plain", {}), ("faulty", {"exception-policy": "ignor"})):
        engine = inspection.prepare(chain_file(tmp_path, given))[0]
        shown.append(yaml.safe_load(engine.config_text(tmp_path / name))["stream"])
    assert shown[0] == shown[1]


def test_one_transport_of_a_protocol_can_be_switched_off(tmp_path):
    given = {"app-layer.protocols.sip.tcp.enabled": "no"}
    engine = inspection.prepare(chain_file(tmp_path, given))[0]
    protocols = yaml.safe_load(engine.config_text(tmp_path / "engine"))["app-layer"]["protocols"]
    assert protocols["sip"] == {"tcp": {"enabled": "no"}, "udp": {"enabled": True}}
    assert protocols["ssh"]["enabled"] is True
    both = read(given | {"app-layer.protocols.sip.enabled": "yes"})
    assert list(both.faults) == list(given)
