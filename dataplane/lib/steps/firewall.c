/* The stateful firewall. Rules judge the packet that opens a flow; the flow's other packets, its
 * fragments and its ICMP errors follow that decision. */
#include "base/control.h"
#include "chain/reset.h"
#include "chain/saved_flows.h"
#include "chain/waiting.h"
#include "match/acl.h"

TDM_REGISTER_DROP(drop_firewall, "firewall")
TDM_REGISTER_DROP(drop_firewall_malformed, "firewall_malformed")

#define UNMATCHED UINT32_MAX

struct rule {
    bool allow;
    uint64_t hits;
};

struct firewall {
    struct tdm_step step;
    struct tdm_acl *acl;
    struct rule *rules;         /* by number; 0 is the default */
    size_t rule_count;          /* with the default */
    uint64_t first_flow;        /* those with lower IDs are from before an edit or a restart */
    struct tdm_waiting waiting; /* fragments that have arrived before their head */
};

struct flow_state {
    bool admitted;
    bool restored; /* it was open when the chain was restarted */
    bool blocked;  /* by a rule before that, so its ends are told nothing */
};

static bool init(struct tdm_step *step, const json_t *config, struct tdm_error *error)
{
    struct firewall *firewall = (struct firewall *)step;
    const json_t *allow = json_object_get(config, "allow");
    firewall->first_flow = tdm_flow_table_next_id(step->chain->tracker.flows);
    firewall->rule_count = json_array_size(allow);
    if (firewall->rule_count == 0)
        return tdm_fail(error, "the firewall has no default");
    firewall->rules = calloc(firewall->rule_count, sizeof *firewall->rules);
    if (!firewall->rules)
        return tdm_fail(error, "out of memory");
    for (size_t i = 0; i < firewall->rule_count; i++)
        firewall->rules[i].allow = json_is_true(json_array_get(allow, i));
    firewall->acl = tdm_acl_load(json_object_get(config, "entries"), firewall->rule_count, error);
    return firewall->acl != NULL;
}

static void cleanup(struct tdm_step *step)
{
    struct firewall *firewall = (struct firewall *)step;
    tdm_waiting_cleanup(&firewall->waiting);
    tdm_acl_destroy(firewall->acl);
    free(firewall->rules);
}

static struct flow_state *state_of(const struct firewall *firewall, struct tdm_flow *flow)
{
    return tdm_step_state(&firewall->step, flow);
}

static bool admitted(const struct firewall *firewall, struct tdm_flow *flow)
{
    return flow && state_of(firewall, flow)->admitted;
}

/* Whether the packet is of a connection that was established before a restart. */
static bool was_open(const struct firewall *firewall, const struct tdm_buffer *buffer)
{
    struct tdm_flow *flow = tdm_buffer_flow(buffer);
    return flow && flow->state == TDM_FLOW_ESTABLISHED && state_of(firewall, flow)->restored &&
           !(buffer->track.flags & TDM_T_STRAY) && !tdm_flow_is_opener(&buffer->packet);
}

static bool needs_rules(const struct firewall *firewall, const struct tdm_buffer *buffer)
{
    const struct tdm_packet *packet = &buffer->packet;
    if ((packet->flags & (TDM_P_IP | TDM_P_TAIL | TDM_P_MALFORMED)) != TDM_P_IP)
        return false;
    return !admitted(firewall, tdm_buffer_flow(buffer)) || (buffer->track.flags & TDM_T_STRAY) ||
           tdm_flow_is_opener(packet);
}

/* IPv6's ARP. A hop limit of 255 shows that no router has passed it on. */
static bool is_neighbour_discovery(const struct tdm_packet *packet)
{
    return tdm_packet_is_icmp(packet) && packet->family == 6 &&
           (packet->dport == 135 || packet->dport == 136) && packet->data[packet->l3 + 7] == 255;
}

/* TCP from the serving end of a connection whose opening we have not seen. */
static bool looks_like_answer(const struct tdm_packet *packet)
{
    return tdm_packet_is_tcp(packet) && !tdm_flow_is_opener(packet) &&
           ((tdm_packet_tcp_flags(packet) & TDM_TCP_SYN) || packet->sport < packet->dport);
}

