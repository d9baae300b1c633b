/* The nat step's packet path: finds each packet's binding and next hop, and rewrites it. */
#include "chain/recovery.h"
#include "chain/reset.h"
#include "steps/nat/nat.h"

TDM_REGISTER_DROP(drop_nat_no_binding, "nat_no_binding")
TDM_REGISTER_DROP(drop_nat_ports_exhausted, "nat_ports_exhausted")

enum { QUOTE_MAX = 548 };

/* What is known of one packet while it is translated. */
struct context {
    struct nat *nat;
    struct tdm_buffer *buffer;
    struct tdm_flow *flow;
    struct flow_state *state; /* NULL without a flow */
    struct tdm_tuple tuple;   /* of a later fragment, only the addresses and the protocol */
    bool may_bind; /* it may make and refresh a binding: no error, tail or reset of ours */
    bool last_chance;
    uint32_t now;
};

static bool is_group(uint32_t address)
{
    return address >= 0xe0000000 || address == 0;
}

static struct tdm_station station(const struct nat *nat, enum tdm_side side,
                                  const struct tdm_packet *like)
{
    bool gateway = side == TDM_INSIDE && nat->gateway;
    struct tdm_station result = {gateway ? nat->gateway : nat->address, {0}, side, like};
    memcpy(result.mac, nat->mac, TDM_MAC_LEN);
    return result;
}

static unsigned refuse(const struct context *at, enum tdm_drop reason)
{
    tdm_chain_refuse(at->nat->step.chain, at->buffer, reason);
    return TDM_TAKEN;
}

static void attach(const struct context *at, struct tdm_binding *binding)
{
    binding->flows++;
    *at->state = (struct flow_state){.port = binding->port,
                                     .generation = binding->generation,
                                     .refreshed = (uint8_t)(at->now - 1)};
}

static void refresh(const struct context *at, struct tdm_binding *binding)
{
    if (at->state->refreshed == (uint8_t)at->now && !at->buffer->track.idle)
        return;
    at->state->refreshed = (uint8_t)at->now;
    binding->expires = at->now + lifetime(binding->proto);
    tdm_bindings_note_peer(at->nat->bindings, binding, at->tuple.ends[TDM_DESTINATION].address,
                           binding->expires);
    if (binding->inside.address == tdm_get32(tdm_packet_src(&at->buffer->packet))) {
        memcpy(binding->mac, at->buffer->packet.data + TDM_MAC_LEN, TDM_MAC_LEN);
        binding->has_mac = !binding->forwarded; /* a server may move without a word to us */
    }
}

/* Tells the sender, unless RFC 1812 forbids that. */
static unsigned expire(const struct context *at)
{
    const struct tdm_packet *packet = &at->buffer->packet;
    if (at->may_bind && !is_group(at->tuple.ends[TDM_SOURCE].address)) {
        uint8_t error[8 + QUOTE_MAX] = {11};
        uint32_t quoted = RTE_MIN(packet->end - packet->l3, (uint32_t)QUOTE_MAX);
        memcpy(error + 8, packet->data + packet->l3, quoted);
        struct tdm_station from = station(at->nat, at->buffer->side, packet);
        tdm_station_send(at->nat->step.chain, &from, packet->data + TDM_MAC_LEN,
                         at->tuple.ends[TDM_SOURCE].address, IPPROTO_ICMP, error, 8 + quoted,
                         at->buffer);
    }
    return refuse(at, TDM_DROP_TTL_EXPIRED);
}

/* A neighbour's MAC address. In a replay, whatever the frame has will do. */
static const uint8_t *neighbour(const struct context *at, enum tdm_side side, uint32_t address)
{
    struct tdm_chain *chain = at->nat->step.chain;
    struct tdm_station asker = station(at->nat, side, &at->buffer->packet);
    return chain->host.lossless ? at->buffer->packet.data
                                : tdm_neighbours_find(chain, &asker, address);
}

static const uint8_t *inside_mac(const struct context *at, const struct tdm_binding *binding)
{
    return binding->has_mac ? binding->mac : neighbour(at, TDM_INSIDE, binding->inside.address);
}

static unsigned await(const struct context *at, enum tdm_drop reason)
{
    return at->last_chance ? reason : TDM_KEEP;
}

static void address_frame(const struct context *at, const uint8_t *to, bool from_us, bool routed)
{
    struct tdm_packet *packet = &at->buffer->packet;
    memmove(packet->data, to, TDM_MAC_LEN);
    if (from_us)
        memcpy(packet->data + TDM_MAC_LEN, at->nat->mac, TDM_MAC_LEN);
    if (routed)
        tdm_rewrite_hop(packet);
}

