/* The balance step: spreads the flows to a virtual IPv4 address and port over back ends on the
 * chain's other side. They see each client's own address. */
#include "base/bytes.h"
#include "chain/placement.h"
#include "chain/recovery.h"
#include "chain/waiting.h"
#include "packet/reject.h"
#include "steps/balance/backends.h"

TDM_REGISTER_DROP(drop_balance_no_backend, "balance_no_backend")
TDM_REGISTER_DROP(drop_balance_backend_gone, "balance_backend_gone")

struct balance {
    struct tdm_step step;
    uint8_t proto;
    struct tdm_backends backends;
    struct tdm_waiting waiting;
};

struct flow_state {
    uint32_t address; /* of its back end, or 0 */
    uint16_t port;
    uint8_t hint;     /* where that was in the list */
    bool counted : 1; /* among the back end's active connections */
    bool registered : 1;
    uint8_t client_side : 1;
};
_Static_assert(sizeof(struct flow_state) <= 8, "a step has eight bytes of each flow");

/* NULL if an edit has removed it. */
static struct tdm_backend *backend_of(struct balance *balance, struct flow_state *state)
{
    struct tdm_backends *backends = &balance->backends;
    struct tdm_backend *backend = &backends->each[state->hint];
    if (backend->at.address == state->address && backend->at.port == state->port)
        return backend;
    backend = tdm_backends_find(backends, (struct tdm_endpoint){state->address, state->port});
    if (backend)
        state->hint = (uint8_t)(backend - backends->each);
    return backend;
}

static void uncount(struct balance *balance, struct flow_state *state)
{
    struct tdm_backend *backend = state->counted ? backend_of(balance, state) : NULL;
    if (backend && backend->active)
        backend->active--;
    state->counted = false;
}

/* Drops the packet and its flow, and tells the client at once. */
static unsigned reject_client(struct balance *balance, struct tdm_buffer *buffer,
                              enum tdm_drop reason, bool tell)
{
    struct tdm_chain *chain = balance->step.chain;
    uint8_t frame[TDM_REJECT_MAX];
    uint32_t len = tell ? tdm_reject_build(&buffer->packet, TDM_REJECT_SENDER, frame) : 0;
    if (len)
        tdm_chain_emit(chain, frame, len, buffer->side, buffer);
    if (tdm_buffer_flow(buffer))
        tdm_flow_table_remove(chain->tracker.flows, tdm_buffer_flow(buffer));
    return reason;
}

static bool assign(struct balance *balance, const struct tdm_buffer *buffer,
                   struct flow_state *state, struct tdm_endpoint client)
{
    for (unsigned i = 0; i < balance->backends.count; i++) {
        struct tdm_backend *each = &balance->backends.each[i];
        each->blocked = tdm_rewrite_is_blocked(balance->step.chain, each->at.address);
    }
    struct tdm_backend *backend = tdm_backends_pick(&balance->backends, client);
    if (!backend)
        return false;
    backend->active++;
    backend->connections++;
    *state = (struct flow_state){.address = backend->at.address,
                                 .port = backend->at.port,
                                 .hint = (uint8_t)(backend - balance->backends.each),
                                 .counted = true,
                                 .client_side = buffer->side & 1};
    return true;
}

static unsigned to_backend(struct balance *balance, struct tdm_buffer *buffer,
                           struct flow_state *state, bool may_assign, bool last_chance)
{
    struct tdm_chain *chain = balance->step.chain;
    struct tdm_packet *packet = &buffer->packet;
    const struct tdm_backend *backend = backend_of(balance, state);
    bool tcp = balance->proto == IPPROTO_TCP;
    /* A server that has stopped listening may still finish the connections that it has. Any other
     * flow starts afresh with its next packet. */
    bool sticks = tcp && !tdm_flow_is_opener(packet);
    if (!backend || (!backend->up && !sticks && may_assign))
        return may_assign ? reject_client(balance, buffer, drop_balance_backend_gone, sticks)
                          : drop_balance_backend_gone;
    if (tdm_rewrite_is_blocked(chain, state->address))
        return TDM_DROP_ADDRESS_BLOCKED;

