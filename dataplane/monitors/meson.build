# The examples see only what a user's monitor does.
monitor_examples = []
foreach name : ['changed-retransmissions', 'flow-log', 'syn-retransmissions']
  monitor_examples += shared_module(name, name + '.c', name_prefix: '', install: true,
                                    install_dir: destination / 'monitors')
endforeach
install_data('tandem/eve.h', 'tandem/monitor.h', install_dir: destination / 'include/tandem')
