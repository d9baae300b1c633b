"""What Snort itself makes of a step's rules and options."""

import json

import harness
from harness import inspect_step, tandem, write_chain
from packets import Flow

GOOD = 'alert udp any any -> any any (msg:"good"; content:"x"; sid:%d;)'


def test_snort_itself_judges_the_rules(tmp_path):
    harness.require("snort")
    bad = {
        2: ('alert udp any any -> any any (msg:"b"; colour:red; sid:10;)', "Unknown rule option"),
        3: ('alert udp $NOWHERE any -> any any (msg:"b"; sid:11;)', "NOWHERE"),
        5: ('alert http any any -> any any (msg:"b"; sid:12;)', "written for Suricata"),
        6: ('alert udp any any -> any any (msg:"b"; pcre:"/(/"; sid:13;)', "pcre compile"),
        7: ("output alert_fast: /tmp/x", "it is not a rule"),
    }
    text = "\n".join(bad[line][0] if line in bad else GOOD % line for line in range(1, 9))
    chain = write_chain(tmp_path, inspect_step(tmp_path, text, engine="snort"))
    report = json.loads(tandem("check", chain, "--json").stdout)["steps"][0]["rules"]
    assert report["loaded"] == 3
    assert sorted(each["line"] for each in report["rejected"]) == list(bad)
    assert all(bad[each["line"]][1] in each["reason"] for each in report["rejected"])


def test_snort_itself_judges_the_options(tmp_path):
    harness.require("snort")
    step = inspect_step(tmp_path, GOOD % 1, engine="snort", options={"config.colour": "red"})
    error = tandem("check", write_chain(tmp_path, step), status=2).stderr
    assert (
        "steps[0].inspect: the engine refuses this step: Unknown config directive: colour" in error
    )


def test_options_that_snort_ignores_are_not_called_valid(tmp_path):
    harness.require("snort")
    ignored = {
        "config.flexresp2_rows": "5",
        "config.nosuch": False,
        "preprocessor.normalize_ip4": True,
        "preprocessor.ftp_telnet_protocol.sever": False,
    }
    obeyed = {"vars.UNUSED": "10.0.0.1", "preprocessor.bo": False, "preprocessor.sip": False}
    step = inspect_step(tmp_path, GOOD % 1, engine="snort", mode="ids", options=ignored | obeyed)
    error = tandem("check", write_chain(tmp_path, step), status=2).stderr
    assert {name for name in ignored | obeyed if name in error} == set(ignored)


def test_the_defaults_see_through_http(replay, tmp_path):
    harness.require("snort")
    rules = """
    alert tcp any any -> any $HTTP_PORTS (content:"/admin/evil"; http_uri; sid:1;)
    alert tcp any any -> any $HTTP_PORTS (content:"secret"; http_client_body; sid:1000;)
    """
    uris = [rb"/admin\evil", b"/admin/%2565vil", b"/admin//./x/../evil", b"/admin%u2215%u0113vil"]
    requests = [b"GET %s HTTP/1.1\r\nHost: a\r\n\r\n" % uri for uri in uris]
    requests += [
        each + b" /admin/evil HTTP/1.1\r\n\r\n" for each in (b"PUT", b"PATCH", b"PROPFIND")
    ]
    requests.append(b"POST / HTTP/1.1\r\nContent-Length: 6\r\n\r\nsecret")
    packets = [p for n, text in enumerate(requests) for p in Flow(7001, 40000 + n).whole(text)]
    result = replay(packets, inspect_step(tmp_path, rules, engine="snort"))
    assert {each["src_port"] - 40000 for each in result.alerts} == set(range(8))
