/* The nat step: IPv4 source NAT and port forwarding, after RFC 4787, 5382 and 5508. This file has
 * its life: settings, timers, edits and reports. */
#include "steps/nat/nat.h"
#include "base/control.h"
#include "chain/placement.h"

static bool stands_for(const struct tdm_step *step, uint8_t proto, uint32_t address, uint16_t port,
                       uint32_t *host)
{
    const struct nat *nat = (const struct nat *)step;
    if (address != nat->address) {
        const struct tdm_inside_link *link = tdm_links_holding(&nat->links, address);
        *host = 0;
        return link && link->gateway == address;
    }
    struct tdm_binding copy;
    const struct tdm_binding *binding =
        proto == IPPROTO_TCP || proto == IPPROTO_UDP
            ? tdm_bindings_of_any_shard(nat->bindings, proto, port, step->chain->tracker.now, &copy)
            : NULL;
    *host = binding ? binding->inside.address : 0;
    return true;
}

static void flow_ended(struct tdm_step *step, struct tdm_flow *flow, const struct tdm_flow_key *key)
{
    struct nat *nat = (struct nat *)step;
    uint32_t now = step->chain->tracker.now;
    struct tdm_binding *binding = binding_of_flow(nat, tdm_step_state(step, flow), key->proto, now);
    if (!binding)
        return;
    if (--binding->flows == 0 && flow->state == TDM_FLOW_CLOSED)
        binding->expires = now;
    tdm_nat_note_outlasting(nat, binding, flow, key);
}

static bool done_with(struct tdm_step *step, struct tdm_flow *flow)
{
    const struct flow_state *state = tdm_step_state(step, flow);
    uint8_t proto = tdm_flow_table_key(step->chain->tracker.flows, flow)->proto;
    return !state->port ||
           (!state->hairpin_port && state->registered &&
            binding_of_flow((const struct nat *)step, state, proto, step->chain->tracker.now));
}

static void count_offloaded(struct tdm_step *step, struct tdm_flow *flow, enum tdm_side side,
                            struct tdm_traffic traffic)
{
    struct nat *nat = (struct nat *)step;
    const struct tdm_flow_key *key = tdm_flow_table_key(step->chain->tracker.flows, flow);
    uint32_t now = step->chain->tracker.now;
    struct tdm_binding *binding = binding_of_flow(nat, tdm_step_state(step, flow), key->proto, now);
    if (!binding)
        return;
    *(side == TDM_INSIDE ? &nat->counted.outbound : &nat->counted.inbound) += traffic.packets;
    if (side == TDM_INSIDE) {
        unsigned outside_end = flow->initiator ^ (flow->initiator_side == TDM_INSIDE);
        binding->expires = now + lifetime(key->proto);
        tdm_bindings_note_peer(nat->bindings, binding, tdm_get32(key->address[outside_end]),
                               binding->expires);
    }
}

static bool poll_waiting(struct tdm_step *step, __rte_unused uint64_t now_ns)
{
    struct nat *nat = (struct nat *)step;
    tdm_nat_retry(nat, false);
    tdm_bindings_sweep(nat->bindings, nat->range, step->chain->tracker.now);
    return false;
}

static void finish(struct tdm_step *step)
{
    tdm_nat_retry((struct nat *)step, true);
}

