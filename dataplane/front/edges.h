/* Where a front end's packets come from and go to: two live ports, or a replay. */
#pragma once

#include "tandem/chain.h"

struct tdm_edges {
    /* Starts the devices that `ports` names, and fills in the host's callbacks. */
    bool (*start)(const json_t *ports, struct tdm_chain_host *host, struct tdm_error *error);
    /* Moves the chain's clock and gives it what has arrived. True if anything had. */
    bool (*receive)(struct tdm_chain *chain, uint64_t now_ns);
    /* Sends what the chain has forwarded. True if nothing is left waiting. */
    bool (*flush)(void);
};

extern const struct tdm_edges tdm_edges_live, tdm_edges_replay;
