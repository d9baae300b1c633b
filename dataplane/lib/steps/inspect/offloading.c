/* The flows that an engine lets go, when the inspect step lets a flow leave the front end, and how
 * it counts that flow's packets. */
#include "steps/inspect/inspect.h"

void tdm_inspect_let_go(struct inspect *inspect, const struct tdm_buffer *buffer,
                        struct flow_state *state)
{
    if (state->action != TDM_PASS || state->generation != buffer->generation || has_block(state) ||
        !is_flow_cacheable(buffer) || !may_let_go(inspect, buffer))
        return;
    inspect->counted.flows_let_go += !state->was_let_go;
    state->was_let_go = true;
    state->action = LET_GO;
    state->rules_changes = inspect->rules_changes;
}

static bool is_still_let_go(const struct inspect *inspect, const struct flow_state *state)
{
    return inspect->offloads && state->rules_changes == inspect->rules_changes;
}

bool tdm_inspect_stays_let_go(struct inspect *inspect, const struct tdm_buffer *buffer,
                              struct flow_state *state)
{
    bool ordinary = tdm_packet_is_mid_connection(&buffer->packet) &&
                    buffer->track.flow.flow->state != TDM_FLOW_CLOSED;
    uint16_t hellos = TDM_BYPASS_ENCRYPTED;
    bool still = is_still_let_go(inspect, state);
    if (ordinary && still &&
        !(tdm_bypass_is_set(&inspect->policy) &&
          tdm_bypass_is_due(&inspect->policy, buffer, &hellos)))
        return true;
    inspect->counted.flows_taken_back += !still;
    state->action = TDM_PASS;
    state->hellos = hellos;
    state->generation++;
    return false;
}

void tdm_inspect_note_rules(struct inspect *inspect, unsigned worker, uint32_t edition)
{
    if (inspect->rules_editions[worker] && inspect->rules_editions[worker] != edition) {
        inspect->rules_changes++;
        tdm_chain_recall_flows(inspect->step.chain);
    }
    inspect->rules_editions[worker] = edition;
}

bool tdm_inspect_done_with(struct tdm_step *step, struct tdm_flow *flow)
{
    const struct inspect *inspect = (const struct inspect *)step;
    const struct flow_state *state = tdm_step_state(step, flow);
    bool unseen = state->action == LET_GO
                      ? is_still_let_go(inspect, state)
                      : state->action == TDM_BYPASS || state->action == GIVEN_UP;
    return inspect->offloads && unseen && state->request != REQUEST_PENDING &&
           state->block == BLOCK_NONE;
}

void tdm_inspect_count_offloaded(struct tdm_step *step, struct tdm_flow *flow,
                                 __rte_unused enum tdm_side side, struct tdm_traffic traffic)
{
    struct counters *counted = &((struct inspect *)step)->counted;
    const struct flow_state *state = tdm_step_state(step, flow);
    counted->bypassed += traffic.packets;
    if (state->action == GIVEN_UP) {
        counted->given_up += traffic.packets;
        counted->given_up_bytes += traffic.bytes;
    }
}
