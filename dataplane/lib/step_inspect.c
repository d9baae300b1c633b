/* The inspect step: hands packets to IDS workers, carries out their verdicts, and remembers the
 * flows that they have bypassed or blocked. */
#include "tandem/bypass.h"
#include "tandem/bytes.h"
#include "tandem/channel.h"
#include "tandem/clock.h"
#include "tandem/control.h"
#include "tandem/port.h"
#include "tandem/reactions.h"
#include "tandem/waiting.h"

enum { WORKERS_MAX = 8 };

/* Beside the engines' actions: bypassed by the operator's policy, for as long as the flow lives. */
enum { GIVEN_UP = TDM_ACTIONS };

struct counters {
    uint64_t inspected, bypassed, uninspected, replaced;
    uint64_t flows_bypassed, flows_blocked, flows_inherited;
    uint64_t flows_given_up, given_up, given_up_bytes;
};

struct inspect {
    struct tdm_step step;
    bool in_path, fail_open, metadata, by_flow;
    struct tdm_channel *channels[WORKERS_MAX];
    unsigned worker_count, window;
    unsigned followers;  /* bypassed packets waiting behind one of their flow's that is inspected */
    uint64_t first_flow; /* an edit may have given a worker a flow with a lower ID in mid-life */
    struct tdm_bypass policy;
    struct counters counted;
    struct tdm_reactions reactions;
    struct tdm_waiting waiting; /* fragments, until their head shows which worker is theirs */
};

struct flow_state {
    uint32_t last_seq; /* of its newest request */
    union {
        uint16_t greetings; /* while the action is pass */
        uint16_t hold;
    };
    uint8_t generation; /* a verdict on an earlier generation's packet is not kept */
    uint8_t action : 3; /* pass, bypass, block or given up */
    bool pending : 1;   /* last_seq is unanswered */
    bool announced : 1; /* the worker has been sent a packet of it */
    uint8_t worker : 3;
};
_Static_assert(sizeof(struct flow_state) <= 8, "a step has eight bytes of each flow");

static const enum tdm_drop drop_for[TDM_CAUSES] = {
    [TDM_CAUSE_OTHER] = TDM_DROP_IDS_OTHER,
    [TDM_CAUSE_RULE] = TDM_DROP_IDS_RULE,
    [TDM_CAUSE_RATE_FILTER] = TDM_DROP_IDS_RATE_FILTER,
    [TDM_CAUSE_FLOW_BLOCKED] = TDM_DROP_FLOW_BLOCKED,
    [TDM_CAUSE_DECODE_ERROR] = TDM_DROP_IDS_DECODE_ERROR,
    [TDM_CAUSE_STREAM_ERROR] = TDM_DROP_IDS_STREAM_ERROR,
    [TDM_CAUSE_MIDSTREAM] = TDM_DROP_IDS_MIDSTREAM,
    [TDM_CAUSE_PROTOCOL_ERROR] = TDM_DROP_IDS_PROTOCOL_ERROR,
    [TDM_CAUSE_MEMORY] = TDM_DROP_IDS_MEMORY,
    [TDM_CAUSE_INNER_PACKET] = TDM_DROP_IDS_INNER_PACKET,
};

static struct flow_state *state_of(const struct inspect *inspect, const struct tdm_job *job)
{
    struct tdm_flow *flow = tdm_job_flow(job);
    return flow ? tdm_step_state(&inspect->step, flow) : NULL;
}

/* Lamping and Veach's jump hash: a new worker takes its share from each, and nothing else moves. */
static unsigned spread(uint64_t hash, unsigned workers)
{
    uint64_t worker = 0;
    for (uint64_t next = 0; next < workers; next = ((worker + 1) << 31) / ((hash >> 33) + 1)) {
        worker = next;
        hash = hash * UINT64_C(2862933555777941757) + 1;
    }
    return (unsigned)worker;
}

