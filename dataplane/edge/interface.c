#include "interface.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/ethtool.h>
#include <linux/filter.h>
#include <linux/if_packet.h>
#include <linux/sockios.h>
#include <linux/virtio_net.h>
#include <net/ethernet.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <rte_hash_crc.h>

#include "base/bytes.h"
#include "mark.h"
#include "packet/checksum.h"
#include "packet/seal.h"

/* A frame too long for a slot is queued on the socket as well, and its slot keeps its turn. */
enum { SLOT_SIZE = 2048, SLOTS = 4096, BLOCK_SIZE = 1 << 16, RING_BYTES = SLOT_SIZE * SLOTS };
enum { QUEUE_BYTES = 16 << 20, TAG_LEN = 4, SCTP_CHECKSUM_FIELD = 8, TCP_CHECKSUM_FIELD = 16 };

static bool set_option(int fd, int level, int name, int value)
{
    return setsockopt(fd, level, name, &value, sizeof value) == 0;
}

static bool attach(int fd, int index, uint16_t protocol)
{
    struct sockaddr_ll address = {
        .sll_family = AF_PACKET, .sll_protocol = htons(protocol), .sll_ifindex = index};
    return bind(fd, (struct sockaddr *)&address, sizeof address) == 0;
}

static bool set_up_sender(int fd)
{
    return set_option(fd, SOL_SOCKET, SO_SNDBUFFORCE, QUEUE_BYTES) &&
           set_option(fd, SOL_SOCKET, SO_MARK, TDM_EDGE_MARK);
}

