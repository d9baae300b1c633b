/* The receiving half of interface.h. */
#include "interface.h"

#include <errno.h>
#include <linux/virtio_net.h>
#include <net/ethernet.h>
#include <sys/socket.h>

#include <rte_hash_crc.h>

#include "base/bytes.h"
#include "packet/checksum.h"
#include "packet/seal.h"

enum { TAG_LEN = 4, SCTP_CHECKSUM_FIELD = 8, TCP_CHECKSUM_FIELD = 16 };

bool tdm_interface_has_frame(struct tdm_receive_queue *queue)
{
    for (;;) {
        struct tdm_receiver *receiver = queue->receiver, *successor = receiver->successor;
        if (tdm_segment_pending(&queue->segmenter) || tdm_receiver_slot(receiver))
            return true;
        if (!successor)
            return false;
        queue->receiver = successor;
        receiver->successor = NULL;
        tdm_receiver_close(receiver);
    }
}

static bool read_queued(int fd, uint8_t *to, uint32_t room)
{
    struct virtio_net_hdr again;
    struct iovec parts[] = {{&again, sizeof again}, {to, room}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = 2};
    ssize_t len = recvmsg(fd, &message, 0);
    if (len < 0 && errno == ENETDOWN) /* reported once after the link has been down */
        len = recvmsg(fd, &message, 0);
    return len > 0 && !(message.msg_flags & MSG_TRUNC);
}

/* Copies the slot's frame to `to` with its tag in place. Returns its length, or 0. */
static uint32_t fetch(struct tdm_receive_queue *queue, const struct tpacket2_hdr *slot,
                      uint32_t tag_len, uint8_t *to, uint32_t room)
{
    bool whole;
    if (slot->tp_status & TP_STATUS_COPY) {
        whole = read_queued(queue->receiver->fd, to + tag_len, room - tag_len);
    } else if (slot->tp_snaplen < slot->tp_len) {
        queue->interface->losses->missed++; /* the socket's queue was full */
        return 0;
    } else {
        memcpy(to + tag_len, (const uint8_t *)slot + slot->tp_mac, slot->tp_len);
        whole = true;
    }
    if (!whole || slot->tp_len < TDM_FRAME_MIN) {
        queue->interface->losses->unusable++;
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
static uint32_t take(struct tdm_receive_queue *queue, const struct tpacket2_hdr *slot,
                     uint8_t *frame)
{
    struct virtio_net_hdr offload;
    memcpy(&offload, (const uint8_t *)slot + slot->tp_mac - sizeof offload, sizeof offload);
    uint32_t tag_len = slot->tp_status & TP_STATUS_VLAN_VALID ? TAG_LEN : 0;
    bool unfinished = offload.flags & VIRTIO_NET_HDR_F_NEEDS_CSUM;

    if (offload.gso_type == VIRTIO_NET_HDR_GSO_NONE) {
        uint32_t len = fetch(queue, slot, tag_len, frame, TDM_FRAME_MAX);
        if (len && unfinished) {
            uint32_t start = offload.csum_start + tag_len;
            finish_checksum(frame, len, start, offload.csum_offset);
            note_offloading_peer(queue->interface, frame, len, start, offload.csum_offset);
        }
        return len;
    }
    uint32_t len = fetch(queue, slot, tag_len, queue->whole, sizeof queue->whole);
    if (len) {
        struct tdm_packet whole;
        tdm_segment_parse(&whole, queue->whole, len);
        bool in_tunnel = unfinished && offload.csum_start + tag_len != whole.l4;
        if (in_tunnel || !tdm_segment_start(&queue->segmenter, &whole, offload.gso_size))
            queue->interface->losses->unusable++;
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

uint32_t tdm_interface_receive(struct tdm_receive_queue *queue, uint8_t frame[TDM_FRAME_MAX],
                               bool *sealable)
{
    uint32_t len = 0;
    *sealable = false;
    for (unsigned tries = 0; len == 0 && tries < TDM_RECEIVER_SLOTS; tries++) {
        if (tdm_segment_pending(&queue->segmenter))
            return cut(&queue->segmenter, frame, sealable);
        struct tpacket2_hdr *slot = tdm_receiver_slot(queue->receiver);
        if (!slot)
            break;
        len = take(queue, slot, frame);
        tdm_receiver_release(queue->receiver, slot);
    }
    return len;
}