static __rte_noinline unsigned choose_worker(const struct inspect *inspect,
                                             const struct tdm_job *job, struct flow_state *state)
{
    struct tdm_flow_table *table = inspect->step.chain->tracker.flows;
    unsigned worker = 0;
    if (inspect->worker_count > 1)
        worker = spread(state && inspect->by_flow
                            ? tdm_flow_key_hash(tdm_flow_table_key(table, job->track.flow.flow))
                            : tdm_tracker_pair_hash(&job->packet),
                        inspect->worker_count);
    if (state) {
        state->worker = worker & (WORKERS_MAX - 1);
        state->announced = state->pending = false;
    }
    return worker;
}

/* A flow stays with the worker that it has been announced to, for as long as that exists. */
static struct tdm_channel *channel_for(const struct inspect *inspect, const struct tdm_job *job,
                                       struct flow_state *state)
{
    bool placed = state && state->announced && state->worker < inspect->worker_count;
    return inspect->channels[placed ? state->worker : choose_worker(inspect, job, state)];
}

/* Whether every engine would put this packet in the same flow as we do, and in no other. */
static bool speaks_for_flow(const struct tdm_job *job)
{
    return (job->packet.flags & (TDM_P_PLAIN | TDM_P_BAD_SUM)) == TDM_P_PLAIN &&
           !(job->track.flags & TDM_T_STRAY);
}

/* Ends the stay of a job that nothing else has dropped. */
static void let_through(struct inspect *inspect, struct tdm_job *job,
                        const struct flow_state *state)
{
    struct tdm_chain *chain = inspect->step.chain;
    if (job->packet.flags & TDM_P_BAD_SUM)
        tdm_chain_drop(chain, job, TDM_DROP_BAD_CHECKSUM);
    else if (state && state->action == TDM_BLOCK && state->generation == job->generation)
        tdm_chain_drop(chain, job, TDM_DROP_FLOW_BLOCKED);
    else
        tdm_chain_resume(chain, job);
}

/* Ends a job's stay. `reason` is TDM_DROPS if it is not to be dropped. */
static void conclude(struct inspect *inspect, struct tdm_job *job, uint32_t seq,
                     enum tdm_drop reason)
{
    struct flow_state *state = state_of(inspect, job);
    if (state && state->last_seq == seq)
        state->pending = false;
    struct tdm_job *follower = job->next_follower;
    job->next_follower = job->last_follower = NULL;
    job->replaced = false;

    if (job->flags & TDM_J_COPY)
        rte_pktmbuf_free(tdm_job_mbuf(job));
    else if (reason != TDM_DROPS)
        tdm_chain_drop(inspect->step.chain, job, reason);
    else
        let_through(inspect, job, state);

    while (follower) {
        struct tdm_job *next = follower->next_follower;
        follower->next_follower = NULL;
        inspect->followers--;
        let_through(inspect, follower, state);
        follower = next;
    }
}

static void failed(void *context, struct tdm_job *job, uint32_t seq, enum tdm_drop reason)
{
    struct inspect *inspect = context;
    bool passes = inspect->fail_open || !inspect->in_path;
    inspect->counted.uninspected += passes;
    if (reason == TDM_DROP_IDS_DOWN)
        inspect->first_flow = 0; /* from here on, a worker's ignorance is not an edit's doing */
    conclude(inspect, job, seq, passes ? TDM_DROPS : reason);
}

static void remember(struct inspect *inspect, const struct tdm_job *job, struct tdm_verdict verdict)
{
    struct flow_state *state = state_of(inspect, job);
    if (!state || !speaks_for_flow(job) || state->generation != job->generation ||
        !(state->action == TDM_PASS || (state->action == GIVEN_UP && verdict.action == TDM_BLOCK)))
        return;
    state->action = verdict.action & 7;
    state->hold = verdict.hold;
    inspect->counted.flows_bypassed += verdict.action == TDM_BYPASS;
    inspect->counted.flows_blocked += verdict.action == TDM_BLOCK;
}

/* An engine may refuse a connection whose opening it has not seen. One that came to it through an
 * edit is let be, and counted. */
