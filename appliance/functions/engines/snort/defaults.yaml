# What every Snort worker starts from. A step's `options` replace these by their dotted names.
vars:
  EXTERNAL_NET: "!$HOME_NET"
  AIM_SERVERS: $EXTERNAL_NET
  DNP3_CLIENT: $HOME_NET
  DNP3_SERVER: $HOME_NET
  DNS_SERVERS: $HOME_NET
  ENIP_CLIENT: $HOME_NET
  ENIP_SERVER: $HOME_NET
  FTP_SERVERS: $HOME_NET
  HTTP_SERVERS: $HOME_NET
  MODBUS_CLIENT: $HOME_NET
  MODBUS_SERVER: $HOME_NET
  SIP_SERVERS: $HOME_NET
  SMTP_SERVERS: $HOME_NET
  SQL_SERVERS: $HOME_NET
  SSH_SERVERS: $HOME_NET
  TELNET_SERVERS: $HOME_NET
  # Snort parses HTTP on these ports only, so there are more than Suricata needs.
  # They include those that the public rule sets expect.
  HTTP_PORTS: >-
    [80:81, 311, 383, 591, 593, 901, 1220, 1414, 1741, 1830, 2301, 2381, 2809, 3000, 3037, 3128,
    3702, 4343, 4848, 5000, 5250, 6988, 7000:7001, 7144:7145, 7510, 7777, 7779, 8000, 8008, 8014,
    8028, 8080:8081, 8085, 8088, 8090, 8118, 8123, 8180:8181, 8243, 8280, 8300, 8800, 8888, 8899,
    9000, 9060, 9080, 9090:9091, 9443, 9999, 11371, 34443:34444, 41080, 50002, 55555]
  DNP3_PORTS: "20000"
  FILE_DATA_PORTS: "[$HTTP_PORTS,110,143]"
  FTP_PORTS: "21"
  GTP_PORTS: "[2123,2152,3386]"
  MODBUS_PORTS: "502"
  ORACLE_PORTS: "1024:"
  SHELLCODE_PORTS: "!80"
  SIP_PORTS: "[5060,5061]"
  SSH_PORTS: "22"

# Snort's own limits would drop all but the first few alerts on a packet, without a word.
detection:
  max-pattern-len: "20"
  max_queue_events: "100"
  search-optimize: "true"

config:
  asn1: "256"
  checksum_mode: all
  event_queue: max_queue 100 log 100 order_events content_length process_all_events
  flowbits_size: "2048"
  paf_max: "16000"
  pcre_match_limit: "3500"
  pcre_match_limit_recursion: "1500"
  response: attempts 1 # or a chain that started without a reject rule could never send a reset

stream:
  midstream: "true"
  timeout: "7500" # a little longer than the front end keeps an idle connection

# In this order. Streams are reassembled on every port, as Suricata does.
# sizing.py adds the limits on sessions and memory.
preprocessor:
  normalize_tcp: ips # only inline: inspect data as it arrives, not once it is acknowledged
  frag3_global: max_frags 65536
  frag3_engine: policy windows detect_anomalies timeout 60
  stream5_global: track_tcp yes, track_udp yes, track_icmp no
  # Snort ignores what does not fit a queue, so that has room for Linux's largest window.
  stream5_tcp: >-
    policy windows, detect_anomalies, log_asymmetric_traffic no, ports both all,
    max_queued_bytes 8388608, max_queued_segs 16384
  stream5_udp: ""
  http_inspect: global iis_unicode_map unicode.map 1252 compress_depth 65535 decompress_depth 65535
  # Each `no` turns a way of decoding on, and only its alert off.
  http_inspect_server: >-
    server default ports { HTTP_PORTS } client_flow_depth 0 server_flow_depth 0 post_depth 65495
    enable_cookie extended_response_inspection inspect_gzip unlimited_decompress normalize_utf
    normalize_javascript apache_whitespace no ascii no bare_byte no directory no double_decode no
    iis_backslash no iis_delimiter no iis_unicode no multi_slash no u_encode no utf_8 no webroot no
    http_methods { BCOPY BDELETE BITS_POST BMOVE BPROPFIND BPROPPATCH CCM_POST CONNECT COPY DELETE
    GET HEAD LINK LOCK MKCOL MOVE NOTIFY OPTIONS PATCH POLL POST PROPFIND PROPPATCH PROXY_SUCCESS
    PUT REPORT RPC_CONNECT RPC_ECHO_DATA RPC_IN_DATA RPC_OUT_DATA SEARCH SMS_POST SOURCE SUBSCRIBE
    TRACE TRACK UNLINK UNLOCK UNSUBSCRIBE }
  rpc_decode: "111"
  ftp_telnet: global inspection_type stateful encrypted_traffic no
  ftp_telnet_protocol.telnet: telnet ports { 23 } normalize
  ftp_telnet_protocol.server: ftp server default ports { 21 }
  ftp_telnet_protocol.client: ftp client default
  smtp: >-
    ports { 25 465 587 } inspection_type stateful
    b64_decode_depth 0 qp_decode_depth 0 bitenc_decode_depth 0 uu_decode_depth 0
  imap: ports { 143 } b64_decode_depth 0 qp_decode_depth 0 bitenc_decode_depth 0 uu_decode_depth 0
  pop: ports { 110 } b64_decode_depth 0 qp_decode_depth 0 bitenc_decode_depth 0 uu_decode_depth 0
  dcerpc2: memcap 102400
  dcerpc2_server: default, policy WinXP
  dns: ports { 53 }
  ssl: ports { 443 465 563 636 989 992 993 994 995 }
  sip: ports { 5060 5061 }
  modbus: ports { 502 }
  dnp3: ports { 20000 }
