/* A line between a shard of the front end and a worker that is its DPDK secondary process.
 *
 * No frame is copied: the worker reads each request in the front end's own buffer. The front end
 * also lends it the buffers for its answers, so the worker never uses the pool, and one that dies
 * cannot leave the pool in disorder. One thread uses each end. */
#pragma once

#include "link/port.h"

enum {
    TDM_RING_SPARES = 512,
    /* What a link may hold besides its channel's packets: spares, and requests that were given up.
     */
    TDM_RING_MBUFS = TDM_RING_SPARES + TDM_RING_SIZE,
};

/* A message as it was when sent. Its mbuf may since have been trimmed for forwarding. */
struct tdm_ring_request {
    uint8_t *data;
    uint64_t len;
};

struct tdm_ring_link;

/* The front end's end. */
struct tdm_ring_link *tdm_ring_link_create(unsigned shard, uint32_t path, struct rte_mempool *pool,
                                           struct tdm_error *error);
/* Like a port, it takes the first so many of up to TDM_BURST mbufs, and frees each later. */
uint16_t tdm_ring_link_send(struct tdm_ring_link *link, struct rte_mbuf **mbufs, uint16_t count);
uint16_t tdm_ring_link_receive(struct tdm_ring_link *link, struct rte_mbuf **mbufs, uint16_t max);

/* The worker's end. What it peeks at stays valid until it is consumed. */
struct tdm_ring_link *tdm_ring_link_attach(unsigned shard, uint32_t path, struct tdm_error *error);
unsigned tdm_ring_link_peek(struct tdm_ring_link *link, struct tdm_ring_request *requests,
                            unsigned max);
void tdm_ring_link_consume(struct tdm_ring_link *link, unsigned count);
/* False if the body is too long, or no buffer is left. */
bool tdm_ring_link_answer(struct tdm_ring_link *link, const struct tdm_header *header,
                          const uint8_t *body, uint32_t len);

/* For either end. Takes NULL. */
void tdm_ring_link_destroy(struct tdm_ring_link *link);
