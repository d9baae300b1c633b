/* Opens an interface's sockets, and moves them from one interface to the next. */
#include "interface.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/ethernet.h>
#include <net/if.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "mark.h"
#include "socket.h"

/* A socket that lasts as long as the port, for questions about the interface. */
static int lasting_socket(const struct tdm_interface *interface)
{
    return interface->senders[0].lone;
}

static bool open_sending_socket(int *fd, int namespace)
{
    *fd = tdm_socket_open(namespace);
    return *fd >= 0 && tdm_socket_set(*fd, SOL_SOCKET, SO_SNDBUFFORCE, TDM_SOCKET_QUEUE_BYTES) &&
           tdm_socket_set(*fd, SOL_SOCKET, SO_MARK, TDM_EDGE_MARK);
}

static bool open_queue(struct tdm_interface *interface, unsigned number)
{
    struct tdm_sender *sender = &interface->senders[number];
    struct tdm_receive_queue *queue = &interface->receive_queues[number];
    queue->interface = interface;
    queue->receiver = interface->newest[number] = tdm_receiver_open(interface->namespace);
    return queue->receiver && open_sending_socket(&sender->lone, interface->namespace) &&
           open_sending_socket(&sender->joined, interface->namespace) &&
           tdm_socket_set(sender->joined, SOL_PACKET, PACKET_VNET_HDR, 1);
}

int tdm_interface_open(struct tdm_interface *interface, const char *namespace_path, unsigned queues,
                       struct tdm_edge_losses *losses)
{
    memset(interface, 0, sizeof *interface);
    if (queues < 1 || queues > TDM_INTERFACE_QUEUES_MAX)
        return -EINVAL;
    interface->receive_queues = calloc(queues, sizeof *interface->receive_queues);
    if (!interface->receive_queues)
        return -ENOMEM;
    interface->queues = queues;
    interface->losses = losses;
    pthread_mutex_init(&interface->binding, NULL);
    for (unsigned i = 0; i < queues; i++)
        interface->senders[i] = (struct tdm_sender){-1, -1};
    for (unsigned i = 0; i < TDM_INTERFACE_SEND_QUEUES; i++) {
        struct tdm_send_queue *queue = &interface->send_queues[i];
        queue->interface = interface;
        queue->sender = &interface->senders[i % queues];
        pthread_mutex_init(&queue->sending, NULL);
    }
    interface->namespace = open(namespace_path, O_RDONLY | O_CLOEXEC);
    bool opened = interface->namespace >= 0;
    for (unsigned i = 0; opened && i < queues; i++)
        opened = open_queue(interface, i);
    int status = opened ? 0 : -errno;
    if (!opened)
        tdm_interface_close(interface);
    return status;
}

static void close_if_open(int fd)
{
    if (fd >= 0)
        close(fd);
}

void tdm_interface_close(struct tdm_interface *interface)
{
    if (!interface->queues)
        return;
    for (unsigned i = 0; i < interface->queues; i++) {
        tdm_receiver_close(interface->receive_queues[i].receiver);
        close_if_open(interface->senders[i].lone);
        close_if_open(interface->senders[i].joined);
    }
    close_if_open(interface->namespace);
    free(interface->receive_queues);
    interface->queues = 0;
    interface->index = 0;
}

static bool set_promiscuous(int fd, int index, bool on)
{
    struct packet_mreq request = {.mr_ifindex = index, .mr_type = PACKET_MR_PROMISC};
    int option = on ? PACKET_ADD_MEMBERSHIP : PACKET_DROP_MEMBERSHIP;
    return setsockopt(fd, SOL_PACKET, option, &request, sizeof request) == 0;
}

static bool may_be_veth(int fd, int index)
{
    struct ethtool_drvinfo about = {.cmd = ETHTOOL_GDRVINFO};
    struct ifreq request = {.ifr_ifindex = index};
    if (ioctl(fd, SIOCGIFNAME, &request) != 0)
        return true;
    request.ifr_data = (void *)&about;
    return ioctl(fd, SIOCETHTOOL, &request) != 0 || strcmp(about.driver, "veth") == 0;
}

static bool has_flag(int fd, int index, short flag)
{
    struct ifreq request = {.ifr_ifindex = index};
    return ioctl(fd, SIOCGIFNAME, &request) == 0 && ioctl(fd, SIOCGIFFLAGS, &request) == 0 &&
           (request.ifr_flags & flag);
}

static void count_missed(struct tdm_interface *interface)
{
    for (unsigned i = 0; i < interface->queues; i++)
        interface->losses->missed += tdm_receiver_take_missed(interface->newest[i]);
}