/* Has answers find the flow, once for each flow. */
static unsigned conclude(const struct context *at, uint64_t *counter)
{
    if (at->may_bind && !at->state->registered) {
        enum tdm_drop reason = tdm_rewrite_register(at->nat->step.chain, at->buffer);
        if (reason != TDM_DROP_NONE)
            return refuse(at, reason);
        at->state->registered = true;
        tdm_recovery_note_flow(at->nat->step.chain, at->flow);
    }
    ++*counter;
    return TDM_GO;
}

static void translate_source(const struct context *at, const struct tdm_binding *binding)
{
    struct tdm_packet *packet = &at->buffer->packet;
    /* Hosts that number their datagrams alike must not have their fragments mixed. */
    if (packet->flags & (TDM_P_HEAD | TDM_P_TAIL)) {
        uint32_t mixed = binding->inside.address * 0x9e3779b1;
        tdm_rewrite_id(packet, (uint16_t)(packet->fragment_id + (mixed >> 16)));
    }
    tdm_rewrite_end(at->buffer, TDM_SOURCE, (struct tdm_endpoint){at->nat->address, binding->port});
}

static struct tdm_binding *hairpin_target(const struct context *at)
{
    const struct tdm_packet *packet = &at->buffer->packet;
    uint16_t port = at->tuple.ends[TDM_DESTINATION].port;
    if (at->state && (packet->flags & TDM_P_TAIL))
        port = at->state->hairpin_port;
    struct tdm_binding *target =
        tdm_bindings_by_port(at->nat->bindings, at->tuple.proto, port, at->now);
    bool near = target && (target->forwarded || target->vlan == packet->vlan[0]);
    return near && at->tuple.proto != IPPROTO_ICMP ? target : NULL;
}

static unsigned hairpin(const struct context *at, const struct tdm_binding *binding,
                        const struct tdm_binding *target, bool routed)
{
    if (at->may_bind && at->state->hairpin_port != target->port) {
        at->state->hairpin_port = target->port;
        tdm_recovery_note_flow(at->nat->step.chain, at->flow);
    }
    const uint8_t *mac = inside_mac(at, target);
    if (!mac)
        return await(at, TDM_DROP_NO_NEIGHBOUR);
    translate_source(at, binding);
    tdm_rewrite_end(at->buffer, TDM_DESTINATION, target->inside);
    address_frame(at, mac, true, routed);
    at->nat->counted.hairpinned++;
    tdm_chain_turn_round(at->nat->step.chain, at->buffer);
    return TDM_TAKEN;
}

/* Whether the packet is from the middle of a connection that its receiver knows by another address
 * or port than it would get now. That is sure if the connection has had answers without a binding.
 * Of one that is new to us, the best guess is that it had its own port. */
static bool has_lost_binding(const struct context *at)
{
    const struct nat *nat = at->nat;
    const struct tdm_packet *packet = &at->buffer->packet;
    struct tdm_endpoint source = at->tuple.ends[TDM_SOURCE];
    if (!at->may_bind || !tdm_packet_is_tcp(packet) || tdm_flow_is_opener(packet) ||
        nat->step.chain->host.lossless || binding_of_flow(nat, at->state, IPPROTO_TCP, at->now))
        return false;
    if (at->flow->heard == 3 && at->tuple.ends[TDM_DESTINATION].address != nat->address)
        return true;
    return !tdm_bindings_by_inside(nat->bindings, IPPROTO_TCP, source, packet->vlan[0], at->now) &&
           (source.port < nat->range[0] || source.port > nat->range[1] ||
            tdm_bindings_by_port(nat->bindings, IPPROTO_TCP, source.port, at->now));
}

static unsigned reset_connection(const struct context *at)
{
    tdm_step_reset_sender(&at->nat->step, at->buffer);
    at->flow->tcp.reset |= (uint8_t)(1u << !at->buffer->track.sender);
    tdm_flow_table_touch(at->nat->step.chain->tracker.flows, at->flow, TDM_FLOW_CLOSED, at->now);
    return drop_nat_no_binding;
}

