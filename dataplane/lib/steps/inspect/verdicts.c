/* Carries out the verdicts of an inspect step's workers, and remembers what they say of flows. */
#include "chain/attribution.h"
#include "steps/inspect/inspect.h"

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
    [TDM_CAUSE_LET_GO] = TDM_DROP_IDS_OTHER,
};

/* Whether an earlier packet's verdict has blocked this packet too. `state` may be NULL. */
static bool is_blocked(const struct inspect *inspect, const struct tdm_buffer *buffer,
                       const struct flow_state *state)
{
    if (!state)
        return false;
    if (has_block(state) && is_blocked_connection(inspect, buffer))
        return !tdm_inspect_reopens(buffer, state);
    return state->action == TDM_BLOCK && state->generation == buffer->generation;
}

void tdm_inspect_drop(struct inspect *inspect, struct tdm_buffer *buffer, enum tdm_drop reason)
{
    uint32_t blocking = reason == TDM_DROP_FLOW_BLOCKED
                            ? tdm_blocking_rule_find(&inspect->step, buffer)
                            : TDM_NO_RULE;
    if (blocking != TDM_NO_RULE)
        buffer->rule = blocking;
    else if (buffer->rule != TDM_NO_RULE)
        tdm_blocking_rule_keep(&inspect->step, buffer);
    tdm_chain_drop(inspect->step.chain, buffer, reason);
}

/* Ends the stay of a packet that nothing else has dropped. */
static void let_through(struct inspect *inspect, struct tdm_buffer *buffer,
                        const struct flow_state *state)
{
    buffer->rule = TDM_NO_RULE;
    if (buffer->packet.flags & TDM_P_BAD_SUM)
        tdm_inspect_drop(inspect, buffer, TDM_DROP_BAD_CHECKSUM);
    else if (is_blocked(inspect, buffer, state))
        tdm_inspect_drop(inspect, buffer, TDM_DROP_FLOW_BLOCKED);
    else
        tdm_chain_resume(inspect->step.chain, buffer);
}

/* Ends a packet's stay. `reason` is TDM_DROP_NONE if it is not to be dropped. */
static void conclude(struct inspect *inspect, struct tdm_buffer *buffer, uint32_t seq,
                     enum tdm_drop reason)
{
    struct flow_state *state = state_of(inspect, buffer);
    if (state && state->request == REQUEST_PENDING && state->last_seq == (uint16_t)seq)
        state->request = REQUEST_ANSWERED;
    struct tdm_buffer *follower = buffer->next_follower;
    buffer->next_follower = buffer->last_follower = NULL;
    buffer->replaced = false;
    buffer->flags &= (uint8_t)~TDM_B_RETRIED;

    if (buffer->flags & TDM_B_COPY)
        rte_pktmbuf_free(tdm_buffer_mbuf(buffer));
    else if (reason != TDM_DROP_NONE)
        tdm_inspect_drop(inspect, buffer, reason);
    else
        let_through(inspect, buffer, state);

    while (follower) {
        struct tdm_buffer *next = follower->next_follower;
        follower->next_follower = NULL;
        inspect->followers--;
        let_through(inspect, follower, state);
        follower = next;
    }
}

static void failed(void *context, struct tdm_buffer *buffer, uint32_t seq, enum tdm_drop reason)
{
    struct inspect *inspect = context;
    buffer->rule = TDM_NO_RULE;
    bool passes = inspect->fail_open || !inspect->in_path;
    if (passes)
        tdm_inspect_pass_uninspected(inspect,
                                     buffer->flags & TDM_B_COPY ? NULL : state_of(inspect, buffer));
    conclude(inspect, buffer, seq, passes ? TDM_DROP_NONE : reason);
}

static bool drops(struct tdm_verdict verdict)
{
    return verdict.action == TDM_DROP || verdict.action == TDM_BLOCK;
}

/* Whether the verdict only shows that the engine is out of step with the front end: it has lost a
 * connection that we let through, or takes a new one for an old one that it blocked. If so, the
 * flow's next request puts that right. */
static bool is_out_of_step(struct inspect *inspect, const struct tdm_buffer *buffer,
                           struct flow_state *state, struct tdm_verdict verdict)
{
    if (verdict.cause == TDM_CAUSE_MIDSTREAM)
        return tdm_inspect_lost_track(inspect, buffer, state);
    if (!inspect->in_path || !(buffer->track.flags & TDM_T_NEW_SYN) || is_reopening(state) ||
        (buffer->flags & TDM_B_RETRIED))
        return false;
    bool blocked_as_old = verdict.action == TDM_BLOCK && (verdict.cause == TDM_CAUSE_FLOW_BLOCKED ||
                                                          tdm_inspect_cause_resets(verdict.cause));
    if (!has_block(state) && !blocked_as_old)
        return false;
    tdm_inspect_block(inspect, buffer, state, verdict.cause);
    tdm_inspect_follow_ports(inspect, buffer, state);
    return true;
}

/* Shows the engine a packet once more. False if that has been tried, or there is no room. */
static bool retry(struct inspect *inspect, struct tdm_buffer *buffer, struct flow_state *state)
{
    if ((buffer->flags & TDM_B_RETRIED) || state->worker >= inspect->worker_count)
        return false;
    buffer->flags |= TDM_B_RETRIED;
    if (!tdm_inspect_submit(inspect, inspect->channels[state->worker], buffer, state))
        return false;
    tdm_chain_defer(inspect->step.chain, buffer);
    return true;
}

