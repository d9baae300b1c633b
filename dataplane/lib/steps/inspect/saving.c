/* What an inspect step tells the next front end about its connections: as it goes along, in the
 * checkpoint, in case of a crash; and all of them at an orderly stop. */
#include "chain/saved_flows.h"
#include "flow/checkpoint.h"
#include "steps/inspect/inspect.h"

/* An entry of the checkpoint has the worker's number in two halves, below and above these. */
enum { PRESENT = 1 << 3, BLOCKED = PRESENT << 1, CLIENT_IS_END_1 = PRESENT << 2 };
enum { BLOCKED_HOLD = 600 };

static unsigned entry_for(unsigned worker)
{
    return PRESENT | (worker & 7) | (worker >> 3) << 6;
}

static unsigned worker_in(uint16_t entry)
{
    return (entry & 7u) | (entry >> 6u) << 3;
}

static uint64_t checkpoint_hash(const struct inspect *inspect, const struct tdm_flow *flow)
{
    return tdm_flow_key_hash(tdm_flow_table_key(inspect->step.chain->tracker.flows, flow)) ^
           inspect->salt;
}

void tdm_inspect_checkpoint(const struct inspect *inspect, const struct tdm_flow *flow,
                            struct flow_state *state, bool ended)
{
    unsigned entry = entry_for(state->worker) | (has_block(state) ? BLOCKED : 0) |
                     (flow->initiator ^ state->reversed ? CLIENT_IS_END_1 : 0);
    state->checkpointed = true;
    if (!ended || !has_block(state)) /* a blocked connection may well try again much later */
        tdm_checkpoint_write(inspect->step.chain->checkpoint, checkpoint_hash(inspect, flow),
                             ended ? 0 : (uint16_t)entry);
}

/* For a flow with no block and no request yet. True if it is back with its worker. */
static bool apply_entry(const struct inspect *inspect, const struct tdm_flow *flow,
                        struct flow_state *state, uint16_t entry)
{
    state->checkpointed = true;
    state->reversed = flow->initiator != !!(entry & CLIENT_IS_END_1);
    state->acceptance = entry & BLOCKED ? ACCEPTANCE_NONE : ACCEPTANCE_RECOVERED;
    if (entry & BLOCKED) {
        set_block(state);
        state->action = TDM_BLOCK;
        state->hold = BLOCKED_HOLD;
    }
    state->worker = worker_in(entry) & (WORKERS_MAX - 1);
    if (state->worker >= inspect->worker_count)
        return false;
    state->request = REQUEST_ANSWERED;
    keep_epoch(state, inspect->channels[state->worker]);
    return true;
}

bool tdm_inspect_recover(const struct inspect *inspect, const struct tdm_buffer *buffer,
                         struct flow_state *state)
{
    const struct tdm_flow *flow = buffer->track.flow.flow;
    if (!tdm_packet_is_tcp(&buffer->packet))
        return false;
    uint16_t entry =
        tdm_checkpoint_read(inspect->step.chain->checkpoint, checkpoint_hash(inspect, flow));
    if (!entry || (tdm_flow_is_opener(&buffer->packet) && !(entry & BLOCKED)))
        return false;
    return apply_entry(inspect, flow, state, entry);
}

static void save(const struct tdm_step *step, struct tdm_flow *flow, struct tdm_saved_flow *saved)
{
    const struct flow_state *state = tdm_step_state(step, flow);
    /* The next engine can judge datagrams by themselves, and may have other rules. */
    bool tcp = tdm_flow_table_key(step->chain->tracker.flows, flow)->proto == IPPROTO_TCP;
    if (!((const struct inspect *)step)->in_path || !tcp)
        return;
    enum tdm_saved_verdict verdict = TDM_SAVED_UNSEEN;
    if (has_block(state))
        verdict = tdm_inspect_cause_resets(state->cause) ? TDM_SAVED_UNACCEPTED : TDM_SAVED_BLOCKED;
    else if (is_accepted(state) || is_announced(state))
        verdict = is_accepted(state) ? TDM_SAVED_ACCEPTED : TDM_SAVED_UNACCEPTED;
    saved->verdict = RTE_MAX(saved->verdict, verdict);
}

static void restore(struct tdm_step *step, struct tdm_flow *flow, enum tdm_saved_verdict verdict)
{
    const struct inspect *inspect = (const struct inspect *)step;
    struct flow_state *state = tdm_step_state(step, flow);
    if (tdm_flow_table_key(step->chain->tracker.flows, flow)->proto != IPPROTO_TCP)
        return;
    if (verdict == TDM_SAVED_BLOCKED && inspect->in_path) {
        flow->tcp.blocked |= (uint8_t)(1u << step->slot);
        set_block(state);
        state->action = TDM_BLOCK;
        tdm_inspect_checkpoint(inspect, flow, state, false);
        return;
    }
    /* If only the front end has been restarted, a worker still has the connection. */
    uint16_t entry = tdm_checkpoint_read(step->chain->checkpoint, checkpoint_hash(inspect, flow));
    if (entry && !(entry & BLOCKED)) {
        apply_entry(inspect, flow, state, entry);
        return;
    }
    if (verdict == TDM_SAVED_ACCEPTED || (verdict == TDM_SAVED_UNSEEN && flow->heard == 3))
        state->acceptance = ACCEPTANCE_CONFIRMED;
    if (is_accepted(state) && flow->state == TDM_FLOW_ESTABLISHED)
        tdm_inspect_checkpoint(inspect, flow, state, false);
}

static void follow(struct tdm_step *step, struct tdm_flow *flow, enum tdm_saved_verdict verdict)
{
    const struct inspect *inspect = (const struct inspect *)step;
    struct flow_state *state = tdm_step_state(step, flow);
    bool tcp = tdm_flow_table_key(step->chain->tracker.flows, flow)->proto == IPPROTO_TCP;
    if (verdict == TDM_SAVED_BLOCKED && inspect->in_path) {
        set_block(state);
        state->action = TDM_BLOCK;
        state->cause = TDM_CAUSE_RULE;
        state->hold = BLOCKED_HOLD;
        state->resumed = false;
        flow->tcp.blocked |= (uint8_t)(tcp << step->slot);
    } else if (tcp && (verdict == TDM_SAVED_ACCEPTED || verdict == TDM_SAVED_UNSEEN)) {
        accept_unjudged(state);
    }
    /* A SYN for its ports has crossed the other host, and the answer may come here. */
    if (has_block(state) && flow->tcp.handshake == TDM_HANDSHAKE_ASKED &&
        flow->state != TDM_FLOW_OPENING)
        state->block = BLOCK_REOPENING;
}

static bool blocks_datagrams(const struct tdm_step *step, struct tdm_flow *flow)
{
    const struct flow_state *state = tdm_step_state(step, flow);
    return state->action == TDM_BLOCK;
}

const struct tdm_saving tdm_inspect_saving = {
    .save = save, .restore = restore, .follow = follow, .blocks_datagrams = blocks_datagrams};
