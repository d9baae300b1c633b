#include "link/port.h"

#include <stdatomic.h>

#include <rte_alarm.h>
#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_mbuf_pool_ops.h>

#include "link/relay.h"

enum { ARGUMENTS_MAX = 64, POOL_CACHE = 256, VIRTIO_HEADER = 12, LINK_CHECK_US = 200000 };

/* virtio frees a sent mbuf only once its ring is full. In a short ring it is still in the cache. */
enum { SEND_RING_SIZE = 256 };

_Static_assert(RTE_PKTMBUF_HEADROOM >= TDM_HEADER_LEN + VIRTIO_HEADER, "headers fit the headroom");

json_t *tdm_config_load(const char *path, struct tdm_error *error)
{
    json_error_t problem;
    json_t *config = json_load_file(path, 0, &problem);
    if (!config)
        tdm_fail(error, "%s: %s", path ? path : "configuration", problem.text);
    return config;
}

bool tdm_eal_start(const json_t *arguments, struct tdm_error *error)
{
    /* DPDK keeps pointers into the words, and rearranges argv. */
    static char *volatile words[ARGUMENTS_MAX];
    static char *argv[ARGUMENTS_MAX + 2] = {"tandem"};
    size_t count = json_array_size(arguments);
    if (count > ARGUMENTS_MAX)
        return tdm_fail(error, "more than %d DPDK arguments", ARGUMENTS_MAX);
    for (size_t i = 0; i < count; i++) {
        const char *text = json_string_value(json_array_get(arguments, i));
        argv[i + 1] = words[i] = text ? strdup(text) : NULL;
        if (!words[i])
            return tdm_fail(error, "DPDK argument %zu is not a string", i + 1);
    }
    if (rte_eal_init((int)count + 1, argv) < 0)
        return tdm_fail(error, "DPDK did not start: %s", rte_strerror(rte_errno));
    return true;
}

/* Without hugepages, DPDK would set three whole pages aside for each mbuf, if it can have them.
 * That is a quarter more than it uses, and a large pool would leave no memory for the tables. */
static bool populate(struct rte_mempool *pool)
{
    if (rte_eal_has_hugepages() || rte_eal_iova_mode() != RTE_IOVA_VA)
        return rte_mempool_populate_default(pool) >= 0;
    size_t bytes = (size_t)pool->size * (pool->header_size + pool->elt_size + pool->trailer_size);
    const struct rte_memzone *zone = rte_memzone_reserve(pool->name, bytes, SOCKET_ID_ANY, 0);
    return zone && rte_mempool_populate_iova(pool, zone->addr, zone->iova, zone->len, NULL, NULL) ==
                       (int)pool->size;
}

static struct rte_mempool *create_pool(const char *name, unsigned count,
                                       struct rte_pktmbuf_pool_private sizes)
{
    unsigned each = sizeof(struct rte_mbuf) + sizes.mbuf_priv_size + sizes.mbuf_data_room_size;
    struct rte_mempool *pool =
        rte_mempool_create_empty(name, count, each, POOL_CACHE, sizeof sizes, SOCKET_ID_ANY, 0);
    if (!pool || rte_mempool_set_ops_byname(pool, rte_mbuf_best_mempool_ops(), NULL) != 0 ||
        !populate(pool)) {
        rte_mempool_free(pool);
        return NULL;
    }
    rte_pktmbuf_pool_init(pool, &sizes);
    rte_mempool_obj_iter(pool, rte_pktmbuf_init, NULL);
    return pool;
}

struct rte_mempool *tdm_pool_create(unsigned count, unsigned private_size, struct tdm_error *error)
{
    static unsigned pools;
    char name[RTE_MEMPOOL_NAMESIZE];
    snprintf(name, sizeof name, "tandem%u", pools++);
    struct rte_pktmbuf_pool_private sizes = {
        .mbuf_data_room_size = RTE_PKTMBUF_HEADROOM + TDM_MESSAGE_MAX + RTE_CACHE_LINE_SIZE,
        .mbuf_priv_size = (uint16_t)RTE_CACHE_LINE_ROUNDUP(private_size)};
    struct rte_mempool *pool = create_pool(name, count, sizes);
    if (!pool)
        tdm_fail(error, "no memory for %u packet buffers: %s", count, rte_strerror(rte_errno));
    return pool;
}

/* When a switch comes back, DPDK's own thread resets the rings, so nothing is sent until it has. */
static atomic_bool disconnected[RTE_MAX_ETHPORTS];

