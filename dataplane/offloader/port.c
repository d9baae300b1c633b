/* A DPDK driver that makes the offloader a port of the switch, so that the front end reaches it as
 * it does a worker, also from a guest:
 *
 *     net_tandem_offloader
 *
 * Its settings are in the switch's folder, which is OVS_RUNDIR. */
#include <limits.h>
#include <stdlib.h>

#include <bus_vdev_driver.h>
#include <ethdev_driver.h>
#include <ethdev_vdev.h>

#include "../edge/device.h"
#include "link/header.h"
#include "offloader.h"

struct port {
    struct tdm_offloader *offloader;
    struct rte_mempool *pool;
    uint16_t id;
};

static uint16_t receive(void *queue, struct rte_mbuf **mbufs, uint16_t wanted)
{
    struct port *port = queue;
    uint16_t count = 0;
    while (count < wanted && tdm_offloader_has_answer(port->offloader)) {
        struct rte_mbuf *mbuf = rte_pktmbuf_alloc(port->pool);
        if (!mbuf)
            break;
        uint32_t len = tdm_offloader_take(port->offloader, rte_pktmbuf_mtod(mbuf, void *),
                                          rte_pktmbuf_tailroom(mbuf));
        mbuf->pkt_len = mbuf->data_len = (uint16_t)len;
        mbuf->port = port->id;
        mbufs[count++] = mbuf;
    }
    return count;
}

static uint16_t transmit(void *queue, struct rte_mbuf **mbufs, uint16_t count)
{
    struct port *port = queue;
    for (unsigned i = 0; i < count; i++)
        tdm_offloader_give(port->offloader, rte_pktmbuf_mtod(mbufs[i], void *), mbufs[i]->data_len);
    rte_pktmbuf_free_bulk(mbufs, count);
    return count;
}

static int close_device(struct rte_eth_dev *device)
{
    struct port *port = device->data->dev_private;
    if (port->offloader)
        tdm_offloader_stop(port->offloader);
    port->offloader = NULL;
    return 0;
}

static int set_up_receiving(struct rte_eth_dev *device, uint16_t queue,
                            __rte_unused uint16_t descriptors, __rte_unused unsigned socket,
                            __rte_unused const struct rte_eth_rxconf *config,
                            struct rte_mempool *pool)
{
    struct port *port = device->data->dev_private;
    port->pool = pool;
    device->data->rx_queues[queue] = port;
    return 0;
}

static int update_link(struct rte_eth_dev *device, __rte_unused int wait)
{
    struct rte_eth_link link = {.link_speed = RTE_ETH_SPEED_NUM_UNKNOWN,
                                .link_duplex = RTE_ETH_LINK_FULL_DUPLEX,
                                .link_status = RTE_ETH_LINK_UP};
    return rte_eth_linkstatus_set(device, &link);
}

static int get_stats(__rte_unused struct rte_eth_dev *device,
                     __rte_unused struct rte_eth_stats *stats)
{
    return 0;
}

static const struct eth_dev_ops operations = {
    TDM_DEVICE_OPERATIONS,      .dev_close = close_device, .rx_queue_setup = set_up_receiving,
    .link_update = update_link, .stats_get = get_stats,
};

static int probe(struct rte_vdev_device *vdev)
{
    char settings[PATH_MAX];
    const char *folder = getenv("OVS_RUNDIR");
    if (!folder || snprintf(settings, sizeof settings, "%s/offloader.json", folder) >= PATH_MAX)
        return -EINVAL;
    struct rte_eth_dev *device = rte_eth_vdev_allocate(vdev, sizeof(struct port));
    if (!device)
        return -ENOMEM;
    struct port *port = device->data->dev_private;
    device->data->mac_addrs = rte_zmalloc(NULL, sizeof *device->data->mac_addrs, 0);
    if (!device->data->mac_addrs || !(port->offloader = tdm_offloader_start(settings))) {
        int status = device->data->mac_addrs ? -errno : -ENOMEM;
        rte_eth_dev_release_port(device);
        return status;
    }
    port->id = device->data->port_id;
    tdm_device_announce(device, &operations, receive, transmit);
    return 0;
}

static struct rte_vdev_driver driver = {.probe = probe, .remove = tdm_device_remove};
RTE_PMD_REGISTER_VDEV(net_tandem_offloader, driver);
