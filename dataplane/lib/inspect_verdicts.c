/* Carries out the verdicts of an inspect step's workers, and remembers what they say of flows. */
#include "inspect.h"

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
    [TDM_CAUSE_RESET] = TDM_DROP_IDS_STREAM_ERROR,
};

/* Whether an earlier packet's verdict has blocked this job too. `state` may be NULL. */
static bool is_blocked(const struct inspect *inspect, const struct tdm_job *job,
                       const struct flow_state *state)
{
    if (!state)
        return false;
    if (state->barred && is_blocked_connection(inspect, job))
        return !tdm_inspect_reopens(job, state);
    return state->action == TDM_BLOCK && state->generation == job->generation;
}

/* Ends the stay of a job that nothing else has dropped. */
static void let_through(struct inspect *inspect, struct tdm_job *job,
                        const struct flow_state *state)
{
    struct tdm_chain *chain = inspect->step.chain;
    if (job->packet.flags & TDM_P_BAD_SUM)
        tdm_chain_drop(chain, job, TDM_DROP_BAD_CHECKSUM);
    else if (is_blocked(inspect, job, state))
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
    job->flags &= (uint8_t)~TDM_J_RETRIED;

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
    if (passes)
        tdm_inspect_overlook(inspect, job->flags & TDM_J_COPY ? NULL : state_of(inspect, job));
    conclude(inspect, job, seq, passes ? TDM_DROPS : reason);
}

static bool drops(struct tdm_verdict verdict)
{
    return verdict.action == TDM_DROP || verdict.action == TDM_BLOCK;
}

/* Whether the verdict only shows that the engine is out of step with the front end: it has lost a
 * connection that we let through, or takes a new one for an old one that it blocked. If so, the
 * flow's next request puts that right. */
static bool is_out_of_step(struct inspect *inspect, const struct tdm_job *job,
                           struct flow_state *state, struct tdm_verdict verdict)
{
    if (verdict.cause == TDM_CAUSE_MIDSTREAM)
        return tdm_inspect_lost_track(inspect, job, state);
    if (!inspect->in_path || !(job->track.flags & TDM_T_NEW_SYN) || state->reopening ||
        (job->flags & TDM_J_RETRIED))
        return false;
    bool held_against_it =
        verdict.action == TDM_BLOCK &&
        (verdict.cause == TDM_CAUSE_FLOW_BLOCKED || tdm_inspect_cuts(verdict.cause));
    if (!state->barred && !held_against_it)
        return false;
    tdm_inspect_bar(inspect, job, state, verdict.cause);
    tdm_inspect_follow_ports(inspect, job, state);
    return true;
}

/* Shows the engine a job once more. False if that has been tried, or there is no room. */
static bool retry(struct inspect *inspect, struct tdm_job *job, struct flow_state *state)
{
    if ((job->flags & TDM_J_RETRIED) || state->worker >= inspect->worker_count)
        return false;
    job->flags |= TDM_J_RETRIED;
    if (!tdm_inspect_submit(inspect, inspect->channels[state->worker], job, state))
        return false;
    tdm_chain_defer(inspect->step.chain, job);
    return true;
}

/* For a verdict that passes a packet of this flow. */
static void take_pass(struct inspect *inspect, const struct tdm_job *job, struct flow_state *state,
                      enum tdm_cause cause)
{
    struct tdm_flow *flow = job->track.flow.flow;
    if (state->barred || !speaks_for_flow(job))
        return;
    if (cause == TDM_CAUSE_RESET) { /* to pick it up later would let a forged reset hide a match */
        if (state->noted)
            tdm_inspect_note(inspect, flow, state, true);
        state->accepted = state->resumed = state->recalled = state->noted = false;
    } else if (cause != TDM_CAUSE_MIDSTREAM && cause != TDM_CAUSE_STREAM_ERROR &&
               cause != TDM_CAUSE_MEMORY) {
        state->accepted = true;
        /* It may have been, under the earlier front end. */
        state->resumed |= state->recalled && inspect->resumes;
        state->recalled = false;
        if (!state->noted && flow->state == TDM_FLOW_ESTABLISHED)
            tdm_inspect_note(inspect, flow, state, false);
    }
}

static void remember(struct inspect *inspect, const struct tdm_job *job, struct flow_state *state,
                     struct tdm_verdict verdict)
{
    if (!speaks_for_flow(job) || state->generation != job->generation ||
        !(state->action == TDM_PASS || (state->action == GIVEN_UP && verdict.action == TDM_BLOCK)))
        return;
    state->action = verdict.action & 7;
    state->hold = verdict.hold;
    inspect->counted.flows_bypassed += verdict.action == TDM_BYPASS;
    inspect->counted.flows_blocked += verdict.action == TDM_BLOCK;
}

/* Takes in what a verdict says of the job's flow. Returns why the job is dropped, or TDM_DROPS. */
static enum tdm_drop judge(struct inspect *inspect, const struct tdm_job *job,
                           struct flow_state *state, struct tdm_verdict verdict)
{
    if (is_blocked(inspect, job, state)) {
        /* Not every engine can tell a flow's later packets from the one that a rule blocked. */
        if (!tdm_inspect_cuts(state->cause))
            return TDM_DROP_FLOW_BLOCKED;
        tdm_inspect_reset(inspect, job, state, state->cause);
        return drop_for[state->cause];
    }
    if (verdict.cause == TDM_CAUSE_STREAM_ERROR && tdm_inspect_excuse(job, state))
        return TDM_DROPS;
    if (!drops(verdict)) {
        take_pass(inspect, job, state, verdict.cause);
        if (verdict.action == TDM_BYPASS)
            remember(inspect, job, state, verdict);
        return TDM_DROPS;
    }
    if (!inspect->in_path)
        return TDM_DROPS;
    bool cut = verdict.cause == TDM_CAUSE_MIDSTREAM ||
               (verdict.action == TDM_BLOCK && tdm_inspect_cuts(verdict.cause));
    if (cut)
        tdm_inspect_reset(inspect, job, state, verdict.cause);
    if (verdict.action == TDM_BLOCK) {
        tdm_inspect_bar(inspect, job, state, verdict.cause);
        if (!cut) /* a flow's later packets then count under the engine's own cause */
            remember(inspect, job, state, verdict);
    }
    return drop_for[verdict.cause];
}

static void answered(void *context, struct tdm_job *job, uint32_t seq, struct tdm_verdict verdict)
{
    struct inspect *inspect = context;
    if (verdict.action == TDM_REPLACE && inspect->in_path && !job->replaced) {
        failed(context, job, seq, TDM_DROP_IDS_LOST);
        return;
    }
    struct flow_state *state = state_of(inspect, job);
    bool out_of_step = state && is_out_of_step(inspect, job, state, verdict);
    if (out_of_step && (drops(verdict) || has_payload(&job->packet) || state->reopening) &&
        retry(inspect, job, state))
        return;
    bool unseen = !drops(verdict) && verdict.cause == TDM_CAUSE_MEMORY;
    inspect->counted.uninspected += unseen;
    inspect->counted.inspected += !unseen;
    inspect->counted.replaced += job->replaced;
    enum tdm_drop reason = drops(verdict) ? drop_for[verdict.cause] : TDM_DROPS;
    if (state && !out_of_step) /* else its sender will try again */
        reason = judge(inspect, job, state, verdict);
    conclude(inspect, job, seq, reason);
}

struct tdm_channel_owner tdm_inspect_owner(struct inspect *inspect)
{
    return (struct tdm_channel_owner){inspect, answered, failed};
}
