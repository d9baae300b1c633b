/* A whole front end on real threads, under traffic and control requests that use all that its
 * shards share. `make test-c` runs it under ThreadSanitizer too.
 *
 * Anything that the test passes between threads could hide a race from that. So each queue has its
 * own workers and offloader, which run on the thread that reads the queue. */
#include <signal.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <rte_dev.h>
#include <rte_mbuf_pool_ops.h>

#include "../bench/memory_port.h"
#include "../front/edges.h"
#include "base/clock.h"
#include "link/offload_message.h"
#include "packet/checksum.h"
#include "support/eal.h"
#include "support/gateway.h"

#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#define GIVE_UP(object) __tsan_release(object)
#define TAKE_OVER(object) __tsan_acquire(object)

/* jansson counts references atomically. But it first reads a count to see if it is a constant's,
 * and drops most in code that is not instrumented. The run under ASan finds a value freed too soon.
 */
const char *__tsan_default_suppressions(void);
const char *__tsan_default_suppressions(void)
{
    return "race_top:json_incref\nrace_top:json_decref\nrace:json_delete\n";
}
#else
#define GIVE_UP(object) (void)(object)
#define TAKE_OVER(object) (void)(object)
#endif

#define BACKEND "10.0.0.3"
#define HOSTILE "198.51.100.66"

/* The last shard has no queue, and sends through the first one's. */
enum { SHARDS = 4, QUEUES = 3, MAX_FLOWS = 2048, RING_SIZE = 1024, DPDK_MB = 1200 };
enum { ROUNDS_MIN = 17, ROUNDS_MAX = 500, FRAMES_A_ROUND = 400, SCRIPT_MAX = 32 };
enum { FIREWALL, MONITOR, FLOW_LOG, INSPECTION, LIMIT, BALANCE, NAT };
enum { WORKERS = 5, HOST_PORTS = 500, FIRST_HOST_PORT = 20000 };

static struct tdm_front front;
static struct rte_mempool *pool;
static char folder[] = P_tmpdir "/tandem-threads-XXXXXX";

/* The operator's thread moves these on. They are relaxed, and so order nothing. */
static atomic_uint round_number, seconds_skipped;

static unsigned peek(const atomic_uint *number)
{
    return atomic_load_explicit(number, memory_order_relaxed);
}

/* In place of the C library's. On a busy host, edits at their low priority would take minutes. */
int setpriority(__rte_unused __priority_which_t which, __rte_unused id_t who,
                __rte_unused int value)
{
    return 0;
}

/* DPDK's pool is not instrumented, so ThreadSanitizer is told when an mbuf changes hands there. */

static struct rte_mempool_ops plain_pool;

static int put_in_pool(struct rte_mempool *mempool, void *const *objects, unsigned count)
{
    for (unsigned i = 0; i < count; i++)
        GIVE_UP(objects[i]);
    return plain_pool.enqueue(mempool, objects, count);
}

static int take_from_pool(struct rte_mempool *mempool, void **objects, unsigned count)
{
    int status = plain_pool.dequeue(mempool, objects, count);
    for (unsigned i = 0; status == 0 && i < count; i++)
        TAKE_OVER(objects[i]);
    return status;
}

static void annotate_pools(void)
{
    for (unsigned i = 0; i < rte_mempool_ops_table.num_ops; i++) {
        struct rte_mempool_ops *ops = &rte_mempool_ops_table.ops[i];
        if (strcmp(ops->name, rte_mbuf_best_mempool_ops()) == 0) {
            plain_pool = *ops;
            ops->enqueue = put_in_pool;
            ops->dequeue = take_from_pool;
        }
    }
    assert_non_null(plain_pool.enqueue);
}

/* Frames on their way from one thread to the same or one other. */
struct wire {
    _Alignas(TDM_APART) struct tdm_ring_end writer;
    _Alignas(TDM_APART) struct tdm_ring_end reader;
};

static void lay(struct wire *wire)
{
    assert_true(tdm_ring_create(RING_SIZE, &wire->writer, &wire->reader));
}

