# Each test_NAME.c is one program. The Makefile has meson look again when one comes or goes.
snort_tests = ['bookmarks', 'joint_search', 'keywords', 'pattern_search', 'prefilter', 'sessions',
               'stamping']
unit_tests = []
foreach file : run_command('sh', '-c', 'cd "$0" && LC_ALL=C ls test_*.c', meson.current_source_dir(),
                           check: true).stdout().split()
  name = file.substring(5, -2)
  unit_tests += name in snort_tests ? [] : [name]
endforeach

cmocka = dependency('cmocka')
test_dependencies = [capture, front, cmocka, hyperscan,
                     meson.get_compiler('c').find_library('rte_net_ring')]
support = static_library(
  'support', files('support/drop_audit.c', 'support/eal.c', 'support/engine.c', 'support/frames.c',
                   'support/hosts.c', 'support/offloader.c', 'support/rig.c'),
  include_directories: headers, dependencies: [library_needs, cmocka])
fatal_findings = {'ASAN_OPTIONS': 'halt_on_error=1:detect_leaks=1',
                  'UBSAN_OPTIONS': 'halt_on_error=1:print_stacktrace=1',
                  'TSAN_OPTIONS': 'halt_on_error=1'}

probe = shared_module('probe', 'support/probe.c', name_prefix: '', include_directories: headers)

# The switch's library replaces functions of other libraries, so a test takes only its own part.
more_sources = {'first_lookup': ['../edge/first_lookup.c']}

foreach name : unit_tests
  program = executable('test_' + name, 'test_' + name + '.c', more_sources.get(name, []),
                       include_directories: '../replay',
                       link_with: [support, rolling_library], dependencies: test_dependencies,
                       c_args: '-Wno-missing-field-initializers')
  test(name, program, suite: 'unit', env: fatal_findings, timeout: 300,
       workdir: meson.project_build_root(), depends: [probe, monitor_examples])
endforeach

# The prefilter is compared with the PCRE that Snort uses, which Debian 13 does not package.
pcre = dependency('libpcre', required: false)
foreach name : snort_tests
  if name == 'prefilter' and not pcre.found()
    continue
  endif
  program = executable('test_' + name, 'test_' + name + '.c', include_directories: '../snort',
                       link_with: [snort_logic, support],
                       dependencies: [snort_dependencies, cmocka, pcre])
  test(name, program, suite: 'unit', env: fatal_findings, timeout: 300)
endforeach

test('layers', find_program('../../scripts/check-layers'), args: meson.project_source_root() / 'lib',
     suite: 'unit')
