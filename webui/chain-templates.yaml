- title: Intrusion prevention
  about: Inspects in the path, and drops what a rule says to.
  steps:
    - inspect: {rules: [starter]}
- title: Firewall and IPS
  about: Lets only connections from inside through, and inspects those.
  steps:
    - firewall: {default: deny, rules: [allow outbound ip]}
    - inspect: {rules: [starter]}
- title: Protect VMs
  about: The VMs on the inside ports may open connections, and be reached by SSH. All is inspected.
  steps:
    - firewall:
        default: deny
        rules:
          - allow outbound ip
          - allow inbound tcp to any port 22
          - allow inbound udp from any port 67 to any port 68
    - inspect: {rules: [starter]}
- title: Detection only
  about: Inspects a copy. It never delays or drops a packet.
  steps:
    - inspect: {mode: ids, rules: [starter]}
- title: NAT gateway
  about: Inspects, and then hides the inside addresses behind one.
  steps:
    - inspect: {rules: [starter]}
    - nat: {to: 192.0.2.1}
- title: IPS with records
  about: Also logs DNS, HTTP, TLS and SSH, for investigations.
  steps:
    - inspect: {rules: [starter], log: [dns, http, tls, ssh]}
- title: FastClick and Snort
  about: An IPS on the two programs that you supply.
  front: fastclick
  steps:
    - inspect: {engine: snort, rules: [starter]}
- title: Empty
  about: Add your own steps.
  steps: []
