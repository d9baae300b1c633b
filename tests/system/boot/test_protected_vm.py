"""Follows docs/guides/protecting-a-vm.md, with two real libvirt guests. `make test-libvirt` runs
this file, which needs no appliance."""

import json
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from hashlib import md5
from pathlib import Path

import pytest
import yaml

from appliance.host import facts
from appliance.images import kernel
from appliance.images.debian import Archive
from hypervisor import ROOT, hypervisor, wait_for

GUIDE = (ROOT / "docs/guides/protecting-a-vm.md").read_text()
EXAMPLES = ROOT / "examples/protected-vms"
VMS = {"web": "10.0.0.11", "db": "10.0.0.12"}
ROUTER = "10.0.0.1"
SECONDS = 300

DOMAIN = """
<domain type="{type}" xmlns:qemu="http://libvirt.org/schemas/domain/qemu/1.0">
  <name>{name}</name>
  <memory unit="MiB">256</memory>
  <os>
    <type arch="x86_64" machine="q35">hvm</type>
    <kernel>/var/lib/libvirt/images/vmlinuz</kernel>
    <initrd>/var/lib/libvirt/images/initrd.img</initrd>
    <cmdline>console=ttyS0 quiet address={address}</cmdline>
  </os>
  <features><acpi/></features>
  <devices>
    <serial type="file"><source path="/var/log/libvirt/qemu/{name}-console.log"/></serial>
    <controller type="usb" model="none"/>
    <memballoon model="none"/>
  </devices>
  {more}
</domain>
"""

NETWORK = f"""
ip netns add lan
ip link add eth2 type veth peer name wire netns lan
ip -n lan address add {ROUTER}/24 dev wire
ip -n lan link set wire up
"""


def from_guide(element):
    return re.search(rf"```xml\n(<{element}>.*?)```", GUIDE, re.DOTALL)[1]


def commands_under(heading):
    """As the guide has them in this section."""
    section = GUIDE.partition(f"## {heading}\n")[2].partition("\n## ")[0]
    return re.findall(r"^    sudo (.*)", section, re.MULTILINE)


class Host:
    def __init__(self, machine):
        self.machine = machine
        self.virsh = machine.virsh

    def shell(self, line):
        tandem = f'tandem() {{ {sys.executable} -P -m appliance "$@"; }}'
        return self.machine.run("sh", "-ec", f"{tandem}\ncd {ROOT}\n{line}", seconds=SECONDS)

    def follow(self, heading):
        lines = commands_under(heading)
        assert lines
        for line in lines:
            print(f"$ {line}\n{self.shell(line)}")

    def status(self):
        return json.loads(self.shell("tandem status vms --json"))["chains"][0]

    def get(self, vm, path, seconds=60, port=80):
        """From the network beyond the uplink. Empty if no answer comes."""
        url = f"http://{VMS[vm]}:{port}/{path}"
        curl = ("ip", "netns", "exec", "lan", "curl", "-sf", "-m", seconds, url)
        return subprocess.run(self.machine.command(*curl), capture_output=True).stdout

    def boot_of(self, vm, other_than=b""):
        """Waits until the VM answers, and returns what tells this boot from others."""

        def answer():
            return (found := self.get(vm, "boot", 3)) != other_than and found

        return wait_for(answer, f"{vm} to answer", SECONDS)

    def check(self, vm):
        """Innocent traffic passes whole, and the rest is stopped, also between the two VMs."""
        [peer] = [address for name, address in VMS.items() if name != vm]
        for way in ("", f"cgi-bin/fetch?60,{peer}/"):
            digest = md5(self.get(vm, f"{way}large")).hexdigest()
            assert digest in self.get(vm, f"{way}large.md5").decode()
        before = self.status()["dropped"]

        def are_dropped():
            """A busy host may give a request up before it has reached the chain."""
            assert self.get(vm, "tandem-test-block", 2) == b""
            assert self.get(vm, f"cgi-bin/fetch?2,{peer}/tandem_test_block") == b""
            assert self.get(vm, "boot", 1, port=8080) == b""
            status = self.status()
            more = {reason: count - before[reason] for reason, count in status["dropped"].items()}
            return more["ids_rule"] >= 2 and more["firewall"] and status

        status = wait_for(are_dropped, "the drops", SECONDS)
        assert (status["problems"], status["bad_checksums"]) == ([], 0)


