/* The nat step as a router: which packets are its to handle, and their next hops. */
#include "chain/local.h"
#include "chain/recovery.h"
#include "steps/nat/nat.h"

TDM_REGISTER_DROP(drop_nat_no_binding, "nat_no_binding")
TDM_REGISTER_DROP(drop_gateway_not_addressed, "gateway_not_addressed")
TDM_REGISTER_DROP(drop_gateway_unknown_vlan, "gateway_unknown_vlan")
TDM_REGISTER_DROP(drop_gateway_between_vlans, "gateway_between_vlans")
TDM_REGISTER_DROP(drop_gateway_forged, "gateway_forged")

enum { QUOTE_MAX = 548, ICMP_REDIRECT = 5, ICMP_ROUTER_ADVERTISEMENT = 9, ICMP_TIME_EXCEEDED = 11 };

static bool is_group(uint32_t address)
{
    return address >= 0xe0000000 || address == 0;
}

/* Its address on an inside VLAN, or 0. */
static uint32_t gateway_on(const struct nat *nat, uint16_t vlan)
{
    const struct tdm_inside_link *link = tdm_links_inside(&nat->links, vlan);
    return link ? link->gateway : 0;
}

static struct tdm_station station(const struct nat *nat, enum tdm_side side,
                                  const struct tdm_packet *like)
{
    uint32_t gateway = side == TDM_INSIDE ? gateway_on(nat, like->vlan[0]) : 0;
    struct tdm_station result = {gateway ? gateway : nat->address, {0}, side, like};
    memcpy(result.mac, nat->mac, TDM_MAC_LEN);
    return result;
}

bool tdm_nat_claim(struct tdm_step *step, const struct tdm_buffer *buffer)
{
    const struct nat *nat = (const struct nat *)step;
    if (buffer->packet.ether_type != TDM_ETHER_ARP || !tdm_links_serve(&nat->links, buffer))
        return false;
    uint32_t gateway = buffer->side == TDM_INSIDE ? gateway_on(nat, buffer->packet.vlan[0]) : 0;
    return tdm_neighbours_hear(step->chain, buffer, nat->address, nat->mac) ||
           (gateway && tdm_neighbours_hear(step->chain, buffer, gateway, nat->mac));
}

static void announce_on(const struct nat *nat, enum tdm_side side, uint16_t vlan)
{
    struct tdm_tagging tagging;
    struct tdm_station own = station(nat, side, tdm_tagging(&tagging, vlan));
    tdm_station_announce(nat->step.chain, &own);
}

void tdm_nat_announce(struct tdm_step *step)
{
    const struct nat *nat = (const struct nat *)step;
    announce_on(nat, TDM_OUTSIDE, nat->links.outside_vlan);
    for (unsigned i = 0; i < nat->links.count; i++)
        announce_on(nat, TDM_INSIDE, nat->links.inside[i].vlan);
}

unsigned tdm_nat_expire(const struct context *at)
{
    const struct tdm_packet *packet = &at->buffer->packet;
    if (at->may_bind && !is_group(at->tuple.ends[TDM_SOURCE].address)) {
        uint8_t error[8 + QUOTE_MAX] = {ICMP_TIME_EXCEEDED};
        uint32_t quoted = RTE_MIN(packet->end - packet->l3, (uint32_t)QUOTE_MAX);
        memcpy(error + 8, packet->data + packet->l3, quoted);
        struct tdm_station from = station(at->nat, at->buffer->side, packet);
        tdm_station_send(at->nat->step.chain, &from, packet->data + TDM_MAC_LEN,
                         at->tuple.ends[TDM_SOURCE].address, IPPROTO_ICMP, error, 8 + quoted,
                         at->buffer);
    }
    return refuse(at, TDM_DROP_TTL_EXPIRED);
}

const uint8_t *tdm_nat_neighbour(const struct context *at, enum tdm_side side, uint16_t vlan,
                                 uint32_t address)
{
    struct tdm_chain *chain = at->nat->step.chain;
    if (chain->host.lossless)
        return at->buffer->packet.data;
    struct tdm_tagging tagging;
    struct tdm_station asker = station(
        at->nat, side, at->nat->links.retags ? tdm_tagging(&tagging, vlan) : &at->buffer->packet);
    return tdm_neighbours_find(chain, &asker, address);
}

const uint8_t *tdm_nat_next_hop(const struct context *at)
{
    const struct nat *nat = at->nat;
    return tdm_nat_neighbour(at, TDM_OUTSIDE, nat->links.outside_vlan,
                             nat->via ? nat->via : tdm_get32(tdm_packet_dst(&at->buffer->packet)));
}

