#include "link/ring_link.h"

#include <rte_errno.h>
#include <rte_ring.h>

enum { REQUESTS, ANSWERS, SPARES, RINGS };

struct tdm_ring_link {
    struct rte_ring *rings[RINGS];

    /* At the front end only. */
    struct rte_mempool *pool;
    unsigned spares_out;
    uint32_t head, tail; /* the mbufs of the requests not yet known to be consumed */
    struct rte_mbuf *lent[TDM_RING_SIZE];
};

static struct tdm_ring_link *open_link(unsigned shard, uint32_t path, struct rte_mempool *pool,
                                       struct tdm_error *error)
{
    struct tdm_ring_link *link = calloc(1, sizeof *link);
    if (!link) {
        tdm_fail(error, "out of memory");
        return NULL;
    }
    link->pool = pool;
    for (unsigned i = 0; i < RINGS; i++) {
        char name[RTE_RING_NAMESIZE];
        snprintf(name, sizeof name, "tandem%x.%u", shard << 16 | path, i);
        unsigned size = i == REQUESTS ? sizeof(struct tdm_ring_request) : sizeof(void *);
        link->rings[i] = pool ? rte_ring_create_elem(name, size, TDM_RING_SIZE, SOCKET_ID_ANY,
                                                     RING_F_SP_ENQ | RING_F_SC_DEQ)
                              : rte_ring_lookup(name);
        if (!link->rings[i]) {
            tdm_fail(error, "ring %s: %s", name, rte_strerror(rte_errno));
            tdm_ring_link_destroy(link);
            return NULL;
        }
    }
    return link;
}

struct tdm_ring_link *tdm_ring_link_create(unsigned shard, uint32_t path, struct rte_mempool *pool,
                                           struct tdm_error *error)
{
    return open_link(shard, path, pool, error);
}

struct tdm_ring_link *tdm_ring_link_attach(unsigned shard, uint32_t path, struct tdm_error *error)
{
    return open_link(shard, path, NULL, error);
}

static void reclaim(struct tdm_ring_link *link, unsigned unconsumed)
{
    while (link->tail - link->head > unconsumed)
        rte_pktmbuf_free(link->lent[link->head++ % TDM_RING_SIZE]);
}

void tdm_ring_link_destroy(struct tdm_ring_link *link)
{
    if (link && link->pool) {
        reclaim(link, 0);
        for (unsigned i = 0; i < RINGS && link->rings[i]; i++) {
            for (void *mbuf; i != REQUESTS && rte_ring_sc_dequeue(link->rings[i], &mbuf) == 0;)
                rte_pktmbuf_free(mbuf);
            rte_ring_free(link->rings[i]);
        }
    }
    free(link);
}

uint16_t tdm_ring_link_send(struct tdm_ring_link *link, struct rte_mbuf **mbufs, uint16_t count)
{
    struct tdm_ring_request requests[TDM_BURST];
    count = (uint16_t)RTE_MIN((uint32_t)count, TDM_RING_SIZE - (link->tail - link->head));
    for (unsigned i = 0; i < count; i++)
        requests[i] =
            (struct tdm_ring_request){rte_pktmbuf_mtod(mbufs[i], uint8_t *), mbufs[i]->data_len};
    unsigned sent = rte_ring_sp_enqueue_burst_elem(link->rings[REQUESTS], requests,
                                                   sizeof *requests, count, NULL);
    for (unsigned i = 0; i < sent; i++)
        link->lent[link->tail++ % TDM_RING_SIZE] = mbufs[i];
    return (uint16_t)sent;
}

uint16_t tdm_ring_link_receive(struct tdm_ring_link *link, struct rte_mbuf **mbufs, uint16_t max)
{
    unsigned count = rte_ring_sc_dequeue_burst(link->rings[ANSWERS], (void **)mbufs, max, NULL);
    link->spares_out -= count;
    for (struct rte_mbuf *spare;
         link->spares_out < TDM_RING_SPARES && (spare = rte_pktmbuf_alloc(link->pool));) {
        rte_ring_sp_enqueue(link->rings[SPARES], spare); /* each ring has room for them all */
        link->spares_out++;
    }
    reclaim(link, rte_ring_count(link->rings[REQUESTS]));
    return (uint16_t)count;
}

unsigned tdm_ring_link_peek(struct tdm_ring_link *link, struct tdm_ring_request *requests,
                            unsigned max)
{
    /* A request may need several buffers, for resets and a replacement. */
    if (rte_ring_count(link->rings[SPARES]) < TDM_RING_SPARES / 2)
        return 0;
    return rte_ring_dequeue_burst_elem_start(link->rings[REQUESTS], requests, sizeof *requests, max,
                                             NULL);
}

void tdm_ring_link_consume(struct tdm_ring_link *link, unsigned count)
{
    if (count)
        rte_ring_dequeue_elem_finish(link->rings[REQUESTS], count);
}

bool tdm_ring_link_answer(struct tdm_ring_link *link, const struct tdm_header *header,
                          const uint8_t *body, uint32_t len)
{
    void *mbuf;
    if (len > TDM_FRAME_MAX || rte_ring_sc_dequeue(link->rings[SPARES], &mbuf) != 0)
        return false;
    tdm_message_fill(mbuf, header, body, len);
    return rte_ring_sp_enqueue(link->rings[ANSWERS], mbuf) == 0;
}
