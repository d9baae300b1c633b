# A gateway that keeps all that an investigation needs. See docs/reference/investigating.md.
name: edge
home_net: [10.0.0.0/24]
ports: {inside: eth1, outside: eth2}
capture: {size_mb: 1000}
steps:
  - firewall:
      rules: ["deny tcp to any port 23"]
  - inspect:
      rules: [starter]
      log: [dns, http, tls]
  - nat: {to: 203.0.113.9, gateway: 10.0.0.1, via: 203.0.113.1, bridge: none}
