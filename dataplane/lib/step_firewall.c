/* The stateful firewall. Rules judge the packet that opens a flow; the flow's other packets, its
 * fragments and its ICMP errors follow that decision. */
#include "tandem/acl.h"
#include "tandem/control.h"
#include "tandem/step.h"

/* Fragments that arrive before their head wait for it. */
enum { WAITING_MAX = 256, WAITING_SECONDS = 2 };

/* What becomes of a job: one of these, or an enum tdm_drop. */
enum { GO = TDM_DROPS, KEEP };

#define UNMATCHED UINT32_MAX

struct rule {
    bool allow;
    uint64_t hits;
};

struct firewall {
    struct tdm_step step;
    struct tdm_acl *acl;
    struct rule *rules; /* by number; 0 is the default */
    size_t rule_count;  /* with the default */
    struct tdm_job *waiting[WAITING_MAX];
    unsigned waiting_count;
    bool head_judged; /* since the waiting were last tried */
};

struct flow_state {
    bool admitted;
};

static bool read_entry(struct tdm_acl_entry *entry, json_t *config, size_t rule_count)
{
    int rule, sides, sport[2], dport[2];
    const char *src, *dst;
    if (json_unpack(config, "{si si si ss ss s[ii] s[ii]}", "rule", &rule, "sides", &sides, "proto",
                    &entry->proto, "src", &src, "dst", &dst, "sport", &sport[0], &sport[1], "dport",
                    &dport[0], &dport[1]) != 0)
        return false;
    entry->rule = (uint32_t)rule;
    entry->sides = (uint8_t)sides;
    for (unsigned i = 0; i < 2; i++) {
        entry->sport[i] = (uint16_t)sport[i];
        entry->dport[i] = (uint16_t)dport[i];
    }
    return rule > 0 && entry->rule < rule_count && tdm_prefix_parse(&entry->src, src) &&
           tdm_prefix_parse(&entry->dst, dst) && entry->src.family == entry->dst.family;
}

static bool init(struct tdm_step *step, const json_t *config, struct tdm_error *error)
{
    struct firewall *firewall = (struct firewall *)step;
    const json_t *allow = json_object_get(config, "allow");
    const json_t *boxes = json_object_get(config, "entries");
    size_t count = json_array_size(boxes);
    firewall->rule_count = json_array_size(allow);
    if (firewall->rule_count == 0)
        return tdm_fail(error, "the firewall has no default");
    firewall->rules = calloc(firewall->rule_count, sizeof *firewall->rules);
    struct tdm_acl_entry *entries = calloc(count + 1, sizeof *entries);
    if (!firewall->rules || !entries) {
        free(entries);
        return tdm_fail(error, "out of memory");
    }
    for (size_t i = 0; i < firewall->rule_count; i++)
        firewall->rules[i].allow = json_is_true(json_array_get(allow, i));
    size_t read = 0;
    while (read < count &&
           read_entry(&entries[read], json_array_get(boxes, read), firewall->rule_count))
        read++;
    if (read < count)
        tdm_fail(error, "firewall entry %zu is not valid", read + 1);
    else
        firewall->acl = tdm_acl_create(entries, count, error);
    free(entries);
    return firewall->acl != NULL;
}

static void cleanup(struct tdm_step *step)
{
    struct firewall *firewall = (struct firewall *)step;
    for (unsigned i = 0; i < firewall->waiting_count; i++)
        rte_pktmbuf_free(tdm_job_mbuf(firewall->waiting[i]));
    tdm_acl_destroy(firewall->acl);
    free(firewall->rules);
}

static bool admitted(const struct firewall *firewall, struct tdm_flow *flow)
{
    return flow && ((struct flow_state *)tdm_step_state(&firewall->step, flow))->admitted;
}

