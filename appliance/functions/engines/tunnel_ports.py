"""The UDP ports on which a chain's options tell its engines to decode tunnels."""

import re

from appliance.chain.model import Chain

ANY_PORT = 0
PORTS_MAX = 16
"""For each protocol. No engine takes more."""

# Every engine's name for such an option ends in this way.
_OPTION = re.compile(r"(?:.*\.)?(vxlan|geneve|teredo|gtp)[._]ports", re.IGNORECASE)
_PORT = re.compile(r"(?<![!\w])[0-9]{1,5}\b")


def of(chain: Chain) -> dict[str, list[int]]:
    """By protocol, as tandem-feed takes them. It knows the registered ports itself."""
    found: dict[str, set[int]] = {}
    for _, step in chain.inspect_steps():
        for key, value in step.options.items():
            if named := _OPTION.fullmatch(key):
                ports = found.setdefault(named[1].lower(), set())
                ports |= {port for port in map(int, _PORT.findall(value)) if 0 < port < 1 << 16}
                if value == "any":
                    ports.add(ANY_PORT)
    return {protocol: sorted(ports)[:PORTS_MAX] for protocol, ports in found.items()}
