#include "chain/sweep.h"

enum { FLOWS_A_TURN = 4096 };

void tdm_sweep_start(struct tdm_chain *chain, uint8_t changed_slots, uint8_t emptied_slots)
{
    chain->sweep = (struct tdm_sweep){
        .running = true,
        .edition = (uint8_t)(chain->sweep.edition % UINT8_MAX + 1),
        .changed_slots = changed_slots,
        .emptied_slots = emptied_slots,
        .first_flow = tdm_flow_table_next_id(chain->tracker.flows),
    };
}

/* Takes NULL. */
static void clear(const struct tdm_sweep *sweep, struct tdm_flow *flow)
{
    if (!flow || !tdm_flow_is_before(flow, sweep->first_flow) || flow->edition == sweep->edition)
        return;
    flow->edition = sweep->edition;
    flow->decided &= (uint8_t)~sweep->changed_slots;
    for (unsigned slot = 0; slot < TDM_STEPS_MAX; slot++) {
        if (sweep->emptied_slots >> slot & 1)
            memset(flow->step_state[slot], 0, sizeof flow->step_state[slot]);
    }
}

void tdm_sweep_flow(struct tdm_chain *chain, struct tdm_flow *flow)
{
    clear(&chain->sweep, flow);
}

void tdm_sweep_packets(struct tdm_chain *chain, struct tdm_buffer *const *buffers, unsigned count)
{
    for (unsigned i = 0; i < count; i++)
        clear(&chain->sweep, tdm_buffer_flow(buffers[i]));
}

bool tdm_chain_sweep(struct tdm_chain *chain)
{
    struct tdm_sweep *sweep = &chain->sweep;
    if (!sweep->running)
        return false;
    uint32_t reach = tdm_flow_table_stats(chain->tracker.flows)->reach;
    for (uint32_t end = RTE_MIN(reach, sweep->next + FLOWS_A_TURN); sweep->next < end;)
        clear(sweep, tdm_flow_table_at(chain->tracker.flows, sweep->next++));
    sweep->running = sweep->next < reach;
    return sweep->running;
}

void tdm_sweep_finish(struct tdm_chain *chain)
{
    while (tdm_chain_sweep(chain))
        continue;
}
