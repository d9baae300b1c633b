/* Makes one report of the chain from those of its shards. */
#pragma once

#include "chain/chain.h"

/* Takes the reference to an array with each shard's tdm_chain_snapshot(), and returns a snapshot of
 * the whole chain. Any thread may call it.
 *
 * Counts are added up, except those that all shards have in common: see `common_counts` in
 * chain/step.h. Something is "up" only if all say so, and any other truth holds if one does. A text
 * is that of the first shard which has one. Each snapshot's "shards" are listed in order. */
json_t *tdm_snapshots_merge(json_t *snapshots);
