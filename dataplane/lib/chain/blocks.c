#include "chain/blocks.h"

#include "chain/copying.h"
#include "chain/recovery.h"
#include "chain/shard.h"

struct request {
    struct tdm_prefix address;
    uint32_t seconds;
    bool at_least;
};

bool tdm_blocks_open(struct tdm_chain *chain)
{
    if (chain->shard_index)
        chain->blocklist = tdm_shard_chain(chain, 0)->blocklist;
    else if (!chain->blocklist)
        chain->blocklist = tdm_blocklist_create(tdm_recovery_note_block, chain);
    return chain->blocklist != NULL;
}

void tdm_blocks_close(struct tdm_chain *chain)
{
    if (chain->shard_index == 0)
        tdm_blocklist_destroy(chain->blocklist);
}

static void take_request(struct tdm_chain *first, const void *data)
{
    const struct request *request = data;
    tdm_chain_block(first, &request->address, request->seconds, request->at_least);
}

static bool ask_first_shard(struct tdm_chain *chain, const struct request *request)
{
    const struct tdm_prefix *address = &request->address;
    uint32_t now = chain->tracker.now, until = now + RTE_MIN(request->seconds, UINT32_MAX - now);
    if (request->at_least &&
        tdm_blocklist_holds(chain->blocklist, address->family, address->address, until))
        return true;
    bool has_room = tdm_blocklist_count(chain->blocklist) < TDM_BLOCKS_MAX || !request->seconds ||
                    tdm_blocklist_holds(chain->blocklist, address->family, address->address, now);
    return has_room && tdm_shard_post(chain, 0, take_request, request, sizeof *request);
}

bool tdm_chain_block(struct tdm_chain *chain, const struct tdm_prefix *address, uint32_t seconds,
                     bool at_least)
{
    if (chain->shard_index)
        return ask_first_shard(chain, &(struct request){*address, seconds, at_least});
    if (chain->copying)
        tdm_copying_note_block(chain->copying, address, seconds, at_least);
    return tdm_blocks_open(chain) &&
           tdm_blocklist_set(chain->blocklist, address, chain->tracker.now, seconds, at_least);
}
