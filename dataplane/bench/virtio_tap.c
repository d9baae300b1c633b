/* virtio-tap CONFIG: for the tests. Joins taps to vhost-user ports, as a VM's NIC would join its
 * kernel to them. CONFIG has "dpdk", and "taps": an open tap's descriptor for each device. */
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#include <rte_ethdev.h>

#include "link/port.h"

enum { TAPS_MAX = 4, BURST = 32, NAP_MS = 1 };

struct nic {
    int tap;
    struct tdm_outbox outbox;
};

static struct nic nics[TAPS_MAX];

static bool to_switch(struct nic *nic, struct rte_mempool *pool)
{
    unsigned count = 0;
    while (count < BURST && tdm_outbox_count(&nic->outbox) < TDM_OUTBOX_SIZE) {
        struct rte_mbuf *mbuf = rte_pktmbuf_alloc(pool);
        ssize_t len = mbuf ? read(nic->tap, rte_pktmbuf_mtod(mbuf, void *), TDM_FRAME_MAX) : 0;
        if (len <= 0) {
            rte_pktmbuf_free(mbuf);
            break;
        }
        mbuf->pkt_len = mbuf->data_len = (uint16_t)len;
        count += tdm_outbox_push(&nic->outbox, mbuf);
    }
    tdm_outbox_flush(&nic->outbox);
    return count > 0;
}

static bool from_switch(const struct nic *nic)
{
    struct rte_mbuf *mbufs[BURST];
    uint16_t count = rte_eth_rx_burst(nic->outbox.port, 0, mbufs, BURST);
    for (unsigned i = 0; i < count; i++) {
        if (write(nic->tap, rte_pktmbuf_mtod(mbufs[i], void *), mbufs[i]->data_len) < 0)
            perror("a tap refused a frame");
    }
    rte_pktmbuf_free_bulk(mbufs, count);
    return count > 0;
}

/* Returns how many, or 0. */
static unsigned open_nics(json_t *taps, struct rte_mempool *pool, struct tdm_error *error)
{
    unsigned count = 0;
    for (void *each = json_object_iter(taps); each && count < TAPS_MAX;
         each = json_object_iter_next(taps, each), count++) {
        nics[count].tap = (int)json_integer_value(json_object_iter_value(each));
        if (!tdm_port_start(json_object_iter_key(each), pool, &nics[count].outbox.port, error))
            return 0;
    }
    return count;
}

int main(int argc, char **argv)
{
    struct tdm_error error = {"the configuration has no taps"};
    json_t *config = tdm_config_load(argc == 2 ? argv[1] : NULL, &error);
    struct rte_mempool *pool = config && tdm_eal_start(json_object_get(config, "dpdk"), &error)
                                   ? tdm_pool_create(6 * TDM_RING_SIZE, 0, &error)
                                   : NULL;
    unsigned count = pool ? open_nics(json_object_get(config, "taps"), pool, &error) : 0;
    if (!count) {
        fprintf(stderr, "error: %s\n", error.text);
        return 1;
    }
    for (;;) {
        struct pollfd waits[TAPS_MAX];
        bool busy = false;
        for (unsigned i = 0; i < count; i++) {
            busy |= to_switch(&nics[i], pool);
            busy |= from_switch(&nics[i]);
            bool is_full = tdm_outbox_count(&nics[i].outbox) > 0;
            waits[i] = (struct pollfd){.fd = nics[i].tap, .events = is_full ? 0 : POLLIN};
        }
        if (!busy)
            poll(waits, count, NAP_MS);
    }
}
