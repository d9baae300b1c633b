# A firewall and an IPS between two interfaces. `tandem replay` ignores `ports`.
name: edge
home_net: [10.0.0.0/8, "2001:db8:1::/48"]
ports: {inside: eth1, outside: eth2}
steps:
  - firewall:
      default: allow
      rules:
        - deny tcp from any to any port 23
        - deny inbound tcp to home port 135-139,445,3389
  - inspect:
      mode: ips
      rules: [starter]
