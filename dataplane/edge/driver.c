/* A DPDK driver that makes a kernel interface a port of the switch:
 *
 *     net_tandem_edge0,assignment=../ports/inside.edge,netns=/proc/1/ns/net,join=1,queues=4
 *
 * A relative path starts at the switch's folder, which is OVS_RUNDIR. With `join`, the TCP
 * segments of a frame that arrived offloaded leave as one again. Open vSwitch must poll all of the
 * `queues`, since the kernel spreads flows over them.
 *
 * The port stays while interfaces come and go: assignment.h says how it learns which to use. A
 * chain that the first release started has `ifindex=3` instead, and keeps to that one.
 *
 * docs/internals/architecture.md says why neither Open vSwitch's system ports nor net_af_packet
 * will do. */
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include <bus_vdev_driver.h>
#include <ethdev_driver.h>
#include <ethdev_vdev.h>
#include <rte_cycles.h>
#include <rte_kvargs.h>

#include "base/time_slice.h"
#include "device.h"
#include "packet/seal.h"
#include "registry.h"
#include "seal.h"
#include "sleep.h"

enum { CHECKS_A_SECOND = 10 };

/* One queue, as its poller sees it. */
struct lane {
    struct edge *edge;
    unsigned number;
    uint64_t packets, bytes;
} __rte_cache_aligned;

struct edge {
    struct tdm_interface interface;
    struct lane receiving[TDM_INTERFACE_QUEUES_MAX], sending[TDM_INTERFACE_SEND_QUEUES];
    struct tdm_edge_assignment *assignment;
    uint64_t followed;   /* the last that was wanted */
    uint64_t next_check; /* in cycles */
    struct rte_mempool *pool;
    uint64_t seal_flag;
    uint16_t port;
};

static void follow_assignment(struct edge *edge)
{
    uint64_t wanted = edge->assignment->wanted;
    uint64_t now = rte_get_tsc_cycles();
    if (wanted == edge->followed && now < edge->next_check)
        return;
    if (wanted != edge->followed || tdm_interface_can_use_more_queues(&edge->interface))
        tdm_edge_bind(&edge->interface, (int)(wanted & TDM_EDGE_INDEX_MASK));
    edge->followed = wanted;
    edge->next_check = now + rte_get_tsc_hz() / CHECKS_A_SECOND;
    edge->assignment->bound =
        tdm_interface_is_bound(&edge->interface) ? wanted : wanted & ~TDM_EDGE_INDEX_MASK;
}

static uint16_t receive(void *context, struct rte_mbuf **mbufs, uint16_t wanted)
{
    struct lane *lane = context;
    struct edge *edge = lane->edge;
    struct tdm_receive_queue *queue = &edge->interface.receive_queues[lane->number];
    if (lane->number == 0)
        follow_assignment(edge);
    uint16_t count = 0;
    while (count < wanted && tdm_interface_has_frame(queue)) {
        struct rte_mbuf *mbuf = rte_pktmbuf_alloc(edge->pool);
        if (!mbuf)
            break; /* the frames wait in the ring */
        bool sealable;
        uint32_t len = tdm_interface_receive(queue, rte_pktmbuf_mtod(mbuf, uint8_t *), &sealable);
        if (len == 0) {
            rte_pktmbuf_free(mbuf);
            break;
        }
        mbuf->pkt_len = mbuf->data_len = (uint16_t)len;
        mbuf->port = edge->port;
        mbuf->ol_flags |= sealable ? edge->seal_flag : 0;
        lane->bytes += len;
        mbufs[count++] = mbuf;
    }
    lane->packets += count;
    tdm_sleep_watch(queue->receiver->fd, count);
    return count;
}

static uint16_t transmit(void *context, struct rte_mbuf **mbufs, uint16_t count)
{
    struct lane *lane = context;
    struct tdm_send_queue *queue = &lane->edge->interface.send_queues[lane->number];
    struct iovec frames[TDM_INTERFACE_SEND_MAX];
    count = RTE_MIN(count, (uint16_t)TDM_INTERFACE_SEND_MAX);
    for (unsigned i = 0; i < count; i++) {
        frames[i] = (struct iovec){rte_pktmbuf_mtod(mbufs[i], void *), mbufs[i]->data_len};
        lane->bytes += mbufs[i]->data_len;
    }
    lane->packets += tdm_interface_send(queue, frames, count);
    rte_pktmbuf_free_bulk(mbufs, count);
    return count;
}