static uint16_t watched[RTE_MAX_ETHPORTS];

/* virtio-user accepts a new switch only once it is asked about its link. Its link interrupt would
 * do that too, but can take the answers to the port's own set-up for a hang-up. */
static void watch_link(void *context)
{
    uint16_t port = *(uint16_t *)context;
    struct rte_eth_link link;
    if (rte_eth_link_get_nowait(port, &link) == 0)
        disconnected[port] = link.link_status == RTE_ETH_LINK_DOWN;
    rte_eal_alarm_set(LINK_CHECK_US, watch_link, context);
}

bool tdm_port_start(const char *device, struct rte_mempool *pool, uint16_t *port,
                    struct tdm_error *error)
{
    return tdm_port_start_queues(device, pool, 1, port, error);
}

bool tdm_port_start_queues(const char *device, struct rte_mempool *pool, unsigned queues,
                           uint16_t *port, struct tdm_error *error)
{
    if (!device || rte_eth_dev_get_port_by_name(device, port) != 0)
        return tdm_fail(error, "no DPDK device named %s", device ? device : "(none)");
    struct rte_eth_conf config = {.rxmode.mtu = TDM_MESSAGE_MAX - RTE_ETHER_HDR_LEN};
    struct rte_eth_dev_info info;
    int status = rte_eth_dev_info_get(*port, &info);
    if (status == 0) {
        uint32_t most = RTE_MIN((uint32_t)info.max_mtu,
                                info.max_rx_pktlen - RTE_ETHER_HDR_LEN - RTE_ETHER_CRC_LEN);
        config.rxmode.mtu = RTE_MIN(config.rxmode.mtu, most);
        if (queues > info.max_rx_queues || queues > info.max_tx_queues)
            return tdm_fail(error, "%s has fewer than %u queues", device, queues);
        status = rte_eth_dev_configure(*port, (uint16_t)queues, (uint16_t)queues, &config);
    }
    for (uint16_t queue = 0; queue < queues && status == 0; queue++) {
        status = rte_eth_rx_queue_setup(*port, queue, TDM_RING_SIZE, SOCKET_ID_ANY, NULL, pool);
        if (status == 0)
            status = rte_eth_tx_queue_setup(*port, queue, SEND_RING_SIZE, SOCKET_ID_ANY, NULL);
    }
    if (status == 0)
        status = rte_eth_dev_start(*port);
    if (status == 0 && strcmp(info.driver_name, "net_virtio_user") == 0) {
        watched[*port] = *port;
        status = rte_eal_alarm_set(LINK_CHECK_US, watch_link, &watched[*port]);
    }
    return status == 0 || tdm_fail(error, "%s did not start: %s", device, rte_strerror(-status));
}

uint16_t tdm_port_send(uint16_t port, struct rte_mbuf **mbufs, uint16_t count)
{
    if (unlikely(tdm_is_relay(port)))
        return tdm_relay_send(port, mbufs, count);
    uint16_t device = tdm_queue_port(port);
    return disconnected[device] ? 0 : rte_eth_tx_burst(device, tdm_queue_index(port), mbufs, count);
}

void tdm_message_fill(struct rte_mbuf *mbuf, const struct tdm_header *header, const uint8_t *body,
                      uint32_t len)
{
    mbuf->pkt_len = mbuf->data_len = (uint16_t)(TDM_HEADER_LEN + len);
    tdm_header_write(rte_pktmbuf_mtod(mbuf, uint8_t *), header);
    if (len)
        memcpy(tdm_message_body(mbuf), body, len);
}

struct rte_mbuf *tdm_message_create(struct rte_mempool *pool, const struct tdm_header *header,
                                    const uint8_t *body, uint32_t len)
{
    struct rte_mbuf *mbuf = len <= TDM_FRAME_MAX ? rte_pktmbuf_alloc(pool) : NULL;
    if (mbuf)
        tdm_message_fill(mbuf, header, body, len);
    return mbuf;
}

void tdm_outbox_flush(struct tdm_outbox *outbox)
{
    while (tdm_outbox_count(outbox)) {
        uint32_t first = outbox->head % TDM_OUTBOX_SIZE;
        uint32_t run = RTE_MIN(tdm_outbox_count(outbox), TDM_OUTBOX_SIZE - first);
        uint16_t sent = tdm_port_send(outbox->port, &outbox->mbufs[first], (uint16_t)run);
        if (sent == 0)
            return;
        outbox->head += sent;
    }
}
