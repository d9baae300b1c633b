/* Decides how large the switch's buffer pools are, and on which NUMA nodes. Open vSwitch has no
 * setting for either. This library is preloaded, so these two functions replace DPDK's. */
#include <errno.h>
#include <stdlib.h>

#include <ethdev_driver.h>
#include <rte_errno.h>
#include <rte_mbuf.h>
#include <rte_memory.h>

/* The fewest that Open vSwitch settles for. tandem_ovs/pollers.py says when it needs more. */
#define POOL_BUFFERS 16384

/* Open vSwitch makes a pool for each node that it has a port on. It asks for 262,144 buffers, and
 * then for half as many until they fit, so its first pool would take the memory of the others. */
__attribute__((visibility("default"))) struct rte_mempool *
rte_pktmbuf_pool_create(const char *name, unsigned n, unsigned cache_size, uint16_t priv_size,
                        uint16_t data_room_size, int socket_id)
{
    const char *wanted = getenv("TANDEM_POOL_BUFFERS");
    if (n > (wanted ? strtoul(wanted, NULL, 10) : POOL_BUFFERS)) {
        rte_errno = ENOMEM;
        return NULL;
    }
    return rte_pktmbuf_pool_create_by_ops(name, n, cache_size, priv_size, data_room_size, socket_id,
                                          NULL);
}

/* Open vSwitch puts a port that names no node on node 0, where the switch may have no memory. So
 * a port is on the node that holds its driver's data, which is its own if that has memory. */
__attribute__((visibility("default"))) int rte_eth_dev_socket_id(uint16_t port_id)
{
    if (!rte_eth_dev_is_valid_port(port_id)) {
        rte_errno = EINVAL;
        return SOCKET_ID_ANY;
    }
    const struct rte_eth_dev_data *data = rte_eth_devices[port_id].data;
    const struct rte_memseg_list *memory = rte_mem_virt2memseg_list(data->dev_private);
    return memory ? memory->socket_id : data->numa_node;
}
