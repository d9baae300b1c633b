"""One appliance's life: set up by the example's seed, rebooted, and upgraded."""

import json
import operator

import pytest

from appliance.host import facts as this_host
from hypervisor import ROOT, wait_for
from machine import IMAGE, SERVER, Machine, networks

PASSWORD = "set after the first boot"


@pytest.fixture(scope="module")
def machine(host, timed):
    key = (host.folder / "key.pub").read_text().strip()
    seed = {
        path.name: path.read_text().replace("YOUR-PUBLIC-KEY", key)
        for path in (ROOT / "examples/cloud-init").iterdir()
    }
    with networks(host):
        machine = Machine(host, seed)
        with timed("first boot with a seed, until traffic passes"):
            machine.start()
            machine.wait_for_traffic()
        machine.address = machine.lease()
        machine.wait_for_ssh()
        yield machine
        machine.remove()


def test_it_boots_from_its_own_loader_with_no_failed_unit(machine):
    assert machine.ssh("cat /proc/cmdline").startswith("BOOT_IMAGE=/boot/vmlinuz")
    assert machine.ssh("systemctl is-system-running --wait || systemctl --failed") == "running"
    assert machine.ssh("hostname") == "edge"


def test_it_passes_a_download_and_blocks_the_marked_request(machine):
    machine.check_the_demo()


def test_it_holds_the_guests_and_uses_them_only_with_kvm(machine):
    described = json.loads(IMAGE.with_name(f"{IMAGE.name}.json").read_text())["guests"]
    assert machine.tandem("images show") == described  # which verifies their checksums
    nested = machine.ssh("test -e /dev/kvm && echo yes || true")
    assert this_host.has_kvm() or not nested
    (chain,) = machine.tandem("status")["chains"]
    assert chain["runtime"] == ("vm" if nested else "process")


def test_it_serves_the_web_ui_over_tls_and_asks_for_a_log_in(machine):
    def status(path):
        curl = ("curl", "-sk", "--max-time", 60, "-o", "page", "-w", "%{http_code}")
        return machine.host.attempt(*curl, f"https://{machine.address}:8443{path}").stdout

    wait_for(lambda: status("/login") == "200", "the page", 300)
    assert status("/api/v1/status") == "401"


def test_the_console_asks_for_a_log_in_and_no_password_exists(machine):
    assert "$" not in machine.ssh("sudo cat /etc/shadow")
    with machine.console() as console:
        console.answer("", "")
        assert "Press Enter" not in console.expect("login: |Press Enter")


def test_the_management_address_cannot_be_reached_from_outside(machine):
    host, outside = machine.host, ("ip", "netns", "exec", "outside")
    mac = machine.ssh("cat /sys/class/net/outside/address")
    host.run(*outside, "ip", "route", "add", machine.address, "dev", "wire")
    host.run(*outside, "ip", "neighbour", "add", machine.address, "lladdr", mac, "dev", "wire")

    def taken_in():
        """An answer would leave by the management NIC, so ask the appliance's own stack."""
        counters = "nstat -asz IcmpInEchos TcpExtIPReversePathFilter | awk 'NR > 1 {print $2}'"
        before = map(int, machine.ssh(counters).split())
        host.attempt(*outside, "ping", "-c3", "-W1", "-I", SERVER, machine.address)
        after = map(int, machine.ssh(counters).split())
        return dict(zip(("echoes", "filtered"), map(operator.sub, after, before), strict=True))

    assert "bpf" in machine.ssh("sudo tc filter show dev outside ingress")
    assert taken_in() == {"echoes": 0, "filtered": 0}
    # With no chain there is no guard, and the reverse path filter stops them.
    machine.ssh("sudo tandem down edge && sudo ip link set outside up")
    try:
        assert taken_in() == {"echoes": 0, "filtered": 3}
    finally:
        machine.ssh("sudo tandem up /etc/tandem/chains/edge.yaml")


def test_a_reboot_brings_the_chain_back(machine, timed):
    boot = machine.ssh("cat /proc/sys/kernel/random/boot_id")
    with timed("shutdown"):
        machine.shut_down()
    with timed("later boot, until traffic passes"):
        machine.start()
        machine.wait_for_traffic()
    machine.wait_for_ssh()
    assert machine.ssh("cat /proc/sys/kernel/random/boot_id") != boot
    machine.check_the_demo()


def test_what_was_stored_survives_a_new_system_disk(machine, timed):
    machine.check_the_demo()
    machine.ssh("sudo chpasswd", stdin=f"admin:{PASSWORD}\n")
    wait_for(lambda: "$" in machine.ssh("sudo cat /state/identity"), "the password's copy", 120)
    # The seed stays attached, and must not put its own version back.
    machine.ssh("sudo tee -a /etc/tandem/chains/edge.yaml", stdin="# edited\n")
    machine.ssh("sudo touch /etc/on-the-old-disk")
    alerts = machine.tandem("alerts")
    machine.shut_down()

    machine.replace_system_disk()
    machine.host.run("qemu-img", "resize", machine.state, "2G")
    with timed("boot of a new system disk, until traffic passes"):
        machine.start()
        machine.wait_for_traffic()
    machine.wait_for_ssh()  # at the same address, with the same keys on both sides

    assert "on-the-old-disk" not in machine.ssh("ls /etc")
    assert machine.ssh("tail -n 1 /etc/tandem/chains/edge.yaml") == "# edited"
    assert machine.tandem("alerts") == alerts
    assert machine.ssh("hostname") == "edge"
    assert int(machine.ssh("df --output=size -m /state").split()[1]) > 1500
    with machine.console() as console:
        console.answer("", "")
        console.log_in(PASSWORD)
    machine.check_the_demo()
