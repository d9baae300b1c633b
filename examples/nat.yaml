# A small site's gateway. Hosts inside use 10.0.0.1 as their router.
name: nat
home_net: [10.0.0.0/24]
ports: {inside: eth1, outside: eth2}
steps:
  - inspect:            # before the NAT, so that alerts name the hosts inside
      rules: [starter]
  - nat:
      to: 203.0.113.9
      gateway: 10.0.0.1
      via: 203.0.113.1
      bridge: none      # no IPv6 or other frame crosses unrouted
      forwards:
        - {port: 8443, to: "10.0.0.20:443"}
