/* How a worker's messages come and go: by a port, within its credit, or by each shard's rings.
 *
 * It hands out no requests while many answers are waiting, so no answer is lost for want of room.
 */
#pragma once

#include "link/credit.h"
#include "link/ring_link.h"

/* The rings of its port, and what it keeps either way. */
enum { TDM_WORKER_LINK_MBUFS = 2 * TDM_RING_SIZE + TDM_OUTBOX_SIZE };

struct tdm_request_reader {
    void *context;
    /* Takes a request, or a bundle of them. */
    void (*take)(void *context, struct tdm_message *message);
    /* The bodies of those that it has taken are about to go. */
    void (*finish)(void *context);
};

struct tdm_worker_link {
    uint64_t (*now_ns)(void);
    struct tdm_ring_link *rings[TDM_HEADER_SHARDS];
    unsigned ring_count; /* or else it has a pool and a port */
    struct rte_mempool *pool;
    struct tdm_credit credit;
    uint64_t bad_messages, answers_lost, answers_delayed;
    struct tdm_outbox outbox;
    struct tdm_outbox unpaid;   /* answers that wait for credit */
    struct tdm_outbox unserved; /* requests that were read only to reach the receipts behind them */
};

/* Both take a zeroed link. The port is already started. */
void tdm_worker_link_use_port(struct tdm_worker_link *link, uint16_t port,
                              struct rte_mempool *pool);
bool tdm_worker_link_use_rings(struct tdm_worker_link *link, uint32_t path,
                               struct tdm_error *error);
void tdm_worker_link_cleanup(struct tdm_worker_link *link);

/* Gives the reader a burst of messages. False if there were none but heartbeats. */
bool tdm_worker_link_read(struct tdm_worker_link *link, const struct tdm_request_reader *reader);

/* On a port, it leaves with the next flush for which there is credit. */
void tdm_worker_link_answer(struct tdm_worker_link *link, struct tdm_header header,
                            const uint8_t *body, uint32_t len);

static inline void tdm_worker_link_flush(struct tdm_worker_link *link)
{
    tdm_outbox_flush(&link->outbox);
}

/* Whether it has work for which no message will wake it. */
bool tdm_worker_link_is_behind(const struct tdm_worker_link *link);
