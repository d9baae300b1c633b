/* The stateful firewall. Rules judge the packet that opens a flow; the flow's other packets, its
 * fragments and its ICMP errors follow that decision. */
#include "base/control.h"
#include "base/packed_counts.h"
#include "chain/event_log.h"
#include "chain/reset.h"
#include "chain/saved_flows.h"
#include "chain/waiting.h"
#include "steps/firewall/rejects.h"
#include "steps/firewall/rules.h"

TDM_REGISTER_DROP(drop_firewall, "firewall")
TDM_REGISTER_DROP(drop_firewall_malformed, "firewall_malformed")

/* In place of a rule's number. */
#define NO_RULE UINT32_MAX

struct firewall {
    struct tdm_step step;
    struct tdm_rules rules;
    struct tdm_rejects rejects;
    uint64_t first_flow;        /* those with lower IDs are from before an edit or a restart */
    struct tdm_waiting waiting; /* fragments that have arrived before their head */
};

struct flow_state {
    bool admitted;
    bool restored; /* it was open when the chain was restarted */
    bool blocked;  /* by a rule before that, so its ends are told nothing */
};

static bool compile(struct tdm_step *step, const json_t *config, struct tdm_error *error)
{
    const struct firewall *replaced = (const struct firewall *)step->replaced;
    const struct firewall *model = (const struct firewall *)step->model;
    if (model)
        return tdm_rules_borrow(&((struct firewall *)step)->rules, &model->rules, error);
    return tdm_rules_compile(&((struct firewall *)step)->rules, config,
                             replaced ? &replaced->rules : NULL, error);
}

static bool init(struct tdm_step *step, __rte_unused const json_t *config,
                 __rte_unused struct tdm_error *error)
{
    struct firewall *firewall = (struct firewall *)step;
    const struct firewall *replaced = (const struct firewall *)step->replaced;
    firewall->first_flow = tdm_flow_table_next_id(step->chain->tracker.flows);
    if (replaced) {
        tdm_rules_take_hits(&firewall->rules, &replaced->rules);
        firewall->rejects.sent = replaced->rejects.sent;
        firewall->rejects.limited = replaced->rejects.limited;
    }
    return true;
}

static void cleanup(struct tdm_step *step)
{
    tdm_waiting_cleanup(&((struct firewall *)step)->waiting);
}

static void discard(struct tdm_step *step)
{
    tdm_rules_cleanup(&((struct firewall *)step)->rules);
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
    struct tdm_flow *flow = tdm_buffer_flow(buffer);
    if (admitted(firewall, flow))
        return (buffer->track.flags & TDM_T_STRAY) || tdm_flow_is_opener(packet);
    /* An error often crosses another member than its flow, which its carrier has admitted. */
    return !(flow && flow->copy && (buffer->track.flags & TDM_T_RELATED));
}

/* IPv6's ARP. A hop limit of 255 shows that no router has passed it on. */
static bool is_neighbour_discovery(const struct tdm_packet *packet)
{
    return tdm_packet_is_bare_ip(packet) && tdm_packet_is_icmp(packet) && packet->family == 6 &&
           (packet->dport == 135 || packet->dport == 136) && packet->data[packet->l3 + 7] == 255;
}

/* TCP from the serving end of a connection whose opening we have not seen. */
static bool looks_like_answer(const struct tdm_packet *packet)
{
    return tdm_packet_is_tcp(packet) && !tdm_flow_is_opener(packet) &&
           ((tdm_packet_tcp_flags(packet) & TDM_TCP_SYN) || packet->sport < packet->dport);
}

/* NO_RULE for a packet that passes without one. */
static uint32_t deciding_rule(const struct firewall *firewall, const struct tdm_buffer *buffer)
{
    const struct tdm_rules *rules = &firewall->rules;
    const struct tdm_packet *packet = &buffer->packet;
    const struct tdm_flow *flow = tdm_buffer_flow(buffer);
    if (flow && tdm_flow_is_before(flow, firewall->first_flow) &&
        buffer->track.sender != flow->initiator &&
        !(buffer->track.flags & (TDM_T_RELATED | TDM_T_STRAY)) && !tdm_flow_is_opener(packet))
        return tdm_acl_match_reversed(rules->acl, packet, buffer->side);
    uint32_t rule;
    tdm_acl_match(rules->acl, &packet, 1, buffer->side, &rule);
    if (rule == 0 && is_neighbour_discovery(packet))
        return NO_RULE;
    /* Otherwise a server could open, from its side, the very connection that a rule denies. */
    bool directed =
        flow && flow->tcp.handshake != TDM_HANDSHAKE_UNSEEN && was_open(firewall, buffer);
    if (rules->actions[rule] == TDM_RULE_ALLOW && looks_like_answer(packet) && !directed) {
        uint32_t reversed = tdm_acl_match_reversed(rules->acl, packet, buffer->side);
        if (rules->actions[reversed] != TDM_RULE_ALLOW)
            rule = reversed;
    }
    return rule;
}

