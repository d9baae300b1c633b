"""Named groups in a real front end, against Python's own sets."""

import json
import random
from ipaddress import IPv4Address

from harness import tandem
from packets import CLIENT, Flow, frames
from typed_lists import keep_list

FIRST = IPv4Address("100.64.0.0")
NETWORKS = 100_000
RULES = [
    "allow udp to @servers port @web except 8001",
    "deny ip to @feed,192.0.2.1 except @servers",
    "deny udp from home except @servers to not @feed port not @web,53",
]


def deciding_rule(host, port, in_feed, in_servers):
    is_web = port == 80 or 8000 <= port <= 8002
    fitting = [
        in_servers and is_web and port != 8001,
        (in_feed or host == "192.0.2.1") and not in_servers,
        not in_feed and not is_web and port != 53,
    ]
    return fitting.index(True) + 1 if any(fitting) else None


def test_a_feed_and_small_groups_decide_as_their_entries_say(replay, tmp_path, own_state):
    feed = [f"{FIRST + 4 * n}/31" for n in range(NETWORKS)]
    (tmp_path / "feed.txt").write_text("\n".join([*feed, "2001:db8:bad::/48\n"]))
    tandem("lists", "import", "feed", tmp_path / "feed.txt")
    servers = [str(FIRST + 1), str(FIRST + 2), "2001:db8:bad::1"]
    keep_list("servers", "addresses", servers)
    keep_list("web", "ports", ["80", "8000-8002"])
    end = 4 * NETWORKS
    offsets = [*range(-1, 5), *range(end - 4, end + 1), *random.Random(1).sample(range(end), 30)]
    hosts = {str(FIRST + n): 0 <= n < end and n % 4 < 2 for n in offsets}
    hosts |= {"192.0.2.1": False, "2001:db8:bac::1": False}
    hosts |= {"2001:db8:bad::1": True, "2001:db8:bad::2": True}
    cases = [
        (
            Flow(port, hosts=("2001:db8:1::1" if ":" in host else "10.0.0.1", host)).udp(
                CLIENT, b""
            ),
            deciding_rule(host, port, in_feed, host in servers),
        )
        for host, in_feed in hosts.items()
        for port in (53, 80, 81, 8001, 8002)
    ]
    counter = {"firewall": {"match": "udp to @feed port 53"}}
    result = replay([p for p, _ in cases], counter, {"firewall": {"rules": RULES}})
    assert result.frames == frames([packet for packet, rule in cases if rule in (None, 1)])
    drops = map(json.loads, (tmp_path / "out/drops.jsonl").read_text().splitlines())
    assert [e["drop"]["line"] for e in drops] == [RULES[n - 1] for _, n in cases if n in (2, 3)]
    assert result.summary["steps"][0]["default_hits"] == sum(hosts.values())
