# The chain that `make demo-cluster` runs. On a member of a cluster, `tandem up` starts it on all.
name: edge
home_net: [10.99.0.1/32]
ports: {inside: inside, outside: outside}
max_flows: 100000
steps:
  - firewall:
      default: deny
      rules: ["allow outbound tcp from home to any port 80"]
  - inspect:
      rules: [starter]
