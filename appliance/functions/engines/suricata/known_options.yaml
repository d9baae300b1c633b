# The options that Suricata's source reads and that have an effect in a worker, with the values
# that each takes: bool, int, size, text, or a list of such kinds and plain words.
# A part of a name may be "*" for any word, "#" for a place in a list, or "**" for all the rest.
version: 8.0.9

options:
  action-order: {"#": [pass, drop, reject, alert, config]}
  asn1-max-frames: int
  capture: {checksum-validation: [all, none]}
  classification-file: text
  coredump: {max-dump: [unlimited, int]}
  default-data-dir: text
  default-packet-size: size
  default-reputation-path: text
  engine: {init-failure-fatal: bool}
  exception-policy: &policy
    [auto, bypass, drop-flow, drop-packet, ignore, pass-flow, pass-packet, reject, rejectboth]
  geoip-database: text
  heartbeat: {output-flush-interval: int}
  host-mode: [auto, router, sniffer-only]
  host-os-policy: {"*": {"#": text}}
  legacy: {uricontent: [enabled, disabled]}
  livedev: {use-for-tracking: bool}
  magic-file: text
  max-pending-packets: int
  mpm-algo: [auto, ac, ac-ks, hs]
  multi-detect: {"**": text}
  packet-alert-max: int
  pcre: {match-limit: [int, "-1"], match-limit-recursion: [int, "-1"]}
  reference-config-file: text
  reputation-categories-file: text
  reputation-files: {"#": text}
  sensor-name: text
  spm-algo: [auto, bm, hs]
  suricata-version: text
  threshold-file: text
  tls: {no-reassemble: bool}
  umask: int
  unix-command: {enabled: [bool, auto], filename: text}
  vars: {address-groups: {"*": text}, port-groups: {"*": text}}
  vlan: {use-for-tracking: bool}

  host: &table {memcap: size, hash-size: int, prealloc: int}
  ippair: *table
  flow:
    <<: *table
    emergency-recovery: int
    managers: int
    memcap-policy: *policy
    rate-tracking: {bytes: size, interval: int}
    recyclers: int
  defrag:
    <<: *table
    host-config: {"#": {"*": {timeout: int, address: {"#": text}}}}
    max-frags: int
    memcap-policy: *policy
    prealloc: bool
    timeout: int
    trackers: int

  flow-timeouts:
    udp: &timeouts
      new: int
      established: int
      bypassed: int
      emergency-new: int
      emergency-established: int
      emergency-bypassed: int
    icmp: *timeouts
    tcp: &closing {<<: *timeouts, closed: int, emergency-closed: int}
    default: *closing

  stream:
    async-oneside: bool
    bypass: bool
    checksum-validation: bool
    drop-invalid: bool
    inline: [bool, auto]
    liberal-timestamps: bool
    max-syn-queued: int
    max-synack-queued: int
    memcap: size
    memcap-policy: *policy
    midstream: bool
    midstream-policy: [auto, bypass, drop-flow, ignore, pass-flow, reject, rejectboth]
    prealloc-sessions: int
    reassembly:
      check-overlap-different-data: bool
      depth: size
      max-region-size: size
      max-regions: int
      memcap: size
      memcap-policy: *policy
      randomize-chunk-range: int
      randomize-chunk-size: bool
      raw: bool
      segment-prealloc: int
      toclient-chunk-size: size
      toserver-chunk-size: size
      urgent: {policy: [drop, gap, inline, oob], oob-limit-policy: [drop, gap, inline]}

  decoder:
    geneve: &tunnel {enabled: bool, ports: text}
    teredo: *tunnel
    vxlan: *tunnel
    max-layers: int
    recursion-level: {use-for-tracking: bool}

  datasets:
    "*": {type: text, state: text, load: text, memcap: size, hashsize: size}
    defaults: {memcap: size, hashsize: size}
    limits: {single-hashsize: size, total-hashsizes: size}
    rules: {allow-absolute-filenames: bool, allow-write: bool}

  detect:
    custom-values: {toclient-groups: int, toserver-groups: int}
    grouping: {tcp-priority-ports: text, udp-priority-ports: text}
    guess-applayer-tx: bool
    inspection-recursion-limit: [int, "-1"]
    mpm: {"**": bool}
    prefilter: {default: [auto, mpm]}
    profile: [low, lowest, medium, high, highest, custom]
    profiling:
      grouping: {dump-to-disk: bool, include-mpm-stats: bool, include-rules: bool}
      inspect-logging-threshold: int
    sgh-mpm-caching: bool
    sgh-mpm-context: [auto, full, single]
    stream-tx-log-limit: int
    thresholds: {memcap: size, hash-size: int, cache: {max-entries: int}}

  security:
    landlock: {enabled: bool, directories: {read: {"#": text}, write: {"#": text}}}
    limit-noproc: bool
    lua: {allow-restricted-functions: bool, allow-rules: bool, max-bytes: int, max-instructions: int}

  threading:
    cpu-affinity: {management-cpu-set: {"**": text}}
    set-cpu-affinity: bool
    stack-size: size

  app-layer:
    error-policy: *policy
    protocols:
      # Those that are found by their patterns alone.
      imap: &unprobed
        enabled: &enabled [bool, detection-only]
        tcp: {enabled: *enabled}
      doh2: *unprobed
      websocket: {<<: *unprobed, max-payload-size: size, max-ratio: size}
      ssh: {<<: *unprobed, hassh: [bool, auto], encryption-handling: [bypass, full, track-only]}

      rdp: &tcp
        enabled: *enabled
        detection-ports: &ports {dp: text, sp: text, toserver: text, toclient: text}
        tcp: &transport {enabled: *enabled, detection-ports: *ports}
      dhcp: &udp {enabled: *enabled, detection-ports: *ports, udp: *transport}
      dns: &both {<<: [*tcp, *udp]}
      bittorrent-dht: *udp
      ike: *udp
      krb5: *both
      mdns: *udp
      modbus: *tcp
      ntp: *udp
      quic: *udp
      sip: *both
      snmp: *udp
      telnet: *tcp
      tftp: *udp
      dcerpc: {<<: *both, max-stub-size: size, max-tx: int}
      dnp3: {<<: *tcp, max-objects: int, max-points: int, max-tx: int}
      enip: {<<: *both, max-tx: int}
      ftp: {<<: *tcp, max-line-length: size, max-preliminary-responses: int, max-tx: int, memcap: size}
      ldap: {<<: *both, max-message-size: size, max-responses: int, max-tx: int}
      pgsql: {<<: *tcp, max-responses: int, max-tx: int, stream-depth: size}
      pop3: {<<: *tcp, max-tx: int, stream-depth: size}
      rfb: {<<: *tcp, max-string-length: size}
      http2:
        <<: *tcp
        brotli-memcap: size
        compression-bomb-limit: size
        max-frames: int
        max-header-count: int
        max-reassembly-size: size
        max-streams: int
        max-table-size: size
      mqtt:
        <<: *tcp
        max-messages: int
        max-msg-length: size
        max-tx: int
        subscribe-topic-match-limit: int
        unsubscribe-topic-match-limit: int
      nfs:
        <<: *both
        max-metadata-size: size
        max-names: int
        max-read-queue-cnt: size
        max-read-queue-size: size
        max-read-size: size
        max-requests: int
        max-tx: int
        max-write-queue-cnt: size
        max-write-queue-size: size
        max-write-size: size
      smb:
        <<: *tcp
        dcerpc: {max-stub-size: size}
        max-dcerpc-frag-cache-size: size
        max-guid-cache-size: size
        max-read-offset-cache-size: size
        max-read-queue-cnt: size
        max-read-queue-size: size
        max-read-size: size
        max-session-cache-size: size
        max-tree-cache-size: size
        max-tx: int
        max-write-queue-cnt: size
        max-write-queue-size: size
        max-write-size: size
        stream-depth: size
      smtp:
        <<: *tcp
        inspected-tracker:
          {content-inspect-min-size: size, content-inspect-window: size, content-limit: size}
        max-rcpt: size
        max-rcpt-size: size
        max-tx: size
        mime:
          body-md5: bool
          decode-base64: bool
          decode-mime: bool
          decode-quoted-printable: bool
          extract-urls: bool
          extract-urls-schemes: {"#": text}
          header-value-depth: int
          log-url-scheme: bool
        raw-extraction: bool
      tls:
        <<: *tcp
        encryption-handling: [bypass, full, track-only]
        ja3-fingerprints: [bool, auto]
        ja4-fingerprints: [bool, auto]
        no-reassemble: bool
      http:
        <<: *unprobed
        byterange: {<<: *table, timeout: int}
        memcap: size
        libhtp:
          default-config: &server
            compression-bomb-count: size
            compression-bomb-limit: size
            decompression-time-limit: int
            double-decode-path: bool
            double-decode-query: bool
            headers-limit: size
            http-body-inline: [bool, auto]
            lzma-enabled: [bool, int]
            lzma-memlimit: size
            max-tx: size
            meta-field-limit: size
            path-bestfit-replacement-char: text
            path-convert-backslash-separators: bool
            path-convert-lowercase: bool
            path-nul-encoded-terminates: bool
            path-nul-raw-terminates: bool
            path-separators-compress: bool
            path-separators-decode: bool
            path-u-encoding-decode: bool
            path-url-encoding-invalid-handling: [preserve_percent, remove_percent, decode_invalid]
            path-utf8-convert-bestfit: bool
            personality: text
            query-plusspace-decode: bool
            randomize-inspection-range: int
            randomize-inspection-sizes: bool
            request-body-inspect-window: size
            request-body-limit: size
            request-body-minimal-inspect-size: size
            response-body-decompress-layer-limit: size
            response-body-inspect-window: size
            response-body-limit: size
            response-body-minimal-inspect-size: size
            swf-decompression:
              enabled: bool
              type: ["no", deflate, lzma, both]
              compress-depth: size
              decompress-depth: size
            uri-include-all: bool
          server-config: {"#": {"*": {<<: *server, address: {"#": text}}}}

