"""The appliance in the example's domain, between a client and a web server."""

import json
import os
import re
import select
import shutil
import subprocess
import time
import tty
from contextlib import contextmanager
from xml.etree import ElementTree

from appliance.host import facts as this_host
from hypervisor import BOOT_SECONDS, BUILT, ROOT, wait_for

CLIENT, SERVER, GATEWAY = "10.99.0.1", "10.99.0.2", "192.0.2.1"
IMAGE = BUILT / "tandem-appliance.qcow2"
BLOCK_SID = 9000001
CURL_TIMED_OUT = 28

_MANAGEMENT = f"""
<network>
  <name>default</name>
  <dns enable="no"/>
  <ip address="{GATEWAY}" prefix="24">
    <dhcp><range start="192.0.2.100" end="192.0.2.200"/></dhcp>
  </ip>
</network>
"""
_EMULATED_CPU = """
<cpu mode="custom">
  <model>qemu64</model>
  <feature policy="require" name="ssse3"/>
  <feature policy="require" name="sse4.1"/>
  <feature policy="require" name="sse4.2"/>
  <feature policy="require" name="popcnt"/>
  <feature policy="disable" name="svm"/>
</cpu>
"""
_SERVE = (
    "import http.server as h, socketserver as s;"
    "s.ThreadingTCPServer(('', 80), h.SimpleHTTPRequestHandler).serve_forever()"
)


@contextmanager
def networks(host):
    """What the example's domain expects of its host, with a host of ours on each bridge."""
    (host.folder / "management.xml").write_text(_MANAGEMENT)
    host.virsh("net-create", "management.xml")
    for side, address in (("inside", CLIENT), ("outside", SERVER)):
        host.run(
            *("sh", "-ec"),
            f"""ip netns add {side}
            ip link add br-{side} up type bridge
            ip link add to-{side} up master br-{side} type veth peer name wire netns {side}
            ip -n {side} address add {address}/24 dev wire
            ip -n {side} link set wire up""",
        )
    site = host.folder / "site"
    site.mkdir()
    (site / "download").write_bytes(os.urandom(2 * 10**6))
    (site / "tandem-test-block").write_text("This must not reach the client.\n")
    serve = host.command(
        "ip", "netns", "exec", "outside", "env", "-C", site, "python3", "-c", _SERVE
    )
    with (host.folder / "server.log").open("w") as log:
        server = subprocess.Popen(serve, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
    try:
        yield
    finally:
        server.kill()
        server.wait()


class Console:
    def __init__(self, descriptor):
        self._descriptor = descriptor
        self._unread = ""

    def expect(self, pattern):
        """Returns all that came up to the end of the match."""
        deadline = time.monotonic() + BOOT_SECONDS
        while not (found := re.search(pattern, self._unread)):
            left = max(0, deadline - time.monotonic())
            assert select.select([self._descriptor], [], [], left)[0], (pattern, self._unread)
            self._unread += os.read(self._descriptor, 4096).decode(errors="replace")
        seen, self._unread = self._unread[: found.end()], self._unread[found.end() :]
        return seen

    def answer(self, pattern, text):
        seen = self.expect(pattern)
        os.write(self._descriptor, f"{text}\n".encode())
        return seen

    def log_in(self, password):
        self.answer("login: ", "admin")
        self.answer("Password: ", password)
        assert "incorrect" not in self.expect(r"admin@\S+\$ |incorrect")


class Machine:
    def __init__(self, host, seed):
        """`seed` is cloud-init's files by their names, or None."""
        self.host = host
        self.state = host.images / "tandem-state.qcow2"
        self.address = None
        (host.folder / "known_hosts").unlink(missing_ok=True)
        host.run("qemu-img", "create", "-f", "qcow2", self.state, "1G")
        self.replace_system_disk()

        domain = ElementTree.parse(ROOT / "examples/libvirt/tandem.xml").getroot()
        if not this_host.has_kvm():
            domain.set("type", "qemu")
            domain.remove(domain.find("cpu"))
            domain.append(ElementTree.fromstring(_EMULATED_CPU))
        if seed:
            for name, text in seed.items():
                (host.folder / name).write_text(text)
            iso = host.images / "tandem-seed.iso"
            host.run("xorrisofs", "-quiet", "-JR", "-V", "cidata", "-o", iso, *seed)
        else:
            domain.find("devices").remove(domain.find("devices/disk[readonly]"))
        ElementTree.ElementTree(domain).write(host.folder / "domain.xml")
        host.virsh("define", "--validate", "domain.xml")

    def replace_system_disk(self):
        shutil.copyfile(IMAGE, self.host.images / IMAGE.name)

    def start(self):
        self.host.virsh("start", "tandem")

    def _is_off(self):
        return self.host.virsh("domstate", "tandem") == "shut off"

    def shut_down(self):
        self.host.virsh("shutdown", "tandem")
        wait_for(self._is_off, "the appliance to power off")

    def remove(self):
        if not self._is_off():
            self.host.virsh("destroy", "tandem")
        self.host.virsh("undefine", "tandem")

    @contextmanager
    def console(self):
        descriptor = os.open(self.host.virsh("ttyconsole", "tandem"), os.O_RDWR | os.O_NOCTTY)
        try:
            tty.setraw(descriptor)
            yield Console(descriptor)
        finally:
            os.close(descriptor)

    def lease(self):
        def leased():
            return re.search(r"([\d.]+)/24", self.host.virsh("domifaddr", "tandem"))

        return wait_for(leased, "a DHCP lease")[1]

    def _ssh(self, command):
        """The first host key is remembered, and any other is refused."""
        options = ("BatchMode=yes", "ConnectTimeout=60", "StrictHostKeyChecking=accept-new")
        return [
            *("ssh", "-F", "none", "-i", "key", "-oUserKnownHostsFile=known_hosts"),
            *(f"-o{option}" for option in options),
            *(f"admin@{self.address}", command),
        ]

    def wait_for_ssh(self):
        def answers():
            result = self.host.attempt(*self._ssh("true"))
            assert "IDENTIFICATION HAS CHANGED" not in result.stderr
            return result.returncode == 0

        wait_for(answers, "SSH")

    def ssh(self, command, stdin=""):
        return self.host.run(*self._ssh(command), stdin=stdin).strip()

    def tandem(self, command):
        return json.loads(self.ssh(f"sudo tandem {command} --json"))

    def fetch(self, path, seconds):
        curl = ("curl", "-sSf", "--max-time", seconds, "-o", "fetched", f"http://{SERVER}{path}")
        return self.host.attempt("ip", "netns", "exec", "inside", *curl).returncode

    def wait_for_traffic(self):
        wait_for(lambda: self.fetch("/", 3) == 0, "the chain to carry a request")

    def blocks(self):
        return [
            alert["alert"]["action"]
            for alert in self.tandem("alerts")
            if alert["alert"]["signature_id"] == BLOCK_SID
        ]

    def check_the_demo(self):
        """A download passes. The marked request is blocked, with a new alert."""
        folder = self.host.folder
        assert self.fetch("/download", 300) == 0
        assert (folder / "fetched").read_bytes() == (folder / "site/download").read_bytes()
        before = self.blocks()
        assert self.fetch("/tandem-test-block", 10) == CURL_TIMED_OUT
        assert "tandem-test-block" not in (folder / "server.log").read_text()
        after = wait_for(lambda: self.blocks()[len(before) :], "the alert", 120)
        assert set(after) == {"blocked"}
