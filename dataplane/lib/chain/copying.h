/* Keeps the members of a cluster told of each other's connections, so that one that moves is picked
 * up and a blocked one stays blocked. docs/reference/cluster-state.md has the whole story.
 *
 * A chain only notes what has changed. The member daemon takes that as batches, and gives it those
 * of its peers. A peer's flow becomes a *copy*: an entry of the flow table that no packet has used
 * here. `chain->copying` is NULL until the daemon first asks, so no other host pays for any of it.
 * Each shard has its own, and trusts nothing that it is given. */
#pragma once

#include "chain/saved_flows.h"

/* For the member daemon. */

/* False if memory is short. A second call does nothing. `sender` is the same in every shard. */
bool tdm_copying_start(struct tdm_chain *chain, uint32_t sender);

/* Says how many peers send their changes. Packets wait for copies only for a few seconds after a
 * call with some. */
void tdm_copying_count_peers(struct tdm_copying *copying, unsigned peers);

/* Writes a batch of what has changed, and returns its length, which is 0 if nothing has. `room` is
 * at least 2 * TDM_COPY_ITEM_MAX. */
size_t tdm_copying_take(struct tdm_copying *copying, uint8_t *batch, size_t room);

/* Whether there is something to take. */
bool tdm_copying_has_news(const struct tdm_copying *copying);

/* Writes one page of a full copy, likewise. The cursor starts at 0, and grows to this. */
#define TDM_COPYING_END (UINT64_C(1) << 40)
size_t tdm_copying_take_all(struct tdm_copying *copying, uint64_t *cursor, uint8_t *batch,
                            size_t room);

/* Puts the shard of each flow in a peer's batch into `shards`, at the item's offset. That is done
 * once for all, since taking the batch in changes where flows belong. */
void tdm_copying_assign(const struct tdm_chain *chain, const uint8_t *batch, size_t len,
                        uint8_t *shards);

/* Takes in this shard's part of that batch. False if it stops at something that makes no sense. */
bool tdm_copying_give(struct tdm_copying *copying, const uint8_t *batch, size_t len,
                      const uint8_t *shards);

/* For the chain and its steps, where `chain->copying` is set. */

void tdm_copying_destroy(struct tdm_copying *copying); /* takes NULL */

/* In place of tdm_tracker_track(). It picks up the connections that have moved here, and keeps the
 * packets whose copy may be on its way, which then arrive again. Leaves the others at the front of
 * `buffers`, and returns their number. */
unsigned tdm_copying_track(struct tdm_copying *copying, struct tdm_buffer **buffers, unsigned count,
                           enum tdm_side side);

/* Sees packets that have crossed every step. */
void tdm_copying_leaving(struct tdm_copying *copying, struct tdm_buffer *const *buffers,
                         unsigned count);

/* After a change to a flow's verdict, marks or translations. */
void tdm_copying_note_flow(struct tdm_copying *copying, struct tdm_flow *flow);
void tdm_copying_note_binding(struct tdm_copying *copying, const struct tdm_saved_binding *binding);
void tdm_copying_note_neighbour(struct tdm_copying *copying,
                                const struct tdm_known_neighbour *neighbour);

/* On the first shard, with the arguments of tdm_chain_block(). */
void tdm_copying_note_block(struct tdm_copying *copying, const struct tdm_prefix *address,
                            uint32_t seconds, bool at_least);

/* Before the steps hear of a flow's end, and after. */
void tdm_copying_flow_ending(struct tdm_copying *copying, struct tdm_flow *flow);
void tdm_copying_flow_ended(struct tdm_copying *copying, struct tdm_flow *flow);

void tdm_copying_poll(struct tdm_copying *copying, uint64_t now_ns);

/* Whether it is keeping packets. After tdm_copying_finish(), it keeps none. */
bool tdm_copying_busy(const struct tdm_copying *copying);
void tdm_copying_finish(struct tdm_copying *copying);

/* A new reference. */
json_t *tdm_copying_report(const struct tdm_copying *copying);
