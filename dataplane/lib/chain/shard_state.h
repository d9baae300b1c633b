/* What the files that implement chain/shard.h share, and what the chain's own files ask of them. */
#pragma once

#include <pthread.h>

#include "base/ring.h"
#include "chain/shard_host.h"

/* What a shard had no room for. */
struct tdm_parcel {
    uintptr_t word;
    unsigned shard;
};

/* Padded to keep threads apart. NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding) */
struct tdm_shard {
    /* Its own thread's. */
    _Alignas(TDM_APART) struct tdm_ring_end to[TDM_SHARDS_MAX];
    struct tdm_ring_end from[TDM_SHARDS_MAX];
    uint32_t unpublished; /* a bit for each ring in `to` */
    struct tdm_parcel *overflow;
    uint32_t overflow_size, overflow_head, overflow_tail;
    uint64_t now_ns; /* of the last poll */
    uint64_t steered, kept, stalls;

    /* These two never change. */
    _Alignas(TDM_APART) struct tdm_chain *chain;
    struct tdm_sleeper *sleeper;

    _Alignas(TDM_APART) atomic_bool called;
    json_t *result;
};

struct tdm_shards {
    unsigned count;
    struct tdm_datagram_owners *datagrams;

    /* For calls and holds, and for the list. No packet takes the lock. */
    _Alignas(TDM_APART) pthread_mutex_t lock;
    pthread_cond_t changed;
    tdm_shard_fn *run;
    void *argument;
    bool holding;
    struct tdm_shared *shared;

    bool (*meanwhile)(void *context); /* NULL while one thread has all shards */
    void *context;

    struct tdm_shard each[];
};

static inline struct tdm_shard *tdm_shard_state(const struct tdm_chain *chain)
{
    return &chain->shards->each[chain->shard_index];
}

/* Without chains yet. NULL if there is no memory. */
struct tdm_shards *tdm_shards_alloc(unsigned count);
void tdm_shards_free(struct tdm_shards *shards);

bool tdm_handoff_init(struct tdm_shards *shards);
void tdm_handoff_cleanup(struct tdm_shards *shards);

/* Lets the other shards see what this one has sent, and wakes them. */
void tdm_handoff_flush(struct tdm_chain *chain);

/* The start of a poll with several shards: passes the worker port's answers to the shards in their
 * paths, and then does tdm_shard_exchange(). */
bool tdm_handoff_poll(struct tdm_chain *chain, uint64_t now_ns);

/* Takes a message from the worker port that is for this shard. */
void tdm_chain_take_answer(struct tdm_chain *chain, struct rte_mbuf *mbuf, uint64_t now_ns);

/* What the twins of a step share. Each twin keeps it once, and drops it once. Both take NULL. */
void *tdm_twins_shared_create(const struct tdm_step_kind *kind);
void *tdm_twins_shared_keep(void *shared);
void tdm_twins_shared_drop(const struct tdm_step_kind *kind, void *shared);
