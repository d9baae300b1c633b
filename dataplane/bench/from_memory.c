/* tandem-front-bench CONFIG: the built-in front end, with memory in the place of its edge ports.
 *
 * CONFIG is a front end's, with "bench": {"flows": N, "seconds": S, "sorted": false}. Every queue
 * always has 64-byte UDP frames, which are copied into mbufs as a switch would copy them. Each
 * direction of each flow has a queue by chance, or with "sorted" that of the flow's shard.
 *
 * It prints a line of JSON: the "packets" that left in so many "seconds", and the "status". */
#include <signal.h>
#include <unistd.h>

#include <rte_random.h>

#include "base/clock.h"
#include "front.h"
#include "memory_port.h"
#include "packet/checksum.h"

enum { FRAME_LEN = 64, IP = TDM_FRAME_MIN, UDP = IP + 20, FLOWS_MAX = 1 << 20 };

/* Each frame leaves so often before the clock starts. */
enum { WARM_UP_SWEEPS = 2 };

static struct queue {
    _Alignas(TDM_APART) uint8_t (*frames)[FRAME_LEN];
    uint32_t count, next;
    struct rte_mempool *pool;
    _Atomic uint64_t sent;
} queues[2][TDM_SHARDS_MAX];

static struct tdm_front front;

static struct {
    int flows, sorted;
    double seconds;
} bench;

static uint64_t measured_packets, measured_ns;

static uint16_t receive(void *context, struct rte_mbuf **mbufs, uint16_t count)
{
    struct queue *queue = context;
    if (!queue->count || rte_pktmbuf_alloc_bulk(queue->pool, mbufs, count) != 0)
        return 0;
    for (unsigned i = 0; i < count; i++) {
        memcpy(rte_pktmbuf_mtod(mbufs[i], void *), queue->frames[queue->next], FRAME_LEN);
        mbufs[i]->pkt_len = mbufs[i]->data_len = FRAME_LEN;
        queue->next = queue->next + 1 == queue->count ? 0 : queue->next + 1;
    }
    return count;
}

static uint16_t send_nowhere(void *context, struct rte_mbuf **mbufs, uint16_t count)
{
    struct queue *queue = context;
    rte_pktmbuf_free_bulk(mbufs, count);
    uint64_t before = atomic_load_explicit(&queue->sent, memory_order_relaxed);
    atomic_store_explicit(&queue->sent, before + count, memory_order_relaxed);
    return count;
}

static struct tdm_packet build(uint8_t frame[FRAME_LEN], uint32_t flow, enum tdm_side side)
{
    enum { CLIENTS = 0x0a000001, SERVER_PORT = 9 };
    const uint32_t addresses[2] = {CLIENTS + flow, 0xc6336401};
    const uint16_t ports[2] = {(uint16_t)(20000 + flow % 40000), SERVER_PORT};
    memset(frame, 0, FRAME_LEN);
    frame[0] = frame[6] = 2;
    tdm_put16(frame + IP - 2, TDM_ETHER_IPV4);
    frame[IP] = 0x45;
    tdm_put16(frame + IP + 2, FRAME_LEN - IP);
    frame[IP + 8] = 64;
    frame[IP + 9] = IPPROTO_UDP;
    tdm_put32(frame + IP + 12, addresses[side]);
    tdm_put32(frame + IP + 16, addresses[!side]);
    tdm_put16(frame + UDP, ports[side]);
    tdm_put16(frame + UDP + 2, ports[!side]);
    tdm_put16(frame + UDP + 4, FRAME_LEN - UDP);
    tdm_put16(frame + UDP + 6, 1); /* 0 would say that it has no checksum */
    struct tdm_packet packet;
    tdm_packet_parse(&packet, frame, FRAME_LEN);
    tdm_checksum_fix(&packet);
    return packet;
}

static bool fill_queues(const json_t *config, enum tdm_side side, struct tdm_error *error)
{
    static void *contexts[2][TDM_SHARDS_MAX];
    for (unsigned i = 0; i < front.queue_count; i++) {
        struct queue *queue = contexts[side][i] = &queues[side][i];
        queue->pool = front.chain->host.pool;
        if (!(queue->frames = tdm_alloc_apart((size_t)bench.flows * FRAME_LEN)))
            return tdm_fail(error, "out of memory");
    }
    for (uint32_t flow = 0; flow < (uint32_t)bench.flows; flow++) {
        uint8_t frame[FRAME_LEN];
        struct tdm_packet packet = build(frame, flow, side);
        uint64_t choice = bench.sorted ? tdm_shard_of(front.chain, &packet, side) : rte_rand();
        struct queue *queue = &queues[side][choice % front.queue_count];
        memcpy(queue->frames[queue->count++], frame, FRAME_LEN);
    }
    const json_t *device = json_object_get(json_object_get(config, "ports"),
                                           side == TDM_INSIDE ? "inside" : "outside");
    tdm_memory_port_attach(json_string_value(device), receive, send_nowhere, contexts[side]);
    return true;
}

static uint64_t count_sent(void)
{
    uint64_t sent = 0;
    for (unsigned i = 0; i < front.queue_count; i++)
        sent += queues[TDM_INSIDE][i].sent + queues[TDM_OUTSIDE][i].sent;
    return sent;
}

static void *measure(__rte_unused void *argument)
{
    enum { NAP_US = 10000, WARM_UP_NAPS_MAX = 6000 };
    uint64_t warm = (uint64_t)bench.flows * 2 * WARM_UP_SWEEPS;
    for (unsigned naps = 0; count_sent() < warm && naps < WARM_UP_NAPS_MAX; naps++)
        usleep(NAP_US);
    uint64_t began_ns = tdm_clock_ns(CLOCK_MONOTONIC), before = count_sent();
    usleep((useconds_t)(bench.seconds * 1e6));
    measured_packets = count_sent() - before;
    measured_ns = tdm_clock_ns(CLOCK_MONOTONIC) - began_ns;
    raise(SIGTERM);
    return NULL;
}

static bool run(json_t *config, struct tdm_error *error)
{
    if (json_unpack(config, "{s{si sF sb}}", "bench", "flows", &bench.flows, "seconds",
                    &bench.seconds, "sorted", &bench.sorted) != 0 ||
        bench.flows < 1 || bench.flows > FLOWS_MAX || bench.seconds <= 0 || bench.seconds > 60)
        return tdm_fail(error, "\"bench\" needs 1 to %d flows, and up to 60 seconds", FLOWS_MAX);
    pthread_t timer;
    if (!tdm_eal_start(json_object_get(config, "dpdk"), error) ||
        !tdm_front_start(&front, config, NULL, NULL, error) ||
        !fill_queues(config, TDM_INSIDE, error) || !fill_queues(config, TDM_OUTSIDE, error))
        return false;
    if (pthread_create(&timer, NULL, measure, NULL) != 0)
        return tdm_fail(error, "a thread did not start");
    if (!tdm_front_run(&front, error))
        return false;
    pthread_join(timer, NULL);
    json_t *result =
        json_pack("{sI sf so}", "packets", (json_int_t)measured_packets, "seconds",
                  (double)measured_ns / TDM_SECOND, "status", tdm_front_report(&front));
    return json_dumpf(result, stdout, 0) == 0 || tdm_fail(error, "cannot write the result");
}

int main(int argc, char **argv)
{
    struct tdm_error error = {"usage: tandem-front-bench CONFIG"};
    json_t *config = argc == 2 ? tdm_config_load(argv[1], &error) : NULL;
    if (config && run(config, &error))
        return 0;
    fprintf(stderr, "error: %s\n", error.text);
    return 1;
}
