custom_target('offloader-programs', input: 'kernel_path.bpf.c', output: 'tandem-offloader.o',
              depfile: 'tandem-offloader.d', command: compile_bpf,
              install: true, install_dir: destination)

offloader_sources = files('kernel_path.c', 'offloader.c', 'openflow.c', 'port.c', 'switch_path.c')
