/* A monitor that counts what it is able to do. */
#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "tandem/monitor.h"

static const char *start(struct tdm_monitor *monitor)
{
    *tdm_monitor_counter(monitor, "read_library") = open("/usr/lib", O_RDONLY) >= 0;
    *tdm_monitor_counter(monitor, "read_accounts") = open("/etc/passwd", O_RDONLY) >= 0;
    *tdm_monitor_counter(monitor, "write_record") =
        open(tdm_monitor_option(monitor, "record"), O_WRONLY) >= 0;
    *tdm_monitor_counter(monitor, "open_socket") = socket(AF_UNIX, SOCK_STREAM, 0) >= 0;
    pid_t child = fork();
    if (child == 0)
        _exit(0);
    *tdm_monitor_counter(monitor, "start_process") = child > 0;
    return NULL;
}

const struct tdm_module tdm_module = {TDM_MONITOR_VERSION, 0, start, NULL};
