/* How the nat step's bindings outlast an orderly restart: each comes back with its flows. */
#include "chain/saved_flows.h"
#include "steps/nat/nat.h"

static void save(const struct tdm_step *step, struct tdm_flow *flow, struct tdm_saved_flow *saved)
{
    const struct nat *nat = (const struct nat *)step;
    const struct tdm_tracker *tracker = &step->chain->tracker;
    const struct flow_state *state = tdm_step_state(step, flow);
    if (!state->port)
        return;
    struct tdm_translation *out = &saved->translations[saved->translation_count++];
    const struct tdm_binding *binding =
        binding_of_flow(nat, state, tdm_flow_table_key(tracker->flows, flow)->proto, tracker->now);
    if (!binding) /* an edit has ended it, so no step will take this empty translation */
        return;
    *out = (struct tdm_translation){.kind = TDM_SAVED_NAT,
                                    .own_address = nat->address,
                                    .own_port = binding->port,
                                    .host_address = binding->inside.address,
                                    .host_port = binding->inside.port,
                                    .flags = (binding->has_mac ? TDM_SAVED_MAC : 0) |
                                             (binding->forwarded ? TDM_SAVED_FORWARDED : 0)};
    memcpy(out->mac, binding->mac, TDM_MAC_LEN);
}

/* The same binding again, or NULL if the step's settings no longer allow it. */
static struct tdm_binding *bind_again(struct nat *nat, const struct tdm_flow_key *key,
                                      const struct tdm_translation *was, uint32_t now)
{
    struct tdm_endpoint inside = {was->host_address, was->host_port};
    uint8_t address[4];
    tdm_put32(address, inside.address);
    if (!is_inside(nat, address))
        return NULL;
    struct tdm_binding *binding =
        tdm_bindings_by_port(nat->bindings, key->proto, was->own_port, now);
    if (binding) {
        bool same =
            binding->inside.address == inside.address && binding->inside.port == inside.port;
        return same && (binding->forwarded || binding->vlan == key->vlan[0]) ? binding : NULL;
    }
    const struct tdm_binding *other =
        tdm_bindings_by_inside(nat->bindings, key->proto, inside, key->vlan[0], now);
    if ((was->flags & TDM_SAVED_FORWARDED) || (other && !other->forwarded) ||
        was->own_port < nat->range[0] || was->own_port > nat->range[1])
        return NULL;
    binding = tdm_bindings_add(nat->bindings, key->proto, inside, key->vlan[0],
                               (uint16_t[]){was->own_port, was->own_port}, now);
    if (binding) {
        memcpy(binding->mac, was->mac, TDM_MAC_LEN);
        binding->has_mac = was->flags & TDM_SAVED_MAC;
    }
    return binding;
}

static bool translate(struct tdm_step *step, struct tdm_flow *flow,
                      const struct tdm_translation *was)
{
    struct nat *nat = (struct nat *)step;
    const struct tdm_tracker *tracker = &step->chain->tracker;
    const struct tdm_flow_key *key = tdm_flow_table_key(tracker->flows, flow);
    struct flow_state *state = tdm_step_state(step, flow);
    bool translatable =
        key->proto == IPPROTO_TCP || key->proto == IPPROTO_UDP || key->proto == IPPROTO_ICMP;
    if (was->kind != TDM_SAVED_NAT || was->own_address != nat->address || !translatable ||
        state->port)
        return false;
    struct tdm_binding *binding = bind_again(nat, key, was, tracker->now);
    if (!binding)
        return false;
    binding->flows++;
    *state = (struct flow_state){.port = binding->port,
                                 .generation = binding->generation,
                                 .refreshed = (uint8_t)(tracker->now - 1),
                                 .registered = flow->alias_link != 0};
    uint32_t idle = tracker->now - flow->last_seen;
    if (idle < lifetime(key->proto)) {
        unsigned peer = flow->initiator ^ (flow->initiator_side == TDM_INSIDE);
        binding->expires = tracker->now + lifetime(key->proto) - idle;
        tdm_bindings_note_peer(nat->bindings, binding, tdm_get32(key->address[peer]),
                               binding->expires);
    }
    return true;
}

const struct tdm_saving tdm_nat_saving = {.save = save, .translate = translate};
