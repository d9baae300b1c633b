/* A long queue of messages in ordinary memory, for when there are not enough mbufs to keep them in.
 * It touches only as much of that memory as its longest run has needed. */
#pragma once

#include "chain/buffer.h"

struct tdm_backlog {
    struct tdm_backlog_place *places;
    uint32_t size, first, count;
};

/* For so many messages. False if memory is short. */
bool tdm_backlog_init(struct tdm_backlog *backlog, uint32_t size);
void tdm_backlog_cleanup(struct tdm_backlog *backlog);

static inline bool tdm_backlog_is_full(const struct tdm_backlog *backlog)
{
    return backlog->count == backlog->size;
}

/* Keeps the mbuf's bytes and its struct tdm_buffer, and frees it. The backlog is not full. */
void tdm_backlog_push(struct tdm_backlog *backlog, struct rte_mbuf *mbuf);

/* The oldest, in a new mbuf. NULL if there is none, or the pool is empty. */
struct rte_mbuf *tdm_backlog_pop(struct tdm_backlog *backlog, struct rte_mempool *pool);
