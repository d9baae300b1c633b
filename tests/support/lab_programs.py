"""Real clients and servers in a lab's namespaces."""

import subprocess
from contextlib import contextmanager

from appliance.bench.lab import Lab
from appliance.host import commands
from wires import until

DNSMASQ = ["dnsmasq", "--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--no-hosts"]


def run(namespace, *command):
    return commands.run(*Lab.within(namespace, *command))


@contextmanager
def listening(namespace, port, *command):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(Lab.within(namespace, *command), **quiet) as process:
        try:
            until(lambda: run(namespace, "ss", "-Hltn", f"sport = {port}"))
            yield
        finally:
            process.terminate()