# Why these names, and all below them, have no effect.
ignored:
  a worker takes its packets from the chain, and from no capture method:
    - af-packet
    - af-xdp
    - autofp-scheduler
    - bpf-filter
    - capture.disable-offloading
    - dpdk
    - ipfw
    - napatech
    - netmap
    - nflog
    - nfq
    - pcap
    - pcap-file
    - pfring
  Tandem starts and places each worker's one packet thread. Use `workers` and `cpus`:
    - daemon-directory
    - pid-file
    - threading.autopin
    - threading.cpu-affinity.receive-cpu-set
    - threading.cpu-affinity.verdict-cpu-set
    - threading.cpu-affinity.worker-cpu-set
    - threading.detect-thread-ratio
  Tandem reads the statistics itself. See `tandem status`: [stats]
  Tandem keeps the cache itself: [detect.sgh-mpm-caching-max-age, detect.sgh-mpm-caching-path]
  a worker neither profiles nor analyses its rules: [engine-analysis, profiling]
  a worker does not run in firewall mode. Use a `firewall` step: [firewall]
  Suricata 8 has dropped it: [ignore-unknown-requirements, luajit]
  Suricata no longer reads it:
    - app-layer.protocols.modbus.request-flood
    - app-layer.protocols.modbus.stream-depth
    - decoder.erspan
    - stream.max-sessions
