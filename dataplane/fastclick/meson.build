# The elements are compiled on first use, against the operator's FastClick.
shared_library('tandem-bridge', 'bridge.c', 'bridge_unsharded.c',
               include_directories: '../front',
               dependencies: front, gnu_symbol_visibility: 'hidden', install: true,
               install_dir: destination / 'fastclick')
install_data('bridge.h', 'elements.cc', 'elements.hh', 'handlers.hh',
             install_dir: destination / 'fastclick')
