/* The inspect step's packet path: hands packets to IDS workers, carries out their verdicts, and
 * remembers the flows that they have bypassed or blocked. */
#include "inspect.h"
#include "tandem/bytes.h"
#include "tandem/port.h"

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

/* A flow stays with the worker that it has been announced to, until that is gone, or is down while
 * another is fit. */
static struct tdm_channel *channel_for(struct inspect *inspect, const struct tdm_job *job,
                                       struct flow_state *state)
{
    bool placed = state && state->announced && state->worker < inspect->worker_count &&
                  (inspect->channels[state->worker]->up || !inspect->fit);
    return inspect->channels[placed ? state->worker : tdm_inspect_choose(inspect, job, state)];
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
    if (state && state->last_seq == (uint16_t)seq)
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

/* For a packet that an ips step lets go on without a verdict. */
static void overlook(struct inspect *inspect, struct flow_state *state)
{
    inspect->counted.uninspected++;
    if (state) {
        state->accepted = true;
        state->epoch = 0;
    }
}

static void failed(void *context, struct tdm_job *job, uint32_t seq, enum tdm_drop reason)
{
    struct inspect *inspect = context;
    bool passes = inspect->fail_open || !inspect->in_path;
    if (passes)
        overlook(inspect, job->flags & TDM_J_COPY ? NULL : state_of(inspect, job));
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

static void answered(void *context, struct tdm_job *job, uint32_t seq, struct tdm_verdict verdict)
{
    struct inspect *inspect = context;
    if (verdict.action == TDM_REPLACE && inspect->in_path && !job->replaced) {
        failed(context, job, seq, TDM_DROP_IDS_LOST);
        return;
    }
    inspect->counted.inspected++;
    inspect->counted.replaced += job->replaced;
    struct flow_state *state = state_of(inspect, job);
    if (state && (verdict.action == TDM_DROP || verdict.action == TDM_BLOCK)) {
        verdict = tdm_inspect_excuse(inspect, job, state, verdict);
    } else if (state && speaks_for_flow(job)) {
        state->accepted = true;
        state->resumed |=
            state->recalled && inspect->resumes; /* it may have been, under the earlier front end */
        state->refused = state->recalled = false;
        if (!state->noted && job->track.flow.flow->state == TDM_FLOW_ESTABLISHED)
            tdm_inspect_note(inspect, job->track.flow.flow, state, false);
    }
    /* Not every engine can tell a flow's later packets from the one that a rule blocked. */
    if (state && state->action == TDM_BLOCK && state->generation == job->generation)
        verdict.cause = TDM_CAUSE_FLOW_BLOCKED;
    if (verdict.action == TDM_BYPASS || (verdict.action == TDM_BLOCK && inspect->in_path))
        remember(inspect, job, verdict);
    bool drop = verdict.action == TDM_DROP || verdict.action == TDM_BLOCK;
    conclude(inspect, job, seq, drop ? drop_for[verdict.cause] : TDM_DROPS);
}

struct tdm_channel_owner tdm_inspect_owner(struct inspect *inspect)
{
    return (struct tdm_channel_owner){inspect, answered, failed};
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
    if (state && state->epoch != channel->epoch) {
        if (tdm_channel_count(channel) + 3 > channel->chain->queue_limit) /* with flow ends */
            return false;
        header.flags |= tdm_inspect_take_up(inspect, channel, job, state);
    }
    header.flags |= state && state->resumed ? TDM_H_RESUMED : 0;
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
        state->last_seq = (uint16_t)header.seq;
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
        uint32_t seq = channel->head + (uint16_t)(state->last_seq - channel->head);
        struct tdm_job *leader =
            inspect->in_path && state->pending ? tdm_channel_job(channel, seq) : NULL;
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

    if (cached != TDM_BLOCK && channel->up && submit(inspect, channel, job, state))
        return false;

    enum tdm_drop reason = channel->up ? TDM_DROP_IDS_OVERLOAD : TDM_DROP_IDS_DOWN;
    bool open = channel->up ? inspect->overload_open : inspect->fail_open;
    if (cached == TDM_BLOCK || (open && state && state->barred)) {
        reason = TDM_DROP_FLOW_BLOCKED;
    } else if (open && (job->packet.flags & TDM_P_BAD_SUM)) {
        reason = TDM_DROP_BAD_CHECKSUM;
    } else if (open) {
        overlook(inspect, state);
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

unsigned tdm_inspect_process(struct tdm_step *step, struct tdm_job **jobs, unsigned count)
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

bool tdm_inspect_receive(struct tdm_step *step, const struct tdm_header *header,
                         struct rte_mbuf *mbuf)
{
    struct inspect *inspect = (struct inspect *)step;
    if ((header->path & 0xff) >= inspect->worker_count)
        return false;
    struct tdm_channel *channel = inspect->channels[header->path & 0xff];
    if (header->kind == TDM_KIND_VERDICTS) {
        tdm_channel_recognise(channel, header->flow_id);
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

void tdm_inspect_flow_ended(struct tdm_step *step, struct tdm_flow *flow,
                            const struct tdm_flow_key *key)
{
    struct inspect *inspect = (struct inspect *)step;
    struct flow_state *state = tdm_step_state(step, flow);
    if (state->noted)
        tdm_inspect_note(inspect, flow, state, true);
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
            !tdm_inspect_receive(&inspect->step, &header, mbufs[i])) {
            inspect->step.chain->bad_messages++;
            rte_pktmbuf_free(mbufs[i]);
        }
    }
    return count > 0;
}

bool tdm_inspect_poll(struct tdm_step *step, uint64_t now_ns)
{
    struct inspect *inspect = (struct inspect *)step;
    bool answered = false;
    tdm_waiting_retry(&inspect->waiting, step, judge_orphan, false);
    for (unsigned i = 0; i < inspect->worker_count; i++) {
        if (inspect->channels[i]->rings)
            answered |= poll_rings(inspect, inspect->channels[i]);
        tdm_channel_poll(inspect->channels[i], now_ns);
    }
    tdm_inspect_weigh(inspect, now_ns);
    return answered;
}

void tdm_inspect_finish(struct tdm_step *step)
{
    tdm_waiting_retry(&((struct inspect *)step)->waiting, step, judge_orphan, true);
}