static struct tdm_verdict excuse(struct inspect *inspect, const struct tdm_job *job,
                                 struct tdm_verdict verdict)
{
    const struct tdm_flow *flow = tdm_job_flow(job);
    const struct flow_state *state = state_of(inspect, job);
    if (!flow || flow->id >= inspect->first_flow || flow->heard != 3)
        return verdict;
    bool excused = state->action == TDM_BYPASS && state->hold == UINT16_MAX;
    if (verdict.cause != TDM_CAUSE_MIDSTREAM &&
        !(excused && verdict.cause == TDM_CAUSE_FLOW_BLOCKED))
        return verdict;
    inspect->counted.flows_inherited += !excused;
    return (struct tdm_verdict){.action = TDM_BYPASS, .hold = UINT16_MAX};
}

static void answered(void *context, struct tdm_job *job, uint32_t seq, struct tdm_verdict verdict)
{
    struct inspect *inspect = context;
    if (verdict.action == TDM_REPLACE && inspect->in_path && !job->replaced) {
        failed(context, job, seq, TDM_DROP_IDS_LOST);
        return;
    }
    inspect->counted.inspected++;
    inspect->counted.replaced += job->replaced;
    if (verdict.action == TDM_DROP || verdict.action == TDM_BLOCK)
        verdict = excuse(inspect, job, verdict);
    /* Not every engine can tell a flow's later packets from the one that a rule blocked. */
    const struct flow_state *state = state_of(inspect, job);
    if (state && state->action == TDM_BLOCK && state->generation == job->generation)
        verdict.cause = TDM_CAUSE_FLOW_BLOCKED;
    if (verdict.action == TDM_BYPASS || (verdict.action == TDM_BLOCK && inspect->in_path))
        remember(inspect, job, verdict);
    bool drop = verdict.action == TDM_DROP || verdict.action == TDM_BLOCK;
    conclude(inspect, job, seq, drop ? drop_for[verdict.cause] : TDM_DROPS);
}

static struct tdm_header describe(const struct inspect *inspect, const struct tdm_job *job,
                                  const struct flow_state *state)
{
    struct tdm_header header = {.time_ns = job->time_ns,
                                .flags = job->side == TDM_OUTSIDE ? TDM_H_OUTSIDE : 0};
    if (inspect->reactions.count)
        header.flags |= TDM_H_WANT_MATCHES;
    if (!inspect->metadata)
        return header;
    const struct tdm_packet *packet = &job->packet;
    if (state) {
        header.flow_id = job->track.flow.id;
        header.mark = job->track.flow.flow->marks;
        header.flags |= state->announced ? 0 : TDM_H_FIRST;
    }
    if (packet->flags & TDM_P_TRANSPORT) {
        header.l3 = packet->l3;
        header.l4 = packet->l4;
        header.payload = packet->payload;
    }
    header.flags |= (packet->flags & TDM_P_PLAIN ? TDM_H_PLAIN : 0) |
                    (packet->flags & TDM_P_L3_SUM_OK ? TDM_H_L3_SUM_OK : 0) |
                    (packet->flags & TDM_P_L4_SUM_OK ? TDM_H_L4_SUM_OK : 0);
    return header;
}

static bool submit(struct inspect *inspect, struct tdm_channel *channel, struct tdm_job *job,
                   struct flow_state *state)
{
    struct tdm_header header = describe(inspect, job, state);
    bool last = (inspect->policy.encrypted_kb | inspect->policy.any_kb) && state &&
                state->action == TDM_PASS && speaks_for_flow(job) &&
                tdm_bypass_is_due(&inspect->policy, job, &state->greetings);
    header.flags |= last ? TDM_H_LAST : 0;
    if (!tdm_channel_submit(channel, job, &header))
        return false;
    if (last) {
        state->action = GIVEN_UP;
        inspect->counted.flows_given_up++;
    }
    if (state) {
        job->generation = state->generation;
        state->last_seq = header.seq;
        channel->flows += !state->announced;
        state->pending = state->announced = true;
    }
    return true;
}

/* Takes an ids step's copy, or NULL if none could be made. */
static void submit_copy(struct inspect *inspect, struct tdm_job *copy)
{
    if (copy) {
        struct flow_state *state = state_of(inspect, copy);
        struct tdm_channel *channel = channel_for(inspect, copy, state);
        if (channel->up && submit(inspect, channel, copy, state))
            return;
        rte_pktmbuf_free(tdm_job_mbuf(copy));
    }
    inspect->counted.uninspected++;
}

