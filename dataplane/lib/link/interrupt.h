#pragma once

#include <stdint.h>

/* The eventfd that the switch signals when it has given this started port a frame, if
 * rte_eth_dev_rx_intr_enable() has asked for that. It stays the same when the switch restarts.
 *
 * -1 for all but virtio-user ports. In a guest, DPDK's virtio driver has receive interrupts only
 * through VFIO and MSI-X, and a guest has neither. */
int tdm_port_interrupt(uint16_t port, uint16_t queue);
