/* The sending half of interface.h. The kernel's cost is for each frame and hardly for each byte, so
 * the segments of an offloaded frame go as one again. A NIC or the kernel cuts that up again, and a
 * veth or a tap with offloads passes it on whole. */
#include "interface.h"

#include <errno.h>
#include <linux/virtio_net.h>
#include <net/ethernet.h>
#include <net/if.h>
#include <netinet/tcp.h>
#include <stddef.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "base/bytes.h"

enum { TAG_LEN = 4 };

struct tdm_joiner tdm_interface_joiner;

/* Returns how many went. */
static unsigned send_each(struct tdm_send_queue *queue, struct iovec *frames, unsigned count)
{
    struct tdm_interface *interface = queue->interface;
    struct mmsghdr messages[TDM_INTERFACE_SEND_MAX];
    for (unsigned i = 0; i < count; i++)
        messages[i] = (struct mmsghdr){.msg_hdr = {.msg_iov = &frames[i], .msg_iovlen = 1}};
    unsigned sent = 0;
    for (unsigned at = 0; at < count && interface->index;) {
        int run = sendmmsg(queue->sender->lone, messages + at, count - at, 0);
        if (run < 0 && errno == EMSGSIZE) {
            interface->losses->last_oversize_bytes = frames[at].iov_len;
            interface->losses->oversize++;
        }
        sent += run > 0 ? (unsigned)run : 0;
        at += run > 0 ? (unsigned)run : 1;
    }
    return sent;
}

/* The kernel makes this test of a lone frame, but not of an offloaded one's segments. */
static bool fits_mtu(const struct tdm_send_queue *queue, const struct iovec *frame)
{
    struct ifreq request = {.ifr_ifindex = queue->interface->index};
    bool tagged = tdm_get16((const uint8_t *)frame->iov_base + 12) == TDM_ETHER_VLAN;
    return ioctl(queue->sender->lone, SIOCGIFNAME, &request) == 0 &&
           ioctl(queue->sender->lone, SIOCGIFMTU, &request) == 0 &&
           frame->iov_len <= (size_t)request.ifr_mtu + ETHER_HDR_LEN + (tagged ? TAG_LEN : 0);
}

static bool can_be_received(const struct tdm_interface *interface, const struct tdm_joined *joined)
{
    const uint8_t *tcp = joined->headers + joined->l4;
    uint32_t answers_ports = (uint32_t)tdm_get16(tcp + 2) << 16 | tdm_get16(tcp);
    return !interface->is_veth ||
           interface->offloading_peers[answers_ports % TDM_INTERFACE_PEERS] == answers_ports;
}

/* Returns how many of the segments went. */
static unsigned send_joined(struct tdm_send_queue *queue, struct tdm_joined *joined,
                            struct iovec *segments, unsigned count)
{
    if (!fits_mtu(queue, &segments[0]))
        return send_each(queue, segments, count);
    struct virtio_net_hdr offload = {
        .flags = VIRTIO_NET_HDR_F_NEEDS_CSUM,
        .gso_type = joined->family == 4 ? VIRTIO_NET_HDR_GSO_TCPV4 : VIRTIO_NET_HDR_GSO_TCPV6,
        .hdr_len = joined->payload,
        .gso_size = joined->step,
        .csum_start = joined->l4,
        .csum_offset = offsetof(struct tcphdr, check),
    };
    struct iovec parts[2 + TDM_INTERFACE_SEND_MAX] = {{&offload, sizeof offload},
                                                      {joined->headers, joined->payload}};
    for (unsigned i = 0; i < count; i++)
        parts[2 + i] = (struct iovec){(uint8_t *)segments[i].iov_base + joined->payload,
                                      segments[i].iov_len - joined->payload};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = 2 + (size_t)count};
    if (sendmsg(queue->sender->joined, &message, 0) >= 0)
        return count;
    /* A queue that refuses the frame may have taken some of it. Any other refusal is of all. */
    return errno == ENOBUFS ? 0 : send_each(queue, segments, count);
}

unsigned tdm_interface_send(struct tdm_send_queue *queue, struct iovec *frames, unsigned count)
{
    struct tdm_interface *interface = queue->interface;
    unsigned sent = 0, done = 0;
    pthread_mutex_lock(&queue->sending);
    for (unsigned at = 0, run; interface->joins && at < count; at += run) {
        struct tdm_joined joined;
        run = tdm_join(&tdm_interface_joiner, &joined, frames + at, count - at);
        if (run > 1 && can_be_received(interface, &joined)) {
            sent += send_each(queue, frames + done, at - done);
            sent += send_joined(queue, &joined, frames + at, run);
            done = at + run;
        }
    }
    sent += send_each(queue, frames + done, count - done);
    pthread_mutex_unlock(&queue->sending);
    if (sent < count)
        interface->losses->unsent += count - sent;
    return sent;
}

void tdm_interface_while_paused(struct tdm_interface *interface, void (*change)(int index))
{
    for (unsigned i = 0; i < TDM_INTERFACE_SEND_QUEUES; i++)
        pthread_mutex_lock(&interface->send_queues[i].sending);
    change(interface->index);
    for (unsigned i = 0; i < TDM_INTERFACE_SEND_QUEUES; i++)
        pthread_mutex_unlock(&interface->send_queues[i].sending);
}
