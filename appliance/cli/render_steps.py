"""What `status` says of each kind of step."""

from collections.abc import Callable, Iterator
from typing import Any

Step = dict[str, Any]


def counts(found: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in found.items() if count) or "none"


def _of(step: Step, *names: str) -> str:
    return counts({name.replace("_", " "): step.get(name, 0) for name in names})


def _extra(step: Step, *names: str) -> str:
    return f"; {_of(step, *names)}" if any(step.get(name) for name in names) else ""


def _firewall(step: Step) -> str:
    hits = {f"by rule {n}": count for n, count in enumerate(step["rule_hits"], 1)}
    return f"firewall; decisions: {counts(hits | {'by default': step['default_hits']})}"


def _inspect(step: Step) -> str:
    rules = {"rules": step["rules"]["loaded"], "left out": len(step["rules"]["rejected"])}
    return (
        f"{step['mode']}, {step['program']}; {counts(rules) if rules['rules'] else 'no rules'}; "
        f"packets: {_of(step, 'inspected', 'bypassed', 'uninspected', 'replaced')}"
        + _extra(step, "flows_marked", "blocks", "blocks_refused")
        + _extra(step, "flows_moved", "flows_inherited", "flows_reset")
        + _extra(step, "flows_given_up", "given_up", "given_up_bytes")
    )


def _size(count: int) -> str:
    return f"{count / (1 << 20):,.0f} MB" if count >= 10 << 20 else f"{count / 1024:,.0f} kB"


def _pool(name: str, used: int, limit: int) -> str:
    return f"{name} {used / limit:.0%} of {_size(limit)}" if limit else f"{name} {_size(used)}"


def engine_lines(step: Step) -> Iterator[tuple[str, str]]:
    """A label and a text for each worker's memory, and for what its engine has skipped."""
    for worker in step["workers"] if step["kind"] == "inspect" else []:
        report = worker["engine"] or {}
        if pools := report.get("memory"):
            shares = (_pool(name, each["used"], each["limit"]) for name, each in pools.items())
            yield "memory", f"{worker['name']}: {', '.join(shares)}"
        if any(report.get("skipped", {}).values()):
            yield "skipped", f"{worker['name']}: {counts(report['skipped'])}"


def _nat(step: Step) -> str:
    return (
        f"nat to {step['to']}; {step['bindings']:,} bindings; packets: "
        f"{_of(step, 'outbound', 'inbound', 'hairpinned')}{_extra(step, 'ports_exhausted')}"
    )


def _balance(step: Step) -> str:
    lines = [f"balance {step['protocol']} {step['address']}:{step['port']}"]
    for each in step["backends"]:
        state = "down" if not each["up"] else "draining" if each["draining"] else "up"
        lines.append(
            f"{each['address']}:{each['port']} is {state}; weight {each['weight']}; "
            f"connections: {each['active']:,} active, {each['connections']:,} in all"
        )
    return f"\n{'':14}".join(lines)


def _copies(step: Step) -> str:
    target = step.get("interface") or step.get("to") or step["folder"]
    return f"{step['kind']} to {target}; packets: {_of(step, 'sent', 'missed')}"


def _monitor(step: Step) -> str:
    own = "".join(f"; {name} {count:,}" for name, count in step["counters"].items())
    logged = f"; {step['lines']:,} lines in {step['folder']}" if step["lines"] else ""
    return (
        f"monitor {step['module']}; {step['flows']:,} flows{own}{logged}"
        f"{_extra(step, 'flows_refused', 'bytes_missing', 'lines_lost')}"
    )


_KINDS: dict[str, Callable[[Step], str]] = {
    "firewall": _firewall,
    "blocklist": lambda step: (
        f"blocklist; networks: {step['networks']:,}; packets: {_of(step, 'dropped')}"
    ),
    "inspect": _inspect,
    "nat": _nat,
    "balance": _balance,
    "mark": lambda step: f"mark {step['name']}; {step['flows_marked']:,} flows",
    "limit": lambda step: (
        f"limit to {step['rate']}; packets: {_of(step, 'passed', 'delayed', 'dropped')}"
    ),
    "divert": _copies,
    "mirror": _copies,
    "record": _copies,
    "monitor": _monitor,
    "click": lambda step: (
        f"click; packets: {_of(step, 'entered', 'passed', 'dropped', 'made', 'held')}"
    ),
}


def describe(step: Step) -> str:
    return _KINDS[step["kind"]](step)
