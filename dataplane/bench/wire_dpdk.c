/* Two DPDK devices. */
#include "wire.h"

#include <rte_ethdev.h>

#include "tandem/port.h"

static struct rte_mempool *pool;
static uint16_t from, to;

static bool open_wire(const json_t *config, struct tdm_error *error)
{
    if (!tdm_eal_start(json_object_get(config, "dpdk"), error))
        return false;
    pool = tdm_pool_create(4 * TDM_RING_SIZE, 0, error);
    return pool &&
           tdm_port_start(json_string_value(json_object_get(config, "from")), pool, &from, error) &&
           tdm_port_start(json_string_value(json_object_get(config, "to")), pool, &to, error);
}

static unsigned send_frames(uint8_t *const *frames, unsigned count)
{
    struct rte_mbuf *mbufs[TDM_BLAST_BATCH];
    if (rte_pktmbuf_alloc_bulk(pool, mbufs, count) != 0)
        return 0;
    for (unsigned i = 0; i < count; i++) {
        mbufs[i]->pkt_len = mbufs[i]->data_len = TDM_BLAST_LEN;
        memcpy(rte_pktmbuf_mtod(mbufs[i], void *), frames[i], TDM_BLAST_LEN);
    }
    uint16_t sent = rte_eth_tx_burst(from, 0, mbufs, (uint16_t)count);
    rte_pktmbuf_free_bulk(mbufs + sent, count - sent);
    return sent;
}

static uint64_t arrived(void)
{
    static uint64_t total;
    struct rte_mbuf *mbufs[TDM_BLAST_BATCH];
    for (uint16_t count; (count = rte_eth_rx_burst(to, 0, mbufs, TDM_BLAST_BATCH)); total += count)
        rte_pktmbuf_free_bulk(mbufs, count);
    return total;
}

const struct tdm_wire tdm_wire_dpdk = {open_wire, send_frames, arrived};
