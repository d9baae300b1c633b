snort_dependencies = [tandem, hyperscan, dependency('threads')]
snort_logic = static_library(
  'snort-logic',
  files('compiler.c', 'connection_table.c', 'connections.c', 'datagrams.c', 'joint_search.c',
        'keywords.c', 'literals.c', 'pattern_search.c', 'prefilter.c', 'sessions.c', 'stamping.c'),
  dependencies: snort_dependencies, pic: true, gnu_symbol_visibility: 'hidden')

install_subdir('glue', install_dir: destination / 'snort')

# Only libdaq 2 has this header, and Debian 13 does not package it.
if not meson.get_compiler('c').check_header('daq_api.h', prefix: '#include <daq.h>')
  subdir_done()
endif

# Snort loads every library in a DAQ folder, so the module has one to itself. It is never unloaded:
# DPDK's threads and Snort's last sessions outlive the DAQ.
shared_module('daq_tandem', 'daq.c', 'letting_go.c', 'matches.c', 'metadata.c',
              name_prefix: '', link_with: snort_logic,
              dependencies: snort_dependencies, link_args: '-Wl,-z,nodelete',
              gnu_symbol_visibility: 'hidden', install: true, install_dir: destination / 'daq')

test_programs += executable('daq-host', 'host.c', build_by_default: false,
                            dependencies: meson.get_compiler('c').find_library('daq'))