static void put(struct wire *wire, struct rte_mbuf *mbuf)
{
    if (mbuf && tdm_ring_write(&wire->writer, (uintptr_t)mbuf))
        tdm_ring_publish(&wire->writer);
    else
        rte_pktmbuf_free(mbuf);
}

static uint16_t get(struct wire *wire, struct rte_mbuf **mbufs, uint16_t room)
{
    uint16_t count = (uint16_t)RTE_MIN(tdm_ring_readable(&wire->reader), (uint32_t)room);
    for (unsigned i = 0; i < count; i++) // NOLINTNEXTLINE(performance-no-int-to-ptr)
        mbufs[i] = (struct rte_mbuf *)tdm_ring_peek(&wire->reader, i);
    tdm_ring_release(&wire->reader, count);
    return count;
}

/* The hosts on each side send their script over and over, and echo UDP to the next queue. */

static struct script {
    struct line {
        struct frame frame;
        bool varies; /* its source port, and with that its IP ID */
    } lines[SCRIPT_MAX];
    unsigned count;
} scripts[2];

static struct hosts {
    struct wire echoes;
    const struct script *script;
    struct hosts *next;
    unsigned queue, played;
    uint64_t sent, received;
} hosts[2][QUEUES];

static void add_line(enum tdm_side side, bool varies, struct frame frame)
{
    assert_true(scripts[side].count < SCRIPT_MAX);
    scripts[side].lines[scripts[side].count++] = (struct line){frame, varies};
}

static void write_scripts(void)
{
    enum { ECHO = 7, LIMITED = 9, REJECTED = 23, WATCHED = 80, BULK = 443, BFD = 3784 };
    static const uint8_t bfd_up[24] = {0x20, 0xc0, 3, sizeof bfd_up};
    static const uint8_t bulk[8000] = "bypass";
    struct frame cut = UDP(CLIENT, SERVER, 1, ECHO, .len = 64);
    struct frame varied[] = {
        UDP(CLIENT, SERVER, 1, ECHO, .text = "hello"),
        frame_fragment(cut, 1, 48, 24),
        frame_fragment(cut, 1, 0, 24),
        frame_fragment(cut, 1, 24, 24),
        UDP(CLIENT, SERVER, 1, LIMITED, .len = 500),
        UDP(CLIENT, HOSTILE, 1, ECHO, .text = "match1"),
        UDP(CLIENT, SERVER, 1, WATCHED, .text = "match2"),
        UDP(CLIENT, SERVER, 1, ECHO + 1, .text = "block"),
        TCP(CLIENT, SERVER, 1, REJECTED, .flags = SYN),
        TCP(CLIENT, SERVER, 1, WATCHED, .flags = SYN),
        frame_to(TCP(CLIENT, PUBLIC, 1, 8080, .flags = SYN), STEP_MAC, PUBLIC),
    };
    for (size_t i = 0; i < COUNT(varied); i++)
        add_line(TDM_INSIDE, true, varied[i]);
    for (uint16_t port = 1000; port < 1008; port++)
        add_line(TDM_INSIDE, false,
                 UDP("10.0.1.1", SERVER, port, BULK, .bytes = bulk, .len = sizeof bulk));
    add_line(TDM_INSIDE, false, frame_arp(ARP_REPLY, OTHER, PUBLIC));
    add_line(TDM_INSIDE, false, frame_arp(ARP_REPLY, BACKEND, VIRTUAL));

    add_line(TDM_OUTSIDE, true, TCP(SERVER, VIRTUAL, 1, WATCHED, .flags = SYN));
    add_line(TDM_OUTSIDE, true, TCP(SERVER, PUBLIC, 1, 8080, .flags = SYN));
    add_line(TDM_OUTSIDE, false, frame_arp(ARP_REPLY, ROUTER, PUBLIC));
    add_line(TDM_OUTSIDE, false,
             frame_error(ROUTER, PUBLIC, UDP(PUBLIC, SERVER, FIRST_HOST_PORT, ECHO)));
    for (unsigned side = TDM_INSIDE; side <= TDM_OUTSIDE; side++)
        add_line(
            side, true,
            UDP(CLIENT, ROUTER, 1, BFD, .hop_limit = 255, .bytes = bfd_up, .len = sizeof bfd_up));
}

