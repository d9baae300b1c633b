#include "device.h"

int tdm_device_do_nothing(__rte_unused struct rte_eth_dev *device)
{
    return 0;
}

int tdm_device_accept_mtu(__rte_unused struct rte_eth_dev *device, __rte_unused uint16_t mtu)
{
    return 0; /* an interface's own MTU is the operator's to set */
}

int tdm_device_describe(__rte_unused struct rte_eth_dev *device, struct rte_eth_dev_info *info)
{
    info->max_mac_addrs = 1;
    info->max_rx_pktlen = UINT16_MAX;
    info->max_rx_queues = 1;
    info->max_tx_queues = 1;
    return 0;
}

int tdm_device_set_up_sending(struct rte_eth_dev *device, uint16_t queue,
                              __rte_unused uint16_t descriptors, __rte_unused unsigned socket,
                              __rte_unused const struct rte_eth_txconf *config)
{
    device->data->tx_queues[queue] = device->data->dev_private;
    return 0;
}

void tdm_device_announce(struct rte_eth_dev *device, const struct eth_dev_ops *operations,
                         eth_rx_burst_t receive, eth_tx_burst_t transmit)
{
    rte_eth_random_addr(device->data->mac_addrs->addr_bytes);
    device->data->promiscuous = 1;
    device->data->all_multicast = 1;
    device->dev_ops = operations;
    device->rx_pkt_burst = receive;
    device->tx_pkt_burst = transmit;
    rte_eth_dev_probing_finish(device);
}

int tdm_device_remove(struct rte_vdev_device *vdev)
{
    struct rte_eth_dev *device = rte_eth_dev_allocated(rte_vdev_device_name(vdev));
    if (!device)
        return 0; /* closing it has released it */
    device->dev_ops->dev_close(device);
    return rte_eth_dev_release_port(device);
}
