# For `promtool test rules`.
rule_files: [../../../packaging/monitoring/prometheus-rules.yml]
evaluation_interval: 1m
tests:
  - name: a busy host with brief or old troubles
    interval: 1m
    input_series:
      - series: 'up{job="tandem", instance="a"}'
        values: 1x40
      - series: 'tandem_controller_up{instance="b"}'
        values: 1x40
      - series: 'tandem_controller_up{instance="a"}'
        values: 1x40
      - series: 'tandem_chain_up{chain="gone", instance="a"}'
        values: 1x40
      - series: 'tandem_chain_passing{chain="edge", instance="a"}'
        values: 1x40
      - series: 'tandem_chain_problems{chain="edge", instance="a", reason="died", subject="front"}'
        values: _x28 1x1 stale
      - series: 'tandem_restarts_total{chain="edge", instance="a", process="front"}'
        values: 0+0x25 1x15
      - series: 'tandem_dropped_total{chain="edge", instance="a", reason="ids_overload"}'
        values: 0+0x27 9x13
      - series: 'tandem_dropped_total{chain="edge", instance="a", reason="firewall"}'
        values: 0+900x40
      - series: 'tandem_flows{chain="edge", instance="a"}'
        values: 800x40
      - series: 'tandem_flows_max{chain="edge", instance="a"}'
        values: 1000x40
      - series: 'tandem_nat_ports_exhausted_total{chain="edge", instance="a", step="1"}'
        values: 5x40
      - series: 'tandem_alerts_by_severity_total{chain="edge", instance="a", severity="1"}'
        values: 5x40
      - series: 'tandem_alerts_by_severity_total{chain="edge", instance="a", severity="3"}'
        values: 0+9x40
      - series: 'tandem_step_packets_total{chain="edge", instance="a", how="uninspected"}'
        values: 5x28 0x10
      - series: 'tandem_step_packets_total{chain="edge", instance="a", how="bypassed"}'
        values: 0+900x40
      - series: 'tandem_engine_memory_used_bytes{chain="edge", instance="a", pool="http"}'
        values: 95x40
      - series: 'tandem_engine_memory_limit_bytes{chain="edge", instance="a", pool="http"}'
        values: 0+0x40
      - series: 'tandem_lost_total{chain="edge", instance="a", kind="alerts"}'
        values: 5x40
      - series: 'tandem_lost_total{chain="edge", instance="a", kind="records"}'
        values: 5x40
      - series: 'tandem_forward_failing{target="siem"}'
        values: 0+0x27 1x13
      - series: 'tandem_forward_behind{target="siem"}'
        values: 90000-1000x40
      - series: 'tandem_forward_lost_total{target="siem"}'
        values: 5x40
      - series: 'tandem_feed_stale{set="bad", source="hosts.txt"}'
        values: 0+0x14 1x25
      - series: 'tandem_cluster_quorum{instance="a"}'
        values: 1x28 0 1x10
      - series: 'tandem_cluster_member_answers{instance="a", member="b"}'
        values: 1x28 0 1x10
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples: []
  - name: a host with every fault
    interval: 1m
    input_series:
      - series: 'up{job="tandem", instance="a"}'
        values: 0+0x40
      - series: 'tandem_controller_up{instance="b"}'
        values: 0+0x40
      - series: 'tandem_controller_up{instance="a"}'
        values: 1x40
      - series: 'tandem_chain_up{chain="gone", instance="a"}'
        values: 1x10 stale
      - series: 'tandem_chain_passing{chain="edge", instance="a"}'
        values: 1x27 0x10
      - series: 'tandem_chain_problems{chain="edge", instance="a", reason="died", subject="front"}'
        values: 1x40
      - series: 'tandem_restarts_total{chain="edge", instance="a", process="front"}'
        values: 0+0x20 1x3 2x15
      - series: 'tandem_dropped_total{chain="edge", instance="a", reason="ids_overload"}'
        values: 0+9x40
      - series: 'tandem_flows{chain="edge", instance="a"}'
        values: 950x40
      - series: 'tandem_flows_max{chain="edge", instance="a"}'
        values: 1000x40
      - series: 'tandem_nat_ports_exhausted_total{chain="edge", instance="a", step="1"}'
        values: 0+0x28 1x10
      - series: 'tandem_alerts_by_severity_total{chain="edge", instance="a", severity="1"}'
        values: 0+0x28 1x10
      - series: 'tandem_step_packets_total{chain="edge", instance="a", how="uninspected"}'
        values: 0+0x28 1x10
      - series: 'tandem_engine_memory_used_bytes{chain="edge", instance="a", pool="http"}'
        values: 95x40
      - series: 'tandem_engine_memory_limit_bytes{chain="edge", instance="a", pool="http"}'
        values: 100x40
      - series: 'tandem_lost_total{chain="edge", instance="a", kind="alerts"}'
        values: 0+0x28 1x10
      - series: 'tandem_lost_total{chain="edge", instance="a", kind="records"}'
        values: 0+0x28 1x10
      - series: 'tandem_forward_failing{target="siem"}'
        values: 1x40
      - series: 'tandem_forward_behind{target="siem"}'
        values: 20000+1000x40
      - series: 'tandem_forward_lost_total{target="siem"}'
        values: 0+0x28 1x10
      - series: 'tandem_feed_stale{set="bad", source="hosts.txt"}'
        values: 1x40
      - series: 'tandem_cluster_quorum{instance="a"}'
        values: 0x40
      - series: 'tandem_cluster_member_answers{instance="a", member="b"}'
        values: 0x40
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="TandemUnreachable"}', value: 1}
          - {labels: '{alertname="TandemControllerDown"}', value: 1}
          - {labels: '{alertname="TandemChainGone"}', value: 1}
          - {labels: '{alertname="TandemTrafficHeldUp"}', value: 1}
          - {labels: '{alertname="TandemChainDegraded"}', value: 1}
          - {labels: '{alertname="TandemProcessRestarting"}', value: 1}
          - {labels: '{alertname="TandemOverloaded"}', value: 1}
          - {labels: '{alertname="TandemFlowTableFilling"}', value: 1}
          - {labels: '{alertname="TandemNatPortsExhausted"}', value: 1}
          - {labels: '{alertname="TandemSevereAlerts"}', value: 1}
          - {labels: '{alertname="TandemTrafficUninspected"}', value: 1}
          - {labels: '{alertname="TandemEngineMemoryFilling"}', value: 1}
          - {labels: '{alertname="TandemAlertsLost"}', value: 1}
          - {labels: '{alertname="TandemRecordsLost"}', value: 1}
          - {labels: '{alertname="TandemForwardingFails"}', value: 1}
          - {labels: '{alertname="TandemForwardingFallsBehind"}', value: 1}
          - {labels: '{alertname="TandemForwardingLostRecords"}', value: 1}
          - {labels: '{alertname="TandemFeedStale"}', value: 1}
          - {labels: '{alertname="TandemClusterHasNoQuorum"}', value: 1}
          - {labels: '{alertname="TandemMemberSilent"}', value: 1}
