# The chain that `make demo` runs, between interfaces that the demo makes.
name: demo
home_net: [10.99.0.1/32]
ports: {inside: inside, outside: outside}
steps:
  - firewall:
      default: deny
      rules: ["allow outbound tcp from home to any port 80"]
  - inspect:
      mode: ips
      rules: [starter]
