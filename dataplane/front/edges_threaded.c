/* Live ports with cores of their own. Those receive, parse, verify checksums and send, and leave
 * the flow table and the steps to the front end's first core. Each side keeps its order. */
#include "edges.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>

#include <rte_ethdev.h>
#include <rte_ring.h>

#include "base/background.h"
#include "base/clock.h"
#include "link/port.h"
#include "packet/checksum.h"

/* A thread's half of an edge. The rings hold mbufs one way, and packets the other. */
static struct edge {
    uint16_t port;
    struct rte_ring *arrived, *leaving;
    struct tdm_outbox unsent;
    atomic_uint_fast64_t sent;
    struct tdm_sleeper *sleeper; /* its thread's */
} edges[2];

/* The first core's half. */
static struct {
    struct rte_mbuf *mbufs[TDM_BURST];
    unsigned count;
    uint64_t total;
} batches[2];

static struct helper {
    struct edge *first, *end;
    struct tdm_sleeper sleeper;
} __rte_cache_aligned helpers[2];

static struct tdm_sleeper *first_core;

static bool serve_edge(struct edge *edge)
{
    struct rte_mbuf *mbufs[TDM_BURST];
    struct tdm_buffer *buffers[TDM_BURST];
    bool room = rte_ring_free_count(edge->arrived) >= TDM_BURST;
    uint16_t count = room ? rte_eth_rx_burst(edge->port, 0, mbufs, TDM_BURST) : 0;
    uint64_t time_ns = count ? tdm_clock_ns(CLOCK_REALTIME) : 0;
    for (unsigned i = 0; i < count; i++) {
        rte_prefetch0(rte_pktmbuf_mtod(mbufs[i], void *));
        tdm_buffer_prefetch(mbufs[i]);
    }
    for (unsigned i = 0; i < count; i++) {
        buffers[i] = tdm_edges_take(mbufs[i], (enum tdm_side)(edge - edges), time_ns);
        if (!(buffers[i]->flags & TDM_B_SEALED))
            tdm_checksum_verify(&buffers[i]->packet);
    }
    rte_ring_enqueue_burst(edge->arrived, (void **)buffers, count, NULL);
    if (count)
        tdm_sleeper_wake(first_core);

    unsigned taken = tdm_outbox_count(&edge->unsent)
                         ? 0
                         : rte_ring_dequeue_burst(edge->leaving, (void **)mbufs, TDM_BURST, NULL);
    for (unsigned i = 0; i < taken; i++)
        tdm_outbox_push(&edge->unsent, mbufs[i]);
    uint32_t before = tdm_outbox_count(&edge->unsent);
    tdm_outbox_flush(&edge->unsent);
    if (before)
        edge->sent += before - tdm_outbox_count(&edge->unsent);
    return count || taken;
}

/* Nothing tells it when a full ring has room again. */
static bool is_held_up(const struct edge *edge)
{
    return tdm_outbox_count(&edge->unsent) || rte_ring_free_count(edge->arrived) < TDM_BURST;
}

static void *help(void *argument)
{
    struct helper *helper = argument;
    rte_thread_register(); /* for a cache in the pool; it works without one */
    for (;;) {
        bool worked = false, held_up = false;
        for (struct edge *edge = helper->first; edge < helper->end; edge++) {
            held_up |= is_held_up(edge);
            worked |= serve_edge(edge);
        }
        if (worked)
            tdm_sleeper_worked(&helper->sleeper);
        else
            tdm_sleeper_idle(&helper->sleeper, held_up ? TDM_AWAITS_SILENT : 0);
    }
    return NULL;
}

/* `cpus` is a JSON array of those that it may run on. */
static bool start_helper(struct helper *helper, const json_t *cpus, struct tdm_error *error)
{
    for (struct edge *edge = helper->first; edge < helper->end; edge++) {
        edge->sleeper = &helper->sleeper;
        tdm_sleeper_watch(&helper->sleeper, edge->port);
    }
    if (!tdm_sleeper_add_doorbell(&helper->sleeper, error))
        return false;
    cpu_set_t set = tdm_cpu_set_read(cpus);
    sigset_t all;
    sigfillset(&all);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setaffinity_np(&attributes, sizeof set, &set);
    pthread_attr_setsigmask_np(&attributes, &all);
    pthread_t thread;
    int status = pthread_create(&thread, &attributes, help, helper);
    pthread_attr_destroy(&attributes);
    if (status == 0)
        pthread_setname_np(thread, "tandem-edge");
    return status == 0 || tdm_fail(error, "a port's thread did not start: %s", strerror(status));
}

