/* Two DPDK devices. */
#include "wire.h"

#include <rte_ethdev.h>

#include "link/port.h"
#include "marker.h"

static struct rte_mempool *pool;
static uint16_t ports[2];

static bool open_wire(const json_t *config, struct tdm_error *error)
{
    if (!tdm_eal_start(json_object_get(config, "dpdk"), error))
        return false;
    pool = tdm_pool_create(5 * TDM_RING_SIZE, 0, error);
    return pool &&
           tdm_port_start(json_string_value(json_object_get(config, "from")), pool, &ports[0],
                          error) &&
           tdm_port_start(json_string_value(json_object_get(config, "to")), pool, &ports[1], error);
}

static unsigned send_frames(enum tdm_side side, const struct iovec *frames, unsigned count)
{
    struct rte_mbuf *mbufs[TDM_BLAST_BATCH];
    if (rte_pktmbuf_alloc_bulk(pool, mbufs, count) != 0)
        return 0;
    for (unsigned i = 0; i < count; i++) {
        mbufs[i]->pkt_len = mbufs[i]->data_len = (uint16_t)frames[i].iov_len;
        memcpy(rte_pktmbuf_mtod(mbufs[i], void *), frames[i].iov_base, frames[i].iov_len);
    }
    uint16_t sent = rte_eth_tx_burst(ports[side], 0, mbufs, (uint16_t)count);
    rte_pktmbuf_free_bulk(mbufs + sent, count - sent);
    return sent;
}

static uint64_t arrived(void)
{
    static uint64_t total;
    struct rte_mbuf *mbufs[TDM_BLAST_BATCH];
    for (unsigned side = 0; side < 2; side++) {
        for (uint16_t count; (count = rte_eth_rx_burst(ports[side], 0, mbufs, TDM_BLAST_BATCH));) {
            for (unsigned i = 0; i < count; i++)
                total += !tdm_marker_take(rte_pktmbuf_mtod(mbufs[i], void *), mbufs[i]->data_len);
            rte_pktmbuf_free_bulk(mbufs, count);
        }
    }
    return total;
}

const struct tdm_wire tdm_wire_dpdk = {open_wire, send_frames, arrived};
