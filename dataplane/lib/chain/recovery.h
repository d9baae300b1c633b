/* What outlasts a front end that is killed: every flow that is translated or marked, the bindings
 * that outlast their flows, and the blocked addresses. Each goes into the journal before the packet
 * that made it leaves, so nothing is left to do at the end. No later packet is written down, and a
 * flow comes back without its sequence numbers, as if it had been active until the end.
 *
 * All shards write to one file, which a front end with any number of them can read. The first three
 * functions take the first shard and do all, while those have no threads. */
#pragma once

#include "chain/saved_flows.h"
#include "match/blocklist.h"

/* Opens the journal that a front end's configuration names, if any. If that fails, it says so and
 * the chain does without. */
void tdm_recovery_open(struct tdm_chain *chain, const json_t *config);

/* Takes in what the journal holds, unless tdm_flows_restore() has just found saved flows. The chain
 * has seen no packet, but has been told the time. It trusts nothing that it reads. */
void tdm_recovery_start(struct tdm_chain *chain);

/* Takes in the blocks alone, and discards the rest. For a chain that has saved flows, which know
 * more of all else. */
void tdm_recovery_take_blocks(struct tdm_chain *chain);

/* After a change to a flow's marks or translations. */
void tdm_recovery_note_flow(struct tdm_chain *chain, struct tdm_flow *flow);

/* `*place` is as for tdm_journal_write(). */
void tdm_recovery_note_binding(struct tdm_chain *chain, uint32_t *place,
                               const struct tdm_saved_binding *binding);

/* Its context is the chain. */
tdm_block_watcher_fn tdm_recovery_note_block;

/* After an edit, which may have named more marks. */
void tdm_recovery_note_mark_names(struct tdm_chain *chain);

/* Once a second, so that the next front end knows for how long there was none. */
void tdm_recovery_note_time(struct tdm_chain *chain);
