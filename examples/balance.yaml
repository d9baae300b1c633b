# One web address over three servers, of which one is being taken out of service.
name: balance
home_net: [192.0.2.0/24]
ports: {inside: eth1, outside: eth2, vlans: [0]}
steps:
  - inspect:
      rules: [starter]
      workers: 2
      match: tcp to any port 8080
  - balance:
      address: 192.0.2.80
      port: 80
      backends:
        - 192.0.2.11:8080
        - {address: "192.0.2.12:8080", weight: 2}
        - {address: "192.0.2.13:8080", drain: true}