static void attribute(struct tdm_buffer *buffer, uint32_t rule)
{
    buffer->rule = rule ? rule : TDM_DEFAULT_RULE;
}

static enum tdm_rule_action decide(struct firewall *firewall, struct tdm_buffer *buffer)
{
    uint32_t rule = deciding_rule(firewall, buffer);
    if (rule == NO_RULE)
        return TDM_RULE_ALLOW;
    firewall->rules.hits[rule] += !firewall->step.chain->real; /* a rehearsal shares them */
    attribute(buffer, rule);
    return firewall->rules.actions[rule];
}

static bool denies(struct tdm_step *step, const struct tdm_buffer *buffer)
{
    const struct firewall *firewall = (const struct firewall *)step;
    uint32_t rule = needs_rules(firewall, buffer) ? deciding_rule(firewall, buffer) : NO_RULE;
    return rule != NO_RULE && firewall->rules.actions[rule] != TDM_RULE_ALLOW;
}

/* Answers a packet that is to be dropped. True if its flow is to go with it: denied ones must not
 * fill the flow table. */
static bool refuse(struct firewall *firewall, struct tdm_buffer *buffer,
                   enum tdm_rule_action action)
{
    struct tdm_flow *flow = tdm_buffer_flow(buffer);
    bool started_flow = flow && (buffer->track.flags & TDM_T_NEW) && !admitted(firewall, flow);
    if (flow && state_of(firewall, flow)->blocked)
        return false;
    if (action == TDM_RULE_REJECT &&
        tdm_rejects_answer(&firewall->rejects, &firewall->step, buffer, started_flow))
        return false;
    if (!started_flow && action == TDM_RULE_DENY && was_open(firewall, buffer))
        tdm_step_reset_sender(&firewall->step, buffer);
    return started_flow;
}

/* A flow from before an edit or a restart has had its record. */
static void log_admission(const struct firewall *firewall, const struct tdm_buffer *buffer,
                          const struct tdm_flow *flow)
{
    struct tdm_event_log *log = firewall->step.chain->event_log;
    if (log && buffer->rule < firewall->rules.count && firewall->rules.logs[buffer->rule] &&
        !tdm_flow_is_before(flow, firewall->first_flow))
        tdm_event_log_allow(log, buffer);
}

