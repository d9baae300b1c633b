#include "chain/backlog.h"

#include <stdlib.h>

struct tdm_backlog_place {
    struct tdm_buffer buffer;
    uint16_t len;
    uint8_t bytes[TDM_FRAME_MAX];
};

bool tdm_backlog_init(struct tdm_backlog *backlog, uint32_t size)
{
    *backlog = (struct tdm_backlog){.places = malloc(size * sizeof *backlog->places), .size = size};
    return backlog->places;
}

void tdm_backlog_cleanup(struct tdm_backlog *backlog)
{
    free(backlog->places);
}

void tdm_backlog_push(struct tdm_backlog *backlog, struct rte_mbuf *mbuf)
{
    struct tdm_backlog_place *place =
        &backlog->places[(backlog->first + backlog->count++) % backlog->size];
    place->buffer = *tdm_buffer_of(mbuf);
    place->len = mbuf->data_len;
    memcpy(place->bytes, rte_pktmbuf_mtod(mbuf, uint8_t *), place->len);
    rte_pktmbuf_free(mbuf);
}

struct rte_mbuf *tdm_backlog_pop(struct tdm_backlog *backlog, struct rte_mempool *pool)
{
    struct rte_mbuf *mbuf = backlog->count ? rte_pktmbuf_alloc(pool) : NULL;
    if (!mbuf)
        return NULL;
    const struct tdm_backlog_place *place = &backlog->places[backlog->first];
    *tdm_buffer_of(mbuf) = place->buffer;
    memcpy(rte_pktmbuf_append(mbuf, place->len), place->bytes, place->len);
    backlog->first = --backlog->count ? (backlog->first + 1) % backlog->size : 0;
    return mbuf;
}