static int close_device(struct rte_eth_dev *device)
{
    struct edge *edge = device->data->dev_private;
    tdm_edge_unregister(&edge->interface);
    tdm_interface_close(&edge->interface);
    if (edge->assignment)
        munmap(edge->assignment, sizeof *edge->assignment);
    edge->assignment = NULL;
    return 0;
}

static int set_up_receiving(struct rte_eth_dev *device, uint16_t queue,
                            __rte_unused uint16_t descriptors, __rte_unused unsigned socket,
                            __rte_unused const struct rte_eth_rxconf *config,
                            struct rte_mempool *pool)
{
    if (rte_pktmbuf_data_room_size(pool) < RTE_PKTMBUF_HEADROOM + TDM_FRAME_MAX + TDM_SEAL_LEN)
        return -EINVAL;
    struct edge *edge = device->data->dev_private;
    edge->pool = pool;
    edge->seal_flag = tdm_edge_seal_flag();
    edge->receiving[queue].edge = edge;
    edge->receiving[queue].number = queue;
    device->data->rx_queues[queue] = &edge->receiving[queue];
    return 0;
}

static int set_up_sending(struct rte_eth_dev *device, uint16_t queue,
                          __rte_unused uint16_t descriptors, __rte_unused unsigned socket,
                          __rte_unused const struct rte_eth_txconf *config)
{
    struct edge *edge = device->data->dev_private;
    edge->sending[queue].edge = edge;
    edge->sending[queue].number = queue;
    device->data->tx_queues[queue] = &edge->sending[queue];
    return 0;
}

static int describe(struct rte_eth_dev *device, struct rte_eth_dev_info *info)
{
    const struct edge *edge = device->data->dev_private;
    tdm_device_describe(device, info);
    info->max_rx_queues = (uint16_t)edge->interface.queues;
    info->max_tx_queues = TDM_INTERFACE_SEND_QUEUES;
    return 0;
}

static int update_link(struct rte_eth_dev *device, __rte_unused int wait)
{
    const struct edge *edge = device->data->dev_private;
    struct rte_eth_link link = {.link_speed = RTE_ETH_SPEED_NUM_UNKNOWN,
                                .link_duplex = RTE_ETH_LINK_FULL_DUPLEX,
                                .link_status = tdm_interface_has_link(&edge->interface)};
    return rte_eth_linkstatus_set(device, &link);
}

static int get_stats(struct rte_eth_dev *device, struct rte_eth_stats *stats)
{
    struct edge *edge = device->data->dev_private;
    for (unsigned i = 0; i < RTE_DIM(edge->receiving); i++) {
        stats->ipackets += edge->receiving[i].packets;
        stats->ibytes += edge->receiving[i].bytes;
    }
    for (unsigned i = 0; i < RTE_DIM(edge->sending); i++) {
        stats->opackets += edge->sending[i].packets;
        stats->obytes += edge->sending[i].bytes;
    }
    stats->imissed = tdm_interface_missed(&edge->interface);
    stats->ierrors = edge->assignment->losses.unusable;
    stats->oerrors = edge->assignment->losses.unsent;
    return 0;
}

/* Open vSwitch shows those extended statistics whose names end in _errors. */
static int name_extended_stats(__rte_unused struct rte_eth_dev *device,
                               struct rte_eth_xstat_name *names, unsigned room)
{
    if (names && room >= 1)
        names[0] = (struct rte_eth_xstat_name){"tx_oversize_errors"};
    return 1;
}

static int get_extended_stats(struct rte_eth_dev *device, struct rte_eth_xstat *stats,
                              unsigned room)
{
    const struct edge *edge = device->data->dev_private;
    if (stats && room >= 1)
        stats[0] = (struct rte_eth_xstat){.id = 0, .value = edge->assignment->losses.oversize};
    return 1;
}

