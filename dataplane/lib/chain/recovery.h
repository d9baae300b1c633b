/* What outlasts a front end that is killed: every flow that is translated or marked, and the
 * bindings that outlast their flows. Each goes into the journal before the packet that made it
 * leaves, so nothing is left to do at the end. No later packet is written down, and a flow comes
 * back without its sequence numbers, as if it had been active until the end. */
#pragma once

#include "chain/saved_flows.h"

/* Opens the journal that a front end's configuration names, if any. If that fails, it says so and
 * the chain does without. */
void tdm_recovery_open(struct tdm_chain *chain, const json_t *config);

/* Takes in what the journal holds, unless tdm_flows_restore() has just found saved flows. The chain
 * has seen no packet, but has been told the time. It trusts nothing that it reads. */
void tdm_recovery_start(struct tdm_chain *chain);

/* After a change to a flow's marks or translations. */
void tdm_recovery_note_flow(struct tdm_chain *chain, struct tdm_flow *flow);

/* `*place` is as for tdm_journal_write(). */
void tdm_recovery_note_binding(struct tdm_chain *chain, uint32_t *place,
                               const struct tdm_saved_binding *binding);

/* Once a second, so that the next front end knows for how long there was none. */
void tdm_recovery_note_time(struct tdm_chain *chain);