static void play_line(struct hosts *self, struct rte_mbuf *mbuf)
{
    const struct line *line = &self->script->lines[self->played % self->script->count];
    unsigned pass = self->played++ / self->script->count * QUEUES + self->queue;
    uint8_t *data = (uint8_t *)rte_pktmbuf_append(mbuf, (uint16_t)line->frame.len);
    memcpy(data, line->frame.data, line->frame.len);
    if (!line->varies)
        return;
    struct tdm_packet packet;
    tdm_packet_parse(&packet, data, line->frame.len);
    tdm_put16(data + packet.l3 + 4, (uint16_t)pass);
    if (!(packet.flags & TDM_P_TAIL))
        tdm_put16(data + packet.l4, (uint16_t)(FIRST_HOST_PORT + pass % HOST_PORTS));
    tdm_checksum_fix(&packet);
}

static uint16_t hosts_send(void *context, struct rte_mbuf **mbufs, uint16_t room)
{
    struct hosts *self = context;
    uint16_t count = get(&self->echoes, mbufs, room / 2);
    while (count < room / 2 && self->played < peek(&round_number) * FRAMES_A_ROUND &&
           (mbufs[count] = rte_pktmbuf_alloc(pool)))
        play_line(self, mbufs[count++]);
    self->sent += count;
    return count;
}

static void swap_halves(uint8_t *bytes, size_t half)
{
    uint8_t first[RTE_ETHER_ADDR_LEN];
    memcpy(first, bytes, half);
    memcpy(bytes, bytes + half, half);
    memcpy(bytes + half, first, half);
}

/* False if it gets no answer. */
static bool turn_into_echo(struct rte_mbuf *mbuf)
{
    struct tdm_packet packet;
    tdm_packet_parse(&packet, rte_pktmbuf_mtod(mbuf, uint8_t *), mbuf->data_len);
    if (packet.family != 4 || packet.proto != IPPROTO_UDP ||
        tdm_get32(tdm_packet_src(&packet)) != RTE_IPV4(203u, 0, 113, 9))
        return false;
    swap_halves(packet.data, RTE_ETHER_ADDR_LEN);
    swap_halves(tdm_packet_src(&packet), sizeof(uint32_t));
    if (!(packet.flags & TDM_P_TAIL))
        swap_halves(packet.data + packet.l4, sizeof(uint16_t));
    return true;
}

static uint16_t hosts_receive(void *context, struct rte_mbuf **mbufs, uint16_t count)
{
    struct hosts *self = context;
    self->received += count;
    for (unsigned i = 0; i < count; i++) {
        struct rte_mbuf *copy = rte_pktmbuf_copy(mbufs[i], pool, 0, UINT32_MAX);
        rte_pktmbuf_free(mbufs[i]);
        if (copy && turn_into_echo(copy))
            put(&self->next->echoes, copy);
        else
            rte_pktmbuf_free(copy);
    }
    return count;
}

/* What lies behind one queue of the worker port. */

static struct services {
    struct wire answers;
    struct service {
        struct wire requests;
        struct services *all;
        struct tdm_worker *worker;
        uint32_t path;
    } each[WORKERS];
} services[QUEUES];

static struct tdm_verdict judge(void *context, __rte_unused const struct tdm_header *header,
                                uint8_t *frame, uint32_t len)
{
    struct service *self = context;
    if (memmem(frame, len, "match", strlen("match")))
        tdm_worker_matched(self->worker, (uint32_t)(frame[len - 1] - '0'));
    if (memmem(frame, len, "block", strlen("block")))
        return (struct tdm_verdict){.action = TDM_BLOCK, .cause = TDM_CAUSE_RULE, .hold = RIG_HOLD};
    bool is_bulk = memmem(frame, len, "bypass", strlen("bypass"));
    return (struct tdm_verdict){.action = is_bulk ? TDM_BYPASS : TDM_PASS, .hold = UINT16_MAX};
}

static bool forget(__rte_unused void *context, __rte_unused const struct tdm_flow_end *end,
                   __rte_unused uint64_t time_ns)
{
    return true;
}

