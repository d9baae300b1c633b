libbpf = dependency('libbpf', version: '>=1.1', include_type: 'system')
executable('tandem-guard', 'main.c', dependencies: libbpf, install: true, install_dir: destination)

# Debian keeps <asm/types.h> in a folder for each architecture, and BPF is none of those. libbpf
# reads the maps' definitions from what -g adds.
asm_headers = '/usr/include/@0@-linux-gnu'.format(host_machine.cpu_family())
custom_target('guard-programs', input: 'guard.bpf.c', output: 'tandem-guard.o',
              depfile: 'tandem-guard.d',
              command: [find_program('clang'), '-target', 'bpf', '-O2', '-g', '-Wall', '-Wextra',
                        '-Werror', '-fdebug-compilation-dir=.', '-idirafter', asm_headers,
                        '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@'],
              install: true, install_dir: destination)