/* What the cache says to do with this job. TDM_PASS means: ask the worker. */
static unsigned recall(const struct tdm_job *job, struct flow_state *state)
{
    if (!state)
        return TDM_PASS;
    /* After a SYN or a long silence, the engine may see a new flow and must judge it afresh. */
    bool syn = tdm_packet_tcp_flags(&job->packet) & TDM_TCP_SYN;
    if (state->action == GIVEN_UP)
        return speaks_for_flow(job) && !syn ? GIVEN_UP : TDM_PASS;
    if (syn || (state->action != TDM_PASS && job->track.idle > state->hold)) {
        state->action = TDM_PASS;
        state->greetings = 0;
        state->generation++;
    }
    return speaks_for_flow(job) ? state->action : TDM_PASS;
}

/* Keeps a bypassed packet behind its flow's last inspected one. */
static void follow(struct inspect *inspect, struct tdm_job *leader, struct tdm_job *job)
{
    if (inspect->followers >= inspect->step.chain->queue_limit) {
        tdm_chain_drop(inspect->step.chain, job, TDM_DROP_IDS_OVERLOAD);
        return;
    }
    inspect->followers++;
    inspect->counted.bypassed++;
    (leader->last_follower ? leader->last_follower : leader)->next_follower = job;
    leader->last_follower = job;
}

/* True if the job goes on at once. */
static __rte_always_inline bool handle(struct inspect *inspect, struct tdm_job *job)
{
    if (job->flags & TDM_J_MADE)
        return true;
    struct tdm_chain *chain = inspect->step.chain;
    struct flow_state *state = state_of(inspect, job);
    struct tdm_channel *channel = channel_for(inspect, job, state);
    unsigned cached = recall(job, state);

    if (cached == GIVEN_UP) {
        inspect->counted.given_up++;
        inspect->counted.given_up_bytes += job->packet.len;
    }
    if (cached == TDM_BYPASS || cached == GIVEN_UP) {
        job->generation = state->generation;
        struct tdm_job *leader =
            inspect->in_path && state->pending ? tdm_channel_job(channel, state->last_seq) : NULL;
        if (leader)
            follow(inspect, leader, job);
        else
            inspect->counted.bypassed++;
        return !leader;
    }
    if (!inspect->in_path) {
        submit_copy(inspect, channel->up ? tdm_job_copy(job, chain->host.pool) : NULL);
        return true;
    }

    enum tdm_drop reason;
    bool unguarded = !channel->up && inspect->fail_open;
    if (cached == TDM_BLOCK || (unguarded && state && state->action == TDM_BLOCK)) {
        reason = TDM_DROP_FLOW_BLOCKED;
    } else if (channel->up) {
        if (submit(inspect, channel, job, state))
            return false;
        reason = TDM_DROP_IDS_OVERLOAD;
    } else if (!inspect->fail_open) {
        reason = TDM_DROP_IDS_DOWN;
    } else if (job->packet.flags & TDM_P_BAD_SUM) {
        reason = TDM_DROP_BAD_CHECKSUM;
    } else {
        inspect->counted.uninspected++;
        return true;
    }
    tdm_chain_drop(chain, job, reason);
    return false;
}

/* For a fragment that came before its head. If that never comes, any worker will do. */
static unsigned judge_orphan(struct tdm_step *step, struct tdm_job *job, bool last_chance)
{
    struct inspect *inspect = (struct inspect *)step;
    bool copy = job->flags & TDM_J_COPY;
    if (tdm_waiting_is_orphan(step->chain, job) && !last_chance)
        return TDM_KEEP;
    if (copy)
        submit_copy(inspect, job);
    return !copy && handle(inspect, job) ? TDM_GO : TDM_TAKEN;
}

/* True if the job goes on at once. */
static bool handle_fragment(struct inspect *inspect, struct tdm_job *job)
{
    struct tdm_step *step = &inspect->step;
    inspect->waiting.stirred |= !!(job->packet.flags & TDM_P_HEAD);
    if (!tdm_waiting_is_orphan(step->chain, job))
        return handle(inspect, job);
    if (inspect->in_path)
        return tdm_waiting_settle(&inspect->waiting, step, judge_orphan, job, TDM_KEEP);
    struct tdm_job *copy = tdm_job_copy(job, step->chain->host.pool);
    if (copy)
        tdm_waiting_settle(&inspect->waiting, step, judge_orphan, copy, TDM_KEEP);
    inspect->counted.uninspected += !copy;
    return true;
}

