#include "sleep.h"

#include <dlfcn.h>
#include <errno.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <rte_ethdev.h>
#include <rte_vhost.h>

#include "base/moderation.h"
#include "base/packing.h"
#include "pollers.h"

/* The poller comes back this often by itself, which is how often Open vSwitch quiesces it. */
#define TICK_NS (10 * TDM_MILLISECOND)

/* A new descriptor may have the number of one that was closed, so each is added again and again. */
#define REWATCH_NS (100 * TDM_MILLISECOND)

/* Open vSwitch sees that a vhost-user queue has been enabled only once in 1,024 turns. So the
 * poller takes about as many in each tick as its own naps would have left it. */
enum { TURNS_A_TICK = 40 };

/* While traffic is dense, a verdict may always be due, so its naps grow no longer than this. */
enum { NAP_NS = 20000 };

/* Wake-ups in one tick that bring no frame. After so many, it only naps until the next. */
enum { FALSE_ALARMS_MAX = 16 };

/* So many frames without a rest are a long queue, though no ring is full: see base/packing.h. A
 * packet counts each time that it crosses. */
enum { LONG_QUEUE = 768 };

enum { DEVICES_MAX = 1024, QUEUES_MAX = 32, SOCKETS_MAX = 255, EVENTS_MAX = 64 };

/* A virtqueue from which the poller receives. */
struct queue {
    bool kicks; /* its driver has been asked to */
    int kick;   /* DPDK may close this descriptor at any time, so it is never read */
    uint64_t watched_ns;
};

struct poller {
    struct tdm_moderation moderation;
    struct tdm_packing packing;
    bool armed;           /* in this turn, each port is set to wake it before it is read */
    bool has_mute_source; /* one of them could not be */
    bool has_foreign_port;
    unsigned false_alarms, turns_owed;
    uint64_t now_ns, next_tick_ns;

    /* The first is an epoll instance of the kicks, edge-triggered. The others are sockets, which
     * would pay for each frame if they stayed in one. */
    struct pollfd sources[1 + SOCKETS_MAX];
    unsigned source_count;
    struct queue queues[DEVICES_MAX][QUEUES_MAX];
};

static _Thread_local struct poller *own __attribute__((tls_model("initial-exec")));

/* Open vSwitch has put the poller on the CPU that its chain shares. It may leave for those of the
 * switch's first thread. */
static void start_packing(struct poller *poller)
{
    cpu_set_t anywhere;
    if (getenv("TANDEM_PACKING") && sched_getaffinity(getpid(), sizeof anywhere, &anywhere) == 0)
        tdm_packing_init(&poller->packing, sched_getcpu(), &anywhere, LONG_QUEUE);
}

/* A thread that receives from a port is a poller. NULL if there is no memory: it then naps. */
static struct poller *this_poller(void)
{
    if (unlikely(!own) && (own = calloc(1, sizeof *own))) {
        own->sources[own->source_count++] =
            (struct pollfd){.fd = epoll_create1(EPOLL_CLOEXEC), .events = POLLIN};
        start_packing(own);
    }
    return own;
}

static void note_work(struct poller *poller, unsigned frames)
{
    tdm_packing_note_work(&poller->packing, frames, tdm_clock_ns(CLOCK_MONOTONIC));
    tdm_moderation_note_work(&poller->moderation);
    poller->armed = false;
    poller->false_alarms = 0;
}

void tdm_sleep_watch(int socket, unsigned received)
{
    struct poller *poller = this_poller();
    if (!poller)
        return;
    if (received)
        note_work(poller, received);
    else if (poller->armed && poller->source_count < RTE_DIM(poller->sources))
        poller->sources[poller->source_count++] = (struct pollfd){.fd = socket, .events = POLLIN};
    else if (poller->armed)
        poller->has_mute_source = true;
}

static bool watch_kick(struct poller *poller, struct queue *queue, int kick)
{
    if (kick == queue->kick && poller->now_ns - queue->watched_ns < REWATCH_NS)
        return true;
    struct epoll_event event = {.events = EPOLLIN | EPOLLET};
    if (epoll_ctl(poller->sources[0].fd, EPOLL_CTL_ADD, kick, &event) != 0 && errno != EEXIST)
        return false;
    queue->kick = kick;
    queue->watched_ns = poller->now_ns;
    return true;
}

/* Only Open vSwitch knows whether a device still exists, so this is done as it reads the queue. */
static void set_kicks(struct poller *poller, int device, uint16_t index)
{
    if ((unsigned)device >= DEVICES_MAX || index / 2 >= QUEUES_MAX) {
        poller->has_mute_source = true;
        return;
    }
    struct queue *queue = &poller->queues[device][index / 2];
    if (likely(!poller->armed && !queue->kicks))
        return;
    queue->kicks = poller->armed;
    struct rte_vhost_vring ring;
    if (rte_vhost_enable_guest_notification(device, index, queue->kicks) != 0 || !queue->kicks)
        return; /* one that is not ready has no frames either */
    atomic_thread_fence(memory_order_seq_cst);
    if (rte_vhost_get_vhost_vring(device, index, &ring) != 0 ||
        !watch_kick(poller, queue, ring.kickfd))
        poller->has_mute_source = true;
}

