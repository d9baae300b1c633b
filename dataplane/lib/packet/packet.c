#include "packet/packet.h"

#include <netinet/ip.h>

#include "base/bytes.h"
#include "packet/wrapper.h"

enum { IPV4_MORE_FRAGMENTS = 0x2000, IPV4_OFFSET = 0x1fff };

/* An ICMP error need quote no more than this of the transport header. */
enum { QUOTED_TRANSPORT = 8 };

static void set_end(struct tdm_packet *packet, uint32_t datagram_len)
{
    packet->end = packet->l3 + datagram_len;
    if (packet->end > packet->len) {
        packet->end = packet->len;
        packet->flags |= TDM_P_TRUNCATED;
    }
}

static bool has_source_route(const uint8_t *options, unsigned len)
{
    unsigned at = 0;
    while (at + 1 < len && options[at] != IPOPT_EOL) {
        if (options[at] == IPOPT_LSRR || options[at] == IPOPT_SSRR)
            return true;
        at += options[at] == IPOPT_NOP || options[at + 1] == 0 ? 1 : options[at + 1];
    }
    return false;
}

/* The two network parsers return false for a malformed header. For a head, they leave in
 * `fragmentable` the offset from which its datagram's fragments are counted. */
static bool parse_ipv4(struct tdm_packet *packet, uint32_t *fragmentable)
{
    const uint8_t *ip = packet->data + packet->l3;
    if (packet->len < packet->l3 + 20u || ip[0] >> 4 != 4)
        return false;
    unsigned header_len = (ip[0] & 15u) * 4;
    unsigned total_len = tdm_get16(ip + 2);
    if (header_len < 20 || total_len < header_len || packet->l3 + header_len > packet->len)
        return false;

    packet->flags |= TDM_P_IP;
    packet->family = 4;
    packet->proto = ip[9];
    packet->l4 = (uint16_t)(packet->l3 + header_len);
    set_end(packet, total_len);
    if (has_source_route(ip + 20, header_len - 20))
        packet->flags |= TDM_P_ROUTED;

    unsigned fragment = tdm_get16(ip + 6);
    if (fragment & (IPV4_MORE_FRAGMENTS | IPV4_OFFSET)) {
        packet->fragment_id = tdm_get16(ip + 4);
        packet->fragment_offset = (uint16_t)((fragment & IPV4_OFFSET) * 8);
        packet->flags |= packet->fragment_offset ? TDM_P_TAIL : TDM_P_HEAD;
        *fragmentable = packet->l4;
    }
    return true;
}

/* Zero if `proto` is not an extension header. */
static unsigned extension_unit(uint8_t proto)
{
    switch (proto) {
    case IPPROTO_HOPOPTS:
    case IPPROTO_ROUTING:
    case IPPROTO_FRAGMENT:
    case IPPROTO_DSTOPTS:
        return 8;
    case IPPROTO_AH:
        return 4;
    default:
        return 0;
    }
}

static bool parse_ipv6(struct tdm_packet *packet, uint32_t *fragmentable)
{
    const uint8_t *ip = packet->data + packet->l3;
    if (packet->len < packet->l3 + 40u || ip[0] >> 4 != 6)
        return false;
    packet->flags |= TDM_P_IP;
    packet->family = 6;
    packet->proto = ip[6];
    set_end(packet, 40u + tdm_get16(ip + 4));

    uint32_t at = packet->l3 + 40u;
    for (unsigned count = 0; extension_unit(packet->proto) && !(packet->flags & TDM_P_TAIL);
         count++) {
        if (count == TDM_EXTENSIONS_MAX || at + 8 > packet->end)
            return false;
        const uint8_t *extension = packet->data + at;
        if (packet->proto == IPPROTO_FRAGMENT) {
            if (*fragmentable)
                return false;
            at += 8;
            *fragmentable = at;
            packet->fragment_id = tdm_get32(extension + 4);
            packet->fragment_offset = tdm_get16(extension + 2) & 0xfff8;
            if (packet->fragment_offset)
                packet->flags |= TDM_P_TAIL;
            else if (extension[3] & 1)
                packet->flags |= TDM_P_HEAD;
        } else {
            if (packet->proto == IPPROTO_ROUTING && extension[3])
                packet->flags |= TDM_P_ROUTED;
            at += 8 + extension[1] * extension_unit(packet->proto);
        }
        packet->proto = extension[0];
    }
    packet->l4 = (uint16_t)at;
    return at <= packet->end;
}

static bool parse_transport(struct tdm_packet *packet, bool quoted)
{
    const uint8_t *header = packet->data + packet->l4;
    uint32_t room = packet->end - packet->l4;
    bool icmp = packet->proto == (packet->family == 4 ? IPPROTO_ICMP : IPPROTO_ICMPV6);
    if (!icmp && packet->proto != IPPROTO_TCP && packet->proto != IPPROTO_UDP) {
        packet->payload = packet->l4;
        return true;
    }

    uint32_t header_len = QUOTED_TRANSPORT;
    if (room < header_len)
        return false;
    bool whole = !(packet->flags & (TDM_P_HEAD | TDM_P_TRUNCATED));
    bool plain = whole && !icmp && packet->l4 - packet->l3 == (packet->family == 4 ? 20 : 40);
    if (packet->proto == IPPROTO_TCP && !quoted) {
        header_len = room < 20 ? 0 : (header[12] >> 4) * 4u;
        if (header_len < 20 || header_len > room)
            return false;
    } else if (packet->proto == IPPROTO_UDP && whole && !quoted) {
        uint32_t udp_len = tdm_get16(header + 4);
        if (udp_len < 8 || udp_len > room)
            return false;
        plain &= udp_len == room;
    }
    packet->sport = icmp ? header[1] : tdm_get16(header);
    packet->dport = icmp ? header[0] : tdm_get16(header + 2);
    packet->payload = (uint16_t)(packet->l4 + header_len);
    packet->flags |= TDM_P_TRANSPORT | (plain ? TDM_P_PLAIN : 0);
    return true;
}

