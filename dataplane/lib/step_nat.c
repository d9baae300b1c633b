/* The nat step: IPv4 source NAT and port forwarding, after RFC 4787, 5382 and 5508. */
#include "nat.h"
#include "tandem/control.h"
#include "tandem/reset.h"

enum { QUOTE_MAX = 548 };

/* One job's way through. */
struct crossing {
    struct nat *nat;
    struct tdm_job *job;
    struct tdm_flow *flow;
    struct flow_state *state; /* NULL without a flow */
    struct tdm_tuple tuple;   /* of a later fragment, only the addresses and the protocol */
    bool leads; /* it may make and refresh a binding: no error, tail or reset of ours */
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

static unsigned refuse(const struct crossing *at, enum tdm_drop reason)
{
    tdm_chain_refuse(at->nat->step.chain, at->job, reason);
    return TDM_TAKEN;
}

static void attach(const struct crossing *at, struct tdm_binding *binding)
{
    binding->flows++;
    *at->state = (struct flow_state){.port = binding->port,
                                     .generation = binding->generation,
                                     .refreshed = (uint8_t)(at->now - 1)};
}

static void refresh(const struct crossing *at, struct tdm_binding *binding)
{
    if (at->state->refreshed == (uint8_t)at->now && !at->job->track.idle)
        return;
    at->state->refreshed = (uint8_t)at->now;
    binding->expires = at->now + lifetime(binding->proto);
    tdm_bindings_note_peer(at->nat->bindings, binding, at->tuple.ends[TDM_DESTINATION].address,
                           binding->expires);
    if (binding->inside.address == tdm_get32(tdm_packet_src(&at->job->packet))) {
        memcpy(binding->mac, at->job->packet.data + TDM_MAC_LEN, TDM_MAC_LEN);
        binding->has_mac = !binding->forwarded; /* a server may move without a word to us */
    }
}

/* Tells the sender, unless RFC 1812 forbids that. */
static unsigned expire(const struct crossing *at)
{
    const struct tdm_packet *packet = &at->job->packet;
    if (at->leads && !is_group(at->tuple.ends[TDM_SOURCE].address)) {
        uint8_t error[8 + QUOTE_MAX] = {11};
        uint32_t quoted = RTE_MIN(packet->end - packet->l3, (uint32_t)QUOTE_MAX);
        memcpy(error + 8, packet->data + packet->l3, quoted);
        struct tdm_station from = station(at->nat, at->job->side, packet);
        tdm_station_send(at->nat->step.chain, &from, packet->data + TDM_MAC_LEN,
                         at->tuple.ends[TDM_SOURCE].address, IPPROTO_ICMP, error, 8 + quoted,
                         at->job);
    }
    return refuse(at, TDM_DROP_TTL_EXPIRED);
}

/* A neighbour's MAC address. In a replay, whatever the frame has will do. */
static const uint8_t *neighbour(const struct crossing *at, enum tdm_side side, uint32_t address)
{
    struct tdm_chain *chain = at->nat->step.chain;
    struct tdm_station asker = station(at->nat, side, &at->job->packet);
    return chain->host.lossless ? at->job->packet.data
                                : tdm_neighbours_find(chain, &asker, address);
}

static const uint8_t *inside_mac(const struct crossing *at, const struct tdm_binding *binding)
{
    return binding->has_mac ? binding->mac : neighbour(at, TDM_INSIDE, binding->inside.address);
}

static unsigned await(const struct crossing *at, enum tdm_drop reason)
{
    return at->last_chance ? reason : TDM_KEEP;
}

static void address_frame(const struct crossing *at, const uint8_t *to, bool from_us, bool routed)
{
    struct tdm_packet *packet = &at->job->packet;
    memmove(packet->data, to, TDM_MAC_LEN);
    if (from_us)
        memcpy(packet->data + TDM_MAC_LEN, at->nat->mac, TDM_MAC_LEN);
    if (routed)
        tdm_rewrite_hop(packet);
}

/* Has answers find the flow, once for each flow. */
static unsigned conclude(const struct crossing *at, uint64_t *counter)
{
    if (at->leads && !at->state->registered) {
        enum tdm_drop reason = tdm_rewrite_register(at->nat->step.chain, at->job);
        if (reason != TDM_DROPS)
            return refuse(at, reason);
        at->state->registered = true;
    }
    ++*counter;
    return TDM_GO;
}

static void translate_source(const struct crossing *at, const struct tdm_binding *binding)
{
    struct tdm_packet *packet = &at->job->packet;
    /* Hosts that number their datagrams alike must not have their fragments mixed. */
    if (packet->flags & (TDM_P_HEAD | TDM_P_TAIL)) {
        uint32_t mixed = binding->inside.address * 0x9e3779b1;
        tdm_rewrite_id(packet, (uint16_t)(packet->fragment_id + (mixed >> 16)));
    }
    tdm_rewrite_end(at->job, TDM_SOURCE, (struct tdm_endpoint){at->nat->address, binding->port});
}

static struct tdm_binding *hairpin_target(const struct crossing *at)
{
    const struct tdm_packet *packet = &at->job->packet;
    uint16_t port = at->tuple.ends[TDM_DESTINATION].port;
    if (at->state && (packet->flags & TDM_P_TAIL))
        port = at->state->hairpin_port;
    struct tdm_binding *target =
        tdm_bindings_by_port(at->nat->bindings, at->tuple.proto, port, at->now);
    bool near = target && (target->forwarded || target->vlan == packet->vlan[0]);
    return near && at->tuple.proto != IPPROTO_ICMP ? target : NULL;
}

static unsigned hairpin(const struct crossing *at, const struct tdm_binding *binding,
                        const struct tdm_binding *target, bool routed)
{
    if (at->leads && at->state)
        at->state->hairpin_port = target->port;
    const uint8_t *mac = inside_mac(at, target);
    if (!mac)
        return await(at, TDM_DROP_NO_NEIGHBOUR);
    translate_source(at, binding);
    tdm_rewrite_end(at->job, TDM_DESTINATION, target->inside);
    address_frame(at, mac, true, routed);
    at->nat->counted.hairpinned++;
    tdm_chain_turn_round(at->nat->step.chain, at->job);
    return TDM_TAKEN;
}

/* Whether the job is from the middle of a connection that its receiver knows by another address or
 * port than it would get now. That is sure if the connection has had answers without a binding. Of
 * one that is new to us, the best guess is that it had its own port. */
static bool is_severed(const struct crossing *at)
{
    const struct nat *nat = at->nat;
    const struct tdm_packet *packet = &at->job->packet;
    struct tdm_endpoint source = at->tuple.ends[TDM_SOURCE];
    if (!at->leads || !tdm_packet_is_tcp(packet) || tdm_flow_is_opener(packet) ||
        nat->step.chain->host.lossless || binding_of_flow(nat, at->state, IPPROTO_TCP, at->now))
        return false;
    if (at->flow->heard == 3 && at->tuple.ends[TDM_DESTINATION].address != nat->address)
        return true;
    return !tdm_bindings_by_inside(nat->bindings, IPPROTO_TCP, source, packet->vlan[0], at->now) &&
           (source.port < nat->range[0] || source.port > nat->range[1] ||
            tdm_bindings_by_port(nat->bindings, IPPROTO_TCP, source.port, at->now));
}

static unsigned sever(const struct crossing *at)
{
    tdm_step_reset_sender(&at->nat->step, at->job);
    at->flow->tcp.reset |= (uint8_t)(1u << !at->job->track.sender);
    tdm_flow_table_touch(at->nat->step.chain->tracker.flows, at->flow, TDM_FLOW_CLOSED, at->now);
    return TDM_DROP_NAT_NO_BINDING;
}

/* Finds or makes the sender's binding, or else says why there is none. */
static struct tdm_binding *bind_sender(const struct crossing *at, enum tdm_drop *reason)
{
    struct nat *nat = at->nat;
    const struct tdm_tuple *tuple = &at->tuple;
    uint16_t vlan = at->job->packet.vlan[0];
    struct tdm_binding *binding = binding_of_flow(nat, at->state, tuple->proto, at->now);
    if (binding)
        return binding;
    *reason = TDM_DROP_NAT_NO_BINDING;
    if (at->job->packet.flags & TDM_P_TAIL)
        return NULL;
    binding =
        tdm_bindings_by_inside(nat->bindings, tuple->proto, tuple->ends[TDM_SOURCE], vlan, at->now);
    if (!binding && at->leads) {
        binding = tdm_bindings_add(nat->bindings, tuple->proto, tuple->ends[TDM_SOURCE], vlan,
                                   nat->range, at->now);
        *reason = TDM_DROP_NAT_PORTS_EXHAUSTED;
        ++*(binding ? &nat->counted.bound : &nat->counted.exhausted);
    }
    if (binding && at->leads)
        attach(at, binding);
    return binding;
}

static unsigned outbound(const struct crossing *at)
{
    struct nat *nat = at->nat;
    const struct tdm_packet *packet = &at->job->packet;
    uint32_t destination = tdm_get32(tdm_packet_dst(packet));
    bool tail = packet->flags & TDM_P_TAIL;
    bool routed = memcmp(packet->data, nat->mac, TDM_MAC_LEN) == 0;
    if (at->tuple.proto == IPPROTO_ICMP && !tail && at->tuple.ping_type == 0)
        return refuse(at, TDM_DROP_NAT_NO_BINDING);
    const struct tdm_binding *target = destination == nat->address ? hairpin_target(at) : NULL;
    if (destination == nat->gateway || (destination == nat->address && !target))
        return refuse(at, TDM_DROP_NAT_NO_BINDING);
    if (routed && packet->data[packet->l3 + 8] <= 1)
        return expire(at);
    if (is_severed(at))
        return sever(at);

    enum tdm_drop reason;
    struct tdm_binding *binding = bind_sender(at, &reason);
    if (!binding)
        return refuse(at, reason);
    if (at->leads)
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
static struct tdm_binding *admitting_binding(const struct crossing *at)
{
    struct nat *nat = at->nat;
    const struct tdm_tuple *tuple = &at->tuple;
    struct tdm_binding *binding = tdm_bindings_by_port(nat->bindings, tuple->proto,
                                                       tuple->ends[TDM_DESTINATION].port, at->now);
    if (!binding || binding->forwarded)
        return binding;
    bool known = nat->open || tdm_bindings_knows_peer(nat->bindings, binding,
                                                      tuple->ends[TDM_SOURCE].address, at->now);
    return known && binding->vlan == at->job->packet.vlan[0] ? binding : NULL;
}

static unsigned inbound(const struct crossing *at)
{
    struct nat *nat = at->nat;
    const struct tdm_packet *packet = &at->job->packet;
    bool tail = packet->flags & TDM_P_TAIL;
    if (at->tuple.proto == IPPROTO_ICMP && !tail && at->tuple.ping_type != 0)
        return refuse(at, TDM_DROP_NAT_NO_BINDING);
    struct tdm_binding *binding = binding_of_flow(nat, at->state, at->tuple.proto, at->now);
    if (!binding && !tail && (binding = admitting_binding(at)) && at->leads)
        attach(at, binding);
    if (!binding)
        return refuse(at, TDM_DROP_NAT_NO_BINDING);
    if (nat->gateway && packet->data[packet->l3 + 8] <= 1)
        return expire(at);
    const uint8_t *mac = inside_mac(at, binding);
    if (!mac)
        return await(at, TDM_DROP_NO_NEIGHBOUR);
    tdm_rewrite_end(at->job, TDM_DESTINATION, binding->inside);
    address_frame(at, mac, nat->gateway, nat->gateway);
    return conclude(at, &nat->counted.inbound);
}

/* A packet that keeps its addresses needs a next hop only if it was sent to us as a router. */
static unsigned pass(struct crossing *at)
{
    const struct nat *nat = at->nat;
    const struct tdm_packet *packet = &at->job->packet;
    if (packet->family != 4 || memcmp(packet->data, nat->mac, TDM_MAC_LEN) != 0)
        return TDM_GO;
    if (packet->data[packet->l3 + 8] <= 1) {
        at->leads = tdm_tuple_read(&at->tuple, packet) && !at->tuple.is_error;
        return expire(at);
    }
    bool outward = at->job->side == TDM_INSIDE;
    const uint8_t *mac =
        neighbour(at, outward ? TDM_OUTSIDE : TDM_INSIDE,
                  outward && nat->via ? nat->via : tdm_get32(tdm_packet_dst(packet)));
    if (!mac)
        return await(at, TDM_DROP_NO_NEIGHBOUR);
    address_frame(at, mac, true, true);
    return TDM_GO;
}

/* What becomes of a packet that is not to be translated, or TDM_KEEP if it is to be. */
static unsigned triage(struct nat *nat, const struct tdm_job *job)
{
    const struct tdm_packet *packet = &job->packet;
    if (packet->ether_type != TDM_ETHER_IPV4)
        return TDM_GO;
    if (packet->flags & TDM_P_MALFORMED)
        return TDM_DROP_NAT_UNTRANSLATABLE;
    uint32_t destination = tdm_get32(tdm_packet_dst(packet));
    bool ours = destination == nat->address;
    /* Without a gateway address the two sides are one link, whose broadcasts both need. */
    if (!ours && (is_group(destination) || (packet->data[0] & 1)))
        return nat->gateway ? TDM_DROP_NAT_UNTRANSLATABLE : TDM_GO;
    if (job->side == TDM_OUTSIDE && !ours)
        return is_inside(nat, tdm_packet_dst(packet)) ? TDM_DROP_NAT_NO_BINDING : TDM_GO;
    if (job->side == TDM_INSIDE && (ours || destination == nat->gateway) &&
        tdm_station_answer_ping(nat->step.chain, job, nat->mac))
        return TDM_DROP_CONSUMED;
    if (job->side == TDM_INSIDE && !is_inside(nat, tdm_packet_src(packet)))
        return TDM_GO;
    if ((packet->flags & (TDM_P_BAD_SUM | TDM_P_L3_SUM_OK)) == TDM_P_BAD_SUM)
        return TDM_DROP_BAD_CHECKSUM;
    return TDM_KEEP;
}

static unsigned judge(struct tdm_step *step, struct tdm_job *job, bool last_chance)
{
    struct crossing at = {.nat = (struct nat *)step,
                          .job = job,
                          .last_chance = last_chance,
                          .now = step->chain->tracker.now};
    const struct tdm_packet *packet = &job->packet;
    unsigned outcome = triage(at.nat, job);
    if (outcome != TDM_KEEP)
        return outcome == TDM_GO ? pass(&at) : refuse(&at, outcome);

    bool tail = packet->flags & TDM_P_TAIL;
    if (tail && tdm_waiting_is_orphan(step->chain, job))
        return await(&at, TDM_DROP_FRAGMENT_ORPHAN);
    if (job->track.flags & TDM_T_OVERLAP)
        return TDM_DROP_FRAGMENT_OVERLAP;
    at.tuple.proto = packet->proto;
    if ((!tail && !tdm_tuple_read(&at.tuple, packet)) || (job->track.flags & TDM_T_STRAY))
        return refuse(&at, TDM_DROP_NAT_UNTRANSLATABLE);
    at.leads = !tail && !at.tuple.is_error && !(job->flags & TDM_J_MADE);
    if (at.leads && !tdm_job_flow(job) && job->track.flow.flow)
        tdm_chain_retrack(step->chain, job); /* its flow ended while it was on its way here */
    at.flow = tdm_job_flow(job);
    at.state = at.flow ? tdm_step_state(step, at.flow) : NULL;
    if (!at.state && (tail || at.leads))
        return tail ? TDM_DROP_NAT_NO_BINDING : TDM_DROP_FLOW_TABLE_FULL;
    if (tail && !at.state->port)
        return await(&at, TDM_DROP_FRAGMENT_ORPHAN); /* its head is at another step */
    return job->side == TDM_INSIDE ? outbound(&at) : inbound(&at);
}

static unsigned process(struct tdm_step *step, struct tdm_job **jobs, unsigned count)
{
    return tdm_waiting_process(&((struct nat *)step)->waiting, step, judge, jobs, count);
}

static bool claim(struct tdm_step *step, const struct tdm_job *job)
{
    struct nat *nat = (struct nat *)step;
    return tdm_neighbours_hear(step->chain, job, nat->address, nat->mac) ||
           (nat->gateway && job->side == TDM_INSIDE &&
            tdm_neighbours_hear(step->chain, job, nat->gateway, nat->mac));
}

static void flow_ended(struct tdm_step *step, struct tdm_flow *flow, const struct tdm_flow_key *key)
{
    uint32_t now = step->chain->tracker.now;
    struct tdm_binding *binding =
        binding_of_flow((struct nat *)step, tdm_step_state(step, flow), key->proto, now);
    if (binding && --binding->flows == 0 && flow->state == TDM_FLOW_CLOSED)
        binding->expires = now;
}

static bool poll_waiting(struct tdm_step *step, __rte_unused uint64_t now_ns)
{
    struct nat *nat = (struct nat *)step;
    tdm_waiting_retry(&nat->waiting, step, judge, false);
    tdm_bindings_sweep(nat->bindings, step->chain->tracker.now);
    return false;
}

static void finish(struct tdm_step *step)
{
    tdm_waiting_retry(&((struct nat *)step)->waiting, step, judge, true);
}

static enum tdm_step_load load(const struct tdm_step *step)
{
    return ((const struct nat *)step)->waiting.count ? TDM_STEP_BUSY : TDM_STEP_EMPTY;
}

static void report(const struct tdm_step *step, json_t *out)
{
    const struct nat *nat = (const struct nat *)step;
    tdm_json_set_count(out, "outbound", nat->counted.outbound);
    tdm_json_set_count(out, "inbound", nat->counted.inbound);
    tdm_json_set_count(out, "hairpinned", nat->counted.hairpinned);
    tdm_json_set_count(out, "bindings", tdm_bindings_count(nat->bindings) - nat->forward_count);
    tdm_json_set_count(out, "bindings_made", nat->counted.bound);
    tdm_json_set_count(out, "ports_exhausted", nat->counted.exhausted);
}

static bool read_lists(struct nat *nat, json_t *sources, json_t *exempt, json_t *forwards)
{
    nat->source_count = json_array_size(sources);
    nat->exempt_count = json_array_size(exempt);
    nat->forward_count = json_array_size(forwards);
    bool valid = nat->source_count <= SOURCES_MAX && nat->exempt_count <= RTE_DIM(nat->exempt) &&
                 nat->forward_count <= FORWARDS_MAX;
    for (size_t i = 0; valid && i < nat->source_count; i++)
        valid = tdm_prefix_parse(&nat->sources[i], json_string_value(json_array_get(sources, i)));
    for (size_t i = 0; valid && i < nat->exempt_count; i++)
        valid = tdm_address_parse(&nat->exempt[i], json_string_value(json_array_get(exempt, i)));
    for (size_t i = 0; valid && i < nat->forward_count; i++) {
        int proto = 0, port = 0, to_port = 0;
        const char *to = NULL;
        json_unpack(json_array_get(forwards, i), "{si si ss si}", "proto", &proto, "port", &port,
                    "address", &to, "to_port", &to_port);
        nat->forwards[i] = (struct forward){(uint8_t)proto, (uint16_t)port, {0, (uint16_t)to_port}};
        valid = tdm_address_parse(&nat->forwards[i].to.address, to) && nat->forwards[i].port &&
                (proto == IPPROTO_TCP || proto == IPPROTO_UDP);
    }
    return valid;
}

static void open_forwards(struct nat *nat)
{
    for (const struct forward *each = nat->forwards; each < nat->forwards + nat->forward_count;
         each++)
        tdm_bindings_forward(nat->bindings, each->proto, each->port, each->to);
}

static bool init(struct tdm_step *step, const json_t *config, struct tdm_error *error)
{
    struct nat *nat = (struct nat *)step;
    const char *to, *gateway = NULL, *via = NULL;
    json_t *sources, *exempt = NULL, *forwards = NULL;
    int first, last, open = false;
    if (json_unpack((json_t *)config, "{ss s?s s?s s[ii] s?b so s?o s?o}", "to", &to, "gateway",
                    &gateway, "via", &via, "ports", &first, &last, "open", &open, "sources",
                    &sources, "exempt", &exempt, "forwards", &forwards) != 0 ||
        !tdm_address_parse(&nat->address, to) ||
        (gateway && !tdm_address_parse(&nat->gateway, gateway)) ||
        (via && !tdm_address_parse(&nat->via, via)) || first < 1 || first > last ||
        last > UINT16_MAX || !read_lists(nat, sources, exempt, forwards))
        return tdm_step_invalid(step, error);
    nat->range[0] = (uint16_t)first;
    nat->range[1] = (uint16_t)last;
    nat->open = open;
    tdm_neighbours_mac(nat->address, nat->mac);
    if (step->previous)
        return true;
    nat->bindings = tdm_bindings_create();
    if (!nat->bindings)
        return tdm_fail(error, "no memory for the bindings of step %u", step->index + 1);
    open_forwards(nat);
    return tdm_neighbours_init(step->chain, error);
}

static void adopt(struct tdm_step *step)
{
    struct nat *nat = (struct nat *)step, *old = (struct nat *)step->previous;
    nat->bindings = old->bindings;
    nat->waiting = old->waiting;
    nat->counted = old->counted;
    old->bindings = NULL;
    old->waiting.count = 0;
    for (const struct forward *was = old->forwards; was < old->forwards + old->forward_count;
         was++) {
        bool stays = false;
        for (size_t i = 0; i < nat->forward_count; i++)
            stays |= nat->forwards[i].proto == was->proto && nat->forwards[i].port == was->port;
        if (!stays)
            tdm_bindings_remove(nat->bindings,
                                tdm_bindings_by_port(nat->bindings, was->proto, was->port, 0));
    }
    open_forwards(nat);
}

static void cleanup(struct tdm_step *step)
{
    tdm_waiting_cleanup(&((struct nat *)step)->waiting);
    tdm_bindings_destroy(((struct nat *)step)->bindings);
}

const struct tdm_step_kind tdm_step_nat = {
    .name = "nat",
    .size = sizeof(struct nat),
    .translates = true,
    .mbufs = TDM_WAITING_MAX,
    .init = init,
    .adopt = adopt,
    .cleanup = cleanup,
    .claim = claim,
    .process = process,
    .poll = poll_waiting,
    .load = load,
    .report = report,
    .finish = finish,
    .release = finish,
    .flow_ended = flow_ended,
};
