# A folder includes only itself and those before it: see scripts/check-layers.
common_sources = files(
  'base/control.c',
  'base/hash.c',
  'base/jail.c',
  'base/syscall_filter.c',
  'packet/checksum.c',
  'packet/packet.c',
  'packet/reject.c',
  'packet/segment.c',
  'match/acl.c',
  'match/blocklist.c',
  'match/prefix_index.c',
  'flow/checkpoint.c',
  'flow/flow_key.c',
  'flow/flow_table.c',
  'flow/fragments.c',
  'flow/tcp_state.c',
  'flow/tracker.c',
  'link/engine_stats.c',
  'link/header.c',
  'link/pair.c',
  'link/port.c',
  'link/ring_link.c',
  'link/worker.c',
)
chain_sources = files(
  'chain/assembly.c',
  'chain/chain.c',
  'chain/channel.c',
  'chain/drop.c',
  'chain/neighbours.c',
  'chain/recording.c',
  'chain/report.c',
  'chain/reset.c',
  'chain/rewrite.c',
  'chain/saved_flows.c',
  'chain/waiting.c',
)

# Every file in steps/ is built. The Makefile has meson look again when one comes or goes.
step_sources = files(run_command(
  'sh', '-c', 'cd "$0" && find steps -name "[a-z]*.c" | LC_ALL=C sort', meson.current_source_dir(),
  check: true).stdout().split())
