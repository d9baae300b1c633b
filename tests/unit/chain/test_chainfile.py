import codecs

import pytest

from appliance.chain import chainfile
from appliance.core.errors import BadInputError
from harness import tandem
from sample_chain import CLEAN


def load(tmp_path, content):
    path = tmp_path / "chain.yaml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return chainfile.load(path).chain


def test_defaults(tmp_path):
    chain = load(tmp_path, "name: no\nsteps: [inspect: {rules: starter}, firewall: ]")
    assert chain.model_dump(mode="json", exclude_none=True) == {
        "name": "no",
        "home_net": ["10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7"],
        "front": "builtin",
        "front_cores": 1,
        "switch_cores": 1,
        "runtime": "auto",
        "cpus": [],
        "latency": "normal",
        "max_flows": 1_000_000,
        "fast_path": "auto",
        "drop_log": True,
        "drop_log_rate": 100,
        "hugepages": True,
        "cluster": {"enabled": True, "members": {}},
        "steps": [
            {
                "inspect": {
                    "match": [],
                    "engine": "suricata",
                    "mode": "ips",
                    "rules": ["starter"],
                    "lists": [],
                    "workers": 1,
                    "hash": "flow",
                    "on_match": [],
                    "on_failure": "closed",
                    "on_overload": "closed",
                    "failover_ms": 700,
                    "resume": True,
                    "log": [],
                    "offload": "auto",
                    "metadata": True,
                    "link": "vhost-user",
                    "strictness": "normal",
                    "guest_memory_mb": 2048,
                    "options": {},
                }
            },
            {"firewall": {"match": [], "default": "allow", "rules": []}},
        ],
    }


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.rstrip("\n"),
        codecs.BOM_UTF8 + CLEAN.encode(),
        CLEAN.encode("utf-16"),
        CLEAN.encode("utf-16-be"),
        CLEAN.encode("cp1252"),
        CLEAN.replace("  ", "\N{NO-BREAK SPACE}" * 2),
        "---\n" + CLEAN.replace("\n", "  \n") + "...\n",
        CLEAN.replace("ips", "IPS").replace("suricata", "Suricata").replace("allow", "ALLOW"),
        CLEAN.replace("metadata: true", "metadata: yes").replace("workers: 1", 'workers: "1"'),
        CLEAN.replace("{stream.midstream: true}", "{stream: {midstream: true}}"),
        CLEAN.replace("10.0.0.0/8", "10.1.2.3/255.0.0.0").replace("0000:3b", "3B"),
    ],
    ids=range(13),
)
def test_a_file_as_people_save_it_means_the_same(tmp_path, content):
    assert load(tmp_path, content) == load(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("name: edge", "name: ../x", ":1: name: use up to 32 letters"),
        ("name: edge", "", ":2: name: it is required"),
        ("10.0.0.0/8", "10.0.0.0/33", ":2: home_net[0]: '10.0.0.0/33' is not an address"),
        ("10.0.0.0/8", "0.0.0.0/0", ":2: home_net[0]: 0.0.0.0/0 leaves nothing outside"),
        ("front: builtin", "name: again", ":3: 'name' is given twice"),
        ('"0000:3b:00.1"', "eth1", ":4: ports.outside: it is the inside port too"),
        ("inside: eth1", "inside: 'a b'", ":4: ports.inside: use an interface name"),
        ("- firewall", "- firewal", ":6: steps[0].firewal: unknown key. Did you mean firewall?"),
        ("      default", "    default", ":8: mapping values are not allowed|:8: while parsing"),
        ("      default", "\tdefault", ":7: YAML allows no tab here"),
        ("port 23", "port 70000", ":8: steps[0].firewall.rules[0]: '70000' is not a port"),
        ("any to any", "::1 to 10.0.0.1", ":8: steps[0].firewall.rules[0]: it mixes IPv4 and IPv6"),
        ("mode: ips", "mode: nips", ":11: steps[1].inspect.mode: it must be 'ips' or 'ids'"),
        ("workers: 1", "workers: 0", ":13: steps[1].inspect.workers: it must be at least 1"),
        ("workers: 1", "worker: 1", ":13: steps[1].inspect.worker: unknown key. Did you mean"),
        ("builtin", "!!python/object:os.system x", ":3: could not determine a constructor"),
    ],
)
def test_an_error_names_its_line_and_field(tmp_path, old, new, message):
    with pytest.raises(BadInputError) as error:
        load(tmp_path, CLEAN.replace(old, new))
    assert any(each in str(error.value) for each in message.split("|")), error.value


LAUGHS = "a0: &a0 [x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12)
)
MANY_PORTS = ",".join(map(str, range(1, 200)))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "it is empty"),
        ("just words", "write it as `key: value` lines"),
        (bytes(range(256)), "it is not text"),
        ("#" * (1 << 20) + "\n", "at most 1 MiB"),
        ("a: " + "[" * 100_000, "nested over 16 deep"),
        (LAUGHS, "expands to over 50,000 values"),
        ("a: &a [*a]", "expands to over"),
        ("name: a\nsteps: [" + "firewall: ," * 9 + "]", "at most 8 items"),
        (
            CLEAN.replace("any to any port 23", f"any port {MANY_PORTS} to any port {MANY_PORTS}"),
            "over 20,000 combinations",
        ),
    ],
    ids=range(9),
)
def test_limits(tmp_path, content, message):
    with pytest.raises(BadInputError, match=message):
        load(tmp_path, content)


def test_bad_input_exits_with_2(tmp_path):
    assert "No such file" in tandem("check", tmp_path / "absent.yaml", status=2).stderr
    assert "Is a directory" in tandem("up", tmp_path, status=2).stderr
    assert "no chain named absent" in tandem("status", "absent", status=2).stderr
    assert "--out" in tandem("replay", "a", "b", status=2).stderr
