# Alerting rules for Tandem's /metrics. docs/reference/monitoring.md says how to load them.
# Only TandemUnreachable depends on the scrape job being named `tandem`.
groups:
  - name: tandem-traffic
    rules:
      - alert: TandemUnreachable
        expr: up{job="tandem"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Prometheus cannot read {{ $labels.instance }}"
          description: Check `systemctl status tandem` and the token. Chains stay up without the web server.

      - alert: TandemControllerDown
        expr: tandem_controller_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The controller of {{ $labels.instance }} does not answer"
          description: No chain has metrics meanwhile. See `journalctl -u tandem`.

      - alert: TandemChainGone
        expr: |
          (max_over_time(tandem_chain_up[1h]) unless tandem_chain_up)
          and on (instance) tandem_controller_up == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Chain {{ $labels.chain }} is no longer up"
          description: It was up within the last hour. Run `tandem up`, unless you meant to stop it.

      - alert: TandemTrafficHeldUp
        expr: tandem_chain_passing == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Chain {{ $labels.chain }} is not passing all traffic"
          description: "`tandem status` gives the cause and what to do."

      - alert: TandemChainDegraded
        expr: tandem_chain_problems > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Chain {{ $labels.chain }} is degraded: {{ $labels.reason }} {{ $labels.subject }}"
          description: "`tandem status` says what to do."

      - alert: TandemProcessRestarting
        expr: increase(tandem_restarts_total[15m]) > 1.5
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.process }} of chain {{ $labels.chain }} keeps dying"
          description: Its log is in the chain's folder under /run/tandem.

      - alert: TandemOverloaded
        expr: |
          rate(tandem_dropped_total{
            reason=~"edge_overflow|switch_overflow|ids_overload|ids_memory|shard_overload|output_full"
          }[2m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Chain {{ $labels.chain }} keeps dropping packets as {{ $labels.reason }}"
          description: It needs more cores, workers or memory. docs/reference/counters.md says which.

      - alert: TandemFlowTableFilling
        expr: tandem_flows / tandem_flows_max > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The flow table of chain {{ $labels.chain }} is over 90% full"
          description: Raise `max_flows`, or find the source with `tandem flows`.

      - alert: TandemNatPortsExhausted
        expr: increase(tandem_nat_ports_exhausted_total[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "The NAT of chain {{ $labels.chain }} has run out of ports"
          description: New connections are failing. Widen the step's `ports`.

  - name: tandem-detection
    rules:
      - alert: TandemSevereAlerts
        expr: increase(tandem_alerts_by_severity_total{severity="1"}[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Chain {{ $labels.chain }} has raised alerts of severity 1"
          description: See them on the Alerts page.

      - alert: TandemTrafficUninspected
        expr: increase(tandem_step_packets_total{how="uninspected"}[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Step {{ $labels.step }} of chain {{ $labels.chain }} passed packets uninspected"
          description: Its workers were down or overloaded. See `tandem status`.

      - alert: TandemEngineMemoryFilling
        expr: tandem_engine_memory_used_bytes / (tandem_engine_memory_limit_bytes > 0) > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.pool }} pool of {{ $labels.worker }} is over 90% full"
          description: Raise the step's `memory_mb` or `workers`.

  - name: tandem-records
    rules:
      - alert: TandemAlertsLost
        expr: increase(tandem_lost_total{kind="alerts"}[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "Alerts of chain {{ $labels.chain }} were lost before they were stored"
          description: "`tandem status` says why. Give the noisy rule a threshold, or enlarge the store."

      - alert: TandemRecordsLost
        expr: increase(tandem_lost_total{kind="records"}[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Records of chain {{ $labels.chain }} were lost before they were stored"
          description: Log fewer kinds of record, or enlarge the event store.

      - alert: TandemForwardingFails
        expr: tandem_forward_failing == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Nothing reaches the target {{ $labels.target }}"
          description: Its error is on the Settings page. Records wait until retention deletes them.

      - alert: TandemForwardingFallsBehind
        expr: tandem_forward_behind > 10000 and delta(tandem_forward_behind[10m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The target {{ $labels.target }} accepts records more slowly than they arrive"
          description: Send it fewer kinds of record, or give it a faster link.

      - alert: TandemForwardingLostRecords
        expr: increase(tandem_forward_lost_total[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "Records expired before they reached the target {{ $labels.target }}"
          description: Fix the target, or keep records for longer.

      - alert: TandemFeedStale
        expr: tandem_feed_stale == 1
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: "The feed {{ $labels.source }} of {{ $labels.set }} is not being updated"
          description: "`tandem doctor` says why. Chains keep using its last good content."

  - name: tandem-cluster
    rules:
      - alert: TandemClusterHasNoQuorum
        expr: tandem_cluster_quorum == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The cluster cannot be changed from {{ $labels.instance }}"
          description: Traffic is not affected. `tandem cluster status` shows the missing members.

      - alert: TandemMemberSilent
        expr: tandem_cluster_member_answers == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The member {{ $labels.member }} does not answer {{ $labels.instance }}"
          description: Bring it back, or run `tandem cluster remove` if it is gone for good.
