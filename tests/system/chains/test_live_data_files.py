"""A live worker follows the data files beside its rules."""

import os

from appliance.bench import lab
from harness import write_chain
from packets import CLIENT, Flow
from packing import pack
from wires import PORTS, Wire, live

RULES = b"""
drop udp any any -> any any (ip.dst; dataset:isset,bad,type ipv4,load bad.lst; sid:1;)
drop udp any any -> any any (iprep:dst,CnC,>,50; sid:2;)
"""


def test_a_reload_brings_changed_data_files_and_survives_bad_ones(tmp_path, request):
    umask = os.umask(0o077)
    request.addfinalizer(lambda: os.umask(umask))

    def give(dataset, reputation):
        pack(tmp_path / "rules", {"bad.lst": dataset, "iprep/a.list": reputation})

    pack(tmp_path / "rules", {"a.rules": RULES, "iprep/categories.txt": b"7,CnC,x"})
    give(b"203.0.113.1", b"203.0.113.2,7,99")
    path = write_chain(tmp_path, {"inspect": {"rules": ["rules/a.rules"]}}, ports=PORTS)
    with lab.network(addressed=False) as network, live(network, path) as chain:
        inside, outside = Wire(network.client), Wire(network.server)
        worker = chain.pid("step1-worker1")

        def passing(port, count):
            """The last bytes of the first destinations that are reached."""
            flows = (Flow(port, hosts=("10.0.0.1", f"203.0.113.{n}")) for n in range(1, 6))
            inside.send(each.udp(CLIENT, b"x") for each in flows)
            return [frame[33] for frame in outside.receive(count)]

        assert passing(1001, 3) == [3, 4, 5]
        give(b"203.0.113.3", b"203.0.113.4,7,99\n203.0.113.2,7,1")
        assert "a change to" in chain.run("status", chain.name).stdout
        chain.run("reload", path)
        assert passing(1002, 3) == [1, 2, 5]
        give(b"no address", b"203.0.113.1,7,99")
        assert "bad.lst:1 is not an IPv4 address" in chain.run("reload", path).stderr
        assert passing(1003, 4) == [2, 3, 4, 5]
        assert chain.pid("step1-worker1") == worker