static __typeof__(rte_vhost_dequeue_burst) *dpdks_dequeue_burst;

RTE_INIT(find_dpdks_dequeue_burst)
{
    *(void **)&dpdks_dequeue_burst = dlsym(RTLD_NEXT, "rte_vhost_dequeue_burst");
}

__attribute__((visibility("default"))) uint16_t
rte_vhost_dequeue_burst(int vid, uint16_t queue_id, struct rte_mempool *mbuf_pool,
                        struct rte_mbuf **pkts, uint16_t count)
{
    struct poller *poller = this_poller();
    if (poller)
        set_kicks(poller, vid, queue_id);
    uint16_t received = dpdks_dequeue_burst(vid, queue_id, mbuf_pool, pkts, count);
    tdm_poller_received((uint64_t)vid << 16 | queue_id, pkts, received);
    if (poller && received)
        note_work(poller, received);
    return received;
}

static bool finds_foreign_port(void)
{
    for (uint16_t port = rte_eth_find_next(0); port < RTE_MAX_ETHPORTS;
         port = rte_eth_find_next(port + 1)) {
        char name[RTE_ETH_NAME_MAX_LEN];
        if (rte_eth_dev_get_name_by_port(port, name) == 0 &&
            strncmp(name, TDM_SLEEP_DRIVER_PREFIX, strlen(TDM_SLEEP_DRIVER_PREFIX)) != 0)
            return true;
    }
    return false;
}

static void tick(struct poller *poller)
{
    poller->next_tick_ns = poller->now_ns + TICK_NS;
    poller->has_foreign_port = finds_foreign_port();
    poller->turns_owed = poller->has_foreign_port ? 0 : TURNS_A_TICK;
    poller->false_alarms = 0;
}

static void wait_for_frames(struct poller *poller, long timeout_ns)
{
    struct pollfd *sources = poller->sources;
    if (ppoll(sources, poller->source_count, &(struct timespec){.tv_nsec = timeout_ns}, NULL) > 0) {
        poller->false_alarms++; /* unless a frame follows */
        struct epoll_event events[EVENTS_MAX];
        if (sources[0].revents)
            epoll_wait(sources[0].fd, events, EVENTS_MAX, 0);
        for (unsigned i = 1; i < poller->source_count; i++) {
            int error; /* that its link went down is an event until it has been read */
            if (sources[i].revents & POLLERR)
                getsockopt(sources[i].fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
        }
    }
    tdm_moderation_note_idle(&poller->moderation, tdm_clock_ns(CLOCK_MONOTONIC));
}

static void nap(struct poller *poller, long ns)
{
    poller->armed = false;
    clock_nanosleep(CLOCK_MONOTONIC, 0, &(struct timespec){.tv_nsec = ns}, NULL);
}

/* Open vSwitch asks for a nap after nearly every turn, of a microsecond more each time. Only a
 * large burst sets that back. */
static void rest(struct poller *poller, long asked_ns)
{
    poller->now_ns = tdm_clock_ns(CLOCK_MONOTONIC);
    if (poller->now_ns >= poller->next_tick_ns)
        tick(poller);
    tdm_moderation_note_idle(&poller->moderation, poller->now_ns);
    tdm_packing_note_idle(&poller->packing, poller->now_ns);
    bool hears_all = !poller->has_foreign_port && !poller->has_mute_source;

    if (!tdm_moderation_allows_interrupts(&poller->moderation))
        nap(poller, RTE_MIN(asked_ns, (long)NAP_NS));
    else if (poller->false_alarms >= FALSE_ALARMS_MAX || (!hears_all && asked_ns < NAP_NS))
        nap(poller, asked_ns);
    else if (!poller->armed)
        poller->armed = true;
    else if (poller->turns_owed)
        poller->turns_owed--;
    else
        wait_for_frames(poller,
                        hears_all ? (long)(poller->next_tick_ns - poller->now_ns) : asked_ns);
    poller->source_count = 1;
    poller->has_mute_source = false;
}

__attribute__((visibility("default"))) int nanosleep(const struct timespec *requested_time,
                                                     struct timespec *remaining)
{
    if (own && requested_time->tv_sec == 0 && requested_time->tv_nsec < (long)TDM_MILLISECOND) {
        tdm_poller_rests();
        rest(own, requested_time->tv_nsec);
        return 0;
    }
    int status = clock_nanosleep(CLOCK_MONOTONIC, 0, requested_time, remaining);
    if (status != 0)
        errno = status;
    return status == 0 ? 0 : -1;
}
