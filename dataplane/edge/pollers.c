#include "pollers.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include <ethdev_driver.h>

#include "base/clock.h"
#include "base/load.h"
#include "first_lookup.h"
#include "flow/steering.h"
#include "link/port.h"

#define PUBLISH_NS (50 * TDM_MILLISECOND)

enum { POLLERS_MAX = 32 };

/* So many empty looks are a whole turn, even if the queue at which they began has been removed. */
enum { LOOKS_A_TURN_MAX = 1024 };

struct published {
    _Atomic uint64_t time_ns;
    _Atomic uint32_t busy_percent, backlog_percent;
};

static struct published *published; /* NULL if there is no such file */
static unsigned shard_count;        /* 0 if hashes are left alone */

static _Thread_local struct poller {
    bool is_numbered, has_received;
    uint32_t number;
    struct tdm_load load;
    uint64_t first_empty; /* the queue at which its present run of empty looks began */
    unsigned empty_looks;
    uint64_t next_publication_ns;
} own __attribute__((tls_model("initial-exec")));

RTE_INIT(prepare_for_pollers)
{
    const char *shards = getenv("TANDEM_STEERING");
    shard_count = shards ? (unsigned)strtoul(shards, NULL, 10) : 0;
    const size_t size = POLLERS_MAX * sizeof *published;
    const char *folder = getenv("OVS_RUNDIR");
    char path[PATH_MAX];
    if (!folder || snprintf(path, sizeof path, "%s/load", folder) >= PATH_MAX)
        return;
    int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0)
        return;
    if (posix_fallocate(fd, 0, (off_t)size) == 0) {
        void *mapped = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
        published = mapped == MAP_FAILED ? NULL : mapped;
    }
    close(fd);
}

/* Open vSwitch has pinned the calling thread. */
static uint32_t find_number(void)
{
    char *cpus = getenv("TANDEM_POLLERS");
    for (uint32_t number = 0; cpus && *cpus && number < POLLERS_MAX; number++) {
        if (strtol(cpus, &cpus, 10) == sched_getcpu())
            return number;
        cpus += *cpus == ',';
    }
    return 0;
}

static void publish(uint64_t now_ns)
{
    if (now_ns < own.next_publication_ns || !published)
        return;
    own.next_publication_ns = now_ns + PUBLISH_NS;
    struct tdm_load_shares shares = tdm_load_read(&own.load, now_ns);
    published[own.number].busy_percent = shares.busy_percent;
    published[own.number].backlog_percent = shares.backlog_percent;
    published[own.number].time_ns = now_ns;
}

static uint32_t queue_for(struct rte_mbuf *mbuf)
{
    struct tdm_header header;
    if (tdm_message_read(mbuf, &header))
        return header.shard;
    if (shard_count == 1)
        return own.number;
    unsigned shard =
        tdm_steer_frame(rte_pktmbuf_mtod(mbuf, uint8_t *), mbuf->data_len, shard_count);
    return shard == TDM_NO_SHARD ? own.number : shard;
}

static void steer(struct rte_mbuf **mbufs, unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        mbufs[i]->hash.rss = queue_for(mbufs[i]);
        mbufs[i]->ol_flags |= RTE_MBUF_F_RX_RSS_HASH;
    }
}

void tdm_poller_rests(void)
{
    uint64_t now_ns = tdm_clock_ns(CLOCK_MONOTONIC);
    tdm_load_note_rest(&own.load, now_ns);
    publish(now_ns);
    own.empty_looks = 0;
}

void tdm_poller_received(uint64_t queue, struct rte_mbuf **mbufs, unsigned count)
{
    if (unlikely(!own.is_numbered)) {
        own.number = find_number();
        own.is_numbered = true;
    }
    if (count) {
        if (unlikely(!own.has_received)) {
            own.has_received = true;
            tdm_first_lookup_is_next();
        }
        uint64_t now_ns = tdm_clock_ns(CLOCK_MONOTONIC);
        tdm_load_note_work(&own.load, now_ns);
        publish(now_ns);
        own.empty_looks = 0;
        if (shard_count)
            steer(mbufs, count);
    } else if (own.empty_looks++ == 0) {
        own.first_empty = queue;
    } else if (queue == own.first_empty || own.empty_looks > LOOKS_A_TURN_MAX) {
        tdm_poller_rests();
    }
}

static uint16_t after_receiving(uint16_t port, uint16_t queue, struct rte_mbuf **mbufs,
                                uint16_t count, __rte_unused uint16_t wanted,
                                __rte_unused void *context)
{
    tdm_poller_received(UINT64_C(1) << 63 | (uint64_t)port << 16 | queue, mbufs, count);
    return count;
}

/* This library is preloaded, so the switch calls this in place of DPDK's. A queue keeps its
 * callback when its port is set up again. */
__attribute__((visibility("default"))) int rte_eth_dev_start(uint16_t port_id)
{
    __typeof__(rte_eth_dev_start) *dpdks;
    *(void **)&dpdks = dlsym(RTLD_NEXT, __func__);
    int status = dpdks(port_id);
    for (uint16_t queue = 0; status == 0 && queue < rte_eth_devices[port_id].data->nb_rx_queues;
         queue++) {
        if (!rte_eth_devices[port_id].post_rx_burst_cbs[queue] &&
            !rte_eth_add_rx_callback(port_id, queue, after_receiving, NULL))
            status = -ENOMEM;
    }
    return status;
}