static void parse_datagram(struct tdm_packet *packet, bool v4, bool quoted)
{
    uint32_t fragmentable = 0;
    bool sound = v4 ? parse_ipv4(packet, &fragmentable) : parse_ipv6(packet, &fragmentable);
    if (sound && !(packet->flags & TDM_P_TAIL))
        sound = parse_transport(packet, quoted);
    if (!sound)
        packet->flags |= TDM_P_MALFORMED;
    else if (packet->flags & TDM_P_HEAD)
        packet->fragment_offset = (uint16_t)(packet->payload - fragmentable);
}

static bool is_vlan(uint16_t ether_type)
{
    return ether_type == TDM_ETHER_VLAN || ether_type == TDM_ETHER_QINQ ||
           ether_type == TDM_ETHER_QINQ_OLD;
}

/* Session data of version 1, with an uncompressed PPP header and the datagram's own length. */
static bool is_ordinary_pppoe(const struct tdm_packet *packet)
{
    const uint8_t *header = packet->data + packet->pppoe;
    uint32_t ppp = packet->pppoe + (uint32_t)TDM_PPPOE_LEN;
    return packet->pppoe && tdm_get16(header) == 0x1100 && packet->l3 == ppp + 2 &&
           tdm_get16(header + 4) == packet->end - ppp;
}

/* Where the guess at what MPLS carries is wrong, nothing must be found malformed. */
static __attribute__((noinline)) void parse_wrapped(struct tdm_packet *packet)
{
    enum { PPP_HEADER_MAX = 4 };
    struct tdm_cursor cursor = {.at = packet->data + packet->l3,
                                .end = packet->data + packet->len,
                                .type = packet->ether_type};
    if (!tdm_wrapper_find_ip(&cursor) || (cursor.guessed && !tdm_wrapper_is_credible(&cursor)))
        return;
    uint16_t l3 = (uint16_t)(cursor.at - packet->data);
    if (packet->ether_type == TDM_ETHER_PPPOE && l3 - packet->l3 <= TDM_PPPOE_LEN + PPP_HEADER_MAX)
        packet->pppoe = packet->l3;
    packet->l3 = l3;
    parse_datagram(packet, cursor.type == TDM_ETHER_IPV4, false);
    packet->flags |= TDM_P_WRAPPED;
    if (!is_ordinary_pppoe(packet))
        packet->flags &= ~TDM_P_PLAIN;
}

void tdm_packet_parse(struct tdm_packet *packet, uint8_t *frame, uint32_t len)
{
    *packet = (struct tdm_packet){.data = frame, .len = len, .l3 = TDM_FRAME_MIN};
    if (len < TDM_FRAME_MIN) {
        packet->flags = TDM_P_MALFORMED;
        return;
    }
    packet->ether_type = tdm_get16(frame + 12);
    for (unsigned tags = 0; is_vlan(packet->ether_type); tags++) {
        if (tags == TDM_VLANS_MAX || packet->l3 + 4u > len) {
            packet->flags = TDM_P_MALFORMED;
            return;
        }
        packet->vlan[tags] = tdm_get16(frame + packet->l3) & 0xfff;
        packet->ether_type = tdm_get16(frame + packet->l3 + 2);
        packet->l3 += 4;
    }
    if (packet->ether_type == TDM_ETHER_IPV4 || packet->ether_type == TDM_ETHER_IPV6)
        parse_datagram(packet, packet->ether_type == TDM_ETHER_IPV4, false);
    else
        parse_wrapped(packet);
}

bool tdm_packet_is_pppoe_control(const struct tdm_packet *packet)
{
    /* RFC 1661: control protocols have numbers from 0x8000, and every first byte is even. */
    uint32_t protocol = packet->l3 + (uint32_t)TDM_PPPOE_LEN;
    return packet->ether_type == TDM_ETHER_PPPOE_DISCOVERY ||
           (packet->ether_type == TDM_ETHER_PPPOE && !(packet->flags & TDM_P_WRAPPED) &&
            protocol + 2 <= packet->len && (packet->data[protocol] & 0x81) == 0x80);
}

void tdm_packet_set_wrapper_len(const struct tdm_packet *packet, uint8_t *frame, uint32_t frame_len)
{
    if (packet->pppoe)
        tdm_put16(frame + packet->pppoe + 4, (uint16_t)(frame_len - packet->pppoe - TDM_PPPOE_LEN));
}

bool tdm_packet_is_icmp_error(const struct tdm_packet *packet)
{
    if (!tdm_packet_is_icmp(packet))
        return false;
    unsigned type = packet->dport;
    /* Redirects and source quench are left out: no flow needs them, so none should admit them. */
    return packet->family == 4 ? type == 3 || type == 11 || type == 12 : type >= 1 && type <= 4;
}

bool tdm_packet_parse_quote(const struct tdm_packet *error, struct tdm_packet *quote)
{
    *quote = (struct tdm_packet){
        .data = error->data + error->payload,
        .len = error->end - error->payload,
        .ether_type = error->ether_type,
    };
    memcpy(quote->vlan, error->vlan, sizeof quote->vlan);
    parse_datagram(quote, error->family == 4, true);
    return !(quote->flags & (TDM_P_MALFORMED | TDM_P_TAIL)) &&
           memcmp(tdm_packet_src(quote), tdm_packet_dst(error), tdm_packet_address_len(error)) == 0;
}
