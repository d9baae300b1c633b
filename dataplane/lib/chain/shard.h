/* One chain on several cores. Each shard is a whole struct tdm_chain, with its own thread, flows
 * and steps. The steps in one slot of all shards are "twins". Shard 0 is the first: it stands for
 * the whole chain in edits and in control requests. docs/reference/cores.md has the design.
 *
 * chain->shard_index and chain->shard_count say which shard a chain is. Everything here also works
 * for a chain that has one shard, and is called by the thread of the chain that it is given. What
 * a front end needs to run the shards is in chain/shard_host.h. */
#pragma once

#include "chain/step.h"
#include "flow/steering.h"

/* Another shard. What its thread changes may be touched only before the threads start, after they
 * have ended, or by the first shard while it holds the others. */
struct tdm_chain *tdm_shard_chain(const struct tdm_chain *chain, unsigned index);

/* The shard that a new packet from `side` belongs to. It changes nothing. */
unsigned tdm_shard_of(const struct tdm_chain *chain, const struct tdm_packet *packet,
                      enum tdm_side side);

/* `size` bytes that are the same for all shards that name this `key`, such as the address of a
 * static variable. They begin zeroed, in cache lines of their own, and last as long as the chain.
 * `discard` is optional, and frees what they point to. It takes a lock, so keep the result. NULL if
 * there is no memory. For what one step's twins share, see `shared_size` in chain/step.h. */
void *tdm_shards_shared(struct tdm_chain *chain, const void *key, size_t size,
                        void (*discard)(void *shared));

/* Messages and packets from one shard to another arrive in the order in which they were sent, and
 * wake it. Their functions run on its thread, between bursts and outside any `process`. */

typedef void tdm_message_fn(struct tdm_chain *chain, const void *data);

/* Has `shard`, which may be the caller's, run `run` with an aligned copy of up to TDM_FRAME_MAX
 * bytes. False only if the pool has no mbuf left. */
bool tdm_shard_post(struct tdm_chain *chain, unsigned shard, tdm_message_fn *run, const void *data,
                    size_t len);

/* Takes a packet that has no flow any more. `argument` is the sender's. */
typedef void tdm_handed_fn(struct tdm_step *twin, struct tdm_buffer *buffer, uintptr_t argument);

/* Gives a packet that `step` has to its twin in `shard`, where `then` takes it. It may be called
 * from `process`. If that shard is too far behind, the packet is dropped as `shard_overload`, and
 * if an edit removes the step meanwhile, as `step_removed`. Not in a rehearsal. */
void tdm_shard_hand_over(struct tdm_step *step, struct tdm_buffer *buffer, unsigned shard,
                         tdm_handed_fn *then, uintptr_t argument);

/* The same, but where that would drop the packet, it returns false and the caller keeps it. */
bool tdm_shard_try_hand_over(struct tdm_step *step, struct tdm_buffer *buffer, unsigned shard,
                             tdm_handed_fn *then, uintptr_t argument);

/* For `then`: finds the packet's flow afresh, and shows the packet to the twin. */
tdm_handed_fn tdm_shard_enter_step;

/* The rest is for the first shard's thread, between bursts. Each call returns when the other shards
 * have done their part, so a shard that hangs stops the control socket, and the watchdog sees that.
 * Meanwhile the first shard goes on with its packets, unless it holds the others. */

/* Returns a new reference, or NULL. */
typedef json_t *tdm_shard_fn(struct tdm_chain *chain, void *argument);

/* Runs `run` on one shard's thread, and returns its result. */
json_t *tdm_shard_call(struct tdm_chain *first, unsigned shard, tdm_shard_fn *run, void *argument);

/* Runs `run` on all shards at once. A new array of their results, with null for NULL. */
json_t *tdm_shards_gather(struct tdm_chain *first, tdm_shard_fn *run, void *argument);

/* From the first of these to the second, no shard takes packets, and nothing that was handed over
 * before is still on its way. The other shards only serve the two calls above. */
void tdm_shards_hold(struct tdm_chain *first);
void tdm_shards_release(struct tdm_chain *first);
