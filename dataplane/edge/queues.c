/* Corrects how many queues DPDK says that a NIC has. This library is preloaded, so the
 * switch calls this function in place of DPDK's. */
#include <dlfcn.h>
#include <string.h>

#include <rte_ethdev.h>

/* DPDK claims two queues each way for every NIC of its em driver, and Open vSwitch's poller takes
 * the second. An 82540, which is QEMU's e1000, has only one, and would send nothing. */
__attribute__((visibility("default"))) int rte_eth_dev_info_get(uint16_t port_id,
                                                                struct rte_eth_dev_info *dev_info)
{
    __typeof__(rte_eth_dev_info_get) *dpdks;
    *(void **)&dpdks = dlsym(RTLD_NEXT, __func__);
    int status = dpdks(port_id, dev_info);
    if (status == 0 && dev_info->driver_name && strcmp(dev_info->driver_name, "net_e1000_em") == 0)
        dev_info->max_rx_queues = dev_info->max_tx_queues = 1;
    return status;
}