static bool keep_captured(__rte_unused void *context, __rte_unused const uint8_t *body,
                          __rte_unused uint32_t len)
{
    return true;
}

static uint16_t worker_receives(void *context, struct rte_mbuf **mbufs, uint16_t room)
{
    return get(&((struct service *)context)->requests, mbufs, room);
}

static uint16_t worker_sends(void *context, struct rte_mbuf **mbufs, uint16_t count)
{
    for (unsigned i = 0; i < count; i++) {
        put(&((struct service *)context)->all->answers,
            rte_pktmbuf_copy(mbufs[i], pool, 0, UINT32_MAX));
        rte_pktmbuf_free(mbufs[i]);
    }
    return count;
}

/* Its routes carry nothing. */
static void answer_as_offloader(struct services *self, struct tdm_header header,
                                const struct rte_mbuf *request)
{
    uint8_t tallies[TDM_FRAME_MAX];
    uint32_t count = tdm_message_body_len(request) / TDM_ORDER_LEN;
    for (size_t i = 0; i < count; i++) {
        struct tdm_order order;
        assert_true(tdm_order_read(&order, tdm_message_body(request) + i * TDM_ORDER_LEN));
        uint8_t state = order.action == TDM_ORDER_ADD ? TDM_TALLY_RUNNING : TDM_TALLY_ENDED;
        tdm_tally_write(tallies + i * TDM_TALLY_LEN,
                        &(struct tdm_tally){order.route, state, TDM_PATH_KERNEL, order.serial});
    }
    header.index = TDM_INDEX_ANSWER;
    header.kind = header.kind == TDM_KIND_HEARTBEAT ? TDM_KIND_OFFER : TDM_KIND_TALLIES;
    header.mark = TDM_PATH_KERNEL;
    header.flow_id = 1;
    put(&self->answers, tdm_message_create(pool, &header, tallies, count * TDM_TALLY_LEN));
}

static uint16_t services_receive(void *context, struct rte_mbuf **mbufs, uint16_t count)
{
    struct services *self = context;
    for (unsigned i = 0; i < count; i++) {
        struct tdm_header header;
        assert_true(tdm_message_read(mbufs[i], &header));
        if (header.path == TDM_PATH_OFFLOADER)
            answer_as_offloader(self, header, mbufs[i]);
        for (struct service *each = self->each; each < self->each + WORKERS; each++) {
            if (each->path == header.path)
                put(&each->requests, rte_pktmbuf_copy(mbufs[i], pool, 0, UINT32_MAX));
        }
        rte_pktmbuf_free(mbufs[i]);
    }
    return count;
}

static uint16_t services_send(void *context, struct rte_mbuf **mbufs, uint16_t room)
{
    struct services *self = context;
    for (unsigned i = 0; i < WORKERS; i++)
        tdm_worker_poll(self->each[i].worker);
    return get(&self->answers, mbufs, room);
}

static void attach_hosts(enum tdm_side side, const char *device)
{
    static void *contexts[2][QUEUES];
    for (unsigned queue = 0; queue < QUEUES; queue++) {
        struct hosts *self = contexts[side][queue] = &hosts[side][queue];
        *self = (struct hosts){
            .script = &scripts[side], .next = &hosts[side][(queue + 1) % QUEUES], .queue = queue};
        lay(&self->echoes);
    }
    tdm_memory_port_attach(device, hosts_send, hosts_receive, contexts[side]);
}

