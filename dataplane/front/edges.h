/* Where a front end's packets come from and go to: live ports, or a replay. */
#pragma once

#include "chain/chain.h"
#include "link/sleeper.h"

struct tdm_edges {
    /* Starts the devices that the "ports" of `config` names, fills in the host's callbacks, and
     * sees that what arrives wakes the sleeper. */
    bool (*start)(const json_t *config, struct tdm_chain_host *host, struct tdm_sleeper *sleeper,
                  struct tdm_error *error);
    /* Moves the chain's clock and gives it what has arrived. Returns how much had. */
    unsigned (*receive)(struct tdm_chain *chain, uint64_t now_ns);
    /* Sends what the chain has forwarded. True if nothing is left waiting. */
    bool (*flush)(void);
};

extern const struct tdm_edges tdm_edges_live, tdm_edges_replay, tdm_edges_threaded;

/* tdm_buffer_start() for a frame from a live port, which may have the switch's seal. */
struct tdm_buffer *tdm_edges_take(struct rte_mbuf *mbuf, enum tdm_side side, uint64_t time_ns);

/* Starts a live chain's ports, and returns their number: 1 if it is one-armed, or 0 on failure. */
unsigned tdm_edges_open(const json_t *config, struct tdm_chain_host *host, uint16_t ports[2],
                        struct tdm_error *error);