bool tdm_nat_address_frame(const struct context *at, struct hop hop)
{
    struct tdm_packet *packet = &at->buffer->packet;
    memmove(packet->data, hop.mac, TDM_MAC_LEN);
    if (hop.from_us)
        memcpy(packet->data + TDM_MAC_LEN, at->nat->mac, TDM_MAC_LEN);
    if (hop.routed)
        tdm_rewrite_hop(packet);
    if (hop.routed || at->buffer->side == TDM_OUTSIDE)
        at->buffer->flags |= TDM_B_ADDRESSED;
    return !at->nat->links.retags || tdm_rewrite_vlan(at->buffer, hop.vlan);
}

unsigned tdm_nat_register(const struct context *at)
{
    enum tdm_drop reason = tdm_rewrite_register(at->nat->step.chain, at->buffer);
    if (reason != TDM_DROP_NONE)
        return refuse(at, reason);
    at->state->registered = true;
    tdm_recovery_note_flow(at->nat->step.chain, at->flow);
    return TDM_GO;
}

bool tdm_nat_is_between_vlans(const struct nat *nat, const struct tdm_packet *packet)
{
    return nat->links.retags && tdm_links_holding(&nat->links, tdm_get32(tdm_packet_dst(packet)));
}

/* Whether it would tell an inside host who its routers are. */
static bool is_routing_advice(const struct tdm_packet *packet)
{
    return tdm_packet_is_icmp(packet) &&
           (packet->dport == ICMP_REDIRECT || packet->dport == ICMP_ROUTER_ADVERTISEMENT);
}

/* Its tag has changed, so its answers need a second key. A balance step gives its own flows one. */
static unsigned register_retagged(struct context *at)
{
    struct tdm_buffer *buffer = at->buffer;
    at->flow = tdm_buffer_flow(buffer);
    if (!at->flow || (buffer->track.flags & (TDM_T_RELATED | TDM_T_STRAY)) ||
        (buffer->packet.flags & TDM_P_TAIL) || (buffer->flags & TDM_B_MADE) ||
        is_exempt(at->nat, tdm_get32(tdm_packet_src(&buffer->packet))))
        return TDM_GO;
    at->state = tdm_step_state(&at->nat->step, at->flow);
    return at->state->registered ? TDM_GO : tdm_nat_register(at);
}

unsigned tdm_nat_pass(struct context *at)
{
    const struct nat *nat = at->nat;
    const struct tdm_packet *packet = &at->buffer->packet;
    if (packet->ether_type != TDM_ETHER_IPV4 || at->buffer->local || !is_sent_to(nat, packet))
        return TDM_GO;
    uint32_t destination = tdm_get32(tdm_packet_dst(packet));
    bool outward = at->buffer->side == TDM_INSIDE;
    if (!outward && is_exempt(nat, destination))
        return TDM_GO;
    if (!outward && is_routing_advice(packet))
        return refuse(at, drop_gateway_forged);
    if (outward && tdm_nat_is_between_vlans(nat, packet))
        return refuse(at, drop_gateway_between_vlans);
    if (packet->data[packet->l3 + 8] <= 1) {
        at->may_bind = tdm_tuple_read(&at->tuple, packet) && !at->tuple.is_error;
        return tdm_nat_expire(at);
    }
    struct hop hop = {.vlan = nat->links.outside_vlan, .from_us = true, .routed = true};
    if (nat->links.retags && !outward) {
        const struct tdm_inside_link *link = tdm_links_holding(&nat->links, destination);
        if (!link)
            return refuse(at, drop_gateway_unknown_vlan);
        hop.vlan = link->vlan;
    }
    /* Under another tag, a later fragment would never find its head. */
    if (nat->links.retags && tdm_waiting_is_orphan(nat->step.chain, at->buffer))
        return await(at, TDM_DROP_FRAGMENT_ORPHAN);
    hop.mac =
        outward ? tdm_nat_next_hop(at) : tdm_nat_neighbour(at, TDM_INSIDE, hop.vlan, destination);
    if (!hop.mac)
        return await(at, TDM_DROP_NO_NEIGHBOUR);
    if (!tdm_nat_address_frame(at, hop))
        return refuse(at, TDM_DROP_TOO_LONG);
    return nat->links.retags ? register_retagged(at) : TDM_GO;
}

/* For a frame that is dropped only because the links are parted. Other inside ports still get it.
 */
