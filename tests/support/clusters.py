"""Real clusters, whose members each have their own folders, on loopback or in namespaces."""

import itertools
import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest

from appliance.bench import lab
from appliance.cluster import daemon_process, etcd
from appliance.host import commands
from appliance.host.processes import Process
from harness import tandem
from wires import until


class Host:
    """It is no member until it has run `create` or `join`."""

    def __init__(self, name, address, folder, namespace=None):
        self.name, self.address, self.namespace = name, address, namespace
        self.state, self.run_dir = folder / name / "state", folder / name / "run"
        self.environment = {
            "TANDEM_STATE_DIR": str(self.state),
            "TANDEM_RUN_DIR": str(self.run_dir),
        }

    def here(self):
        """Within this, the test's own calls into `appliance` find this host's folders."""
        return mock.patch.dict(os.environ, self.environment)

    def run(self, *arguments, status=0):
        network = self.namespace and SimpleNamespace(middle=self.namespace)
        # A fork has this checkout's code, and a member with a PYTHONPATH runs another release.
        prefix = self.command() if "PYTHONPATH" in self.environment else None
        with self.here():
            return tandem(*arguments, status=status, network=network, prefix=prefix)

    def command(self, *arguments):
        """For a process of its own, in its namespace."""
        settings = (f"{name}={value}" for name, value in self.environment.items())
        program = ("env", *settings, sys.executable, "-P", "-m", "appliance")
        return lab.Lab.within(self.namespace, *program, *arguments)

    def json(self, *arguments):
        return json.loads(self.run(*arguments, "--json").stdout)

    def create(self):
        """Returns a token."""
        made = self.json("cluster", "create", "--name", self.name, "--address", self.address)
        return made["token"]

    def invite(self, *flags):
        return self.json("cluster", "invite", *flags)["token"]

    def join(self, token, *flags, status=0):
        where = ("--name", self.name, "--address", self.address)
        return self.run("cluster", "join", token, *where, *flags, status=status)

    def status(self):
        return self.json("cluster", "status")

    def states(self):
        return {each["name"]: each["state"] for each in self.status()["members"]}

    def log(self):
        with self.here():
            return daemon_process.log_path().read_text()

    def daemon(self):
        with self.here():
            return daemon_process.running()

    def etcd(self):
        """Its process, if that runs."""
        pid = self.daemon().pid
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            if Path(f"/proc/{child}/comm").read_text() == "etcd\n":
                return Process.of("etcd", int(child))
        return None

    def kill(self):
        """Its daemon, and so its etcd. `cluster start` is then like a reboot."""
        if daemon := self.daemon():
            server = self.etcd()
            daemon.send(9)
            until(lambda: not daemon.alive() and not (server and server.alive()))

    def close(self):
        self.kill()
        if self.run_dir.exists():
            self.run("down")


@contextmanager
def hosts(count, namespaces=None, addresses=None):
    """Named a, b, c and so on. With no `addresses`, they have loopback ones of their own."""
    if not etcd.PROGRAM.exists():
        pytest.skip("etcd is not installed")
    block = f"127.{1 + os.getpid() // 256 % 250}.{os.getpid() % 256}"
    first = 1 + next(_used) * 10 % 240
    with ExitStack() as stack:
        folder = Path(tempfile.mkdtemp(prefix="tandem-", dir="/tmp"))
        stack.callback(shutil.rmtree, folder)
        made = []
        for index in range(count):
            namespace = namespaces[index] if namespaces else None
            if namespace:
                subprocess.run(["ip", "-n", namespace, "link", "set", "lo", "up"], check=True)
            address = addresses[index] if addresses else f"{block}.{first + index}"
            made.append(Host(chr(ord("a") + index), address, folder, namespace))
            stack.callback(made[-1].close)
        yield made


_used = itertools.count()


@contextmanager
def cluster(count, namespaces=None, addresses=None, witnesses=0):
    """Members that all hear each other. The last ones are the witnesses."""
    with hosts(count, namespaces, addresses) as made:
        token = made[0].create()
        for index, each in enumerate(made[1:], 1):
            flags = ["--witness"] if index >= count - witnesses else []
            each.join(token if index == 1 else made[0].invite(), *flags)
        for each in made:
            until(lambda each=each: list(each.states().values()) == ["up"] * count)
        yield made


@contextmanager
def cluster_in_labs(count):
    """Each member has a lab of its own as `network`. A bridge joins their management links."""
    with ExitStack() as stack:
        labs = [stack.enter_context(lab.network()) for _ in range(count)]
        addresses = [f"10.98.0.{index + 1}" for index in range(count)]
        hub = ("ip", "-n", f"{labs[0].middle}-hub")
        commands.run("ip", "netns", "add", hub[-1])
        stack.callback(commands.run, "ip", "netns", "delete", hub[-1])
        commands.run(*hub, "link", "add", "hub", "up", "type", "bridge")
        for index, (each, address) in enumerate(zip(labs, addresses, strict=True)):
            peer = ("peer", "name", "management", "netns", each.middle)
            commands.run(
                *hub, "link", "add", f"m{index}", "up", "master", "hub", "type", "veth", *peer
            )
            commands.run(
                "ip", "-n", each.middle, "address", "add", f"{address}/24", "dev", "management"
            )
            commands.run("ip", "-n", each.middle, "link", "set", "management", "up")
        made = stack.enter_context(cluster(count, [each.middle for each in labs], addresses))
        for host, network in zip(made, labs, strict=True):
            host.network = network
        yield made
