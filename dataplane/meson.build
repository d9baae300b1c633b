project('tandem', 'c', license: 'BSD-3-Clause', meson_version: '>=1.0',
        default_options: ['c_std=c11', 'warning_level=2', 'werror=true', 'optimization=3',
                          'debug=true', 'b_pie=true', 'b_lto=true'])

add_project_arguments('-D_GNU_SOURCE', '-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes',
                      '-Wformat=2', '-Wvla', '-fstack-protector-strong', language: 'c')
add_project_link_arguments('-Wl,-z,relro,-z,now', language: 'c')

dpdk = dependency('libdpdk', version: '>=22.11', include_type: 'system')
seccomp = dependency('libseccomp', version: '>=2.5')
hyperscan = dependency('libhs', include_type: 'system')
others = [dependency('jansson'), dependency('libxxhash').partial_dependency(includes: true)]
others += meson.get_compiler('c').find_library('m')
# For community IDs: SHA-1 and Base64.
encodings = [dependency('libmd'), meson.get_compiler('c').find_library('resolv')]
others += encodings
base = [dpdk, seccomp, others]
headers = include_directories('lib', 'monitors')
destination = get_option('libexecdir') / 'tandem'

driver_headers = []
foreach folder : ['lib/ethdev', 'lib/eal/include', 'drivers/bus/vdev']
  driver_headers += ['-idirafter', get_option('dpdk_source') / folder]
endforeach

subdir('lib')
library_needs = [dpdk.partial_dependency(compile_args: true, includes: true),
                 seccomp.partial_dependency(compile_args: true, includes: true), others]
library = static_library('tandem', common_sources, include_directories: headers, pic: true,
                         gnu_symbol_visibility: 'hidden', dependencies: library_needs)

# The one file of the library that needs DPDK's driver headers. It is installed, so that an update
# of Suricata can compile the plug-in again without DPDK's source. Installing does not strip an
# archive, and debug information would name the folder that it was built in.
if get_option('interrupt_library') == ''
  interrupt = declare_dependency(link_with: static_library(
    'tandem-interrupt', 'lib/link/interrupt.c', include_directories: headers, pic: true,
    c_args: driver_headers, gnu_symbol_visibility: 'hidden', dependencies: library_needs,
    override_options: ['b_lto=false', 'debug=false'], install: true, install_dir: destination))
else
  interrupt = declare_dependency(link_args: get_option('interrupt_library'))
endif
tandem = declare_dependency(link_with: library, include_directories: headers,
                            dependencies: [interrupt, base])

# For the programs that run a chain. Nothing refers to a step, which registers itself, so the whole
# archive is linked.
chain_library = static_library('tandem-chain', chain_sources, step_sources,
                               include_directories: headers, pic: true,
                               gnu_symbol_visibility: 'hidden', dependencies: library_needs)
tandem_chain = declare_dependency(link_whole: chain_library, dependencies: tandem)

zlib = dependency('zlib')
capture_library = static_library(
  'capture', 'replay/capture.c', 'replay/link.c', 'replay/repair.c', 'replay/shim.c',
  'replay/source.c', 'replay/tunnel.c',
  include_directories: headers, dependencies: [library_needs, zlib])
capture = declare_dependency(link_with: capture_library, dependencies: [tandem, zlib])

front_library = static_library(
  'front', 'front/edges_live.c', 'front/edges_replay.c', 'front/front.c', 'front/ports.c',
  'front/requests.c', 'front/stopping.c', 'front/threads.c',
  include_directories: headers, pic: true, gnu_symbol_visibility: 'hidden',
  dependencies: library_needs)
front = declare_dependency(link_with: front_library, dependencies: tandem_chain)

executable('tandem-front', 'front/main.c',
           dependencies: front, install: true, install_dir: destination)
executable('tandem-front-bench', 'bench/from_memory.c', include_directories: 'front',
           dependencies: front, install: true, install_dir: destination)
executable('tandem-record', 'recorder/main.c', 'recorder/rotation.c',
           dependencies: tandem, install: true, install_dir: destination)
rolling_library = static_library('rolling', 'recorder/rolling.c', 'recorder/segment.c',
                                 include_directories: headers, dependencies: library_needs)
executable('tandem-capture', 'recorder/capture_main.c', link_with: rolling_library,
           dependencies: tandem, install: true, install_dir: destination)
executable('tandem-try-monitor', 'front/try_monitor.c', link_with: chain_library,
           dependencies: tandem, install: true, install_dir: destination)
executable('tandem-feed', 'replay/main.c', 'replay/planner.c', 'replay/window.c',
           dependencies: capture, install: true, install_dir: destination)
executable('tandem-blast', 'bench/blast.c', 'bench/main.c', 'bench/marker.c', 'bench/play.c',
           'bench/schedule.c', 'bench/wire_dpdk.c', 'bench/wire_kernel.c',
           dependencies: capture, install: true, install_dir: destination)

libbpf = dependency('libbpf', version: '>=1.1', include_type: 'system')
# Debian keeps <asm/types.h> in a folder for each architecture, and BPF is none of those. libbpf
# reads the maps' definitions from what -g adds.
asm_headers = '/usr/include/@0@-linux-gnu'.format(host_machine.cpu_family())
compile_bpf = [find_program('clang'), '-target', 'bpf', '-O2', '-g', '-Wall', '-Wextra', '-Werror',
               '-fdebug-compilation-dir=.', '-idirafter', asm_headers,
               '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@']
subdir('offloader')

shared_library('tandem-edge', 'edge/device.c', 'edge/driver.c', 'edge/interface.c', 'edge/pool.c',
               'edge/queues.c', 'edge/receiver.c', 'edge/receiving.c', 'edge/registry.c',
               'edge/seal.c', 'edge/sending.c', 'edge/sleep.c', 'edge/socket.c', 'edge/pollers.c',
               'edge/first_lookup.c', offloader_sources, name_prefix: '',
               c_args: driver_headers + ['-DALLOW_INTERNAL_API'],
               dependencies: [tandem, libbpf,
                              meson.get_compiler('c').find_library('rte_bus_vdev')],
               gnu_symbol_visibility: 'hidden', install: true, install_dir: destination)

foreach folder : ['../packer', '../vm-images']
  install_subdir(folder, install_dir: 'share/tandem')
endforeach

# Tells whether guests were built from this source.
custom_target('source-digest', output: 'source.sha256', capture: true, build_always_stale: true,
              command: ['sh', '-c', 'cd "$0" && find fastclick front lib snort suricata -type f | ' +
                        'LC_ALL=C sort | xargs sha256sum | sha256sum', meson.current_source_dir()],
              install: true, install_dir: destination)

# For the Python tests.
test_programs = [executable('virtio-tap', 'bench/virtio_tap.c', dependencies: tandem,
                            build_by_default: false)]
subdir('fastclick')
subdir('guard')
subdir('monitors')
subdir('snort')
subdir('suricata')
alias_target('test-programs', test_programs)
if get_option('fuzzers')
  subdir('fuzz')
endif
if get_option('tests')
  subdir('tests')
endif
