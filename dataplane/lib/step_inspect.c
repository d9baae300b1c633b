/* The inspect step: hands packets to IDS workers, carries out their verdicts, and remembers the
 * flows that they have bypassed or blocked. */
#include "tandem/channel.h"
#include "tandem/clock.h"
#include "tandem/control.h"
#include "tandem/port.h"
#include "tandem/step.h"

enum { WORKERS_MAX = 16, FOLLOWERS_MAX = 2048 };

struct inspect {
    struct tdm_step step;
    bool in_path, fail_open, metadata;
    struct tdm_channel *channels;
    unsigned worker_count;
    unsigned followers; /* bypassed packets waiting behind one of their flow's that is inspected */
    uint64_t inspected, bypassed, uninspected, replaced, flows_bypassed, flows_blocked;
};

struct flow_state {
    uint32_t last_seq; /* of its newest request */
    uint16_t hold;
    uint8_t generation; /* a verdict on an earlier generation's packet is not kept */
    uint8_t action : 3; /* pass, bypass or block */
    bool pending : 1;   /* last_seq is unanswered */
    bool announced : 1; /* the worker has been sent a packet of it */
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

static struct tdm_channel *channel_for(const struct inspect *inspect, uint32_t pair_hash)
{
    return &inspect->channels[(uint64_t)pair_hash * inspect->worker_count >> 32];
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
        tdm_chain_resume(inspect->step.chain, follower);
        follower = next;
    }
}

static void failed(void *context, struct tdm_job *job, uint32_t seq, enum tdm_drop reason)
{
    struct inspect *inspect = context;
    bool passes = inspect->fail_open || !inspect->in_path;
    inspect->uninspected += passes;
    conclude(inspect, job, seq, passes ? TDM_DROPS : reason);
}

static void remember(struct inspect *inspect, const struct tdm_job *job, struct tdm_verdict verdict)
{
    struct flow_state *state = state_of(inspect, job);
    if (!state || !speaks_for_flow(job) || state->generation != job->generation ||
        state->action != TDM_PASS)
        return;
    state->action = verdict.action & 7;
    state->hold = verdict.hold;
    inspect->flows_bypassed += verdict.action == TDM_BYPASS;
    inspect->flows_blocked += verdict.action == TDM_BLOCK;
}