static bool set_up(struct tdm_interface *interface)
{
    int fd = interface->receiver;
    struct tpacket_req ring = {BLOCK_SIZE, RING_BYTES / BLOCK_SIZE, SLOT_SIZE, SLOTS};
    if (!set_option(fd, SOL_PACKET, PACKET_VERSION, TPACKET_V2) ||
        !set_option(fd, SOL_PACKET, PACKET_VNET_HDR, 1) ||
        !set_option(fd, SOL_PACKET, PACKET_COPY_THRESH, 1) ||
        !set_option(fd, SOL_PACKET, PACKET_IGNORE_OUTGOING, 1) ||
        !set_option(fd, SOL_SOCKET, SO_RCVBUFFORCE, QUEUE_BYTES) ||
        !set_up_sender(interface->sender) || !set_up_sender(interface->joined_sender) ||
        !set_option(interface->joined_sender, SOL_PACKET, PACKET_VNET_HDR, 1) ||
        setsockopt(fd, SOL_PACKET, PACKET_RX_RING, &ring, sizeof ring) != 0)
        return false;
    void *mapped = mmap(NULL, RING_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (mapped == MAP_FAILED)
        return false;
    interface->ring = mapped;
    return true;
}

/* A socket belongs for life to the namespace in which it was made. */
static int make_sockets(struct tdm_interface *interface, const char *namespace_path)
{
    int home = open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC);
    int away = open(namespace_path, O_RDONLY | O_CLOEXEC);
    int status = home >= 0 && away >= 0 && setns(away, CLONE_NEWNET) == 0 ? 0 : -errno;
    if (status == 0) {
        interface->receiver = socket(AF_PACKET, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        interface->sender = socket(AF_PACKET, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        interface->joined_sender = socket(AF_PACKET, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        if (interface->receiver < 0 || interface->sender < 0 || interface->joined_sender < 0)
            status = -errno;
        if (setns(home, CLONE_NEWNET) != 0)
            status = -errno;
    }
    if (home >= 0)
        close(home);
    if (away >= 0)
        close(away);
    return status;
}

int tdm_interface_open(struct tdm_interface *interface, const char *namespace_path,
                       struct tdm_edge_losses *losses)
{
    memset(interface, 0, sizeof *interface);
    pthread_mutex_init(&interface->sending, NULL);
    interface->losses = losses;
    interface->receiver = interface->sender = interface->joined_sender = -1;
    int status = make_sockets(interface, namespace_path);
    if (status == 0 && !set_up(interface))
        status = -errno;
    if (status != 0)
        tdm_interface_close(interface);
    return status;
}

void tdm_interface_close(struct tdm_interface *interface)
{
    if (interface->ring)
        munmap(interface->ring, RING_BYTES);
    if (interface->receiver >= 0)
        close(interface->receiver);
    if (interface->sender >= 0)
        close(interface->sender);
    if (interface->joined_sender >= 0)
        close(interface->joined_sender);
    interface->ring = NULL;
    interface->receiver = interface->sender = interface->joined_sender = -1;
}

static bool set_promiscuous(int fd, int index, bool on)
{
    struct packet_mreq request = {.mr_ifindex = index, .mr_type = PACKET_MR_PROMISC};
    int option = on ? PACKET_ADD_MEMBERSHIP : PACKET_DROP_MEMBERSHIP;
    return setsockopt(fd, SOL_PACKET, option, &request, sizeof request) == 0;
}

/* A packet socket cannot be unbound: to bind(), index 0 means every interface. */
static bool set_deaf(int fd, bool on)
{
    struct sock_filter nothing = BPF_STMT(BPF_RET | BPF_K, 0);
    struct sock_fprog filter = {.len = 1, .filter = &nothing};
    int option = on ? SO_ATTACH_FILTER : SO_DETACH_FILTER;
    return setsockopt(fd, SOL_SOCKET, option, &filter, sizeof filter) == 0;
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

void tdm_interface_bind(struct tdm_interface *interface, int index)
{
    int fd = interface->receiver;
    int earlier = atomic_exchange(&interface->index, 0);
    if (earlier)
        set_promiscuous(fd, earlier, false);
    interface->is_veth = may_be_veth(fd, index);
    if (set_deaf(fd, true) && index > 0 && attach(fd, index, ETH_P_ALL) &&
        attach(interface->sender, index, 0) && attach(interface->joined_sender, index, 0) &&
        set_promiscuous(fd, index, true) && set_deaf(fd, false))
        interface->index = index;
}

bool tdm_interface_is_bound(const struct tdm_interface *interface)
{
    struct sockaddr_ll address = {0};
    socklen_t len = sizeof address;
    return interface->index &&
           getsockname(interface->receiver, (struct sockaddr *)&address, &len) == 0 &&
           address.sll_ifindex == interface->index;
}

static struct tpacket2_hdr *filled_slot(const struct tdm_interface *interface)
{
    struct tpacket2_hdr *slot =
        (struct tpacket2_hdr *)(interface->ring + (size_t)interface->next_slot * SLOT_SIZE);
    return __atomic_load_n(&slot->tp_status, __ATOMIC_ACQUIRE) & TP_STATUS_USER ? slot : NULL;
}

bool tdm_interface_has_frame(const struct tdm_interface *interface)
{
    return tdm_segment_pending(&interface->segmenter) || filled_slot(interface);
}

static bool read_queued(const struct tdm_interface *interface, uint8_t *to, uint32_t room)
{
    struct virtio_net_hdr again;
    struct iovec parts[] = {{&again, sizeof again}, {to, room}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = 2};
    ssize_t len = recvmsg(interface->receiver, &message, 0);
    if (len < 0 && errno == ENETDOWN) /* reported once after the link has been down */
        len = recvmsg(interface->receiver, &message, 0);
    return len > 0 && !(message.msg_flags & MSG_TRUNC);
}

/* Copies the slot's frame to `to` with its tag in place. Returns its length, or 0. */
static uint32_t fetch(struct tdm_interface *interface, const struct tpacket2_hdr *slot,
                      uint32_t tag_len, uint8_t *to, uint32_t room)
{
    bool whole;
    if (slot->tp_status & TP_STATUS_COPY) {
        whole = read_queued(interface, to + tag_len, room - tag_len);
    } else if (slot->tp_snaplen < slot->tp_len) {
        interface->losses->missed++; /* the socket's queue was full */
        return 0;
    } else {
        memcpy(to + tag_len, (const uint8_t *)slot + slot->tp_mac, slot->tp_len);
        whole = true;
    }
    if (!whole || slot->tp_len < TDM_FRAME_MIN) {
        interface->losses->unusable++;
        return 0;
    }
    if (tag_len) {
        memmove(to, to + TAG_LEN, (size_t)2 * ETHER_ADDR_LEN);
        tdm_put16(to + 12, slot->tp_vlan_tpid);
        tdm_put16(to + 14, slot->tp_vlan_tci);
    }
    return slot->tp_len + tag_len;
}

static void finish_checksum(uint8_t *frame, uint32_t len, uint32_t start, uint32_t field)
{
    if (field == SCTP_CHECKSUM_FIELD && start + field + 4 <= len) {
        memset(frame + start + field, 0, 4);
        uint32_t crc = htole32(~rte_hash_crc(frame + start, len - start, UINT32_MAX));
        memcpy(frame + start + field, &crc, sizeof crc);
    } else if (start + field + 2 <= len) {
        tdm_checksum_finish(frame + start, len - start, field);
    }
}

static void note_offloading_peer(struct tdm_interface *interface, const uint8_t *frame,
                                 uint32_t len, uint32_t start, uint32_t field)
{
    if (field == TCP_CHECKSUM_FIELD && start + field <= len) {
        uint32_t ports = tdm_get32(frame + start);
        atomic_store_explicit(&interface->offloading_peers[ports % TDM_INTERFACE_PEERS], ports,
                              memory_order_relaxed);
    }
}

/* Returns the frame's length, or 0 if it was lost or has gone to the segmenter. */
static uint32_t take(struct tdm_interface *interface, const struct tpacket2_hdr *slot,
                     uint8_t *frame)
{
    struct virtio_net_hdr offload;
    memcpy(&offload, (const uint8_t *)slot + slot->tp_mac - sizeof offload, sizeof offload);
    uint32_t tag_len = slot->tp_status & TP_STATUS_VLAN_VALID ? TAG_LEN : 0;
    bool unfinished = offload.flags & VIRTIO_NET_HDR_F_NEEDS_CSUM;

    if (offload.gso_type == VIRTIO_NET_HDR_GSO_NONE) {
        uint32_t len = fetch(interface, slot, tag_len, frame, TDM_FRAME_MAX);
        if (len && unfinished) {
            uint32_t start = offload.csum_start + tag_len;
            finish_checksum(frame, len, start, offload.csum_offset);
            note_offloading_peer(interface, frame, len, start, offload.csum_offset);
        }
        return len;
    }
    uint32_t len = fetch(interface, slot, tag_len, interface->whole, sizeof interface->whole);
    if (len) {
        struct tdm_packet whole;
        tdm_segment_parse(&whole, interface->whole, len);
        bool in_tunnel = unfinished && offload.csum_start + tag_len != whole.l4;
        if (in_tunnel || !tdm_segment_start(&interface->segmenter, &whole, offload.gso_size))
            interface->losses->unusable++;
        else
            tdm_join_allow(&tdm_interface_joiner, &whole);
    }
    return 0;
}

static uint32_t cut(struct tdm_segmenter *segmenter, uint8_t *frame, bool *sealable)
{
    struct tdm_packet segment = segmenter->whole;
    segment.len = segment.end = tdm_segment_next(segmenter, frame);
    *sealable = tdm_seal_suits(&segment);
    return segment.len;
}

uint32_t tdm_interface_receive(struct tdm_interface *interface, uint8_t frame[TDM_FRAME_MAX],
                               bool *sealable)
{
    uint32_t len = 0;
    *sealable = false;
    for (unsigned tries = 0; len == 0 && tries < SLOTS; tries++) {
        if (tdm_segment_pending(&interface->segmenter))
            return cut(&interface->segmenter, frame, sealable);
        struct tpacket2_hdr *slot = filled_slot(interface);
        if (!slot)
            break;
        len = take(interface, slot, frame);
        __atomic_store_n(&slot->tp_status, TP_STATUS_KERNEL, __ATOMIC_RELEASE);
        interface->next_slot = (interface->next_slot + 1) % SLOTS;
    }
    return len;
}

uint64_t tdm_interface_missed(struct tdm_interface *interface)
{
    struct tpacket_stats stats; /* reading them clears them */
    socklen_t len = sizeof stats;
    if (getsockopt(interface->receiver, SOL_PACKET, PACKET_STATISTICS, &stats, &len) == 0)
        interface->losses->missed += stats.tp_drops;
    return interface->losses->missed;
}

bool tdm_interface_has_link(const struct tdm_interface *interface)
{
    struct ifreq request = {.ifr_ifindex = interface->index};
    return tdm_interface_is_bound(interface) &&
           ioctl(interface->sender, SIOCGIFNAME, &request) == 0 &&
           ioctl(interface->sender, SIOCGIFFLAGS, &request) == 0 &&
           (request.ifr_flags & IFF_RUNNING);
}
