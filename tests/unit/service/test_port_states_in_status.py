"""Ports that no test can have here, and drops that are judged over time."""

import time

import pytest
import yaml

from appliance.chain.deployment import Deployment
from appliance.chain.replies import Account
from appliance.runtime import counters, port_health, port_history
from appliance.runtime.instance import Instance, Record
from appliance.runtime.port_states import PortState
from appliance.runtime.survey import Survey, SwitchReport
from tandem_ovs import port_reports
from tandem_ovs.port_reports import PortReport
from tandem_ovs.shared_uplink import Counted

NIC, GUEST = "0000:3b:00.0", "vhost-user:/no/such.sock"
WELL = PortReport()


class Chain:
    def __init__(self, folder, inside, outside, *steps):
        ports = {"inside": inside, "outside": outside}
        document = {"name": "test", "ports": ports, "steps": list(steps) or [{"firewall": {}}]}
        record = Record(name="test", deployment=Deployment(text=yaml.safe_dump(document)))
        record.ports = record.chain.ports.by_side()
        self.instance = Instance(folder, record)

    def look(self, *kernel, errors=None, counted=None, **reports):
        """The reason, subject, text and effect of each problem."""
        record = self.instance.record
        ports = dict.fromkeys(record.ports | record.taps, WELL) | reports
        switch = SwitchReport(
            {name: e for name, e in ports.items() if e}, errors or {}, 0, counted or {}
        )
        found = Survey(set(), {}, {}, {}, switch, {each.name: each for each in kernel})
        _, causes = port_health.examine(self.instance, found)
        return [(each.reason, each.subject, str(each), each.traffic) for each in causes]


def interface(name, mtu=1500, **rest):
    well = {"present": True, "up": True, "link": True, "taken": True}
    return PortState(name, f"eth-{name}", mtu=mtu, **well | rest)


@pytest.fixture
def wait(monkeypatch):
    def skip(seconds):
        now = time.monotonic()
        monkeypatch.setattr(time, "monotonic", lambda: now + seconds)

    return skip


def test_a_nics_counters_and_link_are_read():
    counters = """OFPST_PORT reply (OF1.4) (xid=0x2): 2 ports
  port LOCAL: rx pkts=0, bytes=0, drop=0, errs=0, frame=0, over=0, crc=0
           tx pkts=0, bytes=0, drop=0, errs=0, coll=0
  port  5: rx pkts=1, bytes=90, drop=2, errs=?, frame=?, over=?, crc=?
           tx pkts=3, bytes=7, drop=9, errs=0, coll=?
           duration=0.392s
           rx rfc2819 undersized_errors=0, oversize_errors=6,
           CUSTOM Statistics
                      ovs_tx_failure_drops=4, ovs_tx_mtu_exceeded_drops=5, ovs_tx_qos_drops=0,
  port 12: rx pkts=0, bytes=0, drop=0, errs=0, frame=?, over=?, crc=?
           tx pkts=0, bytes=0, drop=0, errs=0, coll=?
"""
    descriptions = """OFPST_PORT_DESC reply (OF1.4) (xid=0x2):
 5(inside): addr:6e:e6:5d:3f:1a:fa
     config:     0
     state:      LINK_DOWN
 12(outside): addr:6e:e6:5d:3f:1a:fb
     config:     NO_FWD
     state:      LIVE
"""
    assert port_reports.parse(counters, descriptions) == {
        5: PortReport(1, 2, 0, 3, 9, 0, 7, rx_too_long=6, tx_too_long=5, tx_no_room=4, link=False),
        12: PortReport(enabled=False),
    }


def test_a_nic_without_a_link_or_that_the_switch_refuses(tmp_path):
    chain = Chain(tmp_path, GUEST, NIC)
    assert chain.look() == []
    [(reason, subject, text, traffic)] = chain.look(outside=PortReport(link=False))
    assert (reason, subject, traffic) == ("no_link", "outside", "stopped")
    assert text.startswith(f"{NIC} has no link")
    [(reason, _, text, _)] = chain.look(outside=None, errors={"outside": "no memory"})
    assert reason == "not_on_switch"
    assert f"could not set up {NIC}: no memory" in text


