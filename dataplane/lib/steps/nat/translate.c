/* The nat step's packet path: finds each packet's binding, and rewrites it. */
#include "chain/recovery.h"
#include "chain/reset.h"
#include "steps/nat/nat.h"

TDM_REGISTER_DROP(drop_nat_no_binding, "nat_no_binding")
TDM_REGISTER_DROP(drop_nat_ports_exhausted, "nat_ports_exhausted")
TDM_REGISTER_DROP(drop_gateway_between_vlans, "gateway_between_vlans")

static bool is_rehearsal(const struct context *at)
{
    return at->nat->step.chain->real != NULL;
}

static void attach(const struct context *at, struct tdm_binding *binding)
{
    binding->flows += !is_rehearsal(at);
    *at->state = (struct flow_state){.port = binding->port,
                                     .generation = binding->generation,
                                     .refreshed = (uint8_t)(at->now - 1)};
}

static void refresh(const struct context *at, struct tdm_binding *binding)
{
    if ((at->state->refreshed == (uint8_t)at->now && !at->buffer->track.idle) || is_rehearsal(at))
        return;
    at->state->refreshed = (uint8_t)at->now;
    binding->expires = at->now + lifetime(binding->proto);
    tdm_bindings_note_peer(at->nat->bindings, binding, at->tuple.ends[TDM_DESTINATION].address,
                           binding->expires);
    /* A forward's server may move without a word to us. */
    if (binding->inside.address == tdm_get32(tdm_packet_src(&at->buffer->packet)))
        tdm_bindings_note_mac(at->nat->bindings, binding, at->buffer->packet.data + TDM_MAC_LEN,
                              !binding->forwarded);
}

static const uint8_t *inside_mac(const struct context *at, const struct tdm_binding *binding)
{
    return binding->has_mac
               ? binding->mac
               : tdm_nat_neighbour(at, TDM_INSIDE, binding->vlan, binding->inside.address);
}

/* Why nothing may be sent to a binding's host, or TDM_DROP_NONE. */
static enum tdm_drop barred(const struct nat *nat, const struct tdm_binding *binding)
{
    if (!binding || (nat->links.retags && !tdm_links_inside(&nat->links, binding->vlan)))
        return drop_nat_no_binding;
    return tdm_rewrite_is_blocked(nat->step.chain, binding->inside.address)
               ? TDM_DROP_ADDRESS_BLOCKED
               : TDM_DROP_NONE;
}

static unsigned conclude(const struct context *at, struct hop hop, uint64_t *counter)
{
    if (!tdm_nat_address_frame(at, hop))
        return refuse(at, TDM_DROP_TOO_LONG);
    unsigned outcome = at->may_bind && !at->state->registered ? tdm_nat_register(at) : TDM_GO;
    *counter += outcome == TDM_GO;
    return outcome;
}

/* Whether `filtering` lets this address send to a binding. */
static bool admits(const struct context *at, const struct tdm_binding *binding, uint32_t sender)
{
    return at->nat->open || tdm_bindings_knows_peer(at->nat->bindings, binding, sender, at->now);
}

static void translate_source(const struct context *at, const struct tdm_binding *binding)
{
    struct tdm_packet *packet = &at->buffer->packet;
    /* Hosts that number their datagrams alike must not have their fragments mixed. */
    if (packet->flags & (TDM_P_HEAD | TDM_P_TAIL)) {
        uint32_t mixed = (binding->inside.address + ((uint32_t)packet->vlan[0] << 16)) * 0x9e3779b1;
        tdm_rewrite_id(packet, (uint16_t)(packet->fragment_id + (mixed >> 16)));
    }
    tdm_rewrite_end(at->buffer, TDM_SOURCE, (struct tdm_endpoint){at->nat->address, binding->port});
}

/* A connection may be idle for longer than a binding remembers its peers. */
static bool has_turned_before(const struct context *at, const struct tdm_binding *target)
{
    return at->state && at->state->hairpin_port == target->port &&
           at->flow->state == TDM_FLOW_ESTABLISHED;
}

/* `copy` is room for another shard's binding. */
static const struct tdm_binding *hairpin_target(const struct context *at, struct tdm_binding *copy)
{
    const struct tdm_packet *packet = &at->buffer->packet;
    uint16_t port = at->tuple.ends[TDM_DESTINATION].port;
    if (at->state && (packet->flags & TDM_P_TAIL))
        port = at->state->hairpin_port;
    const struct tdm_binding *target =
        tdm_bindings_of_any_shard(at->nat->bindings, at->tuple.proto, port, at->now, copy);
    if (!target || at->tuple.proto == IPPROTO_ICMP)
        return NULL;
    /* A host on another VLAN has the rights of one outside, and keeps those that it has had. */
    bool near = target->forwarded || target->vlan == packet->vlan[0] ||
                (at->nat->links.retags &&
                 (admits(at, target, at->nat->address) || has_turned_before(at, target)));
    return near ? target : NULL;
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
    if (!tdm_nat_address_frame(at, (struct hop){mac, target->vlan, true, routed}))
        return refuse(at, TDM_DROP_TOO_LONG);
    at->buffer->flags |= TDM_B_ADDRESSED;
    at->nat->counted.hairpinned++;
    tdm_nat_turn_round(at, binding, target);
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
            tdm_bindings_is_taken(nat->bindings, IPPROTO_TCP, source.port, at->now));
}

