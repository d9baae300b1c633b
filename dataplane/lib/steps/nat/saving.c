/* How the nat step's bindings outlast its front end: each comes back with its flows, or by itself
 * if it is to last longer than they did. */
#include "base/clock.h"
#include "chain/recovery.h"
#include "steps/nat/nat.h"

static struct tdm_translation translation_of(const struct nat *nat,
                                             const struct tdm_binding *binding)
{
    struct tdm_translation out = {.kind = TDM_SAVED_NAT,
                                  .own_address = nat->address,
                                  .own_port = binding->port,
                                  .host_address = binding->inside.address,
                                  .host_port = binding->inside.port,
                                  .flags = (binding->has_mac ? TDM_SAVED_MAC : 0) |
                                           (binding->forwarded ? TDM_SAVED_FORWARDED : 0)};
    memcpy(out.mac, binding->mac, TDM_MAC_LEN);
    return out;
}

static void save(const struct tdm_step *step, struct tdm_flow *flow, struct tdm_saved_flow *saved)
{
    const struct nat *nat = (const struct nat *)step;
    const struct tdm_tracker *tracker = &step->chain->tracker;
    const struct flow_state *state = tdm_step_state(step, flow);
    if (!state->port)
        return;
    const struct tdm_binding *binding =
        binding_of_flow(nat, state, tdm_flow_table_key(tracker->flows, flow)->proto, tracker->now);
    /* If an edit has ended the binding, no step will take this empty translation. */
    saved->translations[saved->translation_count++] =
        binding ? translation_of(nat, binding) : (struct tdm_translation){0};
}

/* The same binding again, or NULL if it is not this step's or its settings no longer allow it. */
static struct tdm_binding *bind_again(struct nat *nat, const struct tdm_translation *was,
                                      unsigned proto, uint16_t vlan)
{
    uint32_t now = nat->step.chain->tracker.now;
    struct tdm_endpoint inside = {was->host_address, was->host_port};
    uint8_t address[4];
    tdm_put32(address, inside.address);
    bool translatable = proto == IPPROTO_TCP || proto == IPPROTO_UDP || proto == IPPROTO_ICMP;
    if (was->kind != TDM_SAVED_NAT || was->own_address != nat->address || !translatable ||
        !is_inside(nat, address) || (nat->links.retags && !tdm_links_inside(&nat->links, vlan)))
        return NULL;
    struct tdm_binding *binding =
        tdm_bindings_by_port(nat->bindings, (uint8_t)proto, was->own_port, now);
    if (binding) {
        bool same =
            binding->inside.address == inside.address && binding->inside.port == inside.port;
        return same && (binding->vlan == TDM_ANY_VLAN || binding->vlan == vlan) ? binding : NULL;
    }
    const struct tdm_binding *other =
        tdm_bindings_by_inside(nat->bindings, (uint8_t)proto, inside, vlan, now);
    if ((was->flags & TDM_SAVED_FORWARDED) || (other && !other->forwarded) ||
        was->own_port < nat->range[0] || was->own_port > nat->range[1])
        return NULL;
    binding = tdm_bindings_add(nat->bindings, (uint8_t)proto, inside, vlan,
                               (uint16_t[]){was->own_port, was->own_port}, now);
    if (binding)
        tdm_bindings_note_mac(nat->bindings, binding, was->mac, was->flags & TDM_SAVED_MAC);
    return binding;
}

static uint32_t peer_of(const struct tdm_flow *flow, const struct tdm_flow_key *key)
{
    return tdm_get32(key->address[flow->initiator ^ (flow->initiator_side == TDM_INSIDE)]);
}

/* The VLAN of a flow's inside end. */
static uint16_t inside_vlan(const struct tdm_flow_table *table, const struct tdm_flow *flow)
{
    bool swapped;
    return flow->initiator_side == TDM_OUTSIDE && flow->alias_link
               ? tdm_flow_table_alias_key(table, flow, &swapped)->vlan[0]
               : tdm_flow_table_key(table, flow)->vlan[0];
}