/* NULL for a packet that passes without one. */
static struct rule *deciding_rule(const struct firewall *firewall, const struct tdm_buffer *buffer,
                                  uint32_t rule)
{
    const struct tdm_packet *packet = &buffer->packet;
    const struct tdm_flow *flow = tdm_buffer_flow(buffer);
    if (flow && flow->id < firewall->first_flow && buffer->track.sender != flow->initiator &&
        !(buffer->track.flags & (TDM_T_RELATED | TDM_T_STRAY)) && !tdm_flow_is_opener(packet))
        return &firewall->rules[tdm_acl_match_reversed(firewall->acl, packet, buffer->side)];
    if (rule == UNMATCHED)
        tdm_acl_match(firewall->acl, &packet, 1, buffer->side, &rule);
    if (rule == 0 && is_neighbour_discovery(packet))
        return NULL;
    /* Otherwise a server could open, from its side, the very connection that a rule denies. */
    bool directed =
        flow && flow->tcp.handshake != TDM_HANDSHAKE_UNSEEN && was_open(firewall, buffer);
    if (firewall->rules[rule].allow && looks_like_answer(packet) && !directed) {
        uint32_t reversed = tdm_acl_match_reversed(firewall->acl, packet, buffer->side);
        if (!firewall->rules[reversed].allow)
            rule = reversed;
    }
    return &firewall->rules[rule];
}

static bool rules_allow(struct firewall *firewall, const struct tdm_buffer *buffer,
                        uint32_t matched)
{
    struct rule *rule = deciding_rule(firewall, buffer, matched);
    if (rule)
        rule->hits++;
    return !rule || rule->allow;
}

static bool denies(struct tdm_step *step, const struct tdm_buffer *buffer)
{
    const struct firewall *firewall = (const struct firewall *)step;
    const struct rule *rule =
        needs_rules(firewall, buffer) ? deciding_rule(firewall, buffer, UNMATCHED) : NULL;
    return rule && !rule->allow;
}

static unsigned judge_by_rules(struct firewall *firewall, struct tdm_buffer *buffer, uint32_t rule)
{
    struct tdm_tracker *tracker = &firewall->step.chain->tracker;
    struct tdm_flow *flow = tdm_buffer_flow(buffer);
    if (!rules_allow(firewall, buffer, rule)) {
        if (flow && (buffer->track.flags & TDM_T_NEW) && !admitted(firewall, flow))
            tdm_flow_table_remove(tracker->flows, flow); /* denied packets must not fill it */
        else if (was_open(firewall, buffer) && !state_of(firewall, flow)->blocked)
            tdm_step_reset_sender(&firewall->step, buffer);
        return drop_firewall;
    }
    if (!flow && buffer->track.flow.flow) { /* it ended while the packet was on its way here */
        tdm_tracker_track_one(tracker, &buffer->packet, &buffer->track, buffer->side);
        flow = tdm_buffer_flow(buffer);
    }
    if (buffer->track.flags & (TDM_T_RELATED | TDM_T_STRAY))
        return TDM_GO;
    if (!flow)
        return TDM_DROP_FLOW_TABLE_FULL;
    state_of(firewall, flow)->admitted = true;
    return TDM_GO;
}

static unsigned judge_tail(struct tdm_step *step, struct tdm_buffer *buffer, bool last_chance)
{
    struct firewall *firewall = (struct firewall *)step;
    unsigned wait = last_chance ? TDM_DROP_FRAGMENT_ORPHAN : TDM_KEEP;
    if (tdm_waiting_is_orphan(step->chain, buffer))
        return wait;
    if (buffer->track.flags & TDM_T_OVERLAP)
        return TDM_DROP_FRAGMENT_OVERLAP;
    struct tdm_flow *flow = tdm_buffer_flow(buffer);
    if (!flow)
        return drop_firewall;
    unsigned side = flow->initiator_side ^ (buffer->track.sender != flow->initiator);
    if (side != buffer->side)
        return drop_firewall;
    bool unchosen = flow->decided & ~flow->chosen & (1u << step->slot);
    return admitted(firewall, flow) || unchosen ? TDM_GO
                                                : wait; /* its head may be at another step */
}

