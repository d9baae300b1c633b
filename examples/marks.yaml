# Rules mark flows, and the steps after them act on the marks.
name: marks
ports: {inside: eth1, outside: eth2}
steps:
  - inspect:
      rules: [./marks.rules]
      on_match:
        - {sids: 1000001, mark: bulk}
        - {sids: 1000002, mark: suspect}
        - {sids: 1000003, block: client, seconds: 600}
  - mark: {name: bulk, match: tcp to any port 873}
  - limit: {mark: bulk, rate: 20mbit}
  - record: {mark: suspect}
  - divert: {mark: suspect, to: eth3}
