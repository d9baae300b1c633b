"""`tandem controller` keeps a folder's chains up, and they outlive it."""

import json
import os
import signal
import subprocess

from appliance.bench import lab
from appliance.service import chains
from harness import frozen, inspect_step, write_chain
from tandem_ovs.switch import COMMAND_SECONDS
from wires import PORTS, Live, live, until

RULE = 'alert udp any any -> any any (msg:"m"; sid:%d;)\n'


def test_a_folders_chains_come_up_reload_and_go_down(tmp_path):
    folder = tmp_path / "chains"
    folder.mkdir()
    path = write_chain(folder, inspect_step(tmp_path, RULE % 1), ports=PORTS)
    (folder / "broken.yaml").write_text("name: [")
    with lab.network(addressed=False) as network, (tmp_path / "log").open("w") as log:
        chain = Live(network, "test")

        def rules():
            found = json.loads(chain.run("status", "--json").stdout)["chains"]
            return [each["steps"][0]["rules"]["loaded"] for each in found if each["state"] == "up"]

        def start():
            return subprocess.Popen(network.tandem("controller", "--chains", folder), stderr=log)

        controller = start()
        try:
            until(lambda: rules() == [1])
            assert "broken.yaml:1" in (tmp_path / "log").read_text()
            front, supervisor = chain.pid("front"), chain.pid("supervisor")
            controller.kill()
            controller.wait()
            os.kill(supervisor, signal.SIGKILL)
            controller = start()
            until(lambda: chain.pid("supervisor") != supervisor)
            (tmp_path / "0.rules").write_text(RULE % 1 + RULE % 2)
            controller.send_signal(signal.SIGHUP)
            until(lambda: rules() == [2])
            assert chain.pid("front") == front
            path.unlink()
            controller.send_signal(signal.SIGHUP)
            until(lambda: "No chain" in chain.run("status").stdout)
        finally:
            controller.terminate()
            controller.wait()
            chain.run("down", "test")


def test_a_switch_that_does_not_answer_holds_up_no_restart(tmp_path):
    """A new supervisor gives the switch its rules, which it cannot take without its database."""
    path = write_chain(tmp_path, {"firewall": {}}, ports=PORTS)
    (empty := tmp_path / "empty").mkdir()
    with lab.network(addressed=False) as network, live(network, path) as chain:
        instance = chains.running(chain.name)[0]
        before = instance.processes("supervisor", "switch-database")
        with frozen(chain.pid("switch")):
            for process in before:
                process.send(signal.SIGKILL)
            with subprocess.Popen(network.tandem("controller", "--chains", empty)) as controller:
                try:
                    until(lambda: instance.processes(before[1].name)[0].restarts, COMMAND_SECONDS)
                finally:
                    controller.terminate()
        until(lambda: chain.status()["state"] == "up")
