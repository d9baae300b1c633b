/* When the inspect step lets a flow leave the front end, and how it counts that flow's packets. */
#include "steps/inspect/inspect.h"

bool tdm_inspect_done_with(struct tdm_step *step, struct tdm_flow *flow)
{
    const struct flow_state *state = tdm_step_state(step, flow);
    return ((const struct inspect *)step)->offloads &&
           (state->action == TDM_BYPASS || state->action == GIVEN_UP) &&
           state->request != REQUEST_PENDING && state->block == BLOCK_NONE;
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
