/* What Tandem's DPDK drivers have in common. */
#pragma once

#include <bus_vdev_driver.h>
#include <ethdev_driver.h>

int tdm_device_do_nothing(struct rte_eth_dev *device);
int tdm_device_accept_mtu(struct rte_eth_dev *device, uint16_t mtu);
int tdm_device_describe(struct rte_eth_dev *device, struct rte_eth_dev_info *info);
int tdm_device_set_up_sending(struct rte_eth_dev *device, uint16_t queue, uint16_t descriptors,
                              unsigned socket, const struct rte_eth_txconf *config);

/* For the initialiser of a struct eth_dev_ops. */
#define TDM_DEVICE_BASIC_OPERATIONS                                                                \
    .dev_configure = tdm_device_do_nothing, .dev_start = tdm_device_do_nothing,                    \
    .dev_stop = tdm_device_do_nothing, .mtu_set = tdm_device_accept_mtu

/* Likewise, for a device with one queue each way, whose data is the device's own. */
#define TDM_DEVICE_OPERATIONS                                                                      \
    TDM_DEVICE_BASIC_OPERATIONS, .dev_infos_get = tdm_device_describe,                             \
                                 .tx_queue_setup = tdm_device_set_up_sending

/* Ends a probe that has succeeded. The device has room for its MAC address. */
void tdm_device_announce(struct rte_eth_dev *device, const struct eth_dev_ops *operations,
                         eth_rx_burst_t receive, eth_tx_burst_t transmit);

/* A driver's `remove`. */
int tdm_device_remove(struct rte_vdev_device *vdev);