static unsigned judge(struct firewall *firewall, struct tdm_buffer *buffer, uint32_t rule)
{
    const struct tdm_packet *packet = &buffer->packet;
    if (buffer->flags & TDM_B_MADE)
        return TDM_GO;
    firewall->waiting.retry_due |= !!(packet->flags & TDM_P_HEAD);
    if (packet->flags & TDM_P_MALFORMED)
        return drop_firewall_malformed;
    if (!(packet->flags & TDM_P_IP)) {
        bool allowed = packet->ether_type == TDM_ETHER_ARP || firewall->rules[0].allow;
        return allowed ? TDM_GO : drop_firewall;
    }
    if (packet->flags & TDM_P_TAIL)
        return judge_tail(&firewall->step, buffer, false);
    return needs_rules(firewall, buffer) ? judge_by_rules(firewall, buffer, rule) : TDM_GO;
}

static unsigned process(struct tdm_step *step, struct tdm_buffer **buffers, unsigned count)
{
    struct firewall *firewall = (struct firewall *)step;
    const struct tdm_packet *asked[TDM_BURST];
    uint32_t rules[TDM_BURST];
    unsigned asked_count = 0;
    for (unsigned i = 0; i < count; i++) {
        if (needs_rules(firewall, buffers[i]))
            asked[asked_count++] = &buffers[i]->packet;
    }
    if (asked_count)
        tdm_acl_match(firewall->acl, asked, asked_count, buffers[0]->side, rules);

    unsigned passed = 0;
    for (unsigned i = 0, next = 0; i < count; i++) {
        struct tdm_buffer *buffer = buffers[i];
        bool matched = next < asked_count && asked[next] == &buffer->packet;
        unsigned outcome = judge(firewall, buffer, matched ? rules[next++] : UNMATCHED);
        if (outcome == TDM_GO ||
            tdm_waiting_settle(&firewall->waiting, step, judge_tail, buffer, outcome))
            buffers[passed++] = buffer;
    }
    return passed;
}

static bool poll_waiting(struct tdm_step *step, __rte_unused uint64_t now_ns)
{
    tdm_waiting_retry(&((struct firewall *)step)->waiting, step, judge_tail, false);
    return false;
}

static void finish(struct tdm_step *step)
{
    tdm_waiting_retry(&((struct firewall *)step)->waiting, step, judge_tail, true);
}

static enum tdm_step_load load(const struct tdm_step *step)
{
    return ((const struct firewall *)step)->waiting.count ? TDM_STEP_BUSY : TDM_STEP_EMPTY;
}

static void report(const struct tdm_step *step, json_t *out)
{
    const struct firewall *firewall = (const struct firewall *)step;
    json_t *hits = json_array();
    for (size_t i = 1; i < firewall->rule_count; i++)
        json_array_append_new(hits, json_integer((json_int_t)firewall->rules[i].hits));
    json_object_set_new(out, "rule_hits", hits);
    tdm_json_set_count(out, "default_hits", firewall->rules[0].hits);
    tdm_json_set_count(out, "fragments_waiting", firewall->waiting.count);
}

/* The rules judge it again, in the direction in which it was opened. */
static void restore(struct tdm_step *step, struct tdm_flow *flow, enum tdm_saved_verdict verdict)
{
    struct firewall *firewall = (struct firewall *)step;
    firewall->first_flow = flow->id + 1;
    *state_of(firewall, flow) =
        (struct flow_state){.restored = true, .blocked = verdict == TDM_SAVED_BLOCKED};
}

static const struct tdm_saving saving = {.restore = restore};

static const struct tdm_step_kind firewall_kind = {
    .name = "firewall",
    .size = sizeof(struct firewall),
    .guards = true,
    .mbufs = TDM_WAITING_MAX,
    .init = init,
    .cleanup = cleanup,
    .process = process,
    .denies = denies,
    .poll = poll_waiting,
    .load = load,
    .report = report,
    .finish = finish,
    .release = finish,
    .saving = &saving,
};
TDM_REGISTER_STEP(firewall_kind)
