"""A chain file that tests spoil in many ways. They expect errors by its line numbers."""

CLEAN = """\
name: edge  # café
home_net: [10.0.0.0/8, "2001:db8:1::/48"]
front: builtin
ports: {inside: eth1, outside: "0000:3b:00.1"}
steps:
  - firewall:
      default: allow
      rules: ["deny tcp from any to any port 23"]
  - inspect:
      engine: suricata
      mode: ips
      rules: [starter]
      workers: 1
      on_failure: closed
      metadata: true
      options: {stream.midstream: true}
"""
