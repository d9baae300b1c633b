# Needs Clang, and the library compiled with -fsanitize=fuzzer-no-link.
fuzzers = []
foreach name : ['capture', 'header', 'packets']
  fuzzers += executable(
    'fuzz-' + name, name + '.c', name == 'capture' ? [] : 'chain.c',
    dependencies: [name == 'capture' ? capture : tandem_chain,
                   meson.get_compiler('c').find_library('rte_net_ring')],
    link_args: '-fsanitize=fuzzer')
endforeach
alias_target('fuzzers', fuzzers)