static unsigned process(struct tdm_step *step, struct tdm_job **jobs, unsigned count)
{
    struct inspect *inspect = (struct inspect *)step;
    uint16_t needs_head =
        inspect->by_flow && inspect->worker_count > 1 ? TDM_P_HEAD | TDM_P_TAIL : 0;
    unsigned passed = 0;
    for (unsigned i = 0; i < count; i++) {
        struct tdm_job *job = jobs[i];
        if (job->packet.flags & needs_head ? handle_fragment(inspect, job) : handle(inspect, job))
            jobs[passed++] = job;
    }
    return passed;
}

static void replace(struct tdm_job *job, const uint8_t *frame, uint32_t len)
{
    /* The request's header is still in front of the frame. */
    struct rte_mbuf *mbuf = tdm_job_mbuf(job);
    uint16_t bad_sum = job->packet.flags & TDM_P_BAD_SUM;
    mbuf->pkt_len = mbuf->data_len = (uint16_t)(TDM_HEADER_LEN + len);
    memcpy(job->packet.data, frame, len);
    tdm_packet_parse(&job->packet, job->packet.data, len);
    job->packet.flags |= bad_sum;
    job->replaced = true;
}

static bool receive(struct tdm_step *step, const struct tdm_header *header, struct rte_mbuf *mbuf)
{
    struct inspect *inspect = (struct inspect *)step;
    if ((header->path & 0xff) >= inspect->worker_count)
        return false;
    struct tdm_channel *channel = inspect->channels[header->path & 0xff];
    if (header->kind == TDM_KIND_VERDICTS) {
        tdm_channel_take_verdicts(channel, header->seq, tdm_message_body(mbuf),
                                  tdm_message_body_len(mbuf) / TDM_VERDICT_LEN);
        rte_pktmbuf_free(mbuf);
        return true;
    }

    struct tdm_job *job = tdm_channel_job(channel, header->seq);
    if (job && !(job->flags & TDM_J_MESSAGE) && header->kind == TDM_KIND_MATCHES) {
        for (uint32_t at = 0; at < tdm_message_body_len(mbuf); at += TDM_MATCH_LEN)
            tdm_reactions_apply(&inspect->reactions, step->chain, job,
                                tdm_get32(tdm_message_body(mbuf) + at));
        rte_pktmbuf_free(mbuf);
        return true;
    }
    /* An ids step's worker can put nothing on the wire. */
    if (!job || (job->flags & (TDM_J_MESSAGE | TDM_J_COPY)))
        return false;
    if (header->kind == TDM_KIND_REPLACEMENT) {
        replace(job, tdm_message_body(mbuf), tdm_message_body_len(mbuf));
        rte_pktmbuf_free(mbuf);
        return true;
    }
    if (header->kind != TDM_KIND_EXTRA)
        return false;
    rte_pktmbuf_adj(mbuf, TDM_HEADER_LEN);
    tdm_chain_inject(step, mbuf, tdm_header_side(header), job);
    return true;
}

static void flow_ended(struct tdm_step *step, struct tdm_flow *flow, const struct tdm_flow_key *key)
{
    struct inspect *inspect = (struct inspect *)step;
    const struct flow_state *state = tdm_step_state(step, flow);
    if (inspect->metadata && state->announced && state->worker < inspect->worker_count)
        tdm_channel_end_flow(inspect->channels[state->worker],
                             &(struct tdm_flow_end){flow->id, *key});
}

static bool poll_rings(struct inspect *inspect, struct tdm_channel *channel)
{
    struct rte_mbuf *mbufs[TDM_BURST];
    uint16_t count = tdm_ring_link_receive(channel->rings, mbufs, TDM_BURST);
    for (unsigned i = 0; i < count; i++) {
        struct tdm_header header;
        if (!tdm_message_read(mbufs[i], &header) || header.path != channel->path ||
            !receive(&inspect->step, &header, mbufs[i])) {
            inspect->step.chain->bad_messages++;
            rte_pktmbuf_free(mbufs[i]);
        }
    }
    return count > 0;
}

