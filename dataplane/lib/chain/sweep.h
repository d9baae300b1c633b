/* After an edit, each flow must forget what the replaced steps knew of it. One walk through a large
 * table would stop traffic, so the walk is spread over many turns of the loop, and a flow whose
 * packet comes first is cleared then. */
#pragma once

#include "chain/step.h"

/* The last one has finished. Each argument has a bit for each slot: see struct tdm_sweep. */
void tdm_sweep_start(struct tdm_chain *chain, uint8_t changed_slots, uint8_t emptied_slots);

/* While chain->sweep.running: clears these packets' flows, unless that has been done. */
void tdm_sweep_packets(struct tdm_chain *chain, struct tdm_buffer *const *buffers, unsigned count);
void tdm_sweep_flow(struct tdm_chain *chain, struct tdm_flow *flow);

void tdm_sweep_finish(struct tdm_chain *chain);
