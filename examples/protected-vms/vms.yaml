# Two VMs behind one uplink: web on a tap, and db on a vhost-user socket.
name: vms
home_net: [10.0.0.0/24]
ports:
  inside: [web0, "vhost-user:db"]
  outside: eth2
  macs:
    - {mac: "52:54:00:00:00:11", port: web0}
    - {mac: "52:54:00:00:00:12", port: "vhost-user:db"}
steps:
  - firewall:
      default: deny
      rules:
        - allow outbound ip
        - allow inbound tcp to home port 22,80
        - allow inbound udp from any port 67 to any port 68
  - inspect: {rules: [starter]}