@pytest.mark.parametrize("count", ["tx_too_long", "rx_too_long"])
def test_a_nic_that_drops_long_frames_is_reported_while_it_does(tmp_path, wait, count):
    chain = Chain(tmp_path, GUEST, NIC)
    for dropped in (PortReport(**{count: 1}), PortReport(**{count: 2})):
        [(reason, _, text, traffic)] = chain.look(outside=dropped)
        assert (reason, traffic) == ("mtu", "partial")
        assert "Set `mtu: N` under `ports`" in text
        wait(port_history.RECENT_SECONDS - 1)
        assert chain.look(outside=dropped)
        wait(1)
        assert chain.look(outside=dropped) == []


def test_a_guests_long_frames_are_reported_until_the_port_can_take_them(tmp_path):
    chain = Chain(tmp_path, GUEST, "eth-outside")
    dropped = {"too_long": 3, "too_long_bytes": 9014}
    [(_, _, text, _)] = chain.look(interface("outside", **dropped))
    assert "Run `ip link set eth-outside mtu 9000`" in text
    assert chain.look(interface("outside", 4000, **dropped))
    assert chain.look(interface("outside", 9000, **dropped)) == []


@pytest.mark.parametrize("count", ["too_long", "refused_long"])
@pytest.mark.parametrize("mended", [1500, 9000])
def test_a_mismatch_counts_from_its_first_drop_until_it_is_mended(tmp_path, wait, count, mended):
    chain = Chain(tmp_path, "eth-inside", "eth-outside")

    def look(inside, outside, dropped):
        return chain.look(interface("inside", inside), interface("outside", outside, **dropped))

    assert look(9000, 1500, {}) == []
    assert look(9000, 1500, {count: 1})
    wait(3600)
    assert look(9000, 1500, {count: 1})
    assert look(mended, mended, {count: 2}) == []
    assert look(9000, 1500, {count: 2}) == []


def test_frames_too_long_for_any_chain_are_reported(tmp_path):
    chain = Chain(tmp_path, "eth-inside", "eth-outside")
    wide, unusable = (
        [interface(side, 9400) for side in ("inside", "outside")],
        PortReport(rx_errors=1),
    )
    assert chain.look(*wide) == []
    [(_, subject, text, _)] = chain.look(*wide, inside=unusable)
    assert (subject, "an MTU of 9198 or less" in text) == ("inside", True)
    assert chain.look(*(interface(each.name, 9000) for each in wide), inside=unusable) == []


def test_a_diversions_port_holds_up_a_part_of_the_traffic(tmp_path):
    chain = Chain(tmp_path, GUEST, NIC, {"divert": {"match": ["tcp"], "to": "eth-tap1"}})
    chain.instance.record.taps = {"tap1": "eth-tap1"}
    [(reason, subject, _, traffic)] = chain.look(interface("tap1", taken=False))
    assert (reason, subject, traffic) == ("unattached", "tap1", "partial")


def test_a_vm_whose_address_is_refused_is_reported_for_a_while(tmp_path, wait):
    chain = Chain(tmp_path, [GUEST, "vhost-user:/other"], NIC)
    assert chain.look(counted={Counted.SAME_PORT: 5}) == []
    [(reason, _, _, traffic)] = chain.look(counted={Counted.MAC_REFUSED: 1})
    assert (reason, traffic) == ("mac_refused", "partial")
    wait(port_history.RECENT_SECONDS)
    assert chain.look(counted={Counted.MAC_REFUSED: 1}) == []


def test_the_account_has_every_inside_port(tmp_path):
    chain, account = Chain(tmp_path, ["a", "b"], "c"), Account(packets_in=10, packets_out=10)
    lossy = PortReport(rx_dropped=1, tx_errors=2)
    ports = dict.fromkeys(chain.instance.record.ports, lossy)
    counters.add_edges(chain.instance, account, SwitchReport(ports, {}, 0))
    assert (account.packets_in, account.packets_out) == (13, 4)
