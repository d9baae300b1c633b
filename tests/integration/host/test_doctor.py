import json

from appliance.bench import lab
from appliance.host import commands
from harness import tandem, write_chain
from wires import PORTS


def test_this_host_can_run_a_chain_and_every_fault_has_a_cure():
    checks = json.loads(tandem("doctor", "--json").stdout)["checks"]
    names = ["cpu", "hugepages", "kvm", "iommu", "switch", *["engine"] * 2, *["front"] * 2]
    names += ["mtu", "offloads", "runtime", "updates"]
    assert [each["check"] for each in checks] == names
    assert all(each["cure"] for each in checks if each["status"] != "ok")
    assert "with Hyperscan" in checks[5]["detail"]


def test_a_chains_ports_are_examined(tmp_path, no_mirror):
    with lab.network(addressed=False) as network:
        commands.run("ip", "-n", network.middle, "link", "set", "inside", "mtu", "9000")
        commands.run(*network.within(network.middle, "ethtool", "-K", "outside", "gro", "on"))
        path = write_chain(tmp_path, {"firewall": {}}, ports=PORTS)
        found = tandem("doctor", path, "--json", network=network).stdout
        cures = [each["cure"] for each in json.loads(found)["checks"]]
        assert "Run `ip link set outside mtu 9000`" in cures
        assert "Run `ethtool -K outside gro off`" in cures
        commands.run("ip", "-n", network.middle, "link", "delete", "inside")
        assert "no interface inside" in tandem("doctor", path, network=network).stdout
