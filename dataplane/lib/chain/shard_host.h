/* How a front end runs the shards of chain/shard.h.
 *
 * In each turn a shard serves the first one's calls, steers what its queues have received, and
 * calls tdm_chain_poll(), which takes in what has been handed to it. Until tdm_shards_use_threads()
 * one thread takes the turns of all. */
#pragma once

#include "chain/shard.h"

/* The most mbufs that are on their way to each shard, if there are several. */
enum { TDM_HANDOFF_MBUFS = 2048 };

/* Makes a shard for each host, and returns the first. tdm_chain_destroy() of that ends them all. */
struct tdm_chain *tdm_shards_create(const json_t *config, const struct tdm_chain_host *hosts,
                                    unsigned count, struct tdm_error *error);

/* From now on each shard has a thread. `meanwhile` takes a turn of the first shard's packets while
 * that waits for the others, and says whether there were any. With NULL, one thread has all again.
 */
void tdm_shards_use_threads(struct tdm_chain *first, bool (*meanwhile)(void *context),
                            void *context);

/* For the other shards, in each turn. It does not return while they are held. True if there was a
 * call. */
bool tdm_shard_serve(struct tdm_chain *chain);

/* Whether another shard has no room for what this one has for it. It must then leave new frames in
 * its queues, where the switch counts any that do not fit. */
bool tdm_shard_is_held_up(const struct tdm_chain *chain);

/* Passes a burst of frames that have just arrived to their shards, this one included, whose hosts
 * `take` them. Only the frames' headers are read. Only for a chain with several shards. */
void tdm_shard_steer(struct tdm_chain *chain, struct rte_mbuf **mbufs, unsigned count,
                     enum tdm_side side);

/* For a host that gives a packet to its shard itself: tdm_shard_of(), after which the later
 * fragments of a head go to the same one. */
unsigned tdm_shard_assign(struct tdm_chain *chain, const struct tdm_packet *packet,
                          enum tdm_side side);

/* Sends what this shard has for others, and takes in what they have for it. tdm_chain_poll() does
 * that. True if anything came. */
bool tdm_shard_exchange(struct tdm_chain *chain);

/* Whether anything waits for this shard, or in it for another. */
bool tdm_shard_has_mail(const struct tdm_chain *chain);

/* A new reference: what this shard has handed to others, and how often it was held up. */
json_t *tdm_shard_report(const struct tdm_chain *chain);
