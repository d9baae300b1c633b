"""Tries an engine's build on made-up traffic, through a real chain."""

import json
import tempfile
from collections import Counter
from pathlib import Path
from random import Random

import dpkt

from appliance.chain import chainfile
from appliance.core.errors import TandemError
from appliance.functions import programs
from appliance.functions.engines import UPDATERS
from appliance.service import replay, synthetic

_REQUEST, _MARKED = b"GET /", b"GET /wanted "


def _replay(folder: Path, engine: str) -> None:
    frames = list(synthetic.mix(Random(0)))
    with (folder / "trial.pcap").open("wb") as file:
        writer = dpkt.pcap.Writer(file, snaplen=65535)
        writer.writepkts((1e9 + number / 1000, frame) for number, frame in enumerate(frames))
    (folder / "trial.rules").write_text(UPDATERS[engine].TRIAL_RULES)
    step = {"inspect": {"engine": engine, "rules": ["trial.rules"]}}
    (folder / "trial.yaml").write_text(json.dumps({"version": 1, "name": "trial", "steps": [step]}))
    out = folder / "out"
    chain = chainfile.load(folder / "trial.yaml")
    replay.run(chain, folder / "trial.pcap", out, False, lambda *_: None, "process")

    sent, forwarded = b"".join(frames), (out / "forwarded.pcap").read_bytes()
    records = map(json.loads, (out / "alerts.jsonl").read_text().splitlines())
    alerts = Counter(record["alert"]["signature_id"] for record in records)
    marked = sent.count(_MARKED)
    for what, found, expected in (
        ("alerts on DNS queries", alerts[1], synthetic.CONVERSATIONS),
        ("alerts on marked requests", alerts[2], marked),
        ("marked requests that passed", forwarded.count(_MARKED), 0),
        ("other requests that passed", forwarded.count(_REQUEST), sent.count(_REQUEST) - marked),
    ):
        if found != expected:
            raise TandemError(f"a replay had {found} {what}, and should have had {expected}")


def run(engine: str) -> None:
    """Raises TandemError unless it loads the starter rules, alerts, blocks and lets the rest by."""
    with tempfile.TemporaryDirectory(prefix="tandem-") as scratch:
        programs.engine(engine)
        _replay(Path(scratch), engine)
