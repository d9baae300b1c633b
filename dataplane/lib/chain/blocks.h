/* A chain's timed blocks. All shards read one list. Only the first changes it, and so only that one
 * writes it to the journal. tdm_chain_block() in another shard sends the first a message. */
#pragma once

#include "chain/step.h"
#include "match/blocklist.h"

/* Gives the chain its list, which one shard alone needs only with its first block. Several have it
 * from the start, in order. False if memory is short. */
bool tdm_blocks_open(struct tdm_chain *chain);
void tdm_blocks_close(struct tdm_chain *chain);

static inline uint32_t tdm_blocks_count(const struct tdm_chain *chain)
{
    return chain->blocklist ? tdm_blocklist_count(chain->blocklist) : 0;
}

static inline void tdm_blocks_sweep(struct tdm_chain *chain)
{
    if (chain->blocklist && chain->shard_index == 0)
        tdm_blocklist_sweep(chain->blocklist, chain->tracker.now);
}