static void attach_services(const char *device, const char *their_device)
{
    static void *contexts[QUEUES], *their_contexts[QUEUES * WORKERS];
    const uint32_t paths[WORKERS] = {tdm_header_path(MONITOR, 0), tdm_header_path(FLOW_LOG, 0),
                                     tdm_header_path(INSPECTION, 0), tdm_header_path(INSPECTION, 1),
                                     TDM_PATH_CAPTURE};
    struct tdm_error error;
    uint16_t port;
    assert_true(tdm_port_start_queues(their_device, pool, QUEUES * WORKERS, &port, &error));
    for (unsigned i = 0; i < QUEUES * WORKERS; i++) {
        struct services *all = contexts[i / WORKERS] = &services[i / WORKERS];
        struct service *self = their_contexts[i] = &all->each[i % WORKERS];
        struct tdm_engine engine = {
            .context = self, .inspect = judge, .flow_ended = forget, .captured = keep_captured};
        *self = (struct service){.all = all, .path = paths[i % WORKERS]};
        self->worker = tdm_worker_create(tdm_port_queue(port, i), pool, engine);
        assert_non_null(self->worker);
        lay(&self->requests);
    }
    for (unsigned queue = 0; queue < QUEUES; queue++)
        lay(&services[queue].answers);
    tdm_memory_port_attach(device, services_send, services_receive, contexts);
    tdm_memory_port_attach(their_device, worker_receives, worker_sends, their_contexts);
}

/* The front end's configuration. Each edition changes every step, and every fourth has no monitors.
 */

static json_t *monitor(const char *module)
{
    return rig_step("{'kind': 'monitor', 'module': '%s', 'workers': 1, 'window': 64, "
                    "'timeout_ms': 60000, 'stream_bytes': 4096, 'memory_bytes': 1000000, "
                    "'match': ['1 3 * * * * * 80']}",
                    module);
}

static json_t *steps_of(unsigned edition)
{
    json_t *each[] = {
        [FIREWALL] = rig_step("{'kind': 'firewall', 'allow': [true, false, true], 'reject': [1], "
                              "'logged': [2], 'lines': ['default', 'telnet', 'echo'], "
                              "'entries': ['1 3 6 * * * * 23', '2 3 17 * * * * 7']}"),
        [MONITOR] = monitor("tests/probe.so"),
        [FLOW_LOG] = monitor("monitors/flow-log.so"),
        [INSPECTION] =
            rig_with(INSPECT(.workers = 2),
                     "'timeout_ms': 60000, 'on_match': [{'sids': [2, 2], 'mark': 'seen'},"
                     "{'sids': [1, 1], 'block': 'server', 'seconds': 1}]"),
        [LIMIT] = rig_step("{'kind': 'limit', 'bits_per_second': 80000, 'burst_ms': 100, "
                           "'queue_ms': 100, 'shared': true, 'match': ['1 3 17 * * * * 9']}"),
        [BALANCE] = rig_with(balance("ping", 0), "'backends': [{'address': '" BACKEND
                                                 "', 'port': 80, 'side': 'inside'}]"),
        [NAT] = nat("'log': true, 'sources': ['10.0.0.0/8']" FORWARD("")),
    };
    json_t *steps = json_array();
    for (unsigned slot = 0; slot < COUNT(each); slot++) {
        json_object_set_new(each[slot], "slot", json_integer(slot));
        json_object_set_new(each[slot], "edition", json_integer(edition));
        if (edition % 4 != 3 || (slot != MONITOR && slot != FLOW_LOG))
            json_array_append(steps, each[slot]);
        json_decref(each[slot]);
    }
    return steps;
}

static json_t *config_of(unsigned edition)
{
    json_t *config = rig_step(
        "{'shards': %d, 'queues': %d, 'max_flows': %d, 'offload': true, 'drop_log_rate': 20, "
        "'ports': {'inside': 'net_null0', 'outside': 'net_null1', 'workers': 'net_null2'}, "
        "'control': '%s/control', 'events': '%s/events', 'flows': '%s/flows', "
        "'journal': '%s/journal', 'journal_bytes': 1048576, 'capture': {'connection_kb': 4}, "
        "'gate': {'role': 'active'}}",
        SHARDS, QUEUES, MAX_FLOWS, folder, folder, folder, folder);
    json_object_set_new(config, "steps", steps_of(edition));
    return config;
}

/* The operator, who has a thread and the control socket. */

static const char *in_folder(const char *name)
{
    static char path[sizeof folder + 16];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return path;
}