static void release(struct tdm_step *step)
{
    finish(step);
    tdm_nat_leave_journal((struct nat *)step);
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

static bool read_addresses(uint32_t addresses[TDM_STEPS_MAX], size_t *count, const json_t *list)
{
    *count = json_array_size(list);
    bool valid = *count <= TDM_STEPS_MAX;
    for (size_t i = 0; valid && i < *count; i++)
        valid = tdm_address_parse(&addresses[i], json_string_value(json_array_get(list, i)));
    return valid;
}

static bool read_lists(struct nat *nat, json_t *sources, json_t *forwards)
{
    nat->source_count = json_array_size(sources);
    nat->forward_count = json_array_size(forwards);
    bool valid = nat->source_count <= SOURCES_MAX && nat->forward_count <= FORWARDS_MAX;
    for (size_t i = 0; valid && i < nat->source_count; i++)
        valid = tdm_prefix_parse(&nat->sources[i], json_string_value(json_array_get(sources, i)));
    for (size_t i = 0; valid && i < nat->forward_count; i++) {
        int proto = 0, port = 0, to_port = 0, vlan = TDM_ANY_VLAN;
        const char *to = NULL;
        json_unpack(json_array_get(forwards, i), "{si si ss si s?i}", "proto", &proto, "port",
                    &port, "address", &to, "to_port", &to_port, "vlan", &vlan);
        nat->forwards[i] = (struct forward){
            (uint8_t)proto, (uint16_t)port, (uint16_t)vlan, {0, (uint16_t)to_port}};
        valid = tdm_address_parse(&nat->forwards[i].to.address, to) && nat->forwards[i].port &&
                (proto == IPPROTO_TCP || proto == IPPROTO_UDP);
    }
    return valid;
}

static void open_forwards(struct nat *nat)
{
    for (const struct forward *each = nat->forwards; each < nat->forwards + nat->forward_count;
         each++)
        tdm_bindings_forward(nat->bindings, each->proto, each->port, each->to, each->vlan);
}

/* What the twins share. */
struct shared {
    struct tdm_claims *claims;
};

/* They have their `init` one after the other. */
static bool share_ports(struct nat *nat)
{
    const struct tdm_chain *chain = nat->step.chain;
    struct shared *shared = nat->step.shared;
    if (chain->shard_count == 1)
        return true;
    if (!shared->claims && !(shared->claims = calloc(1, sizeof *shared->claims)))
        return false;
    tdm_bindings_share(nat->bindings, shared->claims, chain->shard_index, nat->address);
    return true;
}

static void discard_shared(void *shared)
{
    free(((struct shared *)shared)->claims);
}

static bool init(struct tdm_step *step, const json_t *config, struct tdm_error *error)
{
    struct nat *nat = (struct nat *)step;
    const char *to, *via = NULL;
    json_t *sources, *exempt = NULL, *routers = NULL, *forwards = NULL;
    int first, last, open = false;
    if (json_unpack((json_t *)config, "{ss s?s s[ii] s?b so s?o s?o s?o}", "to", &to, "via", &via,
                    "ports", &first, &last, "open", &open, "sources", &sources, "exempt", &exempt,
                    "routers", &routers, "forwards", &forwards) != 0 ||
        !tdm_address_parse(&nat->address, to) || !tdm_links_init(&nat->links, config) ||
        !read_addresses(nat->exempt, &nat->exempt_count, exempt) ||
        !read_addresses(nat->routers, &nat->router_count, routers) ||
        (via && !tdm_address_parse(&nat->via, via)) || first < 1 || first > last ||
        last > UINT16_MAX || !read_lists(nat, sources, forwards))
        return tdm_step_invalid(step, error);
    nat->range[0] = (uint16_t)first;
    nat->range[1] = (uint16_t)last;
    nat->open = open;
    tdm_neighbours_mac(nat->address, nat->mac);
    if (step->previous)
        return true;
    nat->bindings = tdm_bindings_create(tdm_flow_table_journal(step->chain->tracker.flows));
    if (!nat->bindings || !share_ports(nat))
        return tdm_fail(error, "no memory for the bindings of step %u", step->index + 1);
    open_forwards(nat);
    return tdm_neighbours_init(step->chain, error) && tdm_placement_init(step->chain, error);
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

static const struct tdm_step_kind nat_kind = {
    .name = "nat",
    .size = sizeof(struct nat),
    .shared_size = sizeof(struct shared),
    .translates = true,
    .mbufs = TDM_WAITING_MAX,
    .init = init,
    .adopt = adopt,
    .cleanup = cleanup,
    .discard_shared = discard_shared,
    .claim = tdm_nat_claim,
    .place = tdm_nat_place,
    .announce = tdm_nat_announce,
    .stands_for = stands_for,
    .process = tdm_nat_process,
    .rehearse = tdm_nat_process,
    .done_with = done_with,
    .count_offloaded = count_offloaded,
    .poll = poll_waiting,
    .load = load,
    .report = report,
    .finish = finish,
    .release = release,
    .flow_ended = flow_ended,
    .saving = &tdm_nat_saving,
};
TDM_REGISTER_STEP(nat_kind)
