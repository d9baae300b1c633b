/* A whole front end but for its loops: ports, shards, control socket and the drain on SIGTERM.
 *
 * A process has one, which lasts until the process ends. The thread that starts it takes the turns
 * of shard 0, and each further one of `thread_count` threads those of its own shard. */
#pragma once

#include "base/control.h"
#include "base/ring.h"
#include "chain/editor.h"
#include "chain/shard_host.h"
#include "link/relay.h"

struct tdm_front_shard {
    _Alignas(TDM_APART) struct tdm_front *front;
    struct tdm_chain *chain;
    cpu_set_t cpus;  /* of its thread; empty for the first */
    bool has_queues; /* of its own; or else it sends through another shard's */
    bool has_unsent; /* at the end of the last turn */

    uint16_t relays[TDM_RELAYS_MAX]; /* by which other shards send through its queues */
    unsigned relay_count;
    struct tdm_outbox sides[2];
    struct tdm_sleeper sleeper;

    /* After SIGTERM, for the first shard to read. */
    _Alignas(TDM_APART) atomic_bool is_empty;
    _Atomic uint64_t worked_ns;
};

/* Padded to keep threads apart. NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding) */
struct tdm_front {
    const struct tdm_edges *edges;
    struct tdm_front_shard *shards;
    unsigned shard_count, queue_count;
    unsigned thread_count; /* 1 in a replay, whose one thread takes the turns of all shards */
    atomic_bool settling;  /* no shard takes frames in */
    atomic_bool stopped;

    /* The rest is the first shard's. */
    _Alignas(TDM_APART) struct tdm_chain *chain;
    atomic_bool has_begun;
    struct tdm_control control;

    struct tdm_editor editor;
    struct {
        json_int_t ticket;
        bool settles; /* workers are to go, and must first give their packets back */
        int client;   /* one that waits for the outcome, or -1 */
    } edit;           /* the latest */

    struct {
        struct tdm_background background;
        json_t *snapshots;
        int client;
    } long_status;

    int flows_file;          /* for the next front end, or -1 */
    uint64_t drain_began_ns; /* 0 until SIGTERM */
};

/* DPDK has been started. `route` is optional, as in struct tdm_chain_host, and has a context for
 * each shard. It starts no thread. Until the first shard's first turn, no other may take one, and
 * calls to other shards run on the caller's thread. */
bool tdm_front_start(struct tdm_front *front, const json_t *config, tdm_route_fn *route,
                     void *const *route_contexts, struct tdm_error *error);

/* Starts the threads, and takes the first shard's turns until it has stopped. A host that has
 * threads of its own calls the rest of this file's functions instead. */
bool tdm_front_run(struct tdm_front *front, struct tdm_error *error);

/* Once on each thread but the first, before its first turn. Moves it to its CPUs, and returns when
 * the first shard has begun. */
void tdm_front_enter(struct tdm_front *front, unsigned shard);

/* Takes in, hears the workers and sends, each once. The first shard also serves the control socket.
 * True if there was work. After SIGTERM it takes nothing in, gives what is inside a moment to
 * leave, and saves the flows. */
bool tdm_front_turn(struct tdm_front *front, unsigned shard);

/* Call after each turn, with its result. Without work, it may sleep for up to 10 ms. `awaited` is a
 * set of enum tdm_awaited, for what else the caller's thread has to do. */
void tdm_front_rest(struct tdm_front *front, unsigned shard, bool worked, unsigned awaited);

/* The drain is over: take no more turns. */
static inline bool tdm_front_has_stopped(const struct tdm_front *front)
{
    return front->stopped;
}

static inline struct tdm_chain *tdm_front_chain(const struct tdm_front *front, unsigned shard)
{
    return front->shards[shard].chain;
}

/* A new reference: the counters of the whole chain. For the first shard's thread, between turns. */
json_t *tdm_front_report(struct tdm_front *front);
