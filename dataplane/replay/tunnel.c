#include "tunnel.h"

#include "base/bytes.h"
#include "packet/checksum.h"
#include "shim.h"

static const struct {
    const char *name;
    bool (*pass)(struct tdm_cursor *cursor);
} udp_tunnels[TDM_UDP_TUNNELS] = {
    [TDM_VXLAN] = {"vxlan", tdm_shim_vxlan},
    [TDM_GENEVE] = {"geneve", tdm_shim_geneve},
    [TDM_TEREDO] = {"teredo", tdm_shim_teredo},
    [TDM_GTP] = {"gtp", tdm_shim_gtp},
};

static const struct tdm_tunnel_ports registered = {
    7,
    {{TDM_VXLAN, 4789},
     {TDM_VXLAN, 4790},
     {TDM_GENEVE, 6081},
     {TDM_TEREDO, 3544},
     {TDM_GTP, 2123},
     {TDM_GTP, 2152},
     {TDM_GTP, 3386}},
};

bool tdm_tunnel_ports_load(struct tdm_tunnel_ports *ports, const json_t *config,
                           struct tdm_error *error)
{
    ports->count = 0;
    for (enum tdm_udp_tunnel tunnel = 0; tunnel < TDM_UDP_TUNNELS; tunnel++) {
        const json_t *numbers = json_object_get(config, udp_tunnels[tunnel].name);
        for (size_t i = 0; i < json_array_size(numbers); i++) {
            const json_t *number = json_array_get(numbers, i);
            json_int_t port = json_is_integer(number) ? json_integer_value(number) : -1;
            if (port < 0 || port > UINT16_MAX || ports->count == TDM_TUNNEL_PORTS_MAX)
                return tdm_fail(error, "tunnels may have up to %d ports, each from 0 to 65535",
                                TDM_TUNNEL_PORTS_MAX);
            ports->list[ports->count++] = (struct tdm_tunnel_port){tunnel, (uint16_t)port};
        }
    }
    return true;
}

bool tdm_datagram_is_checkable(const struct tdm_packet *packet)
{
    bool routed = (packet->flags & TDM_P_ROUTED) && (packet->flags & TDM_P_TRANSPORT);
    return !routed && !(packet->flags & (TDM_P_HEAD | TDM_P_TAIL | TDM_P_TRUNCATED));
}

/* The parser takes only Ethernet frames. The frame's own Ethernet header makes room for one before
 * any datagram, so the two bytes there stand in as its type, and are put back. */
static void parse_datagram(struct tdm_packet *packet, const struct tdm_cursor *cursor)
{
    uint8_t *type = cursor->at - 2, *start = cursor->at - TDM_FRAME_MIN;
    uint16_t covered = tdm_get16(type);
    tdm_put16(type, cursor->type);
    tdm_packet_parse(packet, start, (uint32_t)(cursor->end - start));
    tdm_put16(type, covered);
}

static bool is_believable(const struct tdm_packet *packet)
{
    enum { FRAME_CHECK = 4, PADDED_FRAME = 64 };
    const uint8_t *header = packet->data + packet->l3;
    if (packet->family == 4 && tdm_checksum_is_right(header, packet->l4 - packet->l3))
        return true;
    uint32_t spare = packet->len - packet->end;
    return !(packet->flags & (TDM_P_MALFORMED | TDM_P_TRUNCATED)) &&
           (spare == 0 || spare == FRAME_CHECK || packet->len <= PADDED_FRAME);
}

static bool find_behind_links(struct tdm_packet *found, struct tdm_cursor cursor)
{
    if (!tdm_wrapper_find_ip(&cursor))
        return false;
    parse_datagram(found, &cursor);
    return (found->flags & TDM_P_IP) && (!cursor.guessed || is_believable(found));
}

static bool find_in_udp(struct tdm_packet *found, const struct tdm_packet *udp,
                        const struct tdm_tunnel_ports *ports)
{
    uint8_t *header = udp->data + udp->l4;
    for (unsigned i = 0; i < ports->count; i++) {
        struct tdm_tunnel_port each = ports->list[i];
        bool replies = each.tunnel != TDM_VXLAN; /* whose source port is only a hash */
        if (each.port && each.port != udp->dport && !(replies && each.port == udp->sport))
            continue;
        struct tdm_cursor cursor = {
            .at = udp->data + udp->payload, .end = header + tdm_get16(header + 4), .guessed = true};
        if (udp_tunnels[each.tunnel].pass(&cursor) && find_behind_links(found, cursor))
            return true;
    }
    return false;
}

static bool find_inside(struct tdm_packet *found, struct tdm_nested *carrier,
                        const struct tdm_tunnel_ports *ports)
{
    enum { GRE_CHECKSUM = 0x8000, GRE_VERSION = 7 };
    const struct tdm_packet *packet = &carrier->packet;
    if ((packet->flags & TDM_P_MALFORMED) || !tdm_datagram_is_checkable(packet))
        return false;
    if (packet->proto == IPPROTO_UDP)
        return find_in_udp(found, packet, &registered) || find_in_udp(found, packet, ports);

    struct tdm_cursor cursor = {.at = packet->data + packet->l4, .end = packet->data + packet->end};
    uint8_t proto = packet->proto;
    if (proto == IPPROTO_AH && cursor.end - cursor.at >= 8) { /* the parser passes it in IPv6 */
        int len = 8 + cursor.at[1] * 4;
        if (len > cursor.end - cursor.at)
            return false;
        proto = cursor.at[0];
        cursor.at += len;
    }
    switch (proto) {
    case IPPROTO_IPIP:
        cursor.type = TDM_ETHER_IPV4;
        break;
    case IPPROTO_IPV6:
        cursor.type = TDM_ETHER_IPV6;
        break;
    case IPPROTO_MPLS:
        cursor.type = TDM_TYPE_MPLS;
        break;
    case IPPROTO_GRE:
        if (cursor.end - cursor.at >= 8 &&
            (tdm_get16(cursor.at) & (GRE_CHECKSUM | GRE_VERSION)) == GRE_CHECKSUM)
            carrier->summed_gre = cursor.at;
        if (!tdm_shim_gre(&cursor))
            return false;
        break;
    default:
        return false;
    }
    return find_behind_links(found, cursor);
}

void tdm_tunnel_find(struct tdm_nest *nest, const struct tdm_packet *frame,
                     const struct tdm_tunnel_ports *ports)
{
    struct tdm_packet next = *frame;
    struct tdm_cursor whole = {
        .at = frame->data, .end = frame->data + frame->len, .type = TDM_TYPE_ETHERNET};
    bool more = (frame->flags & TDM_P_IP) || find_behind_links(&next, whole);
    for (nest->count = 0; more && nest->count < TDM_NESTING_MAX; nest->count++) {
        struct tdm_nested *carrier = &nest->datagrams[nest->count];
        *carrier = (struct tdm_nested){.packet = next};
        more = find_inside(&next, carrier, ports);
    }
    nest->too_deep = more;
}
