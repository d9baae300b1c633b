"""One line that says what a record is about. It holds packets' text, so show it only as text."""

from collections.abc import Callable
from contextlib import suppress
from ipaddress import IPv6Address

from appliance.alerts import exports
from appliance.alerts.event_logs import Event
from appliance.core.text import printable
from appliance.events.records import part, parts

LENGTH_MAX = 300
_ANSWERS_MAX = 4
_REQUESTS = ("http", "dns", "tls", "quic", "ssh")


def _join(*pieces: object, between: str = " ") -> str:
    return between.join(str(each) for each in pieces if each not in (None, ""))


def _if(template: str, value: object) -> str:
    return "" if value in (None, "") else template.format(value)


def _amount(count: object, unit: str) -> str:
    return f"{count:,} {unit}{'s' * (count != 1)}" if isinstance(count, int) else ""


def endpoint(ends: Event, end: str) -> str:
    """`end` is src or dest."""
    address, port = str(ends.get(f"{end}_ip") or "?"), ends.get(f"{end}_port")
    if ":" in address:  # engines write every zero
        with suppress(ValueError):
            address = str(IPv6Address(address))
    if port is None:
        return address
    return f"[{address}]:{port}" if ":" in address else f"{address}:{port}"


def between(ends: Event) -> str:
    return f"{endpoint(ends, 'src')} > {endpoint(ends, 'dest')}"


def _alert(alert: Event, event: Event) -> str:
    """With the request that it is about. One that was blocked has no record of its own, and
    an engine names it only for a rule of its protocol."""
    event = {"http": exports.http_request(event)} | event
    requests = (_BY_TYPE[kind](part(event, kind), event) for kind in _REQUESTS if part(event, kind))
    rule = _join(alert.get("signature"), _if("(SID {})", alert.get("signature_id")))
    return _join(alert.get("action"), rule, next(requests, None), between=": ")


def _dns(dns: Event, _: Event) -> str:
    question = next(parts(dns, "queries"), dns)
    asked = _join(question.get("rrtype"), question.get("rrname"))
    if dns.get("type") in ("request", "query"):
        return f"query {asked}"
    answers = [each["rdata"] for each in parts(dns, "answers") if "rdata" in each]
    shown = _join(*answers[:_ANSWERS_MAX], "..." * (len(answers) > _ANSWERS_MAX), between=", ")
    return _join(f"answer {asked}", shown or dns.get("rcode"), between=": ")


def _http(http: Event, _: Event) -> str:
    url = str(http.get("url", ""))
    if url.startswith("/"):
        url = _join(http.get("hostname"), _if(":{}", http.get("http_port")), url, between="")
    agent = _if("({})", http.get("http_user_agent"))
    return _join(http.get("http_method"), url, http.get("status"), agent)


def _tls(tls: Event, _: Event) -> str:
    return _join(tls.get("version"), tls.get("sni"), _if("({})", tls.get("subject")))


def _ssh(ssh: Event, _: Event) -> str:
    ends = ("client", "server")
    versions = (_if(f"{end} {{}}", part(ssh, end).get("software_version")) for end in ends)
    return _join(*versions, between=", ")


def _file(file: Event, _: Event) -> str:
    digest = _if("SHA-256 {}", file.get("sha256"))
    return _join(file.get("filename"), _amount(file.get("size"), "byte"), digest, between=", ")


def _flow(flow: Event, event: Event) -> str:
    def total(name: str) -> int:
        each_way = (flow.get(f"{name}_to{end}") for end in ("server", "client"))
        return sum(each for each in each_way if isinstance(each, int))

    protocol = event.get("app_proto")
    return _join(
        None if protocol == "failed" else protocol,
        _amount(total("pkts"), "packet"),
        _amount(total("bytes"), "byte"),
        _if("{} s", flow.get("age")),
        flow.get("state"),
        between=", ",
    )


def _decider(decision: Event) -> str:
    step = _join(_if("step {}", decision.get("step")), _if("({})", decision.get("kind")))
    rule = decision.get("rule")
    name = "SID {}" if decision.get("kind") == "inspect" else "rule {}"
    if rule == "default":  # whose line reads "default: deny"
        return _join(step, decision.get("line") or "default rule", between=", ")
    where = _join(step, _if(name, rule), between=", ")
    return _join(where, decision.get("line"), between=": ")


def _drop(drop: Event, _: Event) -> str:
    count = _amount(drop.get("packets"), "packet")
    note = "only counted" if drop.get("left_out") else None
    return _join(drop.get("reason"), _join(count, note, _if("at {}", _decider(drop))), between=": ")


def _firewall(firewall: Event, _: Event) -> str:
    return _join("allowed", _if("at {}", _decider(firewall)))


def _other(own: Event, _: Event) -> str:
    plain = (f"{key}={value}" for key, value in own.items() if isinstance(value, str | int))
    return _join(*plain)


_BY_TYPE: dict[str, Callable[[Event, Event], str]] = {
    "alert": _alert,
    "dns": _dns,
    "http": _http,
    "tls": _tls,
    "quic": _tls,
    "ssh": _ssh,
    "fileinfo": _file,
    "flow": _flow,
    "drop": _drop,
    "firewall": _firewall,
    "nat": lambda nat, _: f"translated to {between(nat)}",
}


def of(event: Event) -> str:
    kind = event["event_type"]
    text = _BY_TYPE.get(kind, _other)(part(event, kind), event) or kind
    text = printable(text[: LENGTH_MAX + 1]).replace("\n", "\\n")
    return text if len(text) <= LENGTH_MAX else f"{text[: LENGTH_MAX - 3]}..."