static bool poll_workers(struct tdm_step *step, uint64_t now_ns)
{
    struct inspect *inspect = (struct inspect *)step;
    bool answered = false;
    tdm_waiting_retry(&inspect->waiting, step, judge_orphan, false);
    for (unsigned i = 0; i < inspect->worker_count; i++) {
        if (inspect->channels[i]->rings)
            answered |= poll_rings(inspect, inspect->channels[i]);
        tdm_channel_poll(inspect->channels[i], now_ns);
    }
    return answered;
}

static void finish(struct tdm_step *step)
{
    tdm_waiting_retry(&((struct inspect *)step)->waiting, step, judge_orphan, true);
}

static enum tdm_step_load load(const struct tdm_step *step)
{
    const struct inspect *inspect = (const struct inspect *)step;
    enum tdm_step_load result = inspect->waiting.count ? TDM_STEP_BUSY : TDM_STEP_EMPTY;
    for (unsigned i = 0; i < inspect->worker_count; i++)
        result = RTE_MAX(result, tdm_channel_load(inspect->channels[i]));
    return result;
}

static void report(const struct tdm_step *step, json_t *out)
{
    const struct inspect *inspect = (const struct inspect *)step;
    tdm_json_set_count(out, "inspected", inspect->counted.inspected);
    tdm_json_set_count(out, "bypassed", inspect->counted.bypassed);
    tdm_json_set_count(out, "uninspected", inspect->counted.uninspected);
    tdm_json_set_count(out, "replaced", inspect->counted.replaced);
    tdm_json_set_count(out, "flows_bypassed", inspect->counted.flows_bypassed);
    tdm_json_set_count(out, "flows_blocked", inspect->counted.flows_blocked);
    tdm_json_set_count(out, "flows_inherited", inspect->counted.flows_inherited);
    tdm_json_set_count(out, "flows_given_up", inspect->counted.flows_given_up);
    tdm_json_set_count(out, "given_up", inspect->counted.given_up);
    tdm_json_set_count(out, "given_up_bytes", inspect->counted.given_up_bytes);
    tdm_json_set_count(out, "flows_marked", inspect->reactions.flows_marked);
    tdm_json_set_count(out, "blocks", inspect->reactions.blocks);
    tdm_json_set_count(out, "blocks_refused", inspect->reactions.blocks_refused);
    json_t *workers = json_array();
    for (unsigned i = 0; i < inspect->worker_count; i++)
        json_array_append_new(workers, tdm_channel_report(inspect->channels[i]));
    json_object_set_new(out, "workers", workers);
}

static void report_flow(const struct tdm_step *step, struct tdm_flow *flow, json_t *out)
{
    const struct flow_state *state = tdm_step_state(step, flow);
    if (state->announced && !json_object_get(out, "worker"))
        tdm_json_set_count(out, "worker", state->worker + 1u);
    if (state->action == TDM_BLOCK || (state->action && !json_object_get(out, "verdict")))
        json_object_set_new(out, "verdict",
                            json_string(state->action == TDM_BLOCK ? "block" : "bypass"));
}

static unsigned worker_count(const json_t *config)
{
    return (unsigned)json_integer_value(json_object_get(config, "workers"));
}

static bool uses_rings(const json_t *config)
{
    const char *link = json_string_value(json_object_get(config, "link"));
    return link && strcmp(link, "ring") == 0;
}

static unsigned mbufs_needed(const json_t *config)
{
    unsigned each = TDM_CHANNEL_SIZE + (uses_rings(config) ? TDM_RING_MBUFS : 0);
    return worker_count(config) * each + TDM_QUEUE_MAX + TDM_WAITING_MAX;
}

