"""Stock Suricata reading a capture, as the measure of a chain's alerts and records."""

import json
import subprocess
from collections import Counter

from appliance.alerts import event_logs
from appliance.chain.steps.inspect import EVENT_TYPES
from appliance.functions.engines.suricata import install
from harness import HOME_NET, read_alerts

KINDS = list(EVENT_TYPES)


def stock(folder, capture, rules, *arguments, home_net=HOME_NET):
    """Debian's Suricata with Debian's configuration. Returns its alerts and its count of drops."""
    logs = folder / "stock"
    logs.mkdir()
    suricata = install.find()
    settings = suricata.root / "etc/suricata"
    subprocess.run(
        [
            *(*suricata.command(), "-c", settings / "suricata.yaml", "--runmode", "single"),
            *("-r", capture, "-S", rules, "-l", logs, "--set", "detect.sgh-mpm-caching=no"),
            *("--set", f"classification-file={settings}/classification.config"),
            *("--set", f"reference-config-file={settings}/reference.config"),
            *("--set", f"threshold-file={settings}/threshold.config"),
            *("--set", "unix-command.enabled=no"),
            *("--set", f"vars.address-groups.HOME_NET=[{','.join(home_net)}]", *arguments),
        ],
        check=True,
        capture_output=True,
    )
    stats = json.loads((logs / "eve.json").read_text().splitlines()[-1])["stats"]
    drops = stats.get("ips", {})
    return read_alerts(logs / "eve.json"), drops.get("blocked", 0) + drops.get("rejected", 0)


def stock_records(folder):
    """After `stock`, whose configuration logs every kind."""
    return list(event_logs.read(folder / "stock/eve.json"))


def _comparable(records, kinds):
    """Without Tandem's IDs, and what differs between two runs of stock Suricata: when its flow
    manager gets to a flow, and the exceptions that a flow inherits with its memory."""
    found = Counter()
    for record in records:
        if record["event_type"] in map(EVENT_TYPES.get, kinds):
            kept = _without(record, "flow_id", "community_id", "pcap_cnt")
            if record["event_type"] == "flow":
                flow = _without(record["flow"], "reason", "exception_policy")
                kept = _without(kept, "timestamp") | {"flow": flow}
            found[json.dumps(kept, sort_keys=True)] += 1
    return found


def _without(record, *keys):
    return {key: value for key, value in record.items() if key not in keys}


def assert_same_records(records, expected, kinds):
    ours, theirs = _comparable(records, KINDS), _comparable(expected, kinds)
    assert ours
    assert (list(ours - theirs)[:3], list(theirs - ours)[:3]) == ([], [])
