#include "chain/sweep.h"

void tdm_sweep_packets(struct tdm_chain *chain, struct tdm_buffer *const *buffers, unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        struct tdm_flow *flow = tdm_buffer_flow(buffers[i]);
        if (flow)
            flow->decided &= (uint8_t)~chain->sweep.changed_slots;
    }
}