static bool add_channel(struct inspect *inspect, unsigned worker, uint64_t timeout_ns,
                        struct tdm_error *error)
{
    struct tdm_chain *chain = inspect->step.chain;
    struct tdm_channel *channel = inspect->channels[worker] = malloc(sizeof *channel);
    if (!channel)
        return tdm_fail(error, "out of memory");
    tdm_channel_init(channel, chain, tdm_header_path(inspect->step.slot, worker), inspect->window,
                     chain->host.lossless ? 0 : timeout_ns,
                     (struct tdm_channel_owner){inspect, answered, failed});
    if (!uses_rings(inspect->step.config))
        return true;
    channel->rings = tdm_ring_link_create(channel->path, chain->host.pool, error);
    return channel->rings != NULL;
}

static bool init(struct tdm_step *step, const json_t *config, struct tdm_error *error)
{
    struct inspect *inspect = (struct inspect *)step;
    int in_path, fail_open, metadata, window, timeout_ms;
    unsigned count = worker_count(config);
    if (json_unpack((json_t *)config, "{sb sb sb si si}", "in_path", &in_path, "fail_open",
                    &fail_open, "metadata", &metadata, "window", &window, "timeout_ms",
                    &timeout_ms) != 0 ||
        count < 1 || count > WORKERS_MAX || window < 1 || window > TDM_RING_SIZE || timeout_ms < 1)
        return tdm_step_invalid(step, error);
    inspect->in_path = in_path;
    inspect->fail_open = fail_open;
    inspect->metadata = metadata;
    inspect->by_flow = json_is_true(json_object_get(config, "by_flow"));
    inspect->policy = tdm_bypass_read(config);
    inspect->worker_count = count;
    inspect->window = (unsigned)window;
    inspect->first_flow = tdm_flow_table_next_id(step->chain->tracker.flows);
    unsigned kept = step->previous ? ((struct inspect *)step->previous)->worker_count : 0;
    for (unsigned i = kept; i < count; i++) {
        if (!add_channel(inspect, i, (uint64_t)timeout_ms * TDM_MILLISECOND, error))
            return false;
    }
    return tdm_reactions_init(&inspect->reactions, step, json_object_get(config, "on_match"),
                              error);
}

static void release_from(struct inspect *inspect, unsigned first_worker)
{
    finish(&inspect->step);
    for (unsigned i = first_worker; i < inspect->worker_count; i++)
        tdm_channel_give_up(inspect->channels[i], TDM_DROP_STEP_REMOVED);
}

static void release(struct tdm_step *step)
{
    release_from((struct inspect *)step, 0);
}

static void adopt(struct tdm_step *step)
{
    struct inspect *inspect = (struct inspect *)step, *old = (struct inspect *)step->previous;
    release_from(old, inspect->worker_count);
    for (unsigned i = 0; i < RTE_MIN(inspect->worker_count, old->worker_count); i++) {
        inspect->channels[i] = old->channels[i];
        inspect->channels[i]->owner.context = inspect;
        inspect->channels[i]->window = inspect->window;
        old->channels[i] = NULL;
    }
    if (inspect->worker_count >= old->worker_count && !old->step.choosy)
        inspect->first_flow = old->first_flow;
    inspect->followers = old->followers;
    inspect->counted = old->counted;
    inspect->reactions.flows_marked = old->reactions.flows_marked;
    inspect->reactions.blocks = old->reactions.blocks;
    inspect->reactions.blocks_refused = old->reactions.blocks_refused;
}

static void cleanup(struct tdm_step *step)
{
    struct inspect *inspect = (struct inspect *)step;
    for (unsigned i = 0; i < inspect->worker_count; i++) {
        if (inspect->channels[i])
            tdm_channel_cleanup(inspect->channels[i]);
        free(inspect->channels[i]);
    }
    tdm_waiting_cleanup(&inspect->waiting);
    tdm_reactions_cleanup(&inspect->reactions);
}

const struct tdm_step_kind tdm_step_inspect = {
    .name = "inspect",
    .size = sizeof(struct inspect),
    .mbufs_needed = mbufs_needed,
    .guards = true,
    .init = init,
    .adopt = adopt,
    .release = release,
    .finish = finish,
    .cleanup = cleanup,
    .process = process,
    .poll = poll_workers,
    .load = load,
    .report = report,
    .flow_ended = flow_ended,
    .report_flow = report_flow,
    .receive = receive,
};
