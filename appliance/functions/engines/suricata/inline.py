"""Where a worker departs from Suricata's sample configuration, to stand in the path of traffic."""

from dataclasses import dataclass

from appliance.chain.steps.inspect import Inspect
from appliance.functions.engines.capacity import Capacity

IDLE_SECONDS = 7440
"""The front end's timeout for an established connection."""

_MB = 1 << 20
_PROGRAM_BYTES = 150 * _MB
_RULE_BYTES = 20_000
_FLOW_BYTES = 340
"""With its share of the hash table."""
_SESSION_BYTES = 320
_HEADROOM = 1.15
"""A table that is full of flows stays under the 90% at which a chain is degraded."""
_TABLES_SHARE = 0.6
_POOL_MIN = 32 * _MB
_SPARE_MIN = 4 * _POOL_MIN

_STRICTNESS = {
    "strict": {},
    "normal": {
        # The plug-in drops instead, where a rule needs the parser.
        "app-layer.error-policy": "ignore",
        # Past its usual 18 kB the parser gives up, and a Kerberos ticket can be longer.
        "app-layer.protocols.http.libhtp.default-config.meta-field-limit": "66kb",
        # Room may come back before the sender gives up.
        "stream.memcap-policy": "drop-packet",
        "stream.reassembly.memcap-policy": "drop-packet",
    },
    "lax": {
        "exception-policy": "ignore",
        "stream.drop-invalid": "false",
        "stream.midstream": "true",
        "stream.reassembly.urgent.oob-limit-policy": "gap",
    },
}


@dataclass(frozen=True)
class _Budget:
    flows: int
    buffers: int
    """Bytes that are left for reassembly and the parsers."""


def _fixed_bytes(capacity: Capacity, rule_count: int) -> int:
    """During a reload, a worker holds its lists twice."""
    return _PROGRAM_BYTES + rule_count * _RULE_BYTES + 2 * capacity.list_bytes


def least_mb(capacity: Capacity, rule_count: int) -> int:
    return (_fixed_bytes(capacity, rule_count) + _SPARE_MIN) // _MB + 1


def _budget(capacity: Capacity, rule_count: int) -> _Budget:
    spare = max(capacity.memory_mb * _MB - _fixed_bytes(capacity, rule_count), _SPARE_MIN)
    each = (_FLOW_BYTES + _SESSION_BYTES) * _HEADROOM
    flows = min(capacity.flows, int(spare * _TABLES_SHARE / each))
    return _Budget(flows, int(spare - flows * each))


def _sizes(budget: _Budget) -> dict[str, int]:
    room = budget.flows * _HEADROOM
    return {
        "flow.hash-size": max(budget.flows // 4, 1 << 16),
        "flow.memcap": max(int(room * _FLOW_BYTES), _POOL_MIN),
        "stream.memcap": max(int(room * _SESSION_BYTES), _POOL_MIN),
        # The other parsers have no limit of their own, and are left a fifth.
        "stream.reassembly.memcap": max(budget.buffers // 2, _POOL_MIN),
        "app-layer.protocols.http.memcap": max(budget.buffers * 3 // 10, _POOL_MIN),
    }


def _policies(step: Inspect) -> dict[str, str]:
    policies = dict(_STRICTNESS[step.strictness])
    if "exception-policy" in step.options:  # it must then decide all that it does in stock Suricata
        policies = {key: value for key, value in policies.items() if not key.endswith("-policy")}
    if step.mode == "ids":
        policies = {key: value for key, value in policies.items() if key == "stream.midstream"}
    normal = step.strictness == "normal" and step.mode == "ips"
    own = step.options.keys()
    plugin = {
        "excuse-segments": normal and "stream.drop-invalid" not in own,
        "guard-parsers": normal and not own & {"exception-policy", "app-layer.error-policy"},
        "evict": step.resume and step.strictness != "strict",
    }
    return policies | {f"tandem.{key}": str(value).lower() for key, value in plugin.items()}


def settings(step: Inspect, capacity: Capacity, rule_count: int) -> dict[str, str]:
    """Dotted names and their values. The step's own `options` win over them."""
    numbers = _sizes(_budget(capacity, rule_count)) | {
        "flow-timeouts.tcp.established": IDLE_SECONDS
    }
    return {key: str(value) for key, value in numbers.items()} | _policies(step)


def warnings(capacity: Capacity, rule_count: int) -> list[str]:
    flows = _budget(capacity, rule_count).flows
    if flows >= capacity.flows:
        return []
    return [
        f"in {capacity.memory_mb:,} MB a worker holds {flows:,} of its {capacity.flows:,} flows. "
        "Raise memory_mb or workers, or lower max_flows"
    ]
