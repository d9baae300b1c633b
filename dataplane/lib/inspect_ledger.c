/* What an inspect step tells the next front end about its connections. */
#include "inspect.h"
#include "tandem/ledger.h"

/* A note in the ledger, above the worker's number. */
enum { NOTED = WORKERS_MAX, BARRED = NOTED << 1, CLIENT_IS_END_1 = NOTED << 2 };
enum { BARRED_HOLD = 600 };

static uint64_t ledger_hash(const struct inspect *inspect, const struct tdm_flow *flow)
{
    return tdm_flow_key_hash(tdm_flow_table_key(inspect->step.chain->tracker.flows, flow)) ^
           inspect->salt;
}

void tdm_inspect_note(const struct inspect *inspect, const struct tdm_flow *flow,
                      struct flow_state *state, bool ended)
{
    unsigned note = NOTED | state->worker | (state->barred ? BARRED : 0) |
                    (flow->initiator ^ state->reversed ? CLIENT_IS_END_1 : 0);
    state->noted = true;
    if (!ended || !state->barred) /* a blocked connection may well try again much later */
        tdm_ledger_write(inspect->step.chain->ledger, ledger_hash(inspect, flow),
                         ended ? 0 : (uint8_t)note);
}

bool tdm_inspect_recall(const struct inspect *inspect, const struct tdm_job *job,
                        struct flow_state *state)
{
    const struct tdm_flow *flow = job->track.flow.flow;
    if (!tdm_packet_is_tcp(&job->packet))
        return false;
    uint8_t note = tdm_ledger_read(inspect->step.chain->ledger, ledger_hash(inspect, flow));
    if (!note || (tdm_flow_is_opener(&job->packet) && !(note & BARRED)))
        return false;
    state->noted = true;
    state->reversed = flow->initiator != !!(note & CLIENT_IS_END_1);
    state->barred = note & BARRED;
    state->accepted = state->recalled = !state->barred;
    if (state->barred) {
        state->action = TDM_BLOCK;
        state->hold = BARRED_HOLD;
    }
    state->worker = note & (WORKERS_MAX - 1);
    if (state->worker >= inspect->worker_count)
        return false;
    state->announced = true;
    state->epoch = inspect->channels[state->worker]->epoch;
    return true;
}
