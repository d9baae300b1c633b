/* Open vSwitch asks for a pool of 262,144 buffers, and then for half as many until one fits. DPDK
 * fills all of its memory before it refuses each, and then clears it. That is most of the time that
 * a switch takes to start. This library is preloaded, so it can give the same answer at once. */
#include <errno.h>

#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_mbuf.h>
#include <rte_memory.h>

__attribute__((visibility("default"))) struct rte_mempool *
rte_pktmbuf_pool_create(const char *name, unsigned n, unsigned cache_size, uint16_t priv_size,
                        uint16_t data_room_size, int socket_id)
{
    /* With hugepages, DPDK's memory can still grow. */
    if (!rte_eal_has_hugepages() && (uint64_t)n * data_room_size > rte_eal_get_physmem_size()) {
        rte_errno = ENOMEM;
        return NULL;
    }
    return rte_pktmbuf_pool_create_by_ops(name, n, cache_size, priv_size, data_room_size, socket_id,
                                          NULL);
}
