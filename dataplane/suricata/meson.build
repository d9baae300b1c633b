suricata_source = get_option('suricata_source')
suricata_version = run_command(
  'sed', '-n', 's/^PACKAGE_VERSION=.\\(.*\\).$/\\1/p', suricata_source / 'configure',
  check: true).stdout().strip()
suricata_args = ['-DHAVE_CONFIG_H', '-D__SCFILENAME__="tandem"',
                 '-isystem' + suricata_source / 'src', '-isystem' + suricata_source / 'rust/dist',
                 '-isystem' + suricata_source / 'libhtp']
plugin_sources = files('capture.c', 'flows.c', 'layout.c', 'plugin.c')
this_version = '-DTDM_SURICATA_VERSION="@0@"'.format(suricata_version)

shared_module('tandem-suricata', plugin_sources, name_prefix: '',
              c_args: suricata_args + this_version, dependencies: tandem,
              gnu_symbol_visibility: 'hidden', install: true, install_dir: destination)

# Plug-ins built for some other Suricata, to test that they refuse to load.
misfits = {'version': ['-DTDM_SURICATA_VERSION="7.0.1"'],
           'packet': [this_version, '-DPROFILING']}
foreach name, args : misfits
  test_programs += shared_module('misfit-' + name, plugin_sources, name_prefix: '',
                                 c_args: suricata_args + args, dependencies: tandem,
                                 build_by_default: false)
endforeach