@contextmanager
def booted(folder):
    """The host, with all that its disk had and an empty /run."""
    with hypervisor(folder, stock=True) as machine:
        host = Host(machine)
        host.shell(NETWORK)
        yield host


def define_vms(host):
    """They have no NIC yet."""
    archive, recipe = Archive(), yaml.safe_load((ROOT / "vm-images/guest/guest.yaml").read_text())
    base, init = archive.bootstrap("base", recipe["base"]), Path(__file__).with_name("small-guest")
    built = kernel.build(archive, base, recipe["kernel"], ["virtio_pci", "virtio_net"], init)
    for file in (built.image, built.initrd):
        shutil.copyfile(file, host.machine.images / file.name)
    kind = "kvm" if facts.has_kvm() else "qemu"
    for name, address in VMS.items():
        more = from_guide("memoryBacking") if name == "db" else ""
        more += from_guide("qemu:override") if name == "db" and kind == "qemu" else ""
        text = DOMAIN.format(type=kind, name=name, address=address, more=more)
        host.machine.run("virsh", "define", "/dev/fd/0", stdin=text)


@pytest.fixture
def folder(request):
    """Its logs are kept if the test fails."""
    made, failed = (
        Path(tempfile.mkdtemp(prefix="tandem-boot-", dir="/var/tmp")),
        request.session.testsfailed,
    )
    print(f"The logs of libvirt and of the consoles are in {made}")
    yield made
    if request.session.testsfailed == failed:
        shutil.rmtree(made)


def power_cycle(host, vm):
    for how in ("destroy", "reboot", "poweroff"):
        earlier = host.boot_of(vm)
        if how == "destroy":
            host.virsh("destroy", vm)
        else:
            host.get(vm, f"cgi-bin/end?{how}")
        if how != "reboot":
            wait_for(lambda: host.virsh("domstate", vm) == "shut off", f"{vm} to be off", SECONDS)
            [problem] = wait_for(lambda: host.status()["problems"], "a word of it", SECONDS)
            assert vm in problem
            host.virsh("start", vm)
        host.boot_of(vm, other_than=earlier)
    host.check(vm)


def test_the_guide_shows_the_example_files():
    for path in EXAMPLES.iterdir():
        assert path.read_text() in GUIDE


def test_vms_stay_protected_through_their_restarts_the_chains_and_the_hosts(folder):
    with booted(folder) as host:
        define_vms(host)
        for heading in ("Start the chain", "Attach a VM by tap", "Attach a VM by vhost-user"):
            host.follow(heading)
        boots = {vm: host.boot_of(vm) for vm in VMS}
        assert host.shell("ps -o user:20= -C qemu-system-x86_64").split() == ["libvirt-qemu"] * 2
        for vm in VMS:
            host.check(vm)
        assert re.search(
            r"blocked .* 10.0.0.11:\d+ > 10.0.0.12:80", host.shell("tandem alerts vms")
        )

        host.shell("tandem down vms")
        assert [host.get(vm, "boot", 1) for vm in VMS] == [b"", b""]
        host.follow("Start the chain")
        [switch] = [each for each in host.status()["processes"] if each["name"] == "switch"]
        assert {vm: host.boot_of(vm) for vm in VMS} == boots
        host.shell(f"kill -KILL {switch['pid']}")
        assert {vm: host.boot_of(vm) for vm in VMS} == boots
        for vm in VMS:
            power_cycle(host, vm)
        host.follow("Start them with the host")

    with booted(folder) as host:
        wait_for(lambda: "db.sock" in host.shell("cat /proc/net/unix"), "db to wait", SECONDS)
        serve = (
            "serve --chains /etc/tandem/chains --listen 127.0.0.1:8080"  # as tandem.service does
        )
        host.shell(f"exec >/var/lib/serve.log 2>&1; tandem {serve} &")
        for vm in VMS:
            host.boot_of(vm)
        for vm in VMS:
            host.check(vm)
