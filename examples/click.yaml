# An IPS that sees inside addresses, and then stock Click elements that filter and translate them.
# It needs FastClick: see docs/reference/fastclick.md.
name: click
home_net: [10.0.0.0/8]
front: fastclick
ports: {inside: eth1, outside: eth2}
steps:
  - inspect:
      mode: ips
      rules: [starter]
  - click:
      elements: |
        // Sorts frames into IPv4 with a sound header, and ARP. Anything else is dropped.
        elementclass Sort {
            input -> type :: Classifier(12/0800, 12/0806, -);
            type[0] -> CheckIPHeader(OFFSET 14, CHECKSUM true) -> [0]output;
            type[1] -> [1]output;
            type[2] -> Discard;
        }

        // Outbound flows leave as 192.0.2.1. Inbound packets must answer one of them.
        nat :: IPRewriter(pattern 192.0.2.1 20000-60000# - - 0 1, drop);

        input[0] -> outbound :: Sort
            -> IPFilter(deny tcp && dst port 23, allow tcp or udp)
            -> [0]nat[0] -> [0]output;
        input[1] -> inbound :: Sort -> [1]nat[1] -> [1]output;

        outbound[1] -> [0]output;
        inbound[1] -> [1]output;