static unsigned reset_connection(const struct context *at)
{
    tdm_step_reset_sender(&at->nat->step, at->buffer);
    at->flow->tcp.reset |= (uint8_t)(1u << !at->buffer->track.sender);
    tdm_flow_table_touch(at->nat->step.chain->tracker.flows, at->flow, TDM_FLOW_CLOSED, at->now);
    return drop_nat_no_binding;
}

/* NULL if no port is free. */
static struct tdm_binding *add_binding(const struct context *at, uint16_t vlan)
{
    struct nat *nat = at->nat;
    uint8_t proto = at->tuple.proto;
    struct tdm_endpoint source = at->tuple.ends[TDM_SOURCE];
    if (!is_rehearsal(at))
        return tdm_bindings_add(nat->bindings, proto, source, vlan, nat->range, at->now);
    uint16_t port =
        tdm_bindings_choose_port(nat->bindings, proto, source.port, nat->range, at->now);
    nat->foreseen =
        (struct tdm_binding){.inside = source, .port = port, .vlan = vlan, .proto = proto};
    return port ? &nat->foreseen : NULL;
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
        binding = add_binding(at, vlan);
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
    bool routed = is_sent_to(nat, packet);
    if (at->tuple.proto == IPPROTO_ICMP && !tail && at->tuple.ping_type == 0)
        return refuse(at, drop_nat_no_binding);
    struct tdm_binding copy;
    const struct tdm_binding *target =
        destination == nat->address ? hairpin_target(at, &copy) : NULL;
    enum tdm_drop reason = destination == nat->address ? barred(nat, target) : TDM_DROP_NONE;
    if (reason != TDM_DROP_NONE)
        return refuse(at, reason);
    if (tdm_rewrite_is_blocked(nat->step.chain, nat->address))
        return refuse(at, TDM_DROP_ADDRESS_BLOCKED);
    if (!(at->state && at->state->port) && tdm_nat_is_between_vlans(nat, packet))
        return refuse(at, drop_gateway_between_vlans);
    if (routed && packet->data[packet->l3 + 8] <= 1)
        return tdm_nat_expire(at);
    if (has_lost_binding(at))
        return reset_connection(at);
    if (nat->step.chain->directory && tdm_nat_send_home(at))
        return TDM_TAKEN;

    struct tdm_binding *binding = bind_sender(at, &reason);
    if (!binding)
        return refuse(at, reason);
    if (at->may_bind)
        refresh(at, binding);
    if (target)
        return hairpin(at, binding, target, routed);
    const uint8_t *mac = routed ? tdm_nat_next_hop(at) : packet->data;
    if (!mac)
        return await(at, TDM_DROP_NO_NEIGHBOUR);
    translate_source(at, binding);
    return conclude(at, (struct hop){mac, nat->links.outside_vlan, true, routed},
                    &nat->counted.outbound);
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
    bool near = nat->links.retags || binding->vlan == at->buffer->packet.vlan[0];
    return near && admits(at, binding, tuple->ends[TDM_SOURCE].address) ? binding : NULL;
}

static unsigned inbound(const struct context *at)
{
    struct nat *nat = at->nat;
    const struct tdm_packet *packet = &at->buffer->packet;
    bool tail = packet->flags & TDM_P_TAIL;
    if (at->tuple.proto == IPPROTO_ICMP && !tail && at->tuple.ping_type != 0)
        return refuse(at, drop_nat_no_binding);
    struct tdm_binding *binding = binding_of_flow(nat, at->state, at->tuple.proto, at->now);
    bool fresh = !binding && !tail;
    if (fresh)
        binding = admitting_binding(at);
    enum tdm_drop reason = barred(nat, binding);
    if (reason != TDM_DROP_NONE)
        return refuse(at, reason);
    if (fresh && at->may_bind)
        attach(at, binding);
    bool routed = nat->links.parted;
    if (routed && packet->data[packet->l3 + 8] <= 1)
        return tdm_nat_expire(at);
    const uint8_t *mac = inside_mac(at, binding);
    if (!mac)
        return await(at, TDM_DROP_NO_NEIGHBOUR);
    tdm_rewrite_end(at->buffer, TDM_DESTINATION, binding->inside);
    return conclude(at, (struct hop){mac, binding->vlan, routed, routed}, &nat->counted.inbound);
}

static unsigned judge(struct tdm_step *step, struct tdm_buffer *buffer, bool last_chance)
{
    struct context at = {.nat = (struct nat *)step,
                         .buffer = buffer,
                         .last_chance = last_chance,
                         .now = step->chain->tracker.now};
    const struct tdm_packet *packet = &buffer->packet;
    if (buffer->local)
        return TDM_GO;
    unsigned outcome = tdm_nat_classify(at.nat, buffer);
    if (outcome != TDM_KEEP)
        return outcome == TDM_GO ? tdm_nat_pass(&at) : refuse(&at, outcome);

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