static unsigned judge_by_rules(struct firewall *firewall, struct tdm_buffer *buffer)
{
    struct tdm_flow *flow = tdm_buffer_flow(buffer);
    enum tdm_rule_action action = decide(firewall, buffer);
    if (action != TDM_RULE_ALLOW) {
        if (!refuse(firewall, buffer, action))
            return drop_firewall;
        tdm_chain_refuse(firewall->step.chain, buffer, drop_firewall);
        return TDM_TAKEN;
    }
    if (!flow && buffer->track.flow.flow) { /* it ended while the packet was on its way here */
        tdm_chain_retrack(firewall->step.chain, buffer);
        flow = tdm_buffer_flow(buffer);
    }
    if (buffer->track.flags & (TDM_T_RELATED | TDM_T_STRAY))
        return TDM_GO;
    if (!flow) {
        buffer->rule = TDM_NO_RULE;
        return TDM_DROP_FLOW_TABLE_FULL;
    }
    if (firewall->rules.logs_any && !admitted(firewall, flow))
        log_admission(firewall, buffer, flow);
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

static unsigned judge_frame(struct tdm_rules *rules, struct tdm_buffer *buffer)
{
    if (buffer->packet.ether_type == TDM_ETHER_ARP)
        return TDM_GO;
    uint32_t rule = tdm_acl_match_frame(rules->acl, &buffer->packet, buffer->side);
    rules->hits[rule] += rule != 0; /* the default counts only its decisions about IP */
    attribute(buffer, rule);
    return rules->actions[rule] == TDM_RULE_ALLOW ? TDM_GO : drop_firewall;
}

static unsigned judge(struct firewall *firewall, struct tdm_buffer *buffer)
{
    const struct tdm_packet *packet = &buffer->packet;
    if (buffer->flags & TDM_B_MADE)
        return TDM_GO;
    firewall->waiting.retry_due |= !!(packet->flags & TDM_P_HEAD);
    if (packet->flags & TDM_P_MALFORMED)
        return drop_firewall_malformed;
    if (!(packet->flags & TDM_P_IP))
        return judge_frame(&firewall->rules, buffer);
    if (packet->flags & TDM_P_TAIL)
        return judge_tail(&firewall->step, buffer, false);
    return needs_rules(firewall, buffer) ? judge_by_rules(firewall, buffer) : TDM_GO;
}

static unsigned process(struct tdm_step *step, struct tdm_buffer **buffers, unsigned count)
{
    struct firewall *firewall = (struct firewall *)step;
    unsigned passed = 0;
    for (unsigned i = 0; i < count; i++) {
        struct tdm_buffer *buffer = buffers[i];
        unsigned outcome = judge(firewall, buffer);
        if (outcome == TDM_GO ||
            tdm_waiting_settle(&firewall->waiting, step, judge_tail, buffer, outcome))
            buffers[passed++] = buffer;
    }
    return passed;
}

static bool done_with(struct tdm_step *step, struct tdm_flow *flow)
{
    return admitted((const struct firewall *)step, flow);
}

/* Sends the answers of `reject` rules on their way, after which their flows can go. */
static void end_rejected_flows(struct firewall *firewall)
{
    struct tdm_rejects *rejects = &firewall->rejects;
    while (rejects->flow_count) {
        tdm_chain_run_kept(firewall->step.chain);
        struct tdm_flow *flow = tdm_flow_deref(rejects->flows[--rejects->flow_count]);
        if (flow && !admitted(firewall, flow))
            tdm_flow_table_remove(firewall->step.chain->tracker.flows, flow);
    }
}

static bool poll_waiting(struct tdm_step *step, __rte_unused uint64_t now_ns)
{
    end_rejected_flows((struct firewall *)step);
    tdm_waiting_retry(&((struct firewall *)step)->waiting, step, judge_tail, false);
    return false;
}

static void finish(struct tdm_step *step)
{
    end_rejected_flows((struct firewall *)step);
    tdm_waiting_retry(&((struct firewall *)step)->waiting, step, judge_tail, true);
}

static enum tdm_step_load load(const struct tdm_step *step)
{
    return ((const struct firewall *)step)->waiting.count ? TDM_STEP_BUSY : TDM_STEP_EMPTY;
}

static void report(const struct tdm_step *step, json_t *out)
{
    const struct firewall *firewall = (const struct firewall *)step;
    const struct tdm_rules *rules = &firewall->rules;
    json_object_set_new(out, "rule_hits", tdm_counts_pack(rules->hits + 1, rules->count - 1));
    tdm_json_set_count(out, "default_hits", rules->hits[0]);
    tdm_json_set_count(out, "fragments_waiting", firewall->waiting.count);
    tdm_json_set_count(out, "rejects_sent", firewall->rejects.sent);
    tdm_json_set_count(out, "rejects_limited", firewall->rejects.limited);
}

/* The rules judge it again, in the direction in which it was opened. */
static void restore(struct tdm_step *step, struct tdm_flow *flow, enum tdm_saved_verdict verdict)
{
    struct firewall *firewall = (struct firewall *)step;
    firewall->first_flow = tdm_flow_table_next_id(step->chain->tracker.flows);
    *state_of(firewall, flow) =
        (struct flow_state){.restored = true, .blocked = verdict == TDM_SAVED_BLOCKED};
}

/* Likewise, since the other host may have other rules. */
static void follow(struct tdm_step *step, struct tdm_flow *flow, enum tdm_saved_verdict verdict)
{
    struct flow_state *state = state_of((struct firewall *)step, flow);
    state->restored = true;
    state->blocked |= verdict == TDM_SAVED_BLOCKED;
}

static const struct tdm_saving saving = {.restore = restore, .follow = follow};

static const struct tdm_step_kind firewall_kind = {
    .name = "firewall",
    .size = sizeof(struct firewall),
    .shared_size = sizeof(struct tdm_reject_limits),
    .guards = true,
    .mbufs = TDM_WAITING_MAX,
    .compile = compile,
    .init = init,
    .cleanup = cleanup,
    .discard = discard,
    .process = process,
    .rehearse = process,
    .denies = denies,
    .done_with = done_with,
    .poll = poll_waiting,
    .load = load,
    .report = report,
    .finish = finish,
    .release = finish,
    .saving = &saving,
};
TDM_REGISTER_STEP(firewall_kind)
