"""Draws the benchmark's headline ratios as bars, in SVG."""

import math
from xml.sax.saxutils import escape

from appliance.bench.results import Benchmark

# Each has Tandem and its peer on the same kind of port.
HEADLINES = {
    "tls_download": "veth: TLS download",
    "tcp_inspected": "veth: plain TCP",
    "snort_mix_kernel": "veth: the mix, Snort",
    "suricata_mix_kernel": "veth: the mix",
    "snort_web_kernel": "veth: web browsing, Snort",
    "suricata_web_kernel": "veth: web browsing",
    "small_packets_kernel": "veth: 64-byte packets",
    "encrypted_bulk_dpdk": "vhost-user: long TLS flows",
    "suricata_mix_dpdk": "vhost-user: the mix",
    "suricata_web_dpdk": "vhost-user: web browsing",
    "small_packets_dpdk": "vhost-user: 64-byte packets",
    "snort_hyperscan": "Snort's matcher alone",
    "front_10_rules": "Front end, 10 rules",
    "front_1000_rules": "Front end, 1,000 rules",
}

_LEFT, _TOP, _WIDTH, _ROW = 200, 50, 440, 28


def svg(result: Benchmark) -> str:
    """On a logarithmic axis, with a whisker from the lowest round to the highest."""
    ratios = {name: each.ratio for name, each in result.results.items() if each.ratio}
    rows = {text: ratios[name] for name, text in HEADLINES.items() if name in ratios}
    values = [1, *(max(value, 0.001) for each in rows.values() for value in (each.min, each.max))]
    low, high = math.floor(math.log2(min(values))), math.floor(math.log2(max(values))) + 1
    bottom = _TOP + _ROW * len(rows)

    def x(value: float) -> int:
        return round(_LEFT + _WIDTH * (math.log2(max(value, 0.001)) - low) / (high - low))

    def text(left: int, top: int, words: str, anchor: str = "start") -> str:
        return f'<text x="{left}" y="{top}" text-anchor="{anchor}">{escape(words)}</text>'

    note = " (generated traffic)" * (result.traffic == "generated")
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="720" height="{bottom + 30}" '
        'font-family="sans-serif" font-size="14" fill="#222">',
        '<rect width="100%" height="100%" fill="white"/>',
        text(360, 26, f"Traffic for each CPU-second, as a multiple of the peer's{note}", "middle"),
    ]
    for tick in (2.0**power for power in range(low, high + 1)):
        colour = "#222" if tick == 1 else "#ddd"
        parts.append(f'<path d="M{x(tick)} {_TOP - 6}V{bottom}" stroke="{colour}"/>')
        parts.append(text(x(tick), bottom + 18, f"{tick:g}", "middle"))
    for number, (label, each) in enumerate(rows.items()):
        y = _TOP + _ROW * number + 10
        colour = "#3b7dd8" if each.median >= 1 else "#d9822b"
        parts += [
            text(_LEFT - 10, y + 5, label, "end"),
            f'<path d="M{x(1)} {y}H{x(each.median)}" stroke="{colour}" stroke-width="18"/>',
            f'<path d="M{x(each.min)} {y}H{x(each.max)}" stroke="#222" stroke-width="2"/>',
            text(x(max(each.max, 1)) + 8, y + 5, f"{each.median:.3g}"),
        ]
    return "\n".join([*parts, "</svg>\n"])
