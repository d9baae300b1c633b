/* A packet on its way through the chain: its frame, its parse and its flow. The frame is in an
 * mbuf, and the rest in that mbuf's private area. */
#pragma once

#include <rte_mbuf.h>

#include "flow/log_entry.h"
#include "flow/tracker.h"

enum tdm_buffer_flag {
    TDM_B_MADE = 1 << 0,      /* an engine made it: no step judges it */
    TDM_B_LATE = 1 << 1,      /* kept waiting, or made by a click step: it leaves out of turn */
    TDM_B_COPY = 1 << 2,      /* an ids step's copy: freed when answered */
    TDM_B_MESSAGE = 1 << 3,   /* has no frame: freed when answered */
    TDM_B_RETRIED = 1 << 4,   /* the step that keeps it has shown it to an engine a second time */
    TDM_B_ADDRESSED = 1 << 5, /* a step has received it, and has chosen its next receiver */
    TDM_B_SEALED = 1 << 6,    /* the switch has made its checksums: see packet/seal.h */
    TDM_B_AFRESH = 1 << 7,    /* the engines are to pick its connection up: see chain/moves.c */
};

/* In place of a packet's slot: see chain/attribution.h. */
enum { TDM_NO_SLOT = UINT8_MAX };

struct tdm_buffer {
    struct tdm_packet packet;
    struct tdm_track track;
    uint64_t time_ns;   /* arrival, since 1970 */
    uint32_t tag;       /* the host's own; a packet that an engine makes inherits it */
    uint32_t uncounted; /* its length on arrival, until it has been counted on a path */
    uint32_t rule;      /* by which the step in `slot` has decided about it */
    uint8_t side;       /* where it came in; it leaves on the other */
    uint8_t flags;
    uint8_t slot;   /* of the last step that it has reached */
    bool local;     /* it goes from one inside port to another: see chain/local.h */
    bool sampled;   /* a route is to copy what the steps do to it: see chain/offload.h */
    uint8_t traced; /* its number in a trace, or 0: see chain/trace.h */

    /* For the step that is keeping the packet. */
    uint8_t generation;
    bool replaced;
    uint32_t kept_since;
    struct tdm_buffer *next_follower, *last_follower;
};

static inline struct tdm_buffer *tdm_buffer_of(struct rte_mbuf *mbuf)
{
    return rte_mbuf_to_priv(mbuf);
}

static inline struct rte_mbuf *tdm_buffer_mbuf(struct tdm_buffer *buffer)
{
    return (struct rte_mbuf *)buffer - 1;
}

static inline struct tdm_flow *tdm_buffer_flow(const struct tdm_buffer *buffer)
{
    return tdm_flow_deref(buffer->track.flow);
}

static inline void tdm_buffer_prefetch(struct rte_mbuf *mbuf)
{
    for (size_t at = 0; at < sizeof *mbuf + sizeof(struct tdm_buffer); at += RTE_CACHE_LINE_SIZE)
        __builtin_prefetch((char *)mbuf + at, 1);
}

/* With TDM_B_COPY set. NULL if the pool is empty. */
static inline struct tdm_buffer *tdm_buffer_copy(struct tdm_buffer *buffer,
                                                 struct rte_mempool *pool)
{
    struct rte_mbuf *mbuf = rte_pktmbuf_copy(tdm_buffer_mbuf(buffer), pool, 0, UINT32_MAX);
    if (!mbuf)
        return NULL;
    struct tdm_buffer *copy = tdm_buffer_of(mbuf);
    *copy = *buffer;
    copy->packet.data = rte_pktmbuf_mtod(mbuf, uint8_t *);
    copy->uncounted = 0;
    copy->flags |= TDM_B_COPY | TDM_B_LATE;
    return copy;
}

/* Parses the frame in `mbuf`, and sets up the buffer in its private area. */
static inline struct tdm_buffer *tdm_buffer_start(struct rte_mbuf *mbuf, enum tdm_side side,
                                                  uint64_t time_ns, uint32_t tag)
{
    struct tdm_buffer *buffer = tdm_buffer_of(mbuf);
    /* The parser clears `packet`. For the whole structure, GCC would use a slow `rep stos`. */
    memset((char *)buffer + sizeof buffer->packet, 0, sizeof *buffer - sizeof buffer->packet);
    buffer->time_ns = time_ns;
    buffer->tag = tag;
    buffer->side = (uint8_t)side;
    tdm_packet_parse(&buffer->packet, rte_pktmbuf_mtod(mbuf, uint8_t *), mbuf->data_len);
    return buffer;
}
