/* What an inspect step tells the next front end about its connections: as it goes along, in the
 * checkpoint, in case of a crash; and all of them at an orderly stop. */
#include "chain/saved_flows.h"
#include "flow/checkpoint.h"
#include "steps/inspect/inspect.h"

/* A note in the checkpoint, above the worker's number. */
enum { NOTED = WORKERS_MAX, BARRED = NOTED << 1, CLIENT_IS_END_1 = NOTED << 2 };
enum { BARRED_HOLD = 600 };

static uint64_t checkpoint_hash(const struct inspect *inspect, const struct tdm_flow *flow)
{
    return tdm_flow_key_hash(tdm_flow_table_key(inspect->step.chain->tracker.flows, flow)) ^
           inspect->salt;
}

void tdm_inspect_note(const struct inspect *inspect, const struct tdm_flow *flow,
                      struct flow_state *state, bool ended)
{
    unsigned note = NOTED | state->worker | (has_block(state) ? BARRED : 0) |
                    (flow->initiator ^ state->reversed ? CLIENT_IS_END_1 : 0);
    state->noted = true;
    if (!ended || !has_block(state)) /* a blocked connection may well try again much later */
        tdm_checkpoint_write(inspect->step.chain->checkpoint, checkpoint_hash(inspect, flow),
                             ended ? 0 : (uint8_t)note);
}

/* For a flow with no block and no request yet. True if it is back with its worker. */
static bool heed(const struct inspect *inspect, const struct tdm_flow *flow,
                 struct flow_state *state, uint8_t note)
{
    state->noted = true;
    state->reversed = flow->initiator != !!(note & CLIENT_IS_END_1);
    state->acceptance = note & BARRED ? ACCEPTANCE_NONE : ACCEPTANCE_RECOVERED;
    if (note & BARRED) {
        set_block(state);
        state->action = TDM_BLOCK;
        state->hold = BARRED_HOLD;
    }
    state->worker = note & (WORKERS_MAX - 1);
    if (state->worker >= inspect->worker_count)
        return false;
    state->request = REQUEST_ANSWERED;
    state->epoch = inspect->channels[state->worker]->epoch;
    return true;
}

bool tdm_inspect_recall(const struct inspect *inspect, const struct tdm_buffer *buffer,
                        struct flow_state *state)
{
    const struct tdm_flow *flow = buffer->track.flow.flow;
    if (!tdm_packet_is_tcp(&buffer->packet))
        return false;
    uint8_t note =
        tdm_checkpoint_read(inspect->step.chain->checkpoint, checkpoint_hash(inspect, flow));
    if (!note || (tdm_flow_is_opener(&buffer->packet) && !(note & BARRED)))
        return false;
    return heed(inspect, flow, state, note);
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
        verdict = tdm_inspect_cuts(state->cause) ? TDM_SAVED_UNACCEPTED : TDM_SAVED_BLOCKED;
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
        tdm_inspect_note(inspect, flow, state, false);
        return;
    }
    /* If only the front end has been restarted, a worker still has the connection. */
    uint8_t note = tdm_checkpoint_read(step->chain->checkpoint, checkpoint_hash(inspect, flow));
    if (note && !(note & BARRED)) {
        heed(inspect, flow, state, note);
        return;
    }
    if (verdict == TDM_SAVED_ACCEPTED || (verdict == TDM_SAVED_UNSEEN && flow->heard == 3))
        state->acceptance = ACCEPTANCE_CONFIRMED;
    if (is_accepted(state) && flow->state == TDM_FLOW_ESTABLISHED)
        tdm_inspect_note(inspect, flow, state, false);
}

const struct tdm_saving tdm_inspect_saving = {.save = save, .restore = restore};