/* Takes the request. The reply lasts until the next. */
static json_t *ask(json_t *request)
{
    static char text[1 << 20];
    static json_t *reply;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", in_folder("control"));
    int line = socket(AF_UNIX, SOCK_SEQPACKET, 0);
    assert_int_equal(connect(line, (struct sockaddr *)&address, sizeof address), 0);
    assert_true(tdm_control_reply(line, request));
    ssize_t len = recv(line, text, sizeof text, 0);
    close(line);
    json_decref(reply);
    reply = len > 0 ? json_loadb(text, (size_t)len, 0, NULL) : NULL;
    assert_non_null(reply);
    const json_t *refused = json_object_get(reply, "refused");
    if (json_is_string(refused) || json_is_true(refused) || json_object_get(reply, "error"))
        fail_msg("%.*s", (int)len, text);
    return reply;
}
#define ASK(...) ask(rig_step(__VA_ARGS__))

static uint64_t count_at(const json_t *value, const char *path)
{
    for (size_t len; *path; path += len + (path[len] == '.')) {
        len = strcspn(path, ".");
        value = json_is_array(value) ? json_array_get(value, strtoul(path, NULL, 10))
                                     : json_object_getn(value, path, len);
    }
    return (uint64_t)json_integer_value(value);
}

/* Each shows that a shared part has been used. */
static const char *const signs[] = {
    "shards.3.packets",        "flows.evicted",
    "flows.expired",           "flows.journal_entries",
    "dropped.address_blocked", "dropped.rate_limit",
    "dropped.ids_rule",        "offload.started",
    "offload.taken_back",      "event_log.records",
    "capture.packets",         "copies.sent",
    "copies.received",         "steps.0.rejects_sent",

    "steps.1.lines",           "steps.2.lines",
    "steps.4.delayed",         "steps.5.backends.0.failures",
    "steps.6.inbound",         "steps.6.hairpinned",
};
static bool seen[COUNT(signs)];
static size_t packets_traced, flows_listed, blocks_listed;

static bool has_seen_every_sign(void)
{
    const json_t *status = ASK("{'command': 'status'}");
    bool all = packets_traced && flows_listed && blocks_listed;
    for (size_t i = 0; i < COUNT(signs); i++)
        all &= seen[i] |= count_at(status, signs[i]) > 0;
    return all;
}

static void pass_copies_round(const char *command)
{
    json_t *batches =
        json_incref(json_object_get(ASK("{'command': '%s', 'peers': 1}", command), "batches"));
    if (json_array_size(batches))
        ask(json_pack("{ss sO}", "command", "copies_give", "batch", json_array_get(batches, 0)));
    json_decref(batches);
}

static void list_flows_and_blocks(void)
{
    for (const json_t *page = ASK("{'command': 'flows', 'port': 443}");;
         page =
             ASK("{'command': 'flows', 'port': 443, 'cursor': %d}", (int)count_at(page, "next"))) {
        flows_listed += json_array_size(json_object_get(page, "flows"));
        if (!count_at(page, "next"))
            break;
    }
    blocks_listed += json_array_size(json_object_get(ASK("{'command': 'blocks'}"), "blocks"));
}

static void edit(unsigned edition)
{
    json_t *config = config_of(edition);
    assert_int_equal(json_dump_file(config, in_folder("edit"), 0), 0);
    json_decref(config);
    ASK("{'command': 'edit', 'path': '%s', 'settle': %s}", in_folder("edit"),
        edition % 2 ? "true" : "false");
}

static void take_a_round(unsigned round)
{
    enum { LONGER_THAN_A_BINDING = 400 };
    atomic_store_explicit(&round_number, round, memory_order_relaxed);
    ASK("{'command': 'trace_start', 'id': %u, 'count': 50, 'seconds': 60, "
        "'match': ['1 3 * * * * * 7', '1 3 * * * * * 8080']}",
        round);
    ASK("{'command': 'block', 'address': '10.0.1.1/32', 'seconds': %u}", round % 8 == 0 ? 100 : 0);
    ASK("{'command': 'gate', 'orders': {'role': '%s'}}", round % 2 ? "spread" : "active");
    pass_copies_round(round % 4 ? "copies_take" : "copies_page");
    for (bool more = true; more;) {
        static size_t cursor;
        const json_t *page =
            ASK("{'command': 'trace_read', 'id': %u, 'stop': true, 'cursor': %zu}", round, cursor);
        size_t count = json_array_size(json_object_get(page, "packets"));
        more = json_is_true(json_object_get(page, "more"));
        packets_traced += count;
        cursor = more ? cursor + count : 0;
    }
    atomic_fetch_add_explicit(&seconds_skipped, round % 12 ? 1 : LONGER_THAN_A_BINDING,
                              memory_order_relaxed);
    if (round % 4 == 0)
        list_flows_and_blocks();
    if (round % 4 == 1 && round > 1)
        edit(round / 4);
}