static bool needs_rules(const struct firewall *firewall, const struct tdm_job *job)
{
    const struct tdm_packet *packet = &job->packet;
    if ((packet->flags & (TDM_P_IP | TDM_P_TAIL | TDM_P_MALFORMED)) != TDM_P_IP)
        return false;
    return !admitted(firewall, tdm_job_flow(job)) || (job->track.flags & TDM_T_STRAY) ||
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

static bool rules_allow(struct firewall *firewall, const struct tdm_job *job, uint32_t rule)
{
    const struct tdm_packet *packet = &job->packet;
    if (rule == UNMATCHED)
        tdm_acl_match(firewall->acl, &packet, 1, job->side, &rule);
    if (rule == 0 && is_neighbour_discovery(packet))
        return true;
    /* Otherwise a server could open, from its side, the very connection that a rule denies. */
    if (firewall->rules[rule].allow && looks_like_answer(packet)) {
        uint32_t reversed = tdm_acl_match_reversed(firewall->acl, packet, job->side);
        if (!firewall->rules[reversed].allow)
            rule = reversed;
    }
    firewall->rules[rule].hits++;
    return firewall->rules[rule].allow;
}

static unsigned judge_by_rules(struct firewall *firewall, struct tdm_job *job, uint32_t rule)
{
    struct tdm_tracker *tracker = &firewall->step.chain->tracker;
    struct tdm_flow *flow = tdm_job_flow(job);
    if (!rules_allow(firewall, job, rule)) {
        if (flow && (job->track.flags & TDM_T_NEW) && !admitted(firewall, flow))
            tdm_flow_table_remove(tracker->flows, flow); /* denied packets must not fill it */
        return TDM_DROP_FIREWALL;
    }
    if (!flow && job->track.flow.flow) { /* it ended while the job was on its way here */
        tdm_tracker_track_one(tracker, &job->packet, &job->track, job->side);
        flow = tdm_job_flow(job);
    }
    if (job->track.flags & (TDM_T_RELATED | TDM_T_STRAY))
        return GO;
    if (!flow)
        return TDM_DROP_FLOW_TABLE_FULL;
    ((struct flow_state *)tdm_step_state(&firewall->step, flow))->admitted = true;
    return GO;
}

static unsigned judge_tail(struct firewall *firewall, struct tdm_job *job)
{
    if (job->track.flags & TDM_T_ORPHAN)
        tdm_tracker_track_one(&firewall->step.chain->tracker, &job->packet, &job->track, job->side);
    if (job->track.flags & TDM_T_ORPHAN)
        return KEEP;
    if (job->track.flags & TDM_T_OVERLAP)
        return TDM_DROP_FRAGMENT_OVERLAP;
    struct tdm_flow *flow = tdm_job_flow(job);
    if (!flow)
        return TDM_DROP_FIREWALL;
    unsigned side = flow->initiator_side ^ (job->track.sender != flow->initiator);
    if (side != job->side)
        return TDM_DROP_FIREWALL;
    return admitted(firewall, flow) ? GO : KEEP; /* its head may be at an earlier step */
}

static unsigned judge(struct firewall *firewall, struct tdm_job *job, uint32_t rule)
{
    const struct tdm_packet *packet = &job->packet;
    if (job->flags & TDM_J_MADE)
        return GO;
    firewall->head_judged |= !!(packet->flags & TDM_P_HEAD);
    if (packet->flags & TDM_P_MALFORMED)
        return TDM_DROP_FIREWALL_MALFORMED;
    if (!(packet->flags & TDM_P_IP)) {
        bool allowed = packet->ether_type == TDM_ETHER_ARP || firewall->rules[0].allow;
        return allowed ? GO : TDM_DROP_FIREWALL;
    }
    if (packet->flags & TDM_P_TAIL)
        return judge_tail(firewall, job);
    return needs_rules(firewall, job) ? judge_by_rules(firewall, job, rule) : GO;
}

static void start_waiting(struct firewall *firewall, struct tdm_job *job)
{
    struct tdm_chain *chain = firewall->step.chain;
    if (firewall->waiting_count == WAITING_MAX) {
        tdm_chain_drop(chain, job, TDM_DROP_FRAGMENT_ORPHAN);
        return;
    }
    job->kept_since = chain->tracker.now;
    firewall->waiting[firewall->waiting_count++] = job;
    tdm_chain_defer(chain, job);
}

static unsigned process(struct tdm_step *step, struct tdm_job **jobs, unsigned count)
{
    struct firewall *firewall = (struct firewall *)step;
    const struct tdm_packet *asked[TDM_BURST];
    uint32_t rules[TDM_BURST];
    unsigned asked_count = 0;
    for (unsigned i = 0; i < count; i++) {
        if (needs_rules(firewall, jobs[i]))
            asked[asked_count++] = &jobs[i]->packet;
    }
    if (asked_count)
        tdm_acl_match(firewall->acl, asked, asked_count, jobs[0]->side, rules);

    unsigned passed = 0;
    for (unsigned i = 0, next = 0; i < count; i++) {
        struct tdm_job *job = jobs[i];
        bool matched = next < asked_count && asked[next] == &job->packet;
        unsigned outcome = judge(firewall, job, matched ? rules[next++] : UNMATCHED);
        if (outcome == GO)
            jobs[passed++] = job;
        else if (outcome == KEEP)
            start_waiting(firewall, job);
        else
            tdm_chain_drop(step->chain, job, outcome);
    }
    return passed;
}

static bool waited_too_long(const struct firewall *firewall, const struct tdm_job *job)
{
    return firewall->step.chain->tracker.now - job->kept_since > WAITING_SECONDS;
}

static void retry_waiting(struct firewall *firewall, bool last_chance)
{
    unsigned kept = 0;
    firewall->head_judged = false;
    for (unsigned i = 0; i < firewall->waiting_count; i++) {
        struct tdm_job *job = firewall->waiting[i];
        unsigned outcome = judge_tail(firewall, job);
        if (outcome == KEEP && (last_chance || waited_too_long(firewall, job)))
            outcome = TDM_DROP_FRAGMENT_ORPHAN;
        if (outcome == KEEP)
            firewall->waiting[kept++] = job;
        else if (outcome == GO)
            tdm_chain_resume(firewall->step.chain, job);
        else
            tdm_chain_drop(firewall->step.chain, job, outcome);
    }
    firewall->waiting_count = kept;
}

static bool poll_waiting(struct tdm_step *step, __rte_unused uint64_t now_ns)
{
    struct firewall *firewall = (struct firewall *)step;
    if (firewall->waiting_count &&
        (firewall->head_judged || waited_too_long(firewall, firewall->waiting[0])))
        retry_waiting(firewall, false);
    return false;
}

static void finish(struct tdm_step *step)
{
    retry_waiting((struct firewall *)step, true);
}

static enum tdm_step_load load(const struct tdm_step *step)
{
    return ((const struct firewall *)step)->waiting_count ? TDM_STEP_BUSY : TDM_STEP_EMPTY;
}

static void report(const struct tdm_step *step, json_t *out)
{
    const struct firewall *firewall = (const struct firewall *)step;
    json_t *hits = json_array();
    for (size_t i = 1; i < firewall->rule_count; i++)
        json_array_append_new(hits, json_integer((json_int_t)firewall->rules[i].hits));
    json_object_set_new(out, "rule_hits", hits);
    tdm_json_set_count(out, "default_hits", firewall->rules[0].hits);
    tdm_json_set_count(out, "fragments_waiting", firewall->waiting_count);
}

static unsigned mbufs_needed(__rte_unused const json_t *config)
{
    return WAITING_MAX;
}

const struct tdm_step_kind tdm_step_firewall = {
    .name = "firewall",
    .size = sizeof(struct firewall),
    .mbufs_needed = mbufs_needed,
    .init = init,
    .cleanup = cleanup,
    .process = process,
    .poll = poll_waiting,
    .load = load,
    .report = report,
    .finish = finish,
};
