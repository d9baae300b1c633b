/* Where a front end's packets come from and go to: live ports, or a replay. */
#pragma once

#include "front.h"

struct tdm_edges {
    /* Starts the devices that the "ports" of `config` names, and fills in the callbacks of a host
     * whose context is a struct tdm_front_shard. */
    bool (*start)(struct tdm_front *front, const json_t *config, struct tdm_chain_host *host,
                  struct tdm_error *error);
    /* Moves the shard's clock, and takes in what has arrived at its queues. Returns how much had.
     */
    unsigned (*receive)(struct tdm_front_shard *shard, uint64_t now_ns);
    /* Sends what the shard has forwarded. True if nothing is left waiting. */
    bool (*flush)(struct tdm_front_shard *shard);
};

extern const struct tdm_edges tdm_edges_live, tdm_edges_replay;
