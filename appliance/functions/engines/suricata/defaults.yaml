# What every Suricata worker starts from. Each value that affects detection is the one in
# Suricata's own sample configuration, so that a chain alerts where a stock Suricata does.
# inline.py has the sizes, timeouts and policies that are set over them.
vars:
  address-groups:
    EXTERNAL_NET: "!$HOME_NET"
    AIM_SERVERS: $EXTERNAL_NET
    DC_SERVERS: $HOME_NET
    DNP3_CLIENT: $HOME_NET
    DNP3_SERVER: $HOME_NET
    DNS_SERVERS: $HOME_NET
    ENIP_CLIENT: $HOME_NET
    ENIP_SERVER: $HOME_NET
    HTTP_SERVERS: $HOME_NET
    MODBUS_CLIENT: $HOME_NET
    MODBUS_SERVER: $HOME_NET
    SMTP_SERVERS: $HOME_NET
    SQL_SERVERS: $HOME_NET
    TELNET_SERVERS: $HOME_NET
  port-groups:
    DNP3_PORTS: 20000
    FILE_DATA_PORTS: "[$HTTP_PORTS,110,143]"
    FTP_PORTS: 21
    GENEVE_PORTS: 6081
    HTTP_PORTS: 80
    MODBUS_PORTS: 502
    ORACLE_PORTS: 1521
    SHELLCODE_PORTS: "!80"
    SIP_PORTS: "[5060,5061]"
    SSH_PORTS: 22
    TEREDO_PORTS: 3544
    VXLAN_PORTS: 4789

app-layer:
  protocols:
    bittorrent-dht: &on {enabled: true}
    dcerpc: *on
    dhcp: *on
    doh2: *on
    ftp: *on
    http2: *on
    ike: *on
    krb5: *on
    mdns: *on
    mqtt: *on
    nfs: *on
    ntp: *on
    quic: *on
    rdp: *on
    sip: *on
    snmp: *on
    ssh: *on
    telnet: *on
    tftp: *on
    websocket: *on
    imap: {enabled: detection-only}
    dnp3: {enabled: false, detection-ports: {dp: 20000}}
    enip: {enabled: false, detection-ports: {dp: 44818, sp: 44818}}
    modbus: {enabled: false, detection-ports: {dp: 502}}
    pgsql: {enabled: false, stream-depth: 0}
    pop3: {enabled: true, detection-ports: {dp: 110}, stream-depth: 0}
    rfb: {enabled: true, detection-ports: {dp: "5900:5909"}}
    smb: {enabled: true, detection-ports: {dp: "139,445"}}
    tls: {enabled: true, detection-ports: {dp: 443}}
    dns:
      tcp: {enabled: true, detection-ports: {dp: 53}}
      udp: {enabled: true, detection-ports: {dp: 53}}
    ldap:
      tcp: {enabled: true, detection-ports: {dp: "389,3268"}}
      udp: {enabled: true, detection-ports: {dp: "389,3268"}}
    http:
      enabled: true
      libhtp:
        default-config:
          personality: IDS
          double-decode-path: false
          double-decode-query: false
          http-body-inline: auto
          request-body-inspect-window: 4kb
          request-body-limit: 100kb
          request-body-minimal-inspect-size: 32kb
          response-body-decompress-layer-limit: 2
          response-body-inspect-window: 16kb
          response-body-limit: 100kb
          response-body-minimal-inspect-size: 40kb
          swf-decompression:
            {enabled: false, type: both, compress-depth: 100kb, decompress-depth: 100kb}
    smtp:
      enabled: true
      inspected-tracker:
        {content-limit: 100000, content-inspect-min-size: 32768, content-inspect-window: 4096}
      mime:
        decode-base64: true
        decode-mime: true
        decode-quoted-printable: true
        extract-urls: true
        header-value-depth: 2000

decoder:
  geneve: {enabled: true, ports: $GENEVE_PORTS}
  teredo: {enabled: true, ports: $TEREDO_PORTS}
  vxlan: {enabled: true, ports: $VXLAN_PORTS}

defrag: {memcap: 32mb, hash-size: 65536, trackers: 65535, max-frags: 65535, timeout: 60}
flow: {memcap: 128mb, hash-size: 65536, prealloc: 10000, emergency-recovery: 30}
host: {memcap: 32mb, hash-size: 4096, prealloc: 1000}
stream:
  memcap: 64mb
  checksum-validation: true
  inline: auto
  reassembly:
    memcap: 256mb
    depth: 1mb
    toserver-chunk-size: 2560
    toclient-chunk-size: 2560
    urgent: {policy: oob, oob-limit-policy: drop}

flow-timeouts:
  default: &timeouts
    new: 30
    established: 300
    bypassed: 100
    emergency-new: 10
    emergency-established: 100
    emergency-bypassed: 50
  icmp: *timeouts
  udp: *timeouts
  tcp:
    <<: *timeouts
    new: 60
    established: 600
    closed: 60
    emergency-new: 5
    emergency-closed: 10

asn1-max-frames: 256
detect: {profile: medium, sgh-mpm-context: auto, prefilter: {default: mpm}}
exception-policy: auto
host-os-policy: {windows: [0.0.0.0/0]}
legacy: {uricontent: enabled}
pcre: {match-limit: 3500, match-limit-recursion: 1500}

# From here on, Tandem's own choices. Hyperscan is named, so that a Suricata without it fails
# instead of running slowly.
suricata-version: "8.0"
mpm-algo: hs
spm-algo: hs
coredump: {max-dump: 0}
datasets: {rules: {allow-write: false}}
stats: {enabled: false}
unix-command: {enabled: false}
logging:
  default-log-level: info
  outputs: [console: {enabled: true, type: json}]
outputs:
  - eve-log:
      enabled: true
      filetype: regular
      filename: alerts.jsonl
      types: [alert: {packet: true, payload: true, tagged-packets: false}]
