"""The benchmarks run, add up and clean up. No test asks how fast anything is."""

import json
from xml.etree import ElementTree

import pytest

import harness
from appliance.functions.engines.snort import install
from wires import leftovers


def bench(private_folders, *suites, more=()):
    only = [word for suite in suites for word in ("--only", suite)]
    printed = harness.tandem(
        "bench", "--json", "--rounds", 1, "--packets", 200_000, *only, *more
    ).stdout
    assert leftovers(private_folders) == []
    result = json.loads(printed)
    return result, {name: each["value"]["median"] for name, each in result["results"].items()}


def test_small_packets_and_what_is_skipped_without_snort(private_folders, monkeypatch):
    monkeypatch.setenv("TANDEM_SNORT", "")
    monkeypatch.setenv("TANDEM_FASTCLICK", "")
    supplied = ["snort_mix", "front_10_rules", "snort_paths", "metadata", "snort_hyperscan"]
    supplied += ["snort_parts"]
    result, values = bench(private_folders, "small_packets", *supplied)
    names = ("small_packets", "small_packets_kernel")
    expected = {name: values[name] / values["small_packets_peer"] for name in names}
    expected["small_packets_dpdk"] = values["small_packets"] / values["small_packets_dpdk_peer"]
    assert result["ratios"] == pytest.approx(expected, abs=0.001)
    counted = result["results"]["small_packets"]["cpu_microseconds_per_packet"]
    assert {"switch", "front", "step1-worker1"} <= set(counted)
    assert list(result["skipped"]) == supplied, result["skipped"]
    assert values["small_packets_dpdk_peer"] > 0


@pytest.mark.parametrize("engine", ["suricata", "snort"])
def test_made_up_traffic_is_delivered_whole_with_the_peers_alerts(
    private_folders, monkeypatch, tmp_path, engine
):
    harness.require(engine)
    monkeypatch.setenv("TANDEM_CORPUS", "")
    name = f"{engine}_mix"
    result, values = bench(private_folders, name, more=("--plot", tmp_path / "plot.svg"))
    assert result["traffic"] == "generated"
    peers = {"": "_peer", "_kernel": "_peer"}
    if engine == "suricata":
        better = max("_peer", "_dpdk_peer", key=lambda mode: values[name + mode])
        peers |= {"": better, "_dpdk": "_dpdk_peer"}
    expected = {name + ours: values[name + ours] / values[name + peers[ours]] for ours in peers}
    assert result["ratios"] == pytest.approx(expected, abs=0.001)
    for each in result["results"].values():
        assert each["packets_delivered"] == [each["packets_sent_each_round"]]
        assert each["alerts"] >= 60  # a tenth of the conversations, in a warm-up and a round
        assert each["memory_mb"] > 0
    ratio = result["ratios"][f"{name}_kernel"]
    assert f"{ratio:.3g}" in ElementTree.parse(tmp_path / "plot.svg").getroot().itertext()


def test_encrypted_bulk_stands_beside_the_peers_best_mode(private_folders, monkeypatch):
    monkeypatch.setenv("TANDEM_CORPUS", "")
    result, values = bench(private_folders, "encrypted_bulk", more=("--packets", 100_000))
    modes = {name: value for name, value in values.items() if name.endswith("_peer")}
    on_dpdk = [value for name, value in modes.items() if "_dpdk" in name]
    assert (len(modes), len(on_dpdk)) == (4, 2)
    best = {"encrypted_bulk": max(modes.values()), "encrypted_bulk_dpdk": max(on_dpdk)}
    expected = {name: values[name] / peers for name, peers in best.items()}
    assert result["ratios"] == pytest.approx(expected, abs=0.001)


@pytest.mark.parametrize("name", ["tls_download", "tcp_inspected"])
def test_downloads_arrive_and_each_raises_its_alert(private_folders, monkeypatch, name):
    monkeypatch.setenv("TANDEM_CORPUS", "")
    result, values = bench(private_folders, name, more=("--packets", 100_000))
    peer = f"{name}_peer"
    expected = {row: values[row] / values[peer] for row in (name, f"{name}_bridge")}
    assert result["ratios"] == pytest.approx(expected, abs=0.001)
    for row in (name, peer):  # four connections, in a warm-up and a round
        assert result["results"][row]["alerts"] == 8
    counted = result["results"][name]["cpu_seconds_per_gigabyte"]
    assert {"switch", "front", "step1-worker1", "ends", "rest"} <= set(counted)


