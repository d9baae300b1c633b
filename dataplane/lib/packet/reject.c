#include "packet/reject.h"

#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>

#include "base/bytes.h"
#include "packet/checksum.h"

enum { HOP_LIMIT = 64, QUOTE_MAX = 128 };

/* Writes the link and IP headers, and returns where the transport header goes. */
static uint8_t *start(const struct tdm_packet *refused, bool reply, uint8_t proto,
                      uint32_t transport_len, uint8_t *frame)
{
    memset(frame, 0, TDM_REJECT_MAX);
    memcpy(frame, refused->data, refused->l3);
    if (reply) {
        memcpy(frame, refused->data + 6, 6);
        memcpy(frame + 6, refused->data, 6);
    }
    uint32_t ip_len = (refused->family == 4 ? 20 : 40) + transport_len;
    tdm_packet_set_wrapper_len(refused, frame, refused->l3 + ip_len);
    uint8_t *ip = frame + refused->l3;
    uint8_t *addresses;
    if (refused->family == 4) {
        ip[0] = 0x45;
        tdm_put16(ip + 2, (uint16_t)ip_len);
        ip[6] = 0x40; /* do not fragment */
        ip[8] = HOP_LIMIT;
        ip[9] = proto;
        addresses = ip + 12;
    } else {
        ip[0] = 0x60;
        tdm_put16(ip + 4, (uint16_t)transport_len);
        ip[6] = proto;
        ip[7] = HOP_LIMIT;
        addresses = ip + 8;
    }
    size_t len = tdm_packet_address_len(refused);
    memcpy(addresses + (reply ? len : 0), tdm_packet_src(refused), len);
    memcpy(addresses + (reply ? 0 : len), tdm_packet_dst(refused), len);
    return addresses + 2 * len;
}

static uint32_t finish(uint8_t *frame, const uint8_t *end)
{
    struct tdm_packet packet;
    tdm_packet_parse(&packet, frame, (uint32_t)(end - frame));
    tdm_checksum_fix(&packet);
    return packet.len;
}

static uint32_t build_reset(const struct tdm_packet *refused, bool reply, uint8_t *frame)
{
    const uint8_t *old = refused->data + refused->l4;
    uint8_t flags = tdm_packet_tcp_flags(refused);
    if (flags & TDM_TCP_RST)
        return 0;
    uint32_t seq = tdm_get32(old + 4);
    uint32_t ack = flags & TDM_TCP_ACK ? tdm_get32(old + 8) : 0;
    uint32_t span =
        refused->end - refused->payload + !!(flags & TDM_TCP_SYN) + !!(flags & TDM_TCP_FIN);

    /* The refused segment never arrives, so its receiver still expects `seq`. */
    uint8_t *tcp = start(refused, reply, IPPROTO_TCP, 20, frame);
    tdm_put16(tcp, reply ? refused->dport : refused->sport);
    tdm_put16(tcp + 2, reply ? refused->sport : refused->dport);
    tdm_put32(tcp + 4, reply ? ack : seq);
    tdm_put32(tcp + 8, reply ? seq + span : ack);
    tcp[12] = 5 << 4;
    tcp[13] = TDM_TCP_RST | (reply ? TDM_TCP_ACK : flags & TDM_TCP_ACK);
    return finish(frame, tcp + 20);
}

static uint32_t build_unreachable(const struct tdm_packet *refused, uint8_t *frame)
{
    uint32_t quoted = refused->end - refused->l3;
    if (quoted > QUOTE_MAX)
        quoted = QUOTE_MAX;
    bool v4 = refused->family == 4;
    uint8_t *icmp = start(refused, true, v4 ? IPPROTO_ICMP : IPPROTO_ICMPV6, 8 + quoted, frame);
    icmp[0] = v4 ? 3 : 1;
    icmp[1] = v4 ? 10 : 1;
    memcpy(icmp + 8, refused->data + refused->l3, quoted);
    return finish(frame, icmp + 8 + quoted);
}

/* IPv4's range takes in the reserved addresses and the broadcast address too. */
static bool is_group(const struct tdm_packet *packet, const uint8_t *address)
{
    return address[0] >= (packet->family == 4 ? 224 : 0xff);
}

static bool is_between_two_hosts(const struct tdm_packet *packet)
{
    return !((packet->data[0] | packet->data[6]) & 1) &&
           !is_group(packet, tdm_packet_src(packet)) && !is_group(packet, tdm_packet_dst(packet));
}

/* Wider than the errors that belong to a flow: RFC 1122 3.2.2 and RFC 4443 2.4. */
static bool is_error_or_redirect(const struct tdm_packet *packet)
{
    if (!tdm_packet_is_icmp(packet))
        return false;
    unsigned type = packet->dport;
    if (packet->family == 6)
        return type < ICMP6_ECHO_REQUEST || type == ND_REDIRECT;
    return tdm_packet_is_icmp_error(packet) || type == ICMP_SOURCE_QUENCH || type == ICMP_REDIRECT;
}

uint32_t tdm_reject_build(const struct tdm_packet *refused, enum tdm_reject_target target,
                          uint8_t frame[TDM_REJECT_MAX])
{
    /* Other wrappers differ by direction: the same MPLS label may lead back to someone else. */
    bool answerable = tdm_packet_is_bare_ip(refused) || refused->pppoe;
    if (!answerable || (refused->flags & (TDM_P_TAIL | TDM_P_MALFORMED)) ||
        !is_between_two_hosts(refused) || is_error_or_redirect(refused))
        return 0;
    if (tdm_packet_is_tcp(refused))
        return build_reset(refused, target == TDM_REJECT_SENDER, frame);
    return target == TDM_REJECT_SENDER ? build_unreachable(refused, frame) : 0;
}
