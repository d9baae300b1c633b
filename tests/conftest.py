import json
import os
import shutil
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import pytest

import forks
from harness import read_alerts, require, tandem, write_chain
from packets import read_pcap, write_pcap

LONGEST_FIRST = ("integration/engines/test_fidelity.py", "system", "")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Workers take the files in this order, so that none is left with a long one at the end."""
    places = [Path(__file__).parent / each for each in LONGEST_FIRST]
    items.sort(key=lambda item: [item.path.is_relative_to(each) for each in places].index(True))


@pytest.fixture(scope="session", autouse=True)
def private_folders():
    """Keep the tests' chains apart from any that the host runs."""
    folder = Path(tempfile.mkdtemp(prefix="tandem-", dir="/tmp"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TANDEM_RUN_DIR", str(folder / "run"))
        patch.setenv("TANDEM_STATE_DIR", str(folder / "state"))
        patch.setenv("TANDEM_SETTINGS", str(folder / "settings.yaml"))
        patch.setenv("TANDEM_IMAGES", str(folder / "images"))
        patch.setenv("TANDEM_SOCKETS_DIR", str(folder / "sockets"))
        patch.setenv("TANDEM_DEBUG", "1")
        yield folder
        forks.run(["down"])
    shutil.rmtree(folder)


@pytest.fixture
def own_state(tmp_path, monkeypatch):
    monkeypatch.setenv("TANDEM_STATE_DIR", str(tmp_path / "state"))
    return tmp_path / "state"


@pytest.fixture
def no_mirror(monkeypatch, tmp_path):
    """No Debian mirror answers, which spares `doctor` the download of its package lists."""
    monkeypatch.setenv("TANDEM_DEBIAN_MIRROR", (tmp_path / "no-mirror").as_uri())


@pytest.fixture(scope="session")
def corpus():
    if not os.environ.get("TANDEM_CORPUS"):
        pytest.skip("TANDEM_CORPUS is not set")
    return Path(os.environ["TANDEM_CORPUS"])


@pytest.fixture(scope="module", params=["builtin", "fastclick"])
def front(request):
    require(request.param)
    return request.param


@dataclass
class Replayed:
    summary: dict
    alerts: list
    records: list
    stdout: str
    stderr: str

    @property
    def frames(self):
        return [record.data for record in self.records]

    @property
    def sids(self):
        return [alert["alert"]["signature_id"] for alert in self.alerts]


@pytest.fixture
def replay(tmp_path):
    """Replays a capture, or a list of packets, and checks that the account adds up."""

    def run(capture, *steps, flags=(), **settings):
        if not isinstance(capture, Path):
            capture = write_pcap(tmp_path / "in.pcap", capture)
        out = tmp_path / "out"
        chain = write_chain(tmp_path, *steps, **settings)
        result = tandem("replay", chain, capture, "--out", out, *flags)
        summary = json.loads((out / "summary.json").read_text())
        records = read_pcap(out / "forwarded.pcap")
        assert summary["packets_out"] == len(records)
        assert summary["packets_in"] + summary["packets_made"] == len(records) + sum(
            summary["dropped"].values()
        )
        drops = map(json.loads, (out / "drops.jsonl").read_text().splitlines())
        assert Counter(each["drop"]["reason"] for each in drops) == summary["dropped"]
        alerts = read_alerts(out / "alerts.jsonl")
        return Replayed(summary, alerts, records, result.stdout, result.stderr)

    return run
