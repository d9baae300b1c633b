#include "chain/placement.h"

#include "base/hash.h"
#include "chain/local.h"
#include "chain/shard.h"

unsigned tdm_placement_find(const struct tdm_chain *chain, const struct tdm_flow_key *key)
{
    return chain->directory ? tdm_directory_find(chain->directory, key) : TDM_NO_SHARD;
}

unsigned tdm_placement_home(const struct tdm_chain *chain, struct tdm_endpoint inside)
{
    uint32_t words[] = {inside.address, inside.port};
    return (uint32_t)tdm_hash_bytes(words, sizeof words, 0) % chain->shard_count;
}

/* Where the steps differ, one of them has asked for the first shard. */
static unsigned place_by_steps(const struct tdm_chain *chain, const struct tdm_packet *packet,
                               enum tdm_side side)
{
    unsigned lowest = TDM_NO_SHARD;
    for (unsigned i = 0; i < chain->step_count; i++) {
        const struct tdm_step *step = chain->steps[i];
        unsigned shard = step->kind->place ? step->kind->place(step, packet, side) : TDM_NO_SHARD;
        lowest = RTE_MIN(lowest, shard);
    }
    return lowest;
}

static unsigned place(const struct tdm_chain *chain, const struct tdm_packet *packet,
                      enum tdm_side side, unsigned by_hash)
{
    struct tdm_flow_key key;
    if (!tdm_tracker_key(packet, &key))
        return by_hash;
    unsigned shard = tdm_placement_find(chain, &key);
    /* Two VMs may speak at once, and only the hash is the same for both. */
    if (shard == TDM_NO_SHARD && packet->ether_type == TDM_ETHER_IPV4 &&
        !tdm_local_is_certain(chain, packet, side))
        shard = place_by_steps(chain, packet, side);
    return shard == TDM_NO_SHARD ? by_hash : shard;
}

bool tdm_placement_init(struct tdm_chain *chain, struct tdm_error *error)
{
    static const char directory_key;
    if (chain->shard_count == 1 || chain->directory)
        return true;
    void *memory =
        tdm_shards_shared(chain, &directory_key, tdm_directory_bytes(chain->max_flows), NULL);
    if (!memory)
        return tdm_fail(error, "no memory for a directory of %u flows", chain->max_flows);
    chain->directory = tdm_directory_join(memory, chain->max_flows);
    tdm_flow_table_publish(chain->tracker.flows, chain->directory, chain->shard_index);
    chain->place = place;
    return true;
}