    if (backend->only_side == buffer->side) /* whoever answered beyond would be an impostor */
        return TDM_DROP_NO_NEIGHBOUR;
    const struct tdm_backends *backends = &balance->backends;
    struct tdm_station asker = {backends->virtual.address,
                                {0},
                                !buffer->side,
                                backends->retags ? &backends->tagging.like : packet};
    memcpy(asker.mac, backends->mac, TDM_MAC_LEN);
    const uint8_t *mac =
        chain->host.lossless ? packet->data : tdm_neighbours_find(chain, &asker, state->address);
    if (!mac)
        return last_chance ? TDM_DROP_NO_NEIGHBOUR : TDM_KEEP;
    memmove(packet->data, mac, TDM_MAC_LEN);
    if (backends->parted && buffer->side == TDM_OUTSIDE) /* no outside MAC address gets inside */
        memcpy(packet->data + TDM_MAC_LEN, backends->gateway_mac, TDM_MAC_LEN);
    if (backends->retags && (packet->l3 > TDM_FRAME_MIN + TDM_TAG_LEN ||
                             !tdm_rewrite_vlan(buffer, asker.like->vlan[0])))
        return TDM_DROP_NAT_UNTRANSLATABLE;
    buffer->flags |= TDM_B_ADDRESSED;
    tdm_rewrite_end(buffer, TDM_DESTINATION, backend->at);
    if (may_assign && !state->registered) {
        enum tdm_drop reason = tdm_rewrite_register(chain, buffer);
        if (reason != TDM_DROP_NONE)
            return reject_client(balance, buffer, reason, false);
        state->registered = true;
        tdm_recovery_note_flow(chain, tdm_buffer_flow(buffer));
    }
    return TDM_GO;
}

/* For a packet whose flow has no back end. TDM_TAKEN means that it has been given one. */
static unsigned judge_new(struct balance *balance, struct tdm_buffer *buffer, bool last_chance)
{
    struct tdm_chain *chain = balance->step.chain;
    const struct tdm_packet *packet = &buffer->packet;
    struct tdm_endpoint virtual = balance->backends.virtual;
    bool to_us = tdm_get32(tdm_packet_dst(packet)) == virtual.address;
    if (!to_us || (buffer->flags & TDM_B_MADE))
        return TDM_GO;
    if (tdm_station_answer_ping(chain, buffer, balance->backends.mac))
        return TDM_DROP_CONSUMED;
    if (packet->proto != balance->proto)
        return TDM_GO;
    if (packet->flags & TDM_P_TAIL) /* its head may be on its way, or for another step */
        return last_chance || (tdm_buffer_flow(buffer) && tdm_buffer_flow(buffer)->alias_link)
                   ? TDM_GO
                   : TDM_KEEP;
    struct tdm_tuple tuple;
    if (!tdm_tuple_read(&tuple, packet) || packet->dport != virtual.port)
        return TDM_GO;
    if (!tdm_buffer_flow(buffer) && buffer->track.flow.flow)
        tdm_chain_retrack(chain, buffer);
    struct tdm_flow *flow = tdm_buffer_flow(buffer);
    if (!flow)
        return TDM_DROP_FLOW_TABLE_FULL;
    struct flow_state *state = tdm_step_state(&balance->step, flow);
    if (state->address || assign(balance, buffer, state, tuple.ends[TDM_SOURCE]))
        return TDM_TAKEN;
    return reject_client(balance, buffer, drop_balance_no_backend, true);
}

/* NULL unless the packet's flow has a back end. */
static struct flow_state *state_of(const struct tdm_step *step, const struct tdm_buffer *buffer)
{
    struct tdm_flow *flow = tdm_buffer_flow(buffer);
    struct flow_state *state = flow ? tdm_step_state(step, flow) : NULL;
    return state && state->address ? state : NULL;
}

