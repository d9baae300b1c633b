#include "packet/checksum.h"

#include "base/bytes.h"

enum { TCP_FIELD = 16, UDP_FIELD = 6 };

/* Sums are kept in memory order, so they are stored without swapping. */
static inline __attribute__((always_inline)) uint64_t add(uint64_t sum, const uint8_t *data,
                                                          uint32_t len)
{
    for (size_t i = 0; i < len / 4; i++) {
        uint32_t word;
        memcpy(&word, data + i * 4, sizeof word);
        sum += word;
    }
    data += len & ~3u;
    if (len & 2) {
        sum += htobe16(tdm_get16(data));
        data += 2;
    }
    if (len & 1)
        sum += htobe16((uint16_t)(*data << 8));
    return sum;
}

/* The same code, which the compiler makes twice as wide. */
__attribute__((target("avx2"))) static uint64_t add_wide(uint64_t sum, const uint8_t *data,
                                                         uint32_t len)
{
    return add(sum, data, len);
}

static uint64_t add_payload(uint64_t sum, const uint8_t *data, uint32_t len)
{
    enum { WORTH_A_CALL = 128 };
    return len >= WORTH_A_CALL && __builtin_cpu_supports("avx2") ? add_wide(sum, data, len)
                                                                 : add(sum, data, len);
}

static uint16_t complement(uint64_t sum)
{
    sum = (sum & 0xffffffff) + (sum >> 32);
    sum = (sum & 0xffff) + (sum >> 16);
    sum = (sum & 0xffff) + (sum >> 16);
    return (uint16_t) ~(sum + (sum >> 16));
}

static uint16_t network_sum(const struct tdm_packet *packet)
{
    /* With a constant length, the compiler makes no loop. */
    const uint8_t *ip = packet->data + packet->l3;
    uint32_t options = packet->l4 - packet->l3 - 20u;
    return complement(add(options ? add(0, ip + 20, options) : 0, ip, 20));
}

static uint64_t add_pseudo_header(const struct tdm_packet *packet, uint32_t len)
{
    const uint8_t *addresses = tdm_packet_src(packet);
    uint64_t sum = packet->family == 4 ? add(0, addresses, 8) : add(0, addresses, 32);
    return sum + htobe16(packet->proto) + htobe16((uint16_t)len);
}

static uint16_t transport_sum(const struct tdm_packet *packet)
{
    const uint8_t *header = packet->data + packet->l4;
    uint32_t len = packet->proto == IPPROTO_UDP ? tdm_get16(header + 4) : packet->end - packet->l4;
    uint64_t sum = packet->proto == IPPROTO_ICMP ? 0 : add_pseudo_header(packet, len);
    return complement(add_payload(sum, header, len));
}

/* NULL where this frame alone cannot show the checksum right or wrong. */
static uint8_t *transport_field(const struct tdm_packet *packet)
{
    if (!(packet->flags & TDM_P_TRANSPORT) ||
        (packet->flags & (TDM_P_HEAD | TDM_P_TRUNCATED | TDM_P_ROUTED)))
        return NULL;
    uint8_t *header = packet->data + packet->l4;
    if (packet->proto == IPPROTO_UDP)
        return tdm_get16(header + 6) ? header + 6 : NULL;
    return header + (packet->proto == IPPROTO_TCP ? TCP_FIELD : 2);
}

static void verify_network_sum(struct tdm_packet *packet)
{
    if (packet->family == 4)
        packet->flags |= network_sum(packet) ? TDM_P_BAD_SUM : TDM_P_L3_SUM_OK;
}

static void verify_transport_sum(struct tdm_packet *packet)
{
    if (transport_field(packet))
        packet->flags |= transport_sum(packet) ? TDM_P_BAD_SUM : TDM_P_L4_SUM_OK;
}

void tdm_checksum_verify(struct tdm_packet *packet)
{
    if (!(packet->flags & TDM_P_SUM_PUT_OFF))
        verify_network_sum(packet);
    packet->flags &= ~TDM_P_SUM_PUT_OFF;
    verify_transport_sum(packet);
}

void tdm_checksum_verify_or_put_off(struct tdm_packet *packet)
{
    verify_network_sum(packet);
    if (packet->end >= packet->payload + (uint32_t)TDM_LONG_PAYLOAD &&
        (packet->flags & (TDM_P_PLAIN | TDM_P_BAD_SUM)) == TDM_P_PLAIN &&
        !(tdm_packet_tcp_flags(packet) & (TDM_TCP_SYN | TDM_TCP_FIN | TDM_TCP_RST)))
        packet->flags |= TDM_P_SUM_PUT_OFF;
    else
        verify_transport_sum(packet);
}

static void store(uint8_t *field, uint16_t sum, bool zero_means_none)
{
    if (sum == 0 && zero_means_none)
        sum = 0xffff;
    memcpy(field, &sum, sizeof sum);
}

static void fix_network_sum(struct tdm_packet *packet)
{
    if (packet->family == 4) {
        uint8_t *field = packet->data + packet->l3 + 10;
        tdm_put16(field, 0);
        store(field, network_sum(packet), false);
    }
}

void tdm_checksum_fix(struct tdm_packet *packet)
{
    fix_network_sum(packet);
    uint8_t *field = transport_field(packet);
    if (field) {
        tdm_put16(field, 0);
        store(field, transport_sum(packet), packet->proto == IPPROTO_UDP);
    }
    packet->flags &= ~TDM_P_BAD_SUM;
}

bool tdm_checksum_is_right(const uint8_t *start, uint32_t len)
{
    return complement(add_payload(0, start, len)) == 0;
}

void tdm_checksum_start(struct tdm_packet *packet)
{
    fix_network_sum(packet);
    uint16_t sum = (uint16_t)~complement(add_pseudo_header(packet, packet->end - packet->l4));
    store(packet->data + packet->l4 + TCP_FIELD, sum, false);
}

void tdm_checksum_finish(uint8_t *start, uint32_t len, uint32_t field)
{
    store(start + field, complement(add_payload(0, start, len)), field == UDP_FIELD);
}