/* Finds or makes the sender's binding, or else says why there is none. */
static struct tdm_binding *bind_sender(const struct context *at, enum tdm_drop *reason)
{
    struct nat *nat = at->nat;
    const struct tdm_tuple *tuple = &at->tuple;
    uint16_t vlan = at->buffer->packet.vlan[0];
    struct tdm_binding *binding = binding_of_flow(nat, at->state, tuple->proto, at->now);
    if (binding)
        return binding;
    *reason = drop_nat_no_binding;
    if (at->buffer->packet.flags & TDM_P_TAIL)
        return NULL;
    binding =
        tdm_bindings_by_inside(nat->bindings, tuple->proto, tuple->ends[TDM_SOURCE], vlan, at->now);
    if (!binding && at->may_bind) {
        binding = tdm_bindings_add(nat->bindings, tuple->proto, tuple->ends[TDM_SOURCE], vlan,
                                   nat->range, at->now);
        *reason = drop_nat_ports_exhausted;
        ++*(binding ? &nat->counted.bound : &nat->counted.exhausted);
    }
    if (binding && at->may_bind)
        attach(at, binding);
    return binding;
}

static unsigned outbound(const struct context *at)
{
    struct nat *nat = at->nat;
    const struct tdm_packet *packet = &at->buffer->packet;
    uint32_t destination = tdm_get32(tdm_packet_dst(packet));
    bool tail = packet->flags & TDM_P_TAIL;
    bool routed = memcmp(packet->data, nat->mac, TDM_MAC_LEN) == 0;
    if (at->tuple.proto == IPPROTO_ICMP && !tail && at->tuple.ping_type == 0)
        return refuse(at, drop_nat_no_binding);
    const struct tdm_binding *target = destination == nat->address ? hairpin_target(at) : NULL;
    if (destination == nat->gateway || (destination == nat->address && !target))
        return refuse(at, drop_nat_no_binding);
    if (routed && packet->data[packet->l3 + 8] <= 1)
        return expire(at);
    if (has_lost_binding(at))
        return reset_connection(at);

    enum tdm_drop reason;
    struct tdm_binding *binding = bind_sender(at, &reason);
    if (!binding)
        return refuse(at, reason);
    if (at->may_bind)
        refresh(at, binding);
    if (target)
        return hairpin(at, binding, target, routed);
    const uint8_t *mac =
        routed ? neighbour(at, TDM_OUTSIDE, nat->via ? nat->via : destination) : packet->data;
    if (!mac)
        return await(at, TDM_DROP_NO_NEIGHBOUR);
    translate_source(at, binding);
    address_frame(at, mac, true, routed);
    return conclude(at, &nat->counted.outbound);
}

/* The binding through which a packet may start a flow from outside, or NULL. */
static struct tdm_binding *admitting_binding(const struct context *at)
{
    struct nat *nat = at->nat;
    const struct tdm_tuple *tuple = &at->tuple;
    struct tdm_binding *binding = tdm_bindings_by_port(nat->bindings, tuple->proto,
                                                       tuple->ends[TDM_DESTINATION].port, at->now);
    if (!binding || binding->forwarded)
        return binding;
    bool known = nat->open || tdm_bindings_knows_peer(nat->bindings, binding,
                                                      tuple->ends[TDM_SOURCE].address, at->now);
    return known && binding->vlan == at->buffer->packet.vlan[0] ? binding : NULL;
}

static unsigned inbound(const struct context *at)
{
    struct nat *nat = at->nat;
    const struct tdm_packet *packet = &at->buffer->packet;
    bool tail = packet->flags & TDM_P_TAIL;
    if (at->tuple.proto == IPPROTO_ICMP && !tail && at->tuple.ping_type != 0)
        return refuse(at, drop_nat_no_binding);
    struct tdm_binding *binding = binding_of_flow(nat, at->state, at->tuple.proto, at->now);
    if (!binding && !tail && (binding = admitting_binding(at)) && at->may_bind)
        attach(at, binding);
    if (!binding)
        return refuse(at, drop_nat_no_binding);
    if (nat->gateway && packet->data[packet->l3 + 8] <= 1)
        return expire(at);
    const uint8_t *mac = inside_mac(at, binding);
    if (!mac)
        return await(at, TDM_DROP_NO_NEIGHBOUR);
    tdm_rewrite_end(at->buffer, TDM_DESTINATION, binding->inside);
    address_frame(at, mac, nat->gateway, nat->gateway);
    return conclude(at, &nat->counted.inbound);
}