static const struct eth_dev_ops operations = {
    TDM_DEVICE_BASIC_OPERATIONS,
    .dev_infos_get = describe,
    .tx_queue_setup = set_up_sending,
    .dev_close = close_device,
    .rx_queue_setup = set_up_receiving,
    .link_update = update_link,
    .stats_get = get_stats,
    .xstats_get = get_extended_stats,
    .xstats_get_names = name_extended_stats,
};

/* Without a path, it is the port's own. Returns 0 or a negative errno. */
static int map_assignment(struct edge *edge, const char *path)
{
    int fd = path ? open(path, O_RDWR | O_CLOEXEC) : -1;
    if (path && fd < 0)
        return -errno;
    void *mapped = mmap(NULL, sizeof *edge->assignment, PROT_READ | PROT_WRITE,
                        path ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS, fd, 0);
    int status = mapped == MAP_FAILED ? -errno : 0;
    if (path)
        close(fd);
    edge->assignment = mapped == MAP_FAILED ? NULL : mapped;
    return status;
}

/* Returns NULL if that argument is missing, or the path too long. */
static const char *path_argument(const struct rte_kvargs *list, const char *key,
                                 char whole[PATH_MAX])
{
    const char *path = rte_kvargs_get(list, key);
    const char *folder = getenv("OVS_RUNDIR");
    if (!path || path[0] == '/' || !folder)
        return path;
    return snprintf(whole, PATH_MAX, "%s/%s", folder, path) < PATH_MAX ? whole : NULL;
}

static int open_interface(struct edge *edge, const char *arguments)
{
    struct rte_kvargs *list = rte_kvargs_parse(arguments, NULL);
    char paths[2][PATH_MAX];
    const char *path = path_argument(list, "assignment", paths[0]);
    const char *index = rte_kvargs_get(list, "ifindex");
    const char *queues = rte_kvargs_get(list, "queues");
    const char *namespace_path = path_argument(list, "netns", paths[1]);
    int status = (path || index) && namespace_path ? map_assignment(edge, path) : -EINVAL;
    if (edge->assignment) {
        if (index)
            edge->assignment->wanted = strtoul(index, NULL, 10);
        status = tdm_interface_open(&edge->interface, namespace_path,
                                    queues ? (unsigned)strtoul(queues, NULL, 10) : 1,
                                    &edge->assignment->losses);
        edge->interface.joins = rte_kvargs_count(list, "join") > 0;
        if (status == 0)
            follow_assignment(edge);
        else
            munmap(edge->assignment, sizeof *edge->assignment);
    }
    rte_kvargs_free(list);
    return status;
}

static int probe(struct rte_vdev_device *vdev)
{
    struct rte_eth_dev *device = rte_eth_vdev_allocate(vdev, sizeof(struct edge));
    if (!device)
        return -ENOMEM;
    struct edge *edge = device->data->dev_private;
    device->data->mac_addrs = rte_zmalloc(NULL, sizeof *device->data->mac_addrs, 0);
    int status =
        device->data->mac_addrs ? open_interface(edge, rte_vdev_device_args(vdev)) : -ENOMEM;
    if (status == 0 && !tdm_edge_register(rte_vdev_device_name(vdev), &edge->interface)) {
        close_device(device);
        status = -ENOMEM;
    }
    if (status != 0) {
        RTE_LOG(ERR, USER1, "%s: %s\n", rte_vdev_device_name(vdev), strerror(-status));
        rte_eth_dev_release_port(device);
        return status;
    }
    edge->port = device->data->port_id;
    tdm_device_announce(device, &operations, receive, transmit);
    return 0;
}

/* The switch has no thread yet, so its pollers will inherit this. */
RTE_INIT(let_the_poller_wake_at_once)
{
    tdm_time_slice_shorten();
}

static struct rte_vdev_driver driver = {.probe = probe, .remove = tdm_device_remove};
RTE_PMD_REGISTER_VDEV(net_tandem_edge, driver);