/* For a verdict that passes a packet of this flow. */
static void take_pass(struct inspect *inspect, const struct tdm_buffer *buffer,
                      struct flow_state *state, enum tdm_cause cause)
{
    struct tdm_flow *flow = buffer->track.flow.flow;
    if (has_block(state) || !is_flow_cacheable(buffer))
        return;
    if (cause == TDM_CAUSE_RESET) { /* to pick it up later would let a forged reset hide a match */
        if (state->checkpointed)
            tdm_inspect_checkpoint(inspect, flow, state, true);
        state->acceptance = ACCEPTANCE_NONE;
        state->resumed = state->checkpointed = false;
    } else if (cause != TDM_CAUSE_MIDSTREAM && cause != TDM_CAUSE_STREAM_ERROR &&
               cause != TDM_CAUSE_MEMORY) {
        /* It may have been, under the earlier front end. */
        state->resumed |= state->acceptance == ACCEPTANCE_RECOVERED && inspect->resumes;
        state->acceptance = ACCEPTANCE_CONFIRMED;
        if (!state->checkpointed && flow->state == TDM_FLOW_ESTABLISHED)
            tdm_inspect_checkpoint(inspect, flow, state, false);
    }
}

static void remember(struct inspect *inspect, const struct tdm_buffer *buffer,
                     struct flow_state *state, struct tdm_verdict verdict)
{
    bool replaces = state->action == TDM_PASS || state->action == LET_GO ||
                    (state->action == GIVEN_UP && verdict.action == TDM_BLOCK);
    if (!is_flow_cacheable(buffer) || state->generation != buffer->generation || !replaces)
        return;
    state->action = verdict.action & 7;
    state->hold = verdict.hold;
    inspect->counted.flows_bypassed += verdict.action == TDM_BYPASS;
    inspect->counted.flows_blocked += verdict.action == TDM_BLOCK;
}

/* Takes in what a verdict says of the packet's flow. Returns a reason, or TDM_DROP_NONE. */
static enum tdm_drop judge(struct inspect *inspect, const struct tdm_buffer *buffer,
                           struct flow_state *state, struct tdm_verdict verdict)
{
    if (is_blocked(inspect, buffer, state)) {
        /* Not every engine can tell a flow's later packets from the one that a rule blocked. */
        if (!tdm_inspect_cause_resets(state->cause))
            return TDM_DROP_FLOW_BLOCKED;
        tdm_inspect_reset(inspect, buffer, state, state->cause);
        return drop_for[state->cause];
    }
    if (verdict.cause == TDM_CAUSE_STREAM_ERROR && tdm_inspect_tolerates_invalid(buffer, state))
        return TDM_DROP_NONE;
    if (!drops(verdict)) {
        take_pass(inspect, buffer, state, verdict.cause);
        if (verdict.action == TDM_BYPASS && verdict.cause == TDM_CAUSE_LET_GO)
            tdm_inspect_let_go(inspect, buffer, state);
        else if (verdict.action == TDM_BYPASS && !inspect->whole_flows)
            remember(inspect, buffer, state, verdict);
        return TDM_DROP_NONE;
    }
    if (!inspect->in_path)
        return TDM_DROP_NONE;
    bool cut = verdict.cause == TDM_CAUSE_MIDSTREAM ||
               (verdict.action == TDM_BLOCK && tdm_inspect_cause_resets(verdict.cause));
    if (cut)
        tdm_inspect_reset(inspect, buffer, state, verdict.cause);
    if (verdict.action == TDM_BLOCK) {
        tdm_inspect_block(inspect, buffer, state, verdict.cause);
        if (!cut) /* a flow's later packets then count under the engine's own cause */
            remember(inspect, buffer, state, verdict);
    }
    return drop_for[verdict.cause];
}

static void answered(void *context, struct tdm_buffer *buffer, uint32_t seq,
                     struct tdm_verdict verdict)
{
    struct inspect *inspect = context;
    if (verdict.action == TDM_REPLACE && inspect->in_path && !buffer->replaced) {
        failed(context, buffer, seq, TDM_DROP_IDS_LOST);
        return;
    }
    struct flow_state *state = state_of(inspect, buffer);
    bool out_of_step = state && is_out_of_step(inspect, buffer, state, verdict);
    if (out_of_step && (drops(verdict) || has_payload(&buffer->packet) || is_reopening(state)) &&
        retry(inspect, buffer, state))
        return;
    bool unseen = !drops(verdict) && verdict.cause == TDM_CAUSE_MEMORY;
    inspect->counted.uninspected += unseen;
    inspect->counted.inspected += !unseen;
    inspect->counted.replaced += buffer->replaced;
    enum tdm_drop reason = drops(verdict) ? drop_for[verdict.cause] : TDM_DROP_NONE;
    if (state && !out_of_step) /* else its sender will try again */
        reason = judge(inspect, buffer, state, verdict);
    conclude(inspect, buffer, seq, reason);
}

struct tdm_channel_owner tdm_inspect_owner(struct inspect *inspect)
{
    return (struct tdm_channel_owner){inspect, answered, failed};
}
