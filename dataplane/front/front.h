/* A whole front end but for its loop: ports, chain, control socket and the drain on SIGTERM.
 *
 * A process has one, which one thread uses and which lasts until the process ends. */
#pragma once

#include "base/control.h"
#include "chain/editor.h"
#include "edges.h"

struct tdm_front {
    const struct tdm_edges *edges;
    struct tdm_chain *chain;
    struct tdm_control control;
    struct tdm_sleeper sleeper;
    bool has_unsent; /* at the end of the last turn */

    struct tdm_editor editor;
    struct {
        json_int_t ticket;
        bool settles; /* workers are to go, and must first give their packets back */
        int client;   /* one that waits for the outcome, or -1 */
    } edit;           /* the latest */

    struct {
        struct tdm_background background;
        json_t *snapshot;
        int client;
    } long_status;

    int flows_file;                          /* for the next front end, or -1 */
    uint64_t drain_until_ns, drain_limit_ns; /* 0 until SIGTERM */
    bool stopped;                            /* the drain is over: take no more turns */
};

/* DPDK has been started. `route` is optional, as in struct tdm_chain_host. */
bool tdm_front_start(struct tdm_front *front, const json_t *config, tdm_route_fn *route,
                     void *route_context, struct tdm_error *error);

/* Takes in, hears the workers, sends, and serves the control socket, each once. True if there was
 * work. After SIGTERM it takes nothing in, gives what is inside a moment to leave, and saves
 * the flows. */
bool tdm_front_turn(struct tdm_front *front);

/* Call after each turn, with its result. Without work, it may sleep for up to 10 ms. `awaited` is a
 * set of enum tdm_awaited, for what else the caller's thread has to do. */
void tdm_front_rest(struct tdm_front *front, bool worked, unsigned awaited);
