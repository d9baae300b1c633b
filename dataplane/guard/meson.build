executable('tandem-guard', 'main.c', dependencies: libbpf, install: true, install_dir: destination)
custom_target('guard-programs', input: 'guard.bpf.c', output: 'tandem-guard.o',
              depfile: 'tandem-guard.d', command: compile_bpf,
              install: true, install_dir: destination)