static unsigned keep_off(const struct nat *nat, struct tdm_buffer *buffer, enum tdm_drop reason)
{
    return reason == TDM_DROP_NONE || tdm_local_keep_inside(nat->step.chain, buffer) ? TDM_GO
                                                                                     : reason;
}

/* Whether another step of the chain is the frame's receiver, or has chosen that. */
static bool is_another_steps(const struct nat *nat, const struct tdm_buffer *buffer)
{
    const struct tdm_packet *packet = &buffer->packet;
    uint32_t owner = tdm_neighbours_owner(packet->data);
    if (buffer->flags & TDM_B_ADDRESSED)
        return true;
    if (is_exempt(nat, tdm_get32(tdm_packet_dst(packet))))
        return buffer->side == TDM_OUTSIDE || owner == tdm_get32(tdm_packet_dst(packet));
    bool in_its_name =
        (buffer->flags & TDM_B_MADE) && is_exempt(nat, tdm_get32(tdm_packet_src(packet)));
    return in_its_name || is_among(owner, nat->routers, nat->router_count);
}

/* For a packet that a gateway has not been sent. TDM_KEEP if it is to be treated as any other. */
static unsigned classify_foreign(const struct nat *nat, struct tdm_buffer *buffer)
{
    const uint8_t *destination = tdm_packet_dst(&buffer->packet);
    bool hidden = buffer->side == TDM_OUTSIDE && is_inside(nat, destination);
    if (!is_another_steps(nat, buffer))
        return hidden ? drop_nat_no_binding : keep_off(nat, buffer, drop_gateway_not_addressed);
    if (!nat->links.retags)
        return TDM_KEEP;
    return hidden && tdm_links_holding(&nat->links, tdm_get32(destination)) ? drop_nat_no_binding
                                                                            : TDM_GO;
}

/* TDM_KEEP unless being a gateway settles what becomes of this packet. */
static unsigned classify_as_gateway(const struct nat *nat, struct tdm_buffer *buffer, bool for_step)
{
    const struct tdm_packet *packet = &buffer->packet;
    /* A capture's frames have the MAC addresses of another network. */
    if (!for_step && !is_sent_to(nat, packet) && !nat->step.chain->host.lossless)
        return classify_foreign(nat, buffer);
    if (!tdm_links_serve(&nat->links, buffer))
        return drop_gateway_unknown_vlan;
    /* Inside, it would be taken for a neighbour's, or for the gateway's own. */
    bool forged = buffer->side == TDM_OUTSIDE &&
                  tdm_links_holding(&nat->links, tdm_get32(tdm_packet_src(packet)));
    return forged ? drop_gateway_forged : TDM_KEEP;
}

unsigned tdm_nat_classify(struct nat *nat, struct tdm_buffer *buffer)
{
    const struct tdm_packet *packet = &buffer->packet;
    bool parted = nat->links.parted, inside = buffer->side == TDM_INSIDE;
    if (packet->ether_type != TDM_ETHER_IPV4)
        return parted ? keep_off(nat, buffer, tdm_links_screen(&nat->links, packet, nat->mac))
                      : TDM_GO;
    if (packet->flags & TDM_P_MALFORMED)
        return TDM_DROP_NAT_UNTRANSLATABLE;
    uint32_t destination = tdm_get32(tdm_packet_dst(packet));
    bool ours = destination == nat->address;
    /* Without a gateway address the two sides are one link, whose broadcasts both need. */
    if (!ours && (is_group(destination) || (packet->data[0] & 1)))
        return parted ? keep_off(nat, buffer, TDM_DROP_NAT_UNTRANSLATABLE) : TDM_GO;
    bool to_gateway = inside && destination == gateway_on(nat, packet->vlan[0]);
    unsigned outcome = parted ? classify_as_gateway(nat, buffer, ours || to_gateway) : TDM_KEEP;
    if (outcome != TDM_KEEP)
        return outcome;
    if (!inside && !ours)
        return is_inside(nat, tdm_packet_dst(packet)) ? drop_nat_no_binding : TDM_GO;
    if (inside && (ours || to_gateway) &&
        tdm_station_answer_ping(nat->step.chain, buffer, nat->mac))
        return TDM_DROP_CONSUMED;
    if (to_gateway)
        return drop_nat_no_binding;
    if (inside && !is_inside(nat, tdm_packet_src(packet)))
        return TDM_GO;
    if ((packet->flags & (TDM_P_BAD_SUM | TDM_P_L3_SUM_OK)) == TDM_P_BAD_SUM)
        return TDM_DROP_BAD_CHECKSUM;
    return TDM_KEEP;
}
