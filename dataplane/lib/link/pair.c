#include "link/pair.h"

#include <rte_ethdev.h>

#include "base/clock.h"
#include "link/port.h"

enum { MBUFS = 4 * TDM_RING_SIZE + 2 * TDM_OUTBOX_SIZE };

struct tdm_pair {
    struct tdm_engine engine;
    struct rte_mempool *pool;
    struct tdm_outbox sides[2];
    unsigned side_count;
    unsigned side; /* of the frame being inspected */
    bool in_path;
    uint64_t lost;
};

static bool start(struct tdm_pair *pair, const json_t *arguments, const char *const names[2],
                  struct tdm_error *error)
{
    if (pair->in_path && !names[1])
        return tdm_fail(error, "inline use needs two ports");
    if (!tdm_eal_start(arguments, error))
        return false;
    pair->pool = tdm_pool_create(MBUFS, 0, error);
    for (; pair->pool && pair->side_count < 2 && names[pair->side_count]; pair->side_count++) {
        uint16_t *port = &pair->sides[pair->side_count].port;
        if (!tdm_port_start(names[pair->side_count], pair->pool, port, error))
            return false;
        rte_eth_promiscuous_enable(*port); /* a virtual port has no filter, and may refuse */
    }
    return pair->pool != NULL;
}

struct tdm_pair *tdm_pair_start(const json_t *arguments, const char *first, const char *second,
                                bool in_path, struct tdm_engine engine, struct tdm_error *error)
{
    struct tdm_pair *pair = calloc(1, sizeof *pair);
    if (!pair) {
        tdm_fail(error, "out of memory");
        return NULL;
    }
    pair->engine = engine;
    pair->in_path = in_path;
    if (!start(pair, arguments, (const char *const[]){first, second}, error)) {
        tdm_pair_destroy(pair);
        return NULL;
    }
    return pair;
}

void tdm_pair_destroy(struct tdm_pair *pair)
{
    for (unsigned side = 0; pair && side < pair->side_count; side++) {
        tdm_outbox_flush(&pair->sides[side]);
        rte_eth_dev_stop(pair->sides[side].port);
    }
    free(pair);
}

bool tdm_pair_inject(struct tdm_pair *pair, const uint8_t *frame, uint32_t len, bool back)
{
    unsigned side = back || !pair->in_path ? pair->side : !pair->side;
    struct rte_mbuf *mbuf = len <= TDM_FRAME_MAX ? rte_pktmbuf_alloc(pair->pool) : NULL;
    if (!mbuf)
        return false;
    memcpy(rte_pktmbuf_append(mbuf, (uint16_t)len), frame, len);
    if (tdm_outbox_push(&pair->sides[side], mbuf))
        return true;
    rte_pktmbuf_free(mbuf);
    return false;
}

static void serve(struct tdm_pair *pair, const struct tdm_header *header, struct rte_mbuf *mbuf)
{
    if (mbuf->nb_segs > 1) { /* too long to be inspected whole */
        pair->lost++;
        rte_pktmbuf_free(mbuf);
        return;
    }
    struct tdm_verdict verdict = pair->engine.inspect(
        pair->engine.context, header, rte_pktmbuf_mtod(mbuf, uint8_t *), mbuf->data_len);
    bool passes = pair->in_path && verdict.action != TDM_DROP && verdict.action != TDM_BLOCK;
    if (!passes || !tdm_outbox_push(&pair->sides[!pair->side], mbuf)) {
        pair->lost += passes;
        rte_pktmbuf_free(mbuf);
    }
}

bool tdm_pair_poll(struct tdm_pair *pair)
{
    bool worked = false;
    for (pair->side = 0; pair->side < pair->side_count; pair->side++) {
        tdm_outbox_flush(&pair->sides[!pair->side]);
        if (pair->in_path && tdm_outbox_count(&pair->sides[!pair->side]) > TDM_OUTBOX_SIZE / 2)
            continue;
        struct rte_mbuf *mbufs[TDM_BURST];
        uint16_t count = rte_eth_rx_burst(pair->sides[pair->side].port, 0, mbufs, TDM_BURST);
        if (count == 0)
            continue;
        struct tdm_header header = {.flags = pair->side ? TDM_H_OUTSIDE : 0,
                                    .time_ns = tdm_clock_ns(CLOCK_REALTIME)};
        for (unsigned i = 0; i < count; i++)
            serve(pair, &header, mbufs[i]);
        worked = true;
    }
    for (unsigned side = 0; side < pair->side_count; side++)
        tdm_outbox_flush(&pair->sides[side]);
    return worked;
}

uint64_t tdm_pair_lost(const struct tdm_pair *pair)
{
    uint64_t lost = pair->lost;
    for (unsigned side = 0; side < pair->side_count; side++) {
        struct rte_eth_stats stats;
        if (rte_eth_stats_get(pair->sides[side].port, &stats) == 0)
            lost += stats.imissed + stats.ierrors + stats.oerrors;
    }
    return lost;
}