static bool translate(struct tdm_step *step, struct tdm_flow *flow,
                      const struct tdm_translation *was)
{
    struct nat *nat = (struct nat *)step;
    const struct tdm_tracker *tracker = &step->chain->tracker;
    const struct tdm_flow_key *key = tdm_flow_table_key(tracker->flows, flow);
    struct flow_state *state = tdm_step_state(step, flow);
    struct tdm_binding *binding =
        state->port ? NULL : bind_again(nat, was, key->proto, inside_vlan(tracker->flows, flow));
    if (!binding)
        return false;
    binding->flows++;
    *state = (struct flow_state){.port = binding->port,
                                 .generation = binding->generation,
                                 .refreshed = (uint8_t)(tracker->now - 1),
                                 .registered = flow->alias_link != 0};
    uint32_t idle = tracker->now - flow->last_seen;
    if (idle < lifetime(key->proto)) {
        uint32_t expires = tracker->now + lifetime(key->proto) - idle;
        binding->expires = RTE_MAX(binding->expires, expires);
        tdm_bindings_note_peer(nat->bindings, binding, peer_of(flow, key), expires);
    }
    return true;
}

static uint32_t wall_seconds(const struct nat *nat)
{
    return (uint32_t)(nat->step.chain->time_ns / TDM_SECOND);
}

/* For one that has not expired. */
static struct tdm_saved_binding describe(const struct nat *nat, const struct tdm_binding *binding)
{
    struct tdm_saved_binding saved = {.translation = translation_of(nat, binding),
                                      .until = wall_seconds(nat) + binding->expires -
                                               nat->step.chain->tracker.now,
                                      .vlan = binding->vlan,
                                      .proto = binding->proto};
    for (unsigned i = 0; i < TDM_SAVED_PEERS && binding->peers[i]; i++) {
        if (tdm_bindings_knows_peer(nat->bindings, binding, binding->peers[i],
                                    nat->step.chain->tracker.now))
            saved.peers[i] = binding->peers[i];
    }
    return saved;
}

static void note(struct nat *nat, struct tdm_binding *binding)
{
    struct tdm_saved_binding saved = describe(nat, binding);
    tdm_recovery_note_binding(nat->step.chain, &binding->journal_place, &saved);
}

static void put_first(struct tdm_binding *binding, uint32_t peer)
{
    unsigned was = 0;
    while (was < TDM_SAVED_PEERS - 1 && binding->peers[was] != peer)
        was++;
    memmove(binding->peers + 1, binding->peers, was * sizeof peer);
    binding->peers[0] = peer;
}

void tdm_nat_note_outlasting(struct nat *nat, struct tdm_binding *binding,
                             const struct tdm_flow *flow, const struct tdm_flow_key *key)
{
    if (binding->forwarded || binding->expires <= nat->step.chain->tracker.now || nat->removed)
        return;
    put_first(binding, peer_of(flow, key));
    note(nat, binding);
}

void tdm_nat_leave_journal(struct nat *nat)
{
    struct tdm_journal *journal = tdm_flow_table_journal(nat->step.chain->tracker.flows);
    uint32_t cursor = 0;
    for (struct tdm_binding *binding;
         !nat->removed && (binding = tdm_bindings_next(nat->bindings, &cursor));) {
        if (binding->journal_place)
            tdm_journal_erase(journal, binding->journal_place);
        binding->journal_place = 0;
    }
    nat->removed = true;
}

static bool next_binding(const struct tdm_step *step, uint32_t *cursor,
                         struct tdm_saved_binding *saved)
{
    const struct nat *nat = (const struct nat *)step;
    for (const struct tdm_binding *binding; (binding = tdm_bindings_next(nat->bindings, cursor));) {
        if ((binding->peers[0] || !binding->flows) && !binding->forwarded &&
            binding->expires > step->chain->tracker.now) {
            *saved = describe(nat, binding);
            return true;
        }
    }
    return false;
}

static void restore_binding(struct tdm_step *step, const struct tdm_saved_binding *saved)
{
    struct nat *nat = (struct nat *)step;
    struct tdm_binding *binding =
        saved->until > wall_seconds(nat)
            ? bind_again(nat, &saved->translation, saved->proto, saved->vlan)
            : NULL;
    if (!binding || binding->forwarded)
        return;
    uint32_t expires = step->chain->tracker.now +
                       RTE_MIN(saved->until - wall_seconds(nat), lifetime(binding->proto));
    binding->expires = RTE_MAX(binding->expires, expires);
    for (unsigned i = TDM_SAVED_PEERS; i-- > 0;) {
        if (saved->peers[i]) {
            put_first(binding, saved->peers[i]);
            tdm_bindings_note_peer(nat->bindings, binding, saved->peers[i], binding->expires);
        }
    }
    note(nat, binding);
}

const struct tdm_saving tdm_nat_saving = {.save = save,
                                          .translate = translate,
                                          .next_binding = next_binding,
                                          .restore_binding = restore_binding};