static unsigned judge_ipv4(struct tdm_step *step, struct tdm_buffer *buffer, bool last_chance)
{
    struct balance *balance = (struct balance *)step;
    struct tdm_packet *packet = &buffer->packet;
    struct tdm_endpoint virtual = balance->backends.virtual;
    if (tdm_waiting_is_orphan(step->chain, buffer)) {
        bool ours = tdm_get32(tdm_packet_dst(packet)) == virtual.address ||
                    tdm_backends_has_address(&balance->backends, tdm_get32(tdm_packet_src(packet)));
        return ours && packet->proto == balance->proto && !last_chance ? TDM_KEEP : TDM_GO;
    }
    unsigned outcome = state_of(step, buffer) ? TDM_TAKEN : judge_new(balance, buffer, last_chance);
    if (outcome != TDM_TAKEN)
        return outcome;

    struct flow_state *state = state_of(step, buffer);
    struct tdm_tuple tuple = {0};
    bool tail = packet->flags & TDM_P_TAIL, from_client = buffer->side == state->client_side;
    if (buffer->track.flags & TDM_T_OVERLAP)
        return TDM_DROP_FRAGMENT_OVERLAP;
    if (!tail && !tdm_tuple_read(&tuple, packet))
        return TDM_DROP_NAT_UNTRANSLATABLE;
    /* A client that goes to the back end by its own address has met a balanced flow's alias. */
    if ((buffer->track.flags & TDM_T_STRAY) ||
        (from_client && tdm_get32(tdm_packet_dst(packet)) != virtual.address))
        return TDM_DROP_ADDRESS_CLASH;
    if (tdm_buffer_flow(buffer)->state == TDM_FLOW_CLOSED)
        uncount(balance, state);
    if (from_client)
        return to_backend(balance, buffer, state,
                          !tail && !tuple.is_error && !(buffer->flags & TDM_B_MADE), last_chance);
    if (tdm_rewrite_is_blocked(step->chain, virtual.address))
        return TDM_DROP_ADDRESS_BLOCKED;
    tdm_rewrite_end(buffer, TDM_SOURCE, virtual);
    memcpy(packet->data + TDM_MAC_LEN, balance->backends.mac, TDM_MAC_LEN);
    return TDM_GO;
}

/* Whether the packet is for the virtual address, and no step further on its way shares that. */
static bool is_unserved(const struct tdm_step *step, const struct tdm_buffer *buffer)
{
    uint32_t address = ((const struct balance *)step)->backends.virtual.address;
    if (tdm_get32(tdm_packet_dst(&buffer->packet)) != address)
        return false;
    for (unsigned i = 0; i < step->chain->step_count; i++) {
        const struct tdm_step *other = step->chain->steps[i];
        bool beyond = buffer->side == TDM_INSIDE ? i > step->index : i < step->index;
        if (beyond && other->kind == step->kind &&
            ((const struct balance *)other)->backends.virtual.address == address)
            return false;
    }
    return true;
}

static unsigned judge(struct tdm_step *step, struct tdm_buffer *buffer, bool last_chance)
{
    const struct tdm_packet *packet = &buffer->packet;
    if (packet->ether_type != TDM_ETHER_IPV4 || (packet->flags & TDM_P_MALFORMED))
        return TDM_GO;
    unsigned outcome = judge_ipv4(step, buffer, last_chance);
    if (outcome != TDM_GO || !((struct balance *)step)->backends.parted ||
        !is_unserved(step, buffer))
        return outcome;
    /* A gateway lets it by only for this step's sake. */
    tdm_chain_refuse(step->chain, buffer, drop_balance_no_backend);
    return TDM_TAKEN;
}

static unsigned process(struct tdm_step *step, struct tdm_buffer **buffers, unsigned count)
{
    struct balance *balance = (struct balance *)step;
    tdm_backends_follow(&balance->backends);
    return tdm_waiting_process(&balance->waiting, step, judge, buffers, count);
}

static bool done_with(struct tdm_step *step, struct tdm_flow *flow)
{
    struct balance *balance = (struct balance *)step;
    struct flow_state *state = tdm_step_state(step, flow);
    const struct tdm_backend *backend = state->registered ? backend_of(balance, state) : NULL;
    return !state->address || (backend && (backend->up || balance->proto == IPPROTO_TCP));
}

static bool claim(struct tdm_step *step, const struct tdm_buffer *buffer)
{
    return tdm_backends_hear(&((struct balance *)step)->backends, buffer);
}

/* The first shard has sent the checks. */
static unsigned place(const struct tdm_step *step, const struct tdm_packet *packet,
                      __rte_unused enum tdm_side side)
{
    return tdm_backends_may_answer(&((const struct balance *)step)->backends, packet)
               ? 0
               : TDM_NO_SHARD;
}

static bool stands_for(const struct tdm_step *step, __rte_unused uint8_t proto, uint32_t address,
                       __rte_unused uint16_t port, uint32_t *host)
{
    *host = 0;
    return address == ((const struct balance *)step)->backends.virtual.address;
}

static void flow_ended(struct tdm_step *step, struct tdm_flow *flow,
                       __rte_unused const struct tdm_flow_key *key)
{
    uncount((struct balance *)step, tdm_step_state(step, flow));
}

static bool poll_backends(struct tdm_step *step, uint64_t now_ns)
{
    struct balance *balance = (struct balance *)step;
    tdm_backends_poll(&balance->backends, now_ns);
    tdm_backends_follow(&balance->backends);
    tdm_waiting_retry(&balance->waiting, step, judge, false);
    return false;
}

