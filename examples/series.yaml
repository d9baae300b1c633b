# Suricata sees everything, and the operator's Snort gives a second opinion on the web.
name: series
ports: {inside: eth1, outside: eth2}
front_cores: 2
steps:
  - inspect: {rules: [starter], workers: 4}
  - inspect: {engine: snort, rules: [starter], match: "tcp to any port 80,8080"}
