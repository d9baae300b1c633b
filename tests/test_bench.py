"""The benchmarks run, add up and clean up. No test asks how fast anything is."""

import json

import pytest

import harness
from wires import leftovers


def bench(private_folders, *suites):
    only = [word for suite in suites for word in ("--only", suite)]
    printed = harness.tandem("bench", "--json", "--rounds", 1, "--packets", 200_000, *only).stdout
    assert leftovers(private_folders) == []
    result = json.loads(printed)
    return result, {name: each["value"]["median"] for name, each in result["results"].items()}


def test_small_packets_and_what_is_skipped_without_snort(private_folders, monkeypatch):
    monkeypatch.setenv("TANDEM_SNORT", "")
    result, values = bench(private_folders)
    names = ("small_packets", "small_packets_kernel")
    expected = {name: values[name] / values["small_packets_peer"] for name in names}
    assert result["ratios"] == pytest.approx(expected, abs=0.001)
    counted = result["results"]["small_packets"]["cpu_microseconds_per_packet"]
    assert {"switch", "front", "step1-worker1"} <= set(counted)
    assert list(result["skipped"]) == ["snort_paths", "metadata", "snort_hyperscan", "snort_pcre"]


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


def test_the_alert_store_is_filled_and_asked(private_folders):
    arguments = ("--only", "alert_store", "--alerts", 2000, "--rounds", 1, "--packets", 100_000)
    result = json.loads(harness.tandem("bench", "--json", *arguments).stdout)
    assert {"alerts_ingest", "alerts_groups_large_network"} <= result["results"].keys()
    assert list(result["ratios"]) == ["packets_beside_ingest"]
    assert leftovers(private_folders) == []