static void hand_over(unsigned side)
{
    rte_ring_enqueue_bulk(edges[side].leaving, (void **)batches[side].mbufs, batches[side].count,
                          NULL);
    batches[side].count = 0;
    tdm_sleeper_wake(edges[side].sleeper);
}

static bool forward(__rte_unused void *context, struct tdm_buffer *buffer)
{
    unsigned side = !buffer->side;
    if (batches[side].count == TDM_BURST)
        hand_over(side);
    if (!batches[side].count && rte_ring_free_count(edges[side].leaving) < TDM_BURST)
        return false;
    batches[side].mbufs[batches[side].count++] = tdm_buffer_mbuf(buffer);
    batches[side].total++;
    return true;
}

static struct rte_ring *make_ring(const char *way, unsigned side, unsigned size)
{
    char name[RTE_RING_NAMESIZE];
    snprintf(name, sizeof name, "%s%u", way, side);
    return rte_ring_create(name, size, SOCKET_ID_ANY, RING_F_SP_ENQ | RING_F_SC_DEQ);
}

static unsigned edge_count;

static bool start(const json_t *config, struct tdm_chain_host *host, struct tdm_sleeper *sleeper,
                  struct tdm_error *error)
{
    uint16_t ports[2];
    edge_count = tdm_edges_open(config, host, ports, error);
    host->forward = forward;
    host->verifies = true;
    for (unsigned side = 0; side < edge_count; side++) {
        struct edge *edge = &edges[side];
        edge->port = edge->unsent.port = ports[side];
        edge->arrived = make_ring("arrived", side, TDM_RING_SIZE / 2);
        edge->leaving = make_ring("leaving", side, TDM_OUTBOX_SIZE);
        if (!edge->arrived || !edge->leaving)
            return tdm_fail(error, "no memory for the ports' rings");
    }
    first_core = sleeper;
    if (!tdm_sleeper_add_doorbell(sleeper, error))
        return false;
    const json_t *cores = json_object_get(config, "edge_cpus");
    size_t count = RTE_MIN(json_array_size(cores), (size_t)edge_count);
    for (size_t i = 0; i < count; i++) {
        helpers[i].first = &edges[i];
        helpers[i].end = &edges[i + 1 == count ? edge_count : i + 1];
        tdm_sleeper_init(&helpers[i].sleeper,
                         json_is_true(json_array_get(json_object_get(config, "edge_spins"), i)));
        helpers[i].sleeper.lingers = sleeper->lingers;
        if (!start_helper(&helpers[i], json_array_get(cores, i), error))
            return false;
    }
    return edge_count > 0;
}

static unsigned receive(struct tdm_chain *chain, uint64_t now_ns)
{
    tdm_chain_advance(chain, (uint32_t)(now_ns / TDM_SECOND), tdm_clock_ns(CLOCK_REALTIME));
    unsigned received = 0;
    for (unsigned side = 0; side < edge_count; side++) {
        struct tdm_buffer *buffers[TDM_BURST];
        unsigned count =
            rte_ring_dequeue_burst(edges[side].arrived, (void **)buffers, TDM_BURST, NULL);
        for (unsigned i = 0; i < count; i++)
            tdm_buffer_prefetch(tdm_buffer_mbuf(buffers[i]));
        for (unsigned i = 0; i < count; i++)
            rte_prefetch0(buffers[i]->packet.data);
        tdm_chain_input(chain, buffers, count);
        received += count;
    }
    return received;
}

static bool flush(void)
{
    bool empty = true;
    for (unsigned side = 0; side < edge_count; side++) {
        if (batches[side].count)
            hand_over(side);
        empty &= edges[side].sent == batches[side].total;
    }
    return empty;
}

const struct tdm_edges tdm_edges_threaded = {start, receive, flush};
