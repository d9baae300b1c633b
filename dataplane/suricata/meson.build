suricata_source = get_option('suricata_source')
suricata_version = run_command(
  'sed', '-n', 's/^PACKAGE_VERSION=.\\(.*\\).$/\\1/p', suricata_source / 'configure',
  check: true).stdout().strip()
suricata_args = ['-DHAVE_CONFIG_H', '-D__SCFILENAME__="tandem"',
                 '-isystem' + suricata_source / 'src', '-isystem' + suricata_source / 'rust/dist']
plugin_sources = files('buffers.c', 'capture.c', 'content_search.c', 'decode.c', 'flow_records.c',
                       'flows.c', 'identity.c', 'irregular.c', 'late_rules.c', 'layout.c',
                       'letting_go.c', 'own_dpdk.c', 'plugin.c', 'profile.c', 'search.c', 'stats.c',
                       'url_buffer.c')
this_version = '-DTDM_SURICATA_VERSION="@0@"'.format(suricata_version)

# See own_dpdk.c.
compiler = meson.get_compiler('c')
archives = []
foreach name : ['net_virtio', 'bus_vdev', 'bus_pci', 'mempool_ring', 'ethdev', 'mbuf', 'mempool',
                'ring', 'net', 'meter', 'pci', 'eal', 'telemetry', 'kvargs', 'log']
  if compiler.find_library('rte_' + name, required: name != 'log').found() # since DPDK 23.11
    archives += '-l:librte_@0@.a'.format(name)
  endif
endforeach
# One argument, or meson would move the archives out from between the two flags.
own_dpdk = ['-Wl,--whole-archive,@0@,--no-whole-archive'.format(','.join(archives)),
            '-Wl,--exclude-libs,ALL', '-Wl,--wrap=dlopen', '-lbsd', '-lfdt', '-lnuma']
# The plug-in runs among Suricata's own libraries, and libseccomp is not one of them.
plugin_needs = declare_dependency(
  link_with: library, link_args: own_dpdk, include_directories: headers,
  dependencies: [interrupt, dpdk.partial_dependency(compile_args: true, includes: true),
                 dependency('libseccomp', static: true), dependency('jansson'), hyperscan,
                 compiler.find_library('m'), encodings])

shared_module('tandem-suricata', plugin_sources, name_prefix: '',
              c_args: suricata_args + this_version, dependencies: plugin_needs,
              gnu_symbol_visibility: 'hidden', install: true, install_dir: destination / 'suricata')

# Plug-ins built for some other Suricata, to test that they refuse to load. The C tests' build has
# none, or clang-tidy would go through each source three times.
misfits = {'version': ['-DTDM_SURICATA_VERSION="8.0.0"'],
           'packet': [this_version, '-DPROFILING']}
foreach name, args : get_option('tests') ? {} : misfits
  test_programs += shared_module('misfit-' + name, plugin_sources, name_prefix: '',
                                 c_args: suricata_args + args, dependencies: plugin_needs,
                                 build_by_default: false)
endforeach
