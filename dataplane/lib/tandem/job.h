/* A packet on its way through the chain. It lives in its mbuf's private area. */
#pragma once

#include <rte_mbuf.h>

#include "tandem/tracker.h"

enum tdm_job_flag {
    TDM_J_MADE = 1 << 0,    /* an engine made it: no step judges it */
    TDM_J_LATE = 1 << 1,    /* kept waiting, or made by a click step: it leaves out of turn */
    TDM_J_COPY = 1 << 2,    /* an ids step's copy: freed when answered */
    TDM_J_MESSAGE = 1 << 3, /* has no frame: freed when answered */
    TDM_J_RETRIED = 1 << 4, /* the step that keeps it has shown it to an engine a second time */
};

struct tdm_job {
    struct tdm_packet packet;
    struct tdm_track track;
    uint64_t time_ns; /* arrival, since 1970 */
    uint32_t tag;     /* the host's own; a packet that an engine makes inherits it */
    uint8_t side;     /* where it came in; it leaves on the other */
    uint8_t flags;
    uint8_t slot; /* of the last step that it has reached */

    /* For the step that is keeping the job. */
    uint8_t generation;
    bool replaced;
    uint32_t kept_since;
    struct tdm_job *next_follower, *last_follower;
};

static inline struct tdm_job *tdm_job_of(struct rte_mbuf *mbuf)
{
    return rte_mbuf_to_priv(mbuf);
}

static inline struct rte_mbuf *tdm_job_mbuf(struct tdm_job *job)
{
    return (struct rte_mbuf *)job - 1;
}

static inline struct tdm_flow *tdm_job_flow(const struct tdm_job *job)
{
    return tdm_flow_deref(job->track.flow);
}

static inline void tdm_job_prefetch(struct rte_mbuf *mbuf)
{
    for (size_t at = 0; at < sizeof *mbuf + sizeof(struct tdm_job); at += RTE_CACHE_LINE_SIZE)
        __builtin_prefetch((char *)mbuf + at, 1);
}

/* With TDM_J_COPY set. NULL if the pool is empty. */
static inline struct tdm_job *tdm_job_copy(struct tdm_job *job, struct rte_mempool *pool)
{
    struct rte_mbuf *mbuf = rte_pktmbuf_copy(tdm_job_mbuf(job), pool, 0, UINT32_MAX);
    if (!mbuf)
        return NULL;
    struct tdm_job *copy = tdm_job_of(mbuf);
    *copy = *job;
    copy->packet.data = rte_pktmbuf_mtod(mbuf, uint8_t *);
    copy->flags |= TDM_J_COPY | TDM_J_LATE;
    return copy;
}

/* Makes a job of the frame in `mbuf`. */
static inline struct tdm_job *tdm_job_start(struct rte_mbuf *mbuf, enum tdm_side side,
                                            uint64_t time_ns, uint32_t tag)
{
    struct tdm_job *job = tdm_job_of(mbuf);
    *job = (struct tdm_job){.time_ns = time_ns, .tag = tag, .side = (uint8_t)side};
    tdm_packet_parse(&job->packet, rte_pktmbuf_mtod(mbuf, uint8_t *), mbuf->data_len);
    return job;
}
