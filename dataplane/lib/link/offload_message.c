#include "link/offload_message.h"

#include "base/bytes.h"

enum { ORDER_HEAD = 8, TAG_LEN = 4, VLAN_ID = 0xfff };

_Static_assert(ORDER_HEAD + 2 * sizeof(struct tdm_route_headers) == TDM_ORDER_LEN,
               "the headers are copied as they are");

bool tdm_route_headers_read(struct tdm_route_headers *headers, const struct tdm_packet *packet)
{
    const uint8_t *frame = packet->data;
    bool tagged = packet->l3 == TDM_FRAME_MIN + TAG_LEN && tdm_get16(frame + 12) == TDM_ETHER_VLAN;
    if (!(packet->flags & TDM_P_PLAIN) || (packet->l3 != TDM_FRAME_MIN && !tagged))
        return false;
    *headers = (struct tdm_route_headers){.family = packet->family,
                                          .proto = packet->proto,
                                          .ttl = frame[packet->l3 + (packet->family == 4 ? 8 : 7)]};
    memcpy(headers->macs, frame, sizeof headers->macs);
    if (tagged)
        tdm_put16(headers->tag, TDM_TAGGED | (tdm_get16(frame + 14) & VLAN_ID));
    memcpy(headers->addresses[0], tdm_packet_src(packet), tdm_packet_address_len(packet));
    memcpy(headers->addresses[1], tdm_packet_dst(packet), tdm_packet_address_len(packet));
    memcpy(headers->ports, frame + packet->l4, sizeof headers->ports);
    return true;
}

void tdm_order_write(uint8_t out[TDM_ORDER_LEN], const struct tdm_order *order)
{
    tdm_put16(out, order->route);
    out[2] = order->action;
    out[3] = order->urgent;
    tdm_put32(out + 4, order->serial);
    memcpy(out + ORDER_HEAD, &order->arriving, sizeof order->arriving);
    memcpy(out + ORDER_HEAD + sizeof order->arriving, &order->leaving, sizeof order->leaving);
}

static bool are_valid(const struct tdm_route_headers *headers)
{
    static const uint8_t nothing[12];
    uint16_t tag = tdm_get16(headers->tag);
    bool short_addresses = memcmp(headers->addresses[0] + 4, nothing, sizeof nothing) == 0 &&
                           memcmp(headers->addresses[1] + 4, nothing, sizeof nothing) == 0;
    return (tag == 0 || (tag & ~VLAN_ID) == TDM_TAGGED) && !headers->zero &&
           (headers->proto == IPPROTO_TCP || headers->proto == IPPROTO_UDP) &&
           (headers->family == 6 || (headers->family == 4 && short_addresses));
}

static bool can_become(const struct tdm_route_headers *from, const struct tdm_route_headers *to)
{
    if (from->family != to->family || from->proto != to->proto || !from->ttl != !to->ttl)
        return false;
    return from->family == 4 ||
           (!from->ttl && memcmp(from->addresses, to->addresses, sizeof to->addresses) == 0 &&
            memcmp(from->ports, to->ports, sizeof to->ports) == 0);
}

bool tdm_order_read(struct tdm_order *order, const uint8_t in[TDM_ORDER_LEN])
{
    order->route = tdm_get16(in);
    order->action = in[2];
    order->urgent = in[3] != 0;
    order->serial = tdm_get32(in + 4);
    memcpy(&order->arriving, in + ORDER_HEAD, sizeof order->arriving);
    memcpy(&order->leaving, in + ORDER_HEAD + sizeof order->arriving, sizeof order->leaving);
    if (order->route >= TDM_ROUTES_MAX)
        return false;
    if (order->action != TDM_ORDER_ADD)
        return order->action == TDM_ORDER_REMOVE || order->action == TDM_ORDER_REMOVE_ALL;
    return are_valid(&order->arriving) && are_valid(&order->leaving) &&
           can_become(&order->arriving, &order->leaving);
}

void tdm_tally_write(uint8_t out[TDM_TALLY_LEN], const struct tdm_tally *tally)
{
    tdm_put16(out, tally->route);
    out[2] = tally->state;
    out[3] = tally->path;
    tdm_put32(out + 4, tally->serial);
    tdm_put64(out + 8, tally->traffic.packets);
    tdm_put64(out + 16, tally->traffic.bytes);
}

bool tdm_tally_read(struct tdm_tally *tally, const uint8_t in[TDM_TALLY_LEN])
{
    *tally = (struct tdm_tally){.route = tdm_get16(in),
                                .state = in[2],
                                .path = in[3],
                                .serial = tdm_get32(in + 4),
                                .traffic = {tdm_get64(in + 8), tdm_get64(in + 16)}};
    return tally->route < TDM_ROUTES_MAX && tally->state >= TDM_TALLY_RUNNING &&
           tally->state <= TDM_TALLY_REFUSED &&
           (tally->path == TDM_PATH_SWITCH || tally->path == TDM_PATH_KERNEL);
}
