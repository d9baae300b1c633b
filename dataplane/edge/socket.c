#include "socket.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/if_packet.h>
#include <netinet/in.h>
#include <sched.h>
#include <sys/socket.h>
#include <unistd.h>

int tdm_socket_open(int namespace)
{
    int home = open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC);
    if (home < 0)
        return -1;
    bool entered = setns(namespace, CLONE_NEWNET) == 0;
    int fd = entered ? socket(AF_PACKET, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, 0) : -1;
    int error = errno;
    if (entered && setns(home, CLONE_NEWNET) != 0 && fd >= 0) {
        error = errno;
        close(fd);
        fd = -1;
    }
    close(home);
    errno = error;
    return fd;
}

bool tdm_socket_set(int fd, int level, int name, int value)
{
    return setsockopt(fd, level, name, &value, sizeof value) == 0;
}

bool tdm_socket_bind(int fd, int index, uint16_t protocol)
{
    struct sockaddr_ll address = {
        .sll_family = AF_PACKET, .sll_protocol = htons(protocol), .sll_ifindex = index};
    return bind(fd, (struct sockaddr *)&address, sizeof address) == 0;
}