static bool deafen(struct tdm_interface *interface)
{
    bool deaf = true;
    for (unsigned i = 0; i < interface->queues; i++)
        deaf &= tdm_receiver_deafen(interface->newest[i]);
    return deaf;
}

/* Each queue moves on to its new one once it has emptied the old one's ring. */
static void hand_over(struct tdm_interface *interface, struct tdm_receiver *const *receivers)
{
    deafen(interface);
    count_missed(interface);
    for (unsigned i = 0; i < interface->queues; i++) {
        interface->newest[i]->successor = receivers[i];
        interface->newest[i] = receivers[i];
    }
}

/* Before Linux 6.13, no group can form on an interface that is down. The first queue then gets
 * every frame, until the port is bound again. */
static bool receive_in_group(struct tdm_interface *interface, int index)
{
    bool is_up = has_flag(lasting_socket(interface), index, IFF_UP), ready = true;
    unsigned listeners = is_up ? interface->queues : 1;
    struct tdm_receiver *receivers[TDM_INTERFACE_QUEUES_MAX] = {0};
    for (unsigned i = 0; ready && i < interface->queues; i++) {
        receivers[i] = tdm_receiver_open(interface->namespace);
        ready =
            receivers[i] && (i >= listeners || tdm_socket_bind(receivers[i]->fd, index, ETH_P_ALL));
    }
    if (!ready || (is_up && !tdm_receivers_group(receivers, listeners))) {
        for (unsigned i = 0; i < interface->queues; i++)
            tdm_receiver_close(receivers[i]);
        return false;
    }
    hand_over(interface, receivers);
    interface->lacks_group = !is_up;
    for (unsigned i = 0; i < listeners; i++)
        ready &= tdm_receiver_listen(receivers[i], true);
    return ready;
}

static bool receive_alone(struct tdm_interface *interface, int index)
{
    struct tdm_receiver *receiver = interface->newest[0];
    return tdm_receiver_deafen(receiver) && tdm_socket_bind(receiver->fd, index, ETH_P_ALL) &&
           tdm_receiver_listen(receiver, false);
}

static bool bind_senders(struct tdm_interface *interface, int index)
{
    bool bound = true;
    for (unsigned i = 0; bound && i < interface->queues; i++)
        bound = tdm_socket_bind(interface->senders[i].lone, index, 0) &&
                tdm_socket_bind(interface->senders[i].joined, index, 0);
    return bound;
}

void tdm_interface_bind(struct tdm_interface *interface, int index)
{
    int fd = lasting_socket(interface), earlier = interface->index;
    pthread_mutex_lock(&interface->binding);
    if (index != earlier)
        interface->index = 0;
    if (earlier)
        set_promiscuous(fd, earlier, false);
    interface->is_veth = may_be_veth(fd, index);
    interface->lacks_group = false;
    bool promiscuous =
        index > 0 && bind_senders(interface, index) && set_promiscuous(fd, index, true);
    bool bound = promiscuous && (interface->queues > 1 ? receive_in_group(interface, index)
                                                       : receive_alone(interface, index));
    if (!bound)
        deafen(interface);
    if (!bound && promiscuous)
        set_promiscuous(fd, index, false);
    interface->index = bound ? index : 0;
    pthread_mutex_unlock(&interface->binding);
}

bool tdm_interface_is_bound(const struct tdm_interface *interface)
{
    struct sockaddr_ll address = {0};
    socklen_t len = sizeof address;
    int index = interface->index;
    return index &&
           getsockname(lasting_socket(interface), (struct sockaddr *)&address, &len) == 0 &&
           address.sll_ifindex == index;
}

bool tdm_interface_can_use_more_queues(const struct tdm_interface *interface)
{
    return interface->lacks_group && tdm_interface_is_bound(interface) &&
           has_flag(lasting_socket(interface), interface->index, IFF_UP);
}

int tdm_interface_filter(struct tdm_interface *interface, int program)
{
    int status = 0;
    pthread_mutex_lock(&interface->binding);
    for (unsigned i = 0; status == 0 && i < interface->queues; i++) {
        if (!tdm_socket_set(interface->newest[i]->fd, SOL_SOCKET, SO_ATTACH_BPF, program))
            status = -errno;
    }
    pthread_mutex_unlock(&interface->binding);
    return status;
}

uint64_t tdm_interface_missed(struct tdm_interface *interface)
{
    pthread_mutex_lock(&interface->binding);
    count_missed(interface);
    pthread_mutex_unlock(&interface->binding);
    return interface->losses->missed;
}

bool tdm_interface_has_link(const struct tdm_interface *interface)
{
    return tdm_interface_is_bound(interface) &&
           has_flag(lasting_socket(interface), interface->index, IFF_RUNNING);
}