/* A packet that keeps its addresses needs a next hop only if it was sent to us as a router. */
static unsigned pass(struct context *at)
{
    const struct nat *nat = at->nat;
    const struct tdm_packet *packet = &at->buffer->packet;
    if (packet->family != 4 || memcmp(packet->data, nat->mac, TDM_MAC_LEN) != 0)
        return TDM_GO;
    if (packet->data[packet->l3 + 8] <= 1) {
        at->may_bind = tdm_tuple_read(&at->tuple, packet) && !at->tuple.is_error;
        return expire(at);
    }
    bool outward = at->buffer->side == TDM_INSIDE;
    const uint8_t *mac =
        neighbour(at, outward ? TDM_OUTSIDE : TDM_INSIDE,
                  outward && nat->via ? nat->via : tdm_get32(tdm_packet_dst(packet)));
    if (!mac)
        return await(at, TDM_DROP_NO_NEIGHBOUR);
    address_frame(at, mac, true, true);
    return TDM_GO;
}

/* What becomes of a packet that is not to be translated, or TDM_KEEP if it is to be. */
static unsigned classify(struct nat *nat, const struct tdm_buffer *buffer)
{
    const struct tdm_packet *packet = &buffer->packet;
    if (packet->ether_type != TDM_ETHER_IPV4)
        return TDM_GO;
    if (packet->flags & TDM_P_MALFORMED)
        return TDM_DROP_NAT_UNTRANSLATABLE;
    uint32_t destination = tdm_get32(tdm_packet_dst(packet));
    bool ours = destination == nat->address;
    /* Without a gateway address the two sides are one link, whose broadcasts both need. */
    if (!ours && (is_group(destination) || (packet->data[0] & 1)))
        return nat->gateway ? TDM_DROP_NAT_UNTRANSLATABLE : TDM_GO;
    if (buffer->side == TDM_OUTSIDE && !ours)
        return is_inside(nat, tdm_packet_dst(packet)) ? drop_nat_no_binding : TDM_GO;
    if (buffer->side == TDM_INSIDE && (ours || destination == nat->gateway) &&
        tdm_station_answer_ping(nat->step.chain, buffer, nat->mac))
        return TDM_DROP_CONSUMED;
    if (buffer->side == TDM_INSIDE && !is_inside(nat, tdm_packet_src(packet)))
        return TDM_GO;
    if ((packet->flags & (TDM_P_BAD_SUM | TDM_P_L3_SUM_OK)) == TDM_P_BAD_SUM)
        return TDM_DROP_BAD_CHECKSUM;
    return TDM_KEEP;
}

static unsigned judge(struct tdm_step *step, struct tdm_buffer *buffer, bool last_chance)
{
    struct context at = {.nat = (struct nat *)step,
                         .buffer = buffer,
                         .last_chance = last_chance,
                         .now = step->chain->tracker.now};
    const struct tdm_packet *packet = &buffer->packet;
    unsigned outcome = classify(at.nat, buffer);
    if (outcome != TDM_KEEP)
        return outcome == TDM_GO ? pass(&at) : refuse(&at, outcome);

    bool tail = packet->flags & TDM_P_TAIL;
    if (tail && tdm_waiting_is_orphan(step->chain, buffer))
        return await(&at, TDM_DROP_FRAGMENT_ORPHAN);
    if (buffer->track.flags & TDM_T_OVERLAP)
        return TDM_DROP_FRAGMENT_OVERLAP;
    at.tuple.proto = packet->proto;
    if ((!tail && !tdm_tuple_read(&at.tuple, packet)) || (buffer->track.flags & TDM_T_STRAY))
        return refuse(&at, TDM_DROP_NAT_UNTRANSLATABLE);
    at.may_bind = !tail && !at.tuple.is_error && !(buffer->flags & TDM_B_MADE);
    if (at.may_bind && !tdm_buffer_flow(buffer) && buffer->track.flow.flow)
        tdm_chain_retrack(step->chain, buffer); /* its flow ended while it was on its way here */
    at.flow = tdm_buffer_flow(buffer);
    at.state = at.flow ? tdm_step_state(step, at.flow) : NULL;
    if (!at.state && (tail || at.may_bind))
        return tail ? drop_nat_no_binding : TDM_DROP_FLOW_TABLE_FULL;
    if (tail && !at.state->port)
        return await(&at, TDM_DROP_FRAGMENT_ORPHAN); /* its head is at another step */
    return buffer->side == TDM_INSIDE ? outbound(&at) : inbound(&at);
}

unsigned tdm_nat_process(struct tdm_step *step, struct tdm_buffer **buffers, unsigned count)
{
    return tdm_waiting_process(&((struct nat *)step)->waiting, step, judge, buffers, count);
}

void tdm_nat_retry(struct nat *nat, bool last_chance)
{
    tdm_waiting_retry(&nat->waiting, &nat->step, judge, last_chance);
}
