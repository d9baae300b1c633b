/* DPDK's public way to the descriptor is to configure the port with `intr_conf.rxq`. That also
 * turns on virtio-user's link interrupt, which port.c must avoid. */
#define ALLOW_INTERNAL_API

#include "link/interrupt.h"

#include <ethdev_driver.h>
#include <rte_interrupts.h>

int tdm_port_interrupt(uint16_t port, uint16_t queue)
{
    struct rte_eth_dev_info info;
    if (rte_eth_dev_info_get(port, &info) != 0 || strcmp(info.driver_name, "net_virtio_user") != 0)
        return -1;
    int fd = rte_intr_efds_index_get(rte_eth_devices[port].intr_handle, queue);
    return fd < 0 ? -1 : fd;
}
