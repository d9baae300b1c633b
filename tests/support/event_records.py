"""EVE records, and the logs that a chain would have written them to."""

import json
import time
from base64 import b64encode
from datetime import UTC, datetime
from hashlib import sha1

from appliance.core import paths
from appliance.daemon.rpc import operations

NOW = time.time()


class Controller:
    """The real operations, without the socket between."""

    def call(self, operation, /, **arguments):
        return getattr(operations, operation)(**arguments)

    open = call


def stamp(age):
    return datetime.fromtimestamp(NOW - age, UTC).isoformat(timespec="microseconds")


def ends(src="10.0.0.1", src_port=40000, dest="198.51.100.7", dest_port=80):
    digest = sha1(repr(sorted([(src, src_port), (dest, dest_port)])).encode()).digest()
    found = {"src_ip": src, "src_port": src_port, "dest_ip": dest, "dest_port": dest_port}
    return found | {"community_id": f"1:{b64encode(digest).decode()}"}


def record(kind, own, flow_id=1, age=0, side=None, **more):
    head = {"timestamp": stamp(age), "event_type": kind, "flow_id": flow_id, "proto": "TCP"}
    return head | (side or ends()) | {kind: own} | more


def query(name, **more):
    return record("dns", {"type": "request", "queries": [{"rrname": name, "rrtype": "A"}]}, **more)


def alert(sid, **more):
    rule = {"action": "blocked", "signature_id": sid, "signature": f"Rule {sid}", "severity": 1}
    return record("alert", rule, **more)


def write(function, *records, chain="edge"):
    """Alerts go to the alert log of the function, and other records to its events log."""
    is_alert = records[0]["event_type"] == "alert"
    folder = (paths.alerts_dir() if is_alert else paths.events_dir()) / chain
    folder.mkdir(parents=True, exist_ok=True)
    with (log := folder / f"{function}{'.ips' * is_alert}.jsonl").open("a") as file:
        file.writelines(json.dumps(each) + "\n" for each in records)
    return log