static void finish(struct tdm_step *step)
{
    tdm_waiting_retry(&((struct balance *)step)->waiting, step, judge, true);
}

static enum tdm_step_load load(const struct tdm_step *step)
{
    return ((const struct balance *)step)->waiting.count ? TDM_STEP_BUSY : TDM_STEP_EMPTY;
}

static void report(const struct tdm_step *step, json_t *out)
{
    json_object_set_new(out, "backends",
                        tdm_backends_report(&((const struct balance *)step)->backends));
}

static bool init(struct tdm_step *step, const json_t *config, struct tdm_error *error)
{
    struct balance *balance = (struct balance *)step;
    balance->proto = (uint8_t)json_integer_value(json_object_get(config, "proto"));
    if ((balance->proto != IPPROTO_TCP && balance->proto != IPPROTO_UDP) ||
        !tdm_backends_init(&balance->backends, step->chain, config))
        return tdm_step_invalid(step, error);
    balance->backends.health = step->shared;
    return tdm_neighbours_init(step->chain, error) && tdm_placement_init(step->chain, error);
}

static void adopt(struct tdm_step *step)
{
    struct balance *balance = (struct balance *)step, *old = (struct balance *)step->previous;
    tdm_backends_adopt(&balance->backends, &old->backends);
    if (step->chain->shard_index == 0)
        tdm_backends_publish(&balance->backends);
    balance->waiting = old->waiting;
    old->waiting.count = 0;
}

static void announce(struct tdm_step *step)
{
    tdm_backends_announce(&((struct balance *)step)->backends);
}

static void cleanup(struct tdm_step *step)
{
    tdm_waiting_cleanup(&((struct balance *)step)->waiting);
}

static void save(const struct tdm_step *step, struct tdm_flow *flow, struct tdm_saved_flow *saved)
{
    const struct flow_state *state = tdm_step_state(step, flow);
    struct tdm_endpoint virtual = ((const struct balance *)step)->backends.virtual;
    if (state->address)
        saved->translations[saved->translation_count++] = (struct tdm_translation){
            .kind = TDM_SAVED_BALANCE,
            .own_address = virtual.address,
            .own_port = virtual.port,
            .host_address = state->address,
            .host_port = state->port,
            .flags = state->client_side == TDM_OUTSIDE ? TDM_SAVED_CLIENT_OUTSIDE : 0};
}

/* Also if its back end has been removed: then the client is reset, as after an edit. */
static bool translate(struct tdm_step *step, struct tdm_flow *flow,
                      const struct tdm_translation *was)
{
    struct balance *balance = (struct balance *)step;
    struct flow_state *state = tdm_step_state(step, flow);
    struct tdm_endpoint virtual = balance->backends.virtual;
    if (was->kind != TDM_SAVED_BALANCE || was->own_address != virtual.address ||
        was->own_port != virtual.port || !was->host_address || state->address ||
        tdm_flow_table_key(step->chain->tracker.flows, flow)->proto != balance->proto)
        return false;
    *state = (struct flow_state){.address = was->host_address,
                                 .port = was->host_port,
                                 .registered = flow->alias_link != 0,
                                 .client_side = was->flags & TDM_SAVED_CLIENT_OUTSIDE ? 1 : 0};
    struct tdm_backend *backend = backend_of(balance, state);
    if (backend && flow->state != TDM_FLOW_CLOSED) {
        backend->active++;
        state->counted = true;
    }
    return true;
}

static const struct tdm_saving saving = {.save = save, .translate = translate};

static const struct tdm_step_kind balance_kind = {
    .name = "balance",
    .size = sizeof(struct balance),
    .shared_size = sizeof(struct tdm_backends_health),
    .translates = true,
    .mbufs = TDM_WAITING_MAX,
    .init = init,
    .adopt = adopt,
    .cleanup = cleanup,
    .claim = claim,
    .place = place,
    .announce = announce,
    .stands_for = stands_for,
    .process = process,
    .rehearse = process,
    .done_with = done_with,
    .poll = poll_backends,
    .load = load,
    .report = report,
    .common_counts =
        (const char *const[]){"backends.port", "backends.weight", "backends.failures", NULL},
    .finish = finish,
    .release = finish,
    .flow_ended = flow_ended,
    .saving = &saving,
};
TDM_REGISTER_STEP(balance_kind)
