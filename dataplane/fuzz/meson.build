# Needs Clang, and the library compiled with -fsanitize=fuzzer-no-link.
fuzzers = []
foreach name : ['capture', 'header', 'packets']
  fuzzers += executable(
    'fuzz-' + name, name + '.c', name == 'capture' ? capture_sources : 'chain.c',
    dependencies: [tandem, zlib, meson.get_compiler('c').find_library('rte_net_ring')],
    link_args: '-fsanitize=fuzzer')
endforeach
alias_target('fuzzers', fuzzers)
