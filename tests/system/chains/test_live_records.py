"""The protocol records of a live chain."""

from contextlib import closing

from scapy.layers.dns import DNS, DNSQR

from appliance.alerts import event_logs
from appliance.bench import lab
from appliance.core import paths
from harness import inspect_step, write_chain
from packets import CLIENT, Flow
from wires import PORTS, Wire, live, until


def test_an_edit_turns_records_on_and_off_and_an_empty_log_leaves_no_trace(tmp_path, own_state):
    step, folder = inspect_step(tmp_path)["inspect"], paths.events_dir() / "test"

    def write(*log):
        return write_chain(tmp_path, {"inspect": step | {"log": list(log)}}, ports=PORTS)

    def look_up(name, port):
        inside, outside = Wire(network.client), Wire(network.server)
        with closing(inside.socket), closing(outside.socket):
            inside.send([query := Flow(53, port).udp(CLIENT, DNS(qd=DNSQR(qname=name)))])
            assert outside.receive(1) == [bytes(query)]

    def logged(event_type):
        return list(event_logs.every(folder, [event_type]))

    with lab.network(addressed=False) as network, live(network, write()) as chain:
        front = chain.pid("front")
        look_up("before.test", 1001)
        chain.run("reload", write("dns", "flow"))
        look_up("logged.test", 1002)
        [record] = until(lambda: logged("dns"))
        assert "dns, flow" in chain.run("status").stdout
        chain.run("reload", write())
        look_up("after.test", 1003)
        flow_ids = {each["src_port"]: each["flow_id"] for each in chain.json("flows")}
        assert chain.pid("front") == front
    assert (logged("dns"), record["dns"]["queries"][0]["rrname"]) == ([record], "logged.test")
    assert [each["flow_id"] for each in (record, *logged("flow"))] == [flow_ids[1002]] * 2
    assert [log.name for log in folder.iterdir()] == ["step2-worker1.jsonl"]
