"""First boots without a seed, on the serial console."""

import pytest

from machine import GATEWAY, Machine, networks

PASSWORD = "typed at the console"


@pytest.fixture(scope="module")
def wired(host):
    with networks(host):
        yield host


@pytest.fixture
def machine(wired):
    machine = Machine(wired, seed=None)
    yield machine
    machine.remove()


def test_the_answers_make_a_working_appliance(machine, timed):
    key = (machine.host.folder / "key.pub").read_text().strip()
    machine.address = "192.0.2.10"
    machine.start()
    with machine.console() as console:
        with timed("first boot without a seed, until the first question"):
            seen = console.answer("Press Enter to set", "")
        assert "login:" not in seen
        # Each wrong answer is refused with its cure, and the question is asked again.
        dialogue = [
            ("Host name", "no spaces"),
            (r"letters(?s:.*)Host name", "gate"),
            ("Password for admin: ", "short"),
            (r"at least 8(?s:.*)Password for admin: ", PASSWORD),
            ("again: ", "something else"),
            (r"differ(?s:.*)Password for admin: ", PASSWORD),
            ("again: ", PASSWORD),
            ("SSH public key", "ssh-ed25519 torn"),
            (r"\.pub file(?s:.*)SSH public key", key),
            ("Management address", machine.address),
            (r"Write it like(?s:.*)Management address", f"{machine.address}/24"),
            ("Gateway", GATEWAY),
            ("DNS server", ""),
            ("Inside networks", "10.99.0.1/24"),
            (r"host bits(?s:.*)Inside networks", "10.99.0.1/32"),
        ]
        assert PASSWORD not in "".join(console.answer(*each) for each in dialogue)
        with timed("from the last answer until traffic passes"):
            machine.wait_for_traffic()
        console.log_in(PASSWORD)

    machine.wait_for_ssh()
    assert machine.ssh("hostname") == "gate"
    assert f"default via {GATEWAY}" in machine.ssh("ip route")
    assert "passwordauthentication no" in machine.ssh("sudo sshd -T")
    assert "first_boot" not in machine.ssh("ps -eo args")  # nor on the screen's console
    machine.check_the_demo()


def test_a_volume_with_data_is_left_alone_and_no_chain_starts(machine):
    host = machine.host
    host.run("qemu-io", "-c", "write -P 0x55 700M 512", machine.state)
    host.run("cp", machine.state, "before.qcow2")
    machine.start()
    with machine.console() as console:
        seen = " ".join(console.answer("Press Enter to set", "").split())
        assert "/dev/vdb holds data that is not Tandem's" in seen
        console.answer("Host name", "")
        console.answer("Password for admin: ", PASSWORD)
        console.answer("again: ", PASSWORD)
        for question in ("SSH public key", "Management address", "Inside networks"):
            console.answer(question, "")
        console.log_in(PASSWORD)
        console.answer("", "sudo systemctl start tandem; echo is $(systemctl is-active tandem).")
        assert console.expect(r"is \w+\.").endswith("is inactive.")
    machine.shut_down()
    assert "identical" in host.run("qemu-img", "compare", machine.state, "before.qcow2")