static void answered(void *context, struct tdm_job *job, uint32_t seq, struct tdm_verdict verdict)
{
    struct inspect *inspect = context;
    if (verdict.action == TDM_REPLACE && inspect->in_path && !job->replaced) {
        failed(context, job, seq, TDM_DROP_IDS_LOST);
        return;
    }
    inspect->inspected++;
    inspect->replaced += job->replaced;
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
    if (!inspect->metadata)
        return header;
    const struct tdm_packet *packet = &job->packet;
    if (state) {
        header.flow_id = job->track.flow.id;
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
    if (!tdm_channel_submit(channel, job, &header))
        return false;
    if (state) {
        job->generation = state->generation;
        state->last_seq = header.seq;
        state->pending = state->announced = true;
    }
    return true;
}

static void submit_copy(struct inspect *inspect, struct tdm_channel *channel, struct tdm_job *job,
                        struct flow_state *state)
{
    struct rte_mempool *pool = inspect->step.chain->host.pool;
    struct rte_mbuf *mbuf =
        channel->up ? rte_pktmbuf_copy(tdm_job_mbuf(job), pool, 0, UINT32_MAX) : NULL;
    if (mbuf) {
        struct tdm_job *copy = tdm_job_of(mbuf);
        *copy = *job;
        copy->packet.data = rte_pktmbuf_mtod(mbuf, uint8_t *);
        copy->flags |= TDM_J_COPY;
        if (submit(inspect, channel, copy, state))
            return;
        rte_pktmbuf_free(mbuf);
    }
    inspect->uninspected++;
}

/* What the cache says to do with this job. TDM_PASS means: ask the worker. */
static enum tdm_action recall(const struct tdm_job *job, struct flow_state *state)
{
    if (!state)
        return TDM_PASS;
    /* After a SYN or a long silence, the engine may see a new flow and must judge it afresh. */
    bool syn = tdm_packet_tcp_flags(&job->packet) & TDM_TCP_SYN;
    if (syn || (state->action != TDM_PASS && job->track.idle > state->hold)) {
        state->action = TDM_PASS;
        state->generation++;
    }
    return speaks_for_flow(job) ? state->action : TDM_PASS;
}

/* Keeps a bypassed packet behind its flow's last inspected one. */
static void follow(struct inspect *inspect, struct tdm_job *leader, struct tdm_job *job)
{
    if (inspect->followers == FOLLOWERS_MAX) {
        tdm_chain_drop(inspect->step.chain, job, TDM_DROP_IDS_OVERLOAD);
        return;
    }
    inspect->followers++;
    inspect->bypassed++;
    (leader->last_follower ? leader->last_follower : leader)->next_follower = job;
    leader->last_follower = job;
}

/* True if the job goes on at once. */
static bool handle(struct inspect *inspect, struct tdm_job *job)
{
    if (job->flags & TDM_J_MADE)
        return true;
    struct tdm_chain *chain = inspect->step.chain;
    struct tdm_channel *channel = channel_for(inspect, job->track.pair_hash);
    struct flow_state *state = state_of(inspect, job);
    enum tdm_action cached = recall(job, state);

    if (cached == TDM_BYPASS) {
        struct tdm_job *leader =
            inspect->in_path && state->pending ? tdm_channel_job(channel, state->last_seq) : NULL;
        if (leader)
            follow(inspect, leader, job);
        else
            inspect->bypassed++;
        return !leader;
    }
    if (!inspect->in_path) {
        submit_copy(inspect, channel, job, state);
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
        inspect->uninspected++;
        return true;
    }
    tdm_chain_drop(chain, job, reason);
    return false;
}

static unsigned process(struct tdm_step *step, struct tdm_job **jobs, unsigned count)
{
    unsigned passed = 0;
    for (unsigned i = 0; i < count; i++) {
        if (handle((struct inspect *)step, jobs[i]))
            jobs[passed++] = jobs[i];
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
    struct tdm_channel *channel = &inspect->channels[header->path & 0xff];
    if (header->kind == TDM_KIND_VERDICTS) {
        tdm_channel_take_verdicts(channel, header->seq, tdm_message_body(mbuf),
                                  tdm_message_body_len(mbuf) / TDM_VERDICT_LEN);
        rte_pktmbuf_free(mbuf);
        return true;
    }

    /* An ids step's worker can put nothing on the wire. */
    struct tdm_job *job = tdm_channel_job(channel, header->seq);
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
    if (inspect->metadata && state->announced)
        tdm_channel_end_flow(channel_for(inspect, tdm_flow_key_pair_hash(key)),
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
    for (unsigned i = 0; i < inspect->worker_count; i++) {
        if (inspect->channels[i].rings)
            answered |= poll_rings(inspect, &inspect->channels[i]);
        tdm_channel_poll(&inspect->channels[i], now_ns);
    }
    return answered;
}

static enum tdm_step_load load(const struct tdm_step *step)
{
    const struct inspect *inspect = (const struct inspect *)step;
    enum tdm_step_load result = TDM_STEP_EMPTY;
    for (unsigned i = 0; i < inspect->worker_count; i++) {
        const struct tdm_channel *channel = &inspect->channels[i];
        if (tdm_channel_count(channel) > TDM_CHANNEL_SIZE / 2)
            return TDM_STEP_CONGESTED;
        if (channel->up && (tdm_channel_count(channel) || channel->end_count))
            result = TDM_STEP_BUSY;
    }
    return result;
}

static void report(const struct tdm_step *step, json_t *out)
{
    const struct inspect *inspect = (const struct inspect *)step;
    tdm_json_set_count(out, "inspected", inspect->inspected);
    tdm_json_set_count(out, "bypassed", inspect->bypassed);
    tdm_json_set_count(out, "uninspected", inspect->uninspected);
    tdm_json_set_count(out, "replaced", inspect->replaced);
    tdm_json_set_count(out, "flows_bypassed", inspect->flows_bypassed);
    tdm_json_set_count(out, "flows_blocked", inspect->flows_blocked);
    json_t *workers = json_array();
    for (unsigned i = 0; i < inspect->worker_count; i++) {
        const struct tdm_channel *channel = &inspect->channels[i];
        json_t *worker = json_pack("{sb}", "up", channel->up);
        tdm_json_set_count(worker, "packets", channel->frames);
        tdm_json_set_count(worker, "queued", tdm_channel_count(channel));
        tdm_json_set_count(worker, "failures", channel->failures);
        tdm_json_set_count(worker, "flow_ends_sent", channel->ends_sent);
        tdm_json_set_count(worker, "flow_ends_lost", channel->ends_lost);
        json_array_append_new(workers, worker);
    }
    json_object_set_new(out, "workers", workers);
}

static void report_flow(const struct tdm_step *step, struct tdm_flow *flow, json_t *out)
{
    const struct flow_state *state = tdm_step_state(step, flow);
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
    return worker_count(config) * each + FOLLOWERS_MAX;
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
        return tdm_fail(error, "step %u (inspect) is not valid", step->index + 1);
    inspect->in_path = in_path;
    inspect->fail_open = fail_open;
    inspect->metadata = metadata;
    inspect->channels = calloc(count, sizeof *inspect->channels);
    if (!inspect->channels)
        return tdm_fail(error, "out of memory");
    inspect->worker_count = count;
    uint64_t timeout_ns = step->chain->host.lossless ? 0 : (uint64_t)timeout_ms * TDM_MILLISECOND;
    for (unsigned i = 0; i < count; i++)
        tdm_channel_init(&inspect->channels[i], step->chain, tdm_header_path(step->index, i),
                         (uint32_t)window, timeout_ns,
                         (struct tdm_channel_owner){inspect, answered, failed});
    for (unsigned i = 0; i < count && uses_rings(config); i++) {
        struct tdm_channel *channel = &inspect->channels[i];
        channel->rings = tdm_ring_link_create(channel->path, step->chain->host.pool, error);
        if (!channel->rings)
            return false;
    }
    return true;
}

static void cleanup(struct tdm_step *step)
{
    struct inspect *inspect = (struct inspect *)step;
    for (unsigned i = 0; i < inspect->worker_count; i++)
        tdm_channel_cleanup(&inspect->channels[i]);
    free(inspect->channels);
}

const struct tdm_step_kind tdm_step_inspect = {
    .name = "inspect",
    .size = sizeof(struct inspect),
    .mbufs_needed = mbufs_needed,
    .init = init,
    .cleanup = cleanup,
    .process = process,
    .poll = poll_workers,
    .load = load,
    .report = report,
    .flow_ended = flow_ended,
    .report_flow = report_flow,
    .receive = receive,
};