static void *operate(__rte_unused void *argument)
{
    for (unsigned round = 1; round <= ROUNDS_MAX; round++) {
        take_a_round(round);
        if (has_seen_every_sign() && round >= ROUNDS_MIN)
            break;
    }
    raise(SIGTERM);
    return NULL;
}

static unsigned receive_with_skips(struct tdm_front_shard *shard, uint64_t now_ns)
{
    return tdm_edges_live.receive(shard, now_ns + peek(&seconds_skipped) * TDM_SECOND);
}

static void start_front(void)
{
    static struct tdm_edges edges;
    static const char *const devices[] = {"net_null0", "net_null1", "net_null2", "net_null3"};
    for (size_t i = 0; i < COUNT(devices); i++)
        assert_int_equal(rte_dev_probe(devices[i]), 0);
    annotate_pools();
    json_t *config = config_of(0);
    struct tdm_error error;
    if (!tdm_front_start(&front, config, NULL, NULL, &error))
        fail_msg("%s", error.text);
    json_decref(config);
    edges = *front.edges;
    edges.receive = receive_with_skips;
    front.edges = &edges;
    pool = front.chain->host.pool;
    write_scripts();
    attach_hosts(TDM_INSIDE, devices[0]);
    attach_hosts(TDM_OUTSIDE, devices[1]);
    attach_services(devices[2], devices[3]);
}

TEST(shards_share_their_parts_and_account_for_every_packet)
{
    start_front();
    pthread_t operator_thread;
    struct tdm_error error;
    assert_int_equal(pthread_create(&operator_thread, NULL, operate, NULL), 0);
    assert_true(tdm_front_run(&front, &error));
    pthread_join(operator_thread, NULL);

    json_t *report = tdm_front_report(&front);
    for (size_t i = 0; i < COUNT(signs); i++) {
        if (!seen[i])
            fail_msg("%s stayed 0: %s", signs[i], json_dumps(report, 0));
    }
    assert_true(packets_traced && flows_listed && blocks_listed);
    uint64_t sent = 0, received = 0;
    for (unsigned i = 0; i < 2 * QUEUES; i++) {
        sent += hosts[i % 2][i / 2].sent;
        received += hosts[i % 2][i / 2].received;
    }
    print_message("%" PRIu64 " packets in %u rounds\n", sent, peek(&round_number));
    assert_int_equal(count_at(report, "packets_in"), sent);
    assert_int_equal(count_at(report, "packets_out"), received);
    assert_int_equal(count_at(report, "in_flight"), 0);
    assert_int_equal(count_at(report, "bad_messages"), 0);
    json_decref(report);
}

static int set_up(__rte_unused void **unused_state)
{
    cpu_set_t all; /* DPDK pins this thread, and the shards would inherit that */
    if (!mkdtemp(folder) || sched_getaffinity(0, sizeof all, &all) != 0 ||
        eal_start_with(DPDK_MB) != 0)
        return -1;
    return sched_setaffinity(0, sizeof all, &all);
}

static int remove_folder(__rte_unused void **unused_state)
{
    static const char *const files[] = {"control", "edit", "events", "flows", "journal"};
    for (size_t i = 0; i < COUNT(files); i++)
        unlink(in_folder(files[i]));
    return rmdir(folder);
}

int main(void)
{
    setenv("CMOCKA_TEST_ABORT", "1", 1); /* a failure on another thread cannot jump back here */
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(shards_share_their_parts_and_account_for_every_packet),
    };
    return cmocka_run_group_tests(tests, set_up, remove_folder);
}
