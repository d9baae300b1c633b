# Listens on a switch's SPAN port. Try `tcpdump -i dns0`.
name: span
ports: {span: eth3}
steps:
  - inspect: {mode: ids, rules: [starter]}
  - mirror: {interface: dns0, match: udp to any port 53}
  - monitor: {module: flow-log}
  - monitor: {module: syn-retransmissions}
  - monitor: {module: changed-retransmissions}
