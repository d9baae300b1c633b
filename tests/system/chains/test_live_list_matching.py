"""A live chain with jailed workers gains lists, and gets their new versions."""

import hashlib
import socket

import pytest

import live_lists
from appliance.bench import lab
from appliance.core.errors import TandemError
from appliance.functions.engines.suricata import stored_lists
from appliance.service import chains
from harness import inspect_step, require, write_chain
from listed_traffic import tls_hello
from typed_lists import keep_list
from wires import PORTS, live, until, within

RULE = 'alert udp any any -> any any (msg:"noted"; content:"NOTED"; sid:2;)\n'


@pytest.fixture(scope="module", params=["suricata", "snort"])
def chain(request, tmp_path_factory):
    require(request.param)
    folder = tmp_path_factory.mktemp("lists")
    step = inspect_step(folder, RULE, engine=request.param)
    path = write_chain(folder, step, name="lists", ports=PORTS, runtime="process")
    with lab.network() as network, live(network, path) as running:
        running.path = path
        yield running


only_suricata = pytest.mark.parametrize("chain", ["suricata"], indirect=True)


def test_addresses(chain):
    worker = chain.pid("step1-worker1")
    live_lists.check_addresses(chain, chain.path, 0)
    assert chain.pid("step1-worker1") == worker


@only_suricata
def test_domains(chain):
    live_lists.check_domains(chain, chain.path, 0)


@only_suricata
def test_a_version_that_a_worker_cannot_load_is_taken_back(chain, monkeypatch):
    def lose_the_dataset(folder, _):
        (folder / "lists/kept.dotted").unlink()

    keep_list("kept", "domains", ["bad.example"])
    with live_lists.gaining(chain, chain.path, 0, "kept"):
        keep_list("kept", "domains", ["worse.example"])
        monkeypatch.setattr(stored_lists, "inherit", lose_the_dataset)
        with pytest.raises(TandemError, match=r"cannot load kept.*goes back to the old rules"):
            chains.reload(chain.name)
        assert live_lists.resolved(chain, "bad.example", "worse.example") == ["worse.example"]
        assert chain.status()["steps"][0]["workers"][0]["rules"]["sets"] == {"kept": 1}


@only_suricata
def test_a_fingerprint_is_computed_at_once_and_long_files_need_a_restart(chain):
    keep_list("prints", "ja3", [hashlib.md5(b"771,4865,0-43-13,,").hexdigest()])
    keep_list("files", "hashes", [64 * "a"])
    with live_lists.gaining(chain, chain.path, 0, "prints", "files") as reloaded:
        assert "no HTTP file of over 100 KiB" in reloaded.stderr
        listener = within(chain.network.server, lambda: socket.create_server((lab.SERVER[4], 0)))
        address = listener.getsockname()
        with listener, within(chain.network.client, lambda: socket.create_connection(address)) as c:
            c.sendall(tls_hello("a.example"))
            until(lambda: live_lists.blocked_by(chain, "prints"))
