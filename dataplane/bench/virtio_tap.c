/* virtio-tap CONFIG: for the tests. Joins taps to vhost-user ports, as a VM's NIC would join its
 * kernel to them. CONFIG has "dpdk", "taps": an open tap's descriptor for each device, and
 * "queues": how many pairs each has. */
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#include <rte_ethdev.h>

#include "base/bytes.h"
#include "link/port.h"

enum { TAPS_MAX = 4, QUEUES_MAX = 8, BURST = 32, NAP_MS = 1 };

struct nic {
    int tap;
    struct tdm_outbox outboxes[QUEUES_MAX];
};

static struct nic nics[TAPS_MAX];
static unsigned queues;

static bool is_full(const struct nic *nic)
{
    bool full = false;
    for (unsigned queue = 0; queue < queues; queue++)
        full |= tdm_outbox_count(&nic->outboxes[queue]) > 0;
    return full;
}

/* By its ports, as a kernel would. Fragments have none. */
static unsigned queue_for(struct rte_mbuf *mbuf)
{
    enum { FRAGMENT = 20, PORTS = 34 };
    const uint8_t *frame = rte_pktmbuf_mtod(mbuf, const uint8_t *);
    bool has_ports = mbuf->data_len >= PORTS + 4 && tdm_get16(frame + 12) == RTE_ETHER_TYPE_IPV4 &&
                     !(tdm_get16(frame + FRAGMENT) & 0x3fff);
    return has_ports ? (tdm_get16(frame + PORTS) ^ tdm_get16(frame + PORTS + 2)) % queues : 0;
}

static bool to_switch(struct nic *nic, struct rte_mempool *pool)
{
    unsigned count = 0;
    for (bool has_room = !is_full(nic); has_room && count < BURST;) {
        struct rte_mbuf *mbuf = rte_pktmbuf_alloc(pool);
        ssize_t len = mbuf ? read(nic->tap, rte_pktmbuf_mtod(mbuf, void *), TDM_FRAME_MAX) : 0;
        if (len <= 0) {
            rte_pktmbuf_free(mbuf);
            break;
        }
        mbuf->pkt_len = mbuf->data_len = (uint16_t)len;
        count += tdm_outbox_push(&nic->outboxes[queue_for(mbuf)], mbuf);
    }
    for (unsigned queue = 0; queue < queues; queue++)
        tdm_outbox_flush(&nic->outboxes[queue]);
    return count > 0;
}

static bool from_switch(const struct nic *nic, unsigned queue)
{
    struct rte_mbuf *mbufs[BURST];
    uint16_t count = tdm_port_receive(nic->outboxes[queue].port, mbufs, BURST);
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
        uint16_t port;
        if (!tdm_port_start_queues(json_object_iter_key(each), pool, queues, &port, error))
            return 0;
        for (unsigned queue = 0; queue < queues; queue++)
            nics[count].outboxes[queue].port = tdm_port_queue(port, queue);
    }
    return count;
}

int main(int argc, char **argv)
{
    struct tdm_error error = {"the configuration has no taps"};
    json_t *config = tdm_config_load(argc == 2 ? argv[1] : NULL, &error);
    queues = (unsigned)RTE_MAX(json_integer_value(json_object_get(config, "queues")), 1);
    struct rte_mempool *pool = config && tdm_eal_start(json_object_get(config, "dpdk"), &error)
                                   ? tdm_pool_create(6 * queues * TDM_RING_SIZE, 0, &error)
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
            for (unsigned queue = 0; queue < queues; queue++)
                busy |= from_switch(&nics[i], queue);
            waits[i] = (struct pollfd){.fd = nics[i].tap, .events = is_full(&nics[i]) ? 0 : POLLIN};
        }
        if (!busy)
            poll(waits, count, NAP_MS);
    }
}
