#include "packet/join.h"

#include "base/bytes.h"
#include "packet/checksum.h"

/* Linux would cut a frame of 64 kB or more up again at once. */
enum { JOINED_MAX = UINT16_MAX };

/* Shorter segments are rare in a run, and short packets must not pay for the attempt. */
enum { FIRST_FRAME_MIN = 256 };

enum { TCP_SEQ = 4, TCP_ACK = 8, TCP_FLAGS = 13, TCP_CHECKSUM = 16, TCP_ECE = 0x40 };
enum { IPV4_LENGTH = 2, IPV4_ID = 4, IPV4_CHECKSUM = 10, IPV6_LENGTH = 4 };

/* Never zero. */
static uint64_t key_of(const struct tdm_packet *packet)
{
    return UINT64_C(1) << 32 | tdm_get32(packet->data + packet->l4 + TCP_ACK);
}

static unsigned place_of(uint64_t key)
{
    return (uint32_t)key * UINT32_C(0x9e3779b1) >> (32 - TDM_JOINER_BITS);
}

void tdm_join_allow(struct tdm_joiner *joiner, const struct tdm_packet *whole)
{
    if (tdm_packet_is_tcp(whole)) {
        uint64_t key = key_of(whole);
        atomic_store_explicit(&joiner->cut[place_of(key)], key, memory_order_relaxed);
    }
}

static bool is_allowed(const struct tdm_joiner *joiner, const struct tdm_packet *packet)
{
    uint64_t key = key_of(packet);
    return atomic_load_explicit(&joiner->cut[place_of(key)], memory_order_relaxed) == key;
}

/* Linux finds no IP header behind a tag of the old type. */
static bool has_standard_tags(const struct tdm_packet *packet)
{
    for (unsigned at = 12; at + 2 < packet->l3; at += 4) {
        if (tdm_get16(packet->data + at) == TDM_ETHER_QINQ_OLD)
            return false;
    }
    return true;
}

/* Segmenters disagree on which segments keep CWR, so that one is never joined. */
static bool can_start(const struct tdm_packet *packet)
{
    return (packet->flags & (TDM_P_PLAIN | TDM_P_WRAPPED)) == TDM_P_PLAIN &&
           (tdm_packet_tcp_flags(packet) & ~TCP_ECE) == TDM_TCP_ACK && packet->end == packet->len &&
           packet->payload < packet->end && has_standard_tags(packet);
}

static void set_ip_length(const struct tdm_packet *first, uint8_t *headers, uint32_t frame_len)
{
    if (first->family == 4)
        tdm_put16(headers + first->l3 + IPV4_LENGTH, (uint16_t)(frame_len - first->l3));
    else
        tdm_put16(headers + first->l3 + IPV6_LENGTH, (uint16_t)(frame_len - first->l4));
}

static bool has_right_checksums(const struct tdm_packet *first, const struct iovec *frame)
{
    struct tdm_packet packet = *first;
    packet.data = frame->iov_base;
    packet.len = packet.end = (uint32_t)frame->iov_len;
    tdm_checksum_verify(&packet);
    return !(packet.flags & TDM_P_BAD_SUM);
}

/* Whether a segmenter could make `frame` as the segment with this index, where `first` has 0. */
static bool follows(const struct tdm_packet *first, const struct iovec *frame, unsigned index)
{
    if (frame->iov_len <= first->payload || frame->iov_len > first->len)
        return false;
    const uint8_t *actual = frame->iov_base;
    uint8_t expected[TDM_JOINED_HEADERS_MAX];
    uint8_t *ip = expected + first->l3, *tcp = expected + first->l4;
    memcpy(expected, first->data, first->payload);
    set_ip_length(first, expected, (uint32_t)frame->iov_len);
    if (first->family == 4) {
        tdm_put16(ip + IPV4_ID, (uint16_t)(tdm_get16(ip + IPV4_ID) + index));
        memcpy(ip + IPV4_CHECKSUM, actual + first->l3 + IPV4_CHECKSUM, 2);
    }
    tdm_put32(tcp + TCP_SEQ, tdm_get32(tcp + TCP_SEQ) + index * (first->len - first->payload));
    tcp[TCP_FLAGS] |= actual[first->l4 + TCP_FLAGS] & TDM_TCP_PSH;
    memcpy(tcp + TCP_CHECKSUM, actual + first->l4 + TCP_CHECKSUM, 2);
    return memcmp(expected, actual, first->payload) == 0 && has_right_checksums(first, frame);
}

static uint8_t tcp_flags(const struct tdm_packet *first, const struct iovec *frame)
{
    return ((const uint8_t *)frame->iov_base)[first->l4 + TCP_FLAGS];
}

static void make_headers(struct tdm_joined *joined, const struct tdm_packet *first,
                         const struct iovec *last, uint32_t len)
{
    joined->l4 = first->l4;
    joined->payload = first->payload;
    joined->step = (uint16_t)(first->len - first->payload);
    joined->family = first->family;
    memcpy(joined->headers, first->data, first->payload);
    set_ip_length(first, joined->headers, len);
    joined->headers[first->l4 + TCP_FLAGS] = tcp_flags(first, last);

    struct tdm_packet whole = *first;
    whole.data = joined->headers;
    whole.len = whole.end = len;
    tdm_checksum_start(&whole);
}

unsigned tdm_join(const struct tdm_joiner *joiner, struct tdm_joined *joined,
                  const struct iovec *frames, unsigned count)
{
    if (count < 2 || frames[0].iov_len < FIRST_FRAME_MIN)
        return 1;
    struct tdm_packet first;
    tdm_packet_parse(&first, frames[0].iov_base, (uint32_t)frames[0].iov_len);
    if (!can_start(&first) || !is_allowed(joiner, &first))
        return 1;

    unsigned taken = 1;
    uint32_t len = first.len;
    while (taken < count && len + frames[taken].iov_len - first.payload <= JOINED_MAX &&
           follows(&first, &frames[taken], taken)) {
        const struct iovec *frame = &frames[taken++];
        len += (uint32_t)frame->iov_len - first.payload;
        if (frame->iov_len < first.len || (tcp_flags(&first, frame) & TDM_TCP_PSH))
            break;
    }
    if (taken == 1 || !has_right_checksums(&first, &frames[0]))
        return 1;
    make_headers(joined, &first, &frames[taken - 1], len);
    return taken;
}
