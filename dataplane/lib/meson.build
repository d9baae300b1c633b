# Every file in these folders is built. The Makefile has meson look again when one comes or goes.
# A folder includes only itself and those before it: see scripts/check-layers.
# link/interrupt.c is a library of its own.
list_sources = ['sh', '-c', 'cd "$0" && find "$@" -name "[a-z]*.c" ! -name interrupt.c | LC_ALL=C sort',
                meson.current_source_dir()]
common_sources = files(run_command(list_sources, 'base', 'packet', 'match', 'flow', 'link',
                                   check: true).stdout().split())
chain_sources = files(run_command(list_sources, 'chain', check: true).stdout().split())
step_sources = files(run_command(list_sources, 'steps', check: true).stdout().split())
