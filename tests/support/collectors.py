"""Certificates, stored records and a real rsyslog, for the tests of forwarding."""

import json
import random
import re
import subprocess
from base64 import b64encode
from datetime import UTC, datetime

from appliance.alerts import store as alert_store
from appliance.core import database
from appliance.events import records
from appliance.events import store as event_store
from harness import REPOSITORY
from wires import until

COLLECTOR, CLIENT = "logs.example.org", "tandem.example.org"


def certificate(folder, stem, name, signed_by=None):
    """Writes STEM.pem and STEM.key. Without a signer it is a CA's."""
    command = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
    command += ["-nodes", "-subj", f"/CN={name}", "-keyout", f"{stem}.key", "-out", f"{stem}.pem"]
    if signed_by:
        command += ["-CA", f"{signed_by}.pem", "-CAkey", f"{signed_by}.key"]
        command += ["-addext", f"subjectAltName=DNS:{name}", "-addext", "basicConstraints=CA:FALSE"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)


def certificates(folder):
    """Returns the settings of a target that the collector and its CA accept."""
    certificate(folder, "ca", "Our CA")
    certificate(folder, "other-ca", "Another CA")
    certificate(folder, "collector", COLLECTOR, "ca")
    certificate(folder, "client", CLIENT, "ca")
    certificate(folder, "stranger", "stranger.example.org", "ca")
    files = {"ca": "ca.pem", "client_certificate": "client.pem", "client_key": "client.key"}
    found = {key: (folder / name).read_text() for key, name in files.items()}
    return found | {"protocol": "tls", "server_name": COLLECTOR}


def _head(kind):
    ends = {"src_ip": "10.0.0.1", "src_port": 40000, "dest_ip": "203.0.113.1", "dest_port": 80}
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%f%z")
    return {"timestamp": now, "event_type": kind, "chain": "edge", "proto": "TCP"} | ends


def store_alerts(count, **more):
    """Each has a full-size packet, and its payload."""
    frame = random.Random(1).randbytes(1514)
    rule = {"action": "blocked", "signature_id": 1, "signature": "A rule", "severity": 1}
    bulk = {"packet": b64encode(frame).decode(), "payload": b64encode(frame[54:]).decode()}
    with alert_store.connect() as db, database.transaction(db):
        alert_store.add(db, [_head("alert") | {"alert": rule} | bulk | more] * count)


def store_events(kinds):
    lines = [json.dumps(_head(kind) | {kind: {"packets": 1}}).encode() for kind in kinds]
    with event_store.connect() as db, database.transaction(db):
        event_store.add(db, [records.parse("edge", line) for line in lines])


class Rsyslog:
    """With the configuration that the manual gives, and the files of certificates()."""

    def __init__(self, folder, prefix):
        self.folder, self.prefix, self.process = folder, prefix, None
        self.output = folder / "tandem.jsonl"
        self.output.touch()
        manual = (REPOSITORY / "docs/reference/forwarding.md").read_text()
        text = re.search(r"```rsyslog\n(.*?)```", manual, re.DOTALL)[1]
        for place in ("/etc/rsyslog.d/tls", "/var/log"):
            text = text.replace(place, str(folder))
        (folder / "rsyslog.conf").write_text(text)

    def start(self):
        command = ["/usr/sbin/rsyslogd", "-n", "-iNONE", "-f", self.folder / "rsyslog.conf"]
        with (self.folder / "rsyslog.log").open("a") as log:
            self.process = subprocess.Popen([*self.prefix, *command], stdout=log, stderr=log)
        listening = [*self.prefix, "ss", "-Hltn", "sport", "6514"]
        until(lambda: subprocess.run(listening, capture_output=True).stdout)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def size(self):
        return self.output.stat().st_size

    def records(self):
        """A line that rsyslog was writing when it was killed runs into the next."""
        lines = self.output.read_text().split("\n")[:-1]
        return [json.loads(line[line.rindex('{"timestamp"') :]) for line in lines]