def test_every_ping_is_answered_and_inspected(private_folders, monkeypatch):
    monkeypatch.setenv("TANDEM_CORPUS", "")
    result, values = bench(private_folders, "ping")
    expected = {row: values[row] / values["ping_peer"] for row in ("ping", "ping_low")}
    assert result["ratios"] == pytest.approx(expected, rel=0.05)  # the values are rounded
    for each in result["results"].values():
        assert each["alerts"] == 15  # in a warm-up and a round
    assert result["results"]["ping_low"]["idle_share_of_a_core"] > 0


def test_each_failover_is_an_outage(private_folders):
    _, values = bench(private_folders, "failover")
    assert list(values) == ["failover_killed", "failover_hung", "failover_open"]
    assert values["failover_hung"] > 0


def test_two_shards_are_measured_beside_one(private_folders):
    result, values = bench(private_folders, "front_shards")
    one = values.pop("front_shards_peer")
    expected = {name: value / one for name, value in values.items()}
    assert list(expected) == ["front_shards", "front_shards_handed_off"]
    assert result["ratios"] == pytest.approx(expected, abs=0.001)


def test_offered_load_gives_latencies(private_folders):
    _, values = bench(private_folders, "offered_load")
    for who in ("", "_kernel", "_peer"):
        assert 0 < values[f"latency_p50{who}"] <= values[f"latency_p99{who}"]
        assert f"zero_loss{who}" in values


def test_the_front_end_is_measured_beside_stock_elements(private_folders):
    harness.require("fastclick")
    result, _ = bench(private_folders, "front_10_rules")
    assert list(result["ratios"]) == ["front_10_rules", "front_10_rules_switched"]


@pytest.mark.alone
def test_every_path_is_measured_or_named_as_skipped(private_folders):
    harness.require("snort", "fastclick", hooks=True)
    with harness.hugepages(pages=1000):
        result, values = bench(private_folders, "snort_paths")
    assert len(values) + 2 * len(result["skipped"]) == 24
    for name, ratio in result["ratios"].items():
        peer = name.rpartition("_")[0] + "_af_packet"
        assert ratio == pytest.approx(values[name] / values[peer], abs=0.002)
    assert "snort_tcp_many_metadata" in result["ratios"]


def test_metadata_saves_snort_instructions(private_folders):
    harness.require("snort", hooks=True)
    assert bench(private_folders, "metadata")[0]["ratios"]["metadata"] >= 1.15


def test_hyperscan_is_measured_beside_stock_snort(private_folders, corpus):
    harness.require("snort", hooks=True)
    result, values = bench(private_folders, "snort_hyperscan", "snort_pcre")
    expected = {
        name: values[f"{name}_peer"] / values[name] for name in ("snort_hyperscan", "snort_pcre")
    }
    assert result["ratios"] == pytest.approx(expected, abs=0.001)


def test_each_part_of_snorts_gain_is_beside_none_of_them(private_folders, monkeypatch):
    harness.require("snort", hooks=True)
    if not install.find().joins_searches:
        pytest.skip("the Snort in TANDEM_SNORT has older hooks")
    monkeypatch.delenv("TANDEM_CORPUS", raising=False)
    result, values = bench(private_folders, "snort_parts")
    none = values.pop("snort_parts_none")
    assert len(values) == 4
    expected = {name: none / value for name, value in values.items()}
    assert result["ratios"] == pytest.approx(expected, rel=0.01)


def test_the_alert_store_is_filled_and_asked(private_folders):
    arguments = ("--only", "alert_store", "--alerts", 2000, "--rounds", 1, "--packets", 100_000)
    result = json.loads(harness.tandem("bench", "--json", *arguments).stdout)
    assert {"alerts_ingest", "alerts_groups_large_network"} <= result["results"].keys()
    assert list(result["ratios"]) == ["packets_beside_ingest"]
    assert leftovers(private_folders) == []


def test_the_event_store_is_filled_and_searched():
    arguments = ("--only", "event_store", "--records", 2000, "--rounds", 1)
    result = json.loads(harness.tandem("bench", "--json", *arguments).stdout)
    assert {"events_ingest", "events_host_rare", "events_combinations"} <= result["results"].keys()
