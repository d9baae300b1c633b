#include "receiver.h"

#include <errno.h>
#include <linux/filter.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "socket.h"

/* Since Linux 6.2. Earlier kernels take no notice of it, and show a group what is sent too. */
#ifndef PACKET_FANOUT_FLAG_IGNORE_OUTGOING
#define PACKET_FANOUT_FLAG_IGNORE_OUTGOING 0x4000
#endif

enum { BLOCK_SIZE = 1 << 16, RING_BYTES = TDM_RECEIVER_SLOT_SIZE * TDM_RECEIVER_SLOTS };

static bool set_up(struct tdm_receiver *receiver)
{
    int fd = receiver->fd;
    struct tpacket_req ring = {BLOCK_SIZE, RING_BYTES / BLOCK_SIZE, TDM_RECEIVER_SLOT_SIZE,
                               TDM_RECEIVER_SLOTS};
    if (!tdm_socket_set(fd, SOL_PACKET, PACKET_VERSION, TPACKET_V2) ||
        !tdm_socket_set(fd, SOL_PACKET, PACKET_VNET_HDR, 1) ||
        !tdm_socket_set(fd, SOL_PACKET, PACKET_COPY_THRESH, 1) ||
        !tdm_socket_set(fd, SOL_PACKET, PACKET_IGNORE_OUTGOING, 1) ||
        !tdm_socket_set(fd, SOL_SOCKET, SO_RCVBUFFORCE, TDM_SOCKET_QUEUE_BYTES) ||
        setsockopt(fd, SOL_PACKET, PACKET_RX_RING, &ring, sizeof ring) != 0)
        return false;
    void *mapped = mmap(NULL, RING_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (mapped == MAP_FAILED)
        return false;
    receiver->ring = mapped;
    return tdm_receiver_deafen(receiver);
}

struct tdm_receiver *tdm_receiver_open(int namespace)
{
    struct tdm_receiver *receiver = calloc(1, sizeof *receiver);
    if (!receiver)
        return NULL;
    receiver->fd = tdm_socket_open(namespace);
    if (receiver->fd >= 0 && set_up(receiver))
        return receiver;
    int error = errno;
    tdm_receiver_close(receiver);
    errno = error;
    return NULL;
}

void tdm_receiver_close(struct tdm_receiver *receiver)
{
    while (receiver) {
        struct tdm_receiver *successor = receiver->successor;
        if (receiver->ring)
            munmap(receiver->ring, RING_BYTES);
        if (receiver->fd >= 0)
            close(receiver->fd);
        free(receiver);
        receiver = successor;
    }
}

static bool set_filter(int fd, struct sock_filter *program, unsigned short len)
{
    struct sock_fprog filter = {len, program};
    return setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof filter) == 0;
}

bool tdm_receiver_deafen(struct tdm_receiver *receiver)
{
    return set_filter(receiver->fd, &(struct sock_filter)BPF_STMT(BPF_RET | BPF_K, 0), 1);
}

bool tdm_receiver_listen(struct tdm_receiver *receiver, bool in_group)
{
    struct sock_filter arrivals[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, (uint32_t)(SKF_AD_OFF + SKF_AD_PKTTYPE)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, PACKET_OUTGOING, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, 0),
        BPF_STMT(BPF_RET | BPF_K, UINT32_MAX),
    };
    return in_group ? set_filter(receiver->fd, arrivals, sizeof arrivals / sizeof *arrivals)
                    : tdm_socket_set(receiver->fd, SOL_SOCKET, SO_DETACH_FILTER, 0);
}

/* Neither ROLLOVER, which would reorder a flow, nor DEFRAG, which would hide its fragments. */
bool tdm_receivers_group(struct tdm_receiver *const *receivers, unsigned count)
{
    const int mode = PACKET_FANOUT_HASH | PACKET_FANOUT_FLAG_IGNORE_OUTGOING;
    int first = receivers[0]->fd, group;
    bool joined =
        tdm_socket_set(first, SOL_PACKET, PACKET_FANOUT,
                       (mode | PACKET_FANOUT_FLAG_UNIQUEID) << 16) &&
        getsockopt(first, SOL_PACKET, PACKET_FANOUT, &group, &(socklen_t){sizeof group}) == 0;
    for (unsigned i = 1; joined && i < count; i++)
        joined = tdm_socket_set(receivers[i]->fd, SOL_PACKET, PACKET_FANOUT,
                                mode << 16 | (group & UINT16_MAX));
    return joined;
}

unsigned tdm_receiver_take_missed(struct tdm_receiver *receiver)
{
    struct tpacket_stats stats; /* reading them clears them */
    socklen_t len = sizeof stats;
    return getsockopt(receiver->fd, SOL_PACKET, PACKET_STATISTICS, &stats, &len) == 0
               ? stats.tp_drops
               : 0;
}
