/* Puts two functions in the place of a started port's driver. Each call gets its queue's context.
 */
#pragma once

#include <rte_ethdev.h>

/* `contexts` has one for each queue, and must last. */
static inline void tdm_memory_port_attach(const char *device, eth_rx_burst_t receive,
                                          eth_tx_burst_t send, void **contexts)
{
    uint16_t port;
    if (rte_eth_dev_get_port_by_name(device, &port) != 0)
        abort();
    struct rte_eth_fp_ops *calls = &rte_eth_fp_ops[port];
    calls->rx_pkt_burst = receive;
    calls->tx_pkt_burst = send;
    calls->rxq.data = calls->txq.data = contexts;
}
