#include "rig.h"

#include <rte_eth_ring.h>
#include <rte_ethdev.h>

#include "base/clock.h"
#include "chain/shard_host.h"
#include "drop_audit.h"
#include "eal.h"
#include "engine.h"
#include "link/port.h"

/* DPDK has room for few ports, so each worker gets a queue of one. */
enum { PORT_QUEUES = 16, WORKERS_MAX = 5 * PORT_QUEUES, MBUFS = 8191, AUDIT_RATE = 100 };

struct rig rig;

/* A function's port, and the switch's ends of it. */
static struct link {
    struct rte_ring *to_function, *from_function;
    uint16_t port;
    uint32_t path;
    struct tdm_worker *worker;
} links[1 + WORKERS_MAX], *const front = links;

static struct rte_mempool *pool;
static unsigned link_count;
static uint64_t now_ns;
static uint32_t seconds;
static uint8_t mentions[RIG_LOG_MAX]; /* by tag: how often it left in turn or was settled */

/* All of the above but the pool, for each member of a cluster while another is in use. */
static struct parked {
    struct rig rig;
    struct link links[COUNT(links)];
    unsigned link_count;
    uint64_t now_ns;
    uint32_t seconds;
    uint8_t mentions[RIG_LOG_MAX];
} parked[RIG_MEMBERS];
static unsigned member_in_use;

static struct rte_ring *make_ring(const char *prefix, unsigned index)
{
    index += member_in_use * (unsigned)COUNT(links);
    char name[RTE_RING_NAMESIZE];
    snprintf(name, sizeof name, "%s%u", prefix, index);
    struct rte_ring *ring = rte_ring_create(name, TDM_RING_SIZE, SOCKET_ID_ANY, RING_F_EXACT_SZ);
    assert_non_null(ring);
    return ring;
}

static void start_port(unsigned first_link, uint16_t count)
{
    struct rte_ring *to[PORT_QUEUES], *from[PORT_QUEUES];
    for (unsigned i = 0; i < count; i++) {
        to[i] = links[first_link + i].to_function = make_ring("to", first_link + i);
        from[i] = links[first_link + i].from_function = make_ring("from", first_link + i);
    }
    int made = rte_eth_from_rings(to[0]->name, to, count, from, count, rte_socket_id());
    assert_true(made >= 0);
    uint16_t port = (uint16_t)made;
    assert_int_equal(rte_eth_dev_configure(port, count, count, &(struct rte_eth_conf){0}), 0);
    for (uint16_t i = 0; i < count; i++) {
        assert_int_equal(rte_eth_rx_queue_setup(port, i, TDM_RING_SIZE, SOCKET_ID_ANY, NULL, pool),
                         0);
        assert_int_equal(rte_eth_tx_queue_setup(port, i, TDM_RING_SIZE, SOCKET_ID_ANY, NULL), 0);
        links[first_link + i].port = tdm_port_queue(port, i);
    }
    assert_int_equal(rte_eth_dev_start(port), 0);
}

static void start_ports(void)
{
    start_port(0, 1);
    for (unsigned i = 1; i < COUNT(links); i += PORT_QUEUES)
        start_port(i, PORT_QUEUES);
}

int rig_setup(void **unused_state)
{
    struct tdm_error error;
    if (eal_start(unused_state) != 0)
        return -1;
    pool = tdm_pool_create(MBUFS, sizeof(struct tdm_buffer), &error);
    assert_non_null(pool);
    start_ports();
    return 0;
}

json_t *rig_inspect_step(struct rig_inspect options)
{
    return json_pack("{ss ss sb sb sb si si si}", "kind", "inspect", "link",
                     options.rings ? "ring" : "vhost-user", "in_path", !options.ids, "fail_open",
                     options.fail_open, "metadata", !options.no_metadata, "workers",
                     options.workers ? options.workers : 1, "window",
                     options.window ? options.window : 256, "timeout_ms", RIG_TIMEOUT_MS);
}

static bool forward(__rte_unused void *context, struct tdm_buffer *buffer)
{
    if (rig.output_full)
        return false;
    struct rte_mbuf *mbuf = tdm_buffer_mbuf(buffer);
    struct frame frame = {.data = rte_pktmbuf_mtod(mbuf, uint8_t *), .len = mbuf->pkt_len};
    assert_true(rig.output_count < RIG_LOG_MAX);
    rig.outputs[rig.output_count++] = (struct rig_output){.frame = frame_resize(frame, frame.len),
                                                          .from = buffer->side,
                                                          .tag = buffer->tag,
                                                          .made = buffer->flags & TDM_B_MADE};
    mentions[buffer->tag] += !(buffer->flags & (TDM_B_MADE | TDM_B_LATE));
    rte_pktmbuf_free(mbuf);
    return true;
}

static void settled(__rte_unused void *context, uint32_t tag)
{
    mentions[tag]++;
}

/* The rig has started their buffers, for the sake of their tags. */
static void take(struct tdm_chain *chain, struct rte_mbuf **mbufs, unsigned count,
                 __rte_unused enum tdm_side side)
{
    struct tdm_buffer *buffers[TDM_BURST];
    for (unsigned i = 0; i < count; i++)
        buffers[i] = tdm_buffer_of(mbufs[i]);
    tdm_chain_input(chain, buffers, count);
}

struct tdm_chain *rig_shard(unsigned index)
{
    return tdm_shard_chain(rig.chain, index);
}

unsigned rig_shard_of(enum tdm_side side, struct frame frame)
{
    struct tdm_packet packet;
    tdm_packet_parse(&packet, frame.data, frame.len);
    return tdm_shard_of(rig.chain, &packet, side);
}

static uint64_t simulated_ns(void)
{
    return now_ns;
}

static void add_worker(uint32_t path, const json_t *step)
{
    struct tdm_error error;
    for (unsigned i = 1; i < link_count; i++) {
        if (links[i].path == path)
            return;
    }
    assert_true(link_count < COUNT(links));
    struct link *link = &links[link_count++];
    link->path = path;
    struct tdm_engine engine = scripted_engine(&link->worker);
    engine.captured = rig.recorder;
    const char *kind = json_string_value(json_object_get(step, "link"));
    link->worker = kind && strcmp(kind, "ring") == 0 ? tdm_worker_attach(path, engine, &error)
                                                     : tdm_worker_create(link->port, pool, engine);
    assert_non_null(link->worker);
    tdm_worker_use_clock(link->worker, simulated_ns);
}

static void add_workers(json_t *const *steps)
{
    for (unsigned step = 0; steps[step]; step++) {
        const json_t *slot = json_object_get(steps[step], "slot");
        for (unsigned i = 0; i < json_integer_value(json_object_get(steps[step], "workers")); i++)
            add_worker(tdm_header_path(slot ? (unsigned)json_integer_value(slot) : step, i),
                       steps[step]);
    }
    if (rig.capture)
        add_worker(TDM_PATH_CAPTURE, NULL);
}

json_t *rig_step(const char *format, ...)
{
    char text[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    for (char *at = text; (at = strchr(at, '\''));)
        *at = '"';
    json_t *step = json_loads(text, 0, NULL);
    assert_non_null(step);
    return step;
}

json_t *rig_with(json_t *step, const char *members)
{
    json_object_update_new(step, rig_step("{%s}", members));
    return step;
}

static json_t *config_of(json_t *const *steps)
{
    json_t *config =
        json_pack("{si si s[]}", "max_flows", rig.max_flows ? rig.max_flows : RIG_FLOWS,
                  "spare_mbufs", 4096, "steps");
    json_object_set_new(config, "drop_log_rate",
                        json_integer(rig.events ? rig.drop_log_rate : AUDIT_RATE));
    for (unsigned step = 0; steps[step]; step++)
        json_array_append_new(json_object_get(config, "steps"), steps[step]);
    if (rig.capture)
        json_object_set_new(config, "capture", rig_step("{%s}", rig.capture));
    return config;
}

static unsigned default_shards(void)
{
    const char *text = getenv("TANDEM_TEST_SHARDS");
    return text ? (unsigned)strtoul(text, NULL, 10) : 1;
}

void rig_start_steps(json_t *const *steps)
{
    json_t *config = config_of(steps);
    if (rig.checkpoint)
        json_object_set_new(config, "ledger", json_string(rig.checkpoint));
    json_object_set_new(config, "events", json_string(rig.events ? rig.events : audit_begin_log()));
    if (rig.offloader)
        json_object_set_new(config, "offload", json_true());
    struct tdm_chain_host host = {.pool = pool,
                                  .worker_port = front->port,
                                  .lossless = rig.lossless,
                                  .one_armed = rig.one_armed,
                                  .skips_checksums = rig.skips_checksums,
                                  .forward = forward,
                                  .settled = settled,
                                  .route = rig.route,
                                  .take = take};
    struct tdm_chain_host hosts[TDM_SHARDS_MAX];
    rig.shards = rig.shards ? rig.shards : default_shards();
    for (unsigned i = 0; i < rig.shards; i++) {
        hosts[i] = host;
        hosts[i].sends_only = i > 0;
    }
    struct tdm_error error;
    rig.chain = tdm_shards_create(config, hosts, rig.shards, &error);
    if (!rig.chain)
        fail_msg("%s", error.text);
    link_count = 1;
    add_workers(steps);
    json_decref(config);
    now_ns = TDM_SECOND;
    seconds = 0;
    rig_age(1);
    rig_settle();
}

const char *rig_edit_steps(json_t *const *steps)
{
    static struct tdm_error error;
    json_t *config = config_of(steps);
    bool done = tdm_chain_edit(rig.chain, config, &error);
    if (done)
        add_workers(steps);
    json_decref(config);
    rig_settle();
    return done ? NULL : error.text;
}

void rig_restart_worker(void)
{
    tdm_worker_destroy(links[1].worker);
    links[1].worker = tdm_worker_create(links[1].port, pool, scripted_engine(&links[1].worker));
    tdm_worker_use_clock(links[1].worker, simulated_ns);
}

struct frame rig_pass(enum tdm_side side, struct frame frame)
{
    unsigned before = rig.output_count;
    const char *fate = rig_send(side, frame);
    if (rig.output_count != before + 1 || rig_last().made)
        fail_msg("its fate was: %s", fate);
    return rig_last().frame;
}

void rig_input_burst(enum tdm_side side, const struct frame *frames, unsigned count)
{
    struct rte_mbuf *mbufs[TDM_BURST];
    assert_true(count <= TDM_BURST && rig.input_count + count <= RIG_LOG_MAX);
    for (unsigned i = 0; i < count; i++) {
        struct rte_mbuf *mbuf = mbufs[i] = rte_pktmbuf_alloc(pool);
        assert_non_null(mbuf);
        char *data = rte_pktmbuf_append(mbuf, (uint16_t)frames[i].len);
        assert_non_null(data);
        memcpy(data, frames[i].data, frames[i].len);
        tdm_buffer_start(mbuf, side, seconds * TDM_SECOND, rig.input_count++);
    }
    if (rig.shards == 1) {
        take(rig.chain, mbufs, count, side);
        return;
    }
    tdm_shard_steer(rig_shard(rig.receiver), mbufs, count, side);
    for (unsigned i = 0; i < rig.shards; i++)
        tdm_shard_exchange(rig_shard((rig.receiver + i) % rig.shards));
}

void rig_input(enum tdm_side side, struct frame frame)
{
    rig_input_burst(side, &frame, 1);
}

static struct link *destination(const struct rte_mbuf *mbuf)
{
    struct tdm_header header;
    assert_true(tdm_message_read(mbuf, &header));
    unsigned i = 1;
    while (i < link_count && links[i].path != header.path)
        i++;
    if (i == link_count)
        return NULL;
    return header.index == TDM_INDEX_REQUEST ? &links[i] : front;
}

/* Takes all that one function has sent. No window lets a ring overflow. */
static bool switch_from(struct link *link, unsigned *to_lose)
{
    bool moved = false;
    unsigned left = link == front && rig.switch_takes ? rig.switch_takes : UINT_MAX;
    for (void *sent; left-- && rte_ring_dequeue(link->from_function, &sent) == 0; moved = true) {
        struct tdm_message message = {.body = tdm_message_body(sent),
                                      .len = tdm_message_body_len(sent)};
        if (tdm_message_read(sent, &message.header) && message.header.path == TDM_PATH_OFFLOADER) {
            rig.offloader(&message);
        } else if (*to_lose) {
            --*to_lose;
        } else if (!destination(sent)) {
            struct frame frame = {.data = tdm_message_body(sent),
                                  .len = tdm_message_body_len(sent)};
            rig.tapped[rig.tapped_count++] = frame_resize(frame, frame.len);
        } else {
            rig.messages[message.header.kind]++;
            struct rte_mbuf *copy = rte_pktmbuf_copy(sent, pool, 0, UINT32_MAX);
            assert_non_null(copy);
            assert_int_equal(rte_ring_enqueue(destination(copy)->to_function, copy), 0);
        }
        rte_pktmbuf_free(sent);
    }
    return moved;
}

bool rig_turn(void)
{
    bool moved = false;
    for (unsigned i = 0; i < rig.shards; i++) {
        moved |= tdm_chain_poll(rig_shard(i), now_ns);
        moved |= switch_from(front, &rig.lose_requests);
    }
    for (unsigned i = 1; i < link_count && !rig.stalled; i++) {
        if (i <= 64 && rig.hung >> (i - 1) & 1)
            continue;
        moved |= !rte_ring_empty(links[i].to_function);
        moved |= tdm_worker_poll(links[i].worker);
        moved |= switch_from(&links[i], &rig.lose_answers);
    }
    return moved;
}

void rig_settle(void)
{
    /* A heartbeat on rings shows as movement only a turn later. */
    for (unsigned turns = 0, still = 0; still < 2; turns++) {
        still = rig_turn() ? 0 : still + 1;
        assert_true(turns < 10000);
    }
}

void rig_tick_ms(unsigned ms)
{
    now_ns += ms * TDM_MILLISECOND;
}

void rig_wait_ms(unsigned ms)
{
    rig_settle();
    for (unsigned waited = 0; waited < ms; waited += 10) {
        now_ns += 10 * TDM_MILLISECOND;
        rig_settle();
    }
}

void rig_age(uint32_t more)
{
    seconds += more;
    for (unsigned i = 0; i < rig.shards; i++)
        tdm_chain_advance(rig_shard(i), seconds, seconds * TDM_SECOND);
}

void rig_post(struct tdm_header header, struct frame body)
{
    struct rte_mbuf *mbuf = tdm_message_create(pool, &header, body.data, body.len);
    assert_non_null(mbuf);
    assert_int_equal(rte_ring_enqueue(front->to_function, mbuf), 0);
}

void rig_forge(struct tdm_header header, struct frame body)
{
    rig_post(header, body);
    rig_settle();
}

uint64_t rig_shard_count(unsigned shard, const char *path)
{
    json_t *report = tdm_chain_report(rig_shard(shard)), *value = report;
    for (size_t len; *path; path += len + (path[len] == '.')) {
        len = strcspn(path, ".");
        value = json_is_array(value) ? json_array_get(value, strtoul(path, NULL, 10))
                                     : json_object_getn(value, path, len);
    }
    assert_true(json_is_integer(value) || json_is_boolean(value));
    uint64_t count = (uint64_t)json_integer_value(value) + json_is_true(value);
    json_decref(report);
    return count;
}

uint64_t rig_count(const char *path)
{
    uint64_t sum = 0;
    for (unsigned i = 0; i < rig.shards; i++)
        sum += rig_shard_count(i, path);
    return sum;
}

/* Returns their sum. */
static uint64_t read_drops(uint64_t drops[TDM_DROPS_MAX])
{
    uint64_t sum = 0;
    memset(drops, 0, TDM_DROPS_MAX * sizeof *drops);
    for (unsigned shard = 0; shard < rig.shards; shard++) {
        json_t *report = tdm_chain_report(rig_shard(shard));
        for (unsigned i = 0; i < tdm_drop_count(); i++) {
            json_t *count = json_object_get(json_object_get(report, "dropped"), tdm_drop_name(i));
            drops[i] += (uint64_t)json_integer_value(count);
            sum += (uint64_t)json_integer_value(count);
        }
        json_decref(report);
    }
    return sum;
}

const char *rig_send(enum tdm_side side, struct frame frame)
{
    uint64_t before[TDM_DROPS_MAX], after[TDM_DROPS_MAX];
    uint64_t earlier_drops = read_drops(before);
    unsigned earlier_outputs = rig.output_count;
    rig_input(side, frame);
    rig_settle();
    uint64_t dropped = read_drops(after) - earlier_drops;
    uint64_t events = dropped + rig.output_count - earlier_outputs;
    if (events != 1)
        return events ? "other" : "kept";
    for (unsigned i = 0; i < tdm_drop_count(); i++) {
        if (after[i] != before[i])
            return tdm_drop_name(i);
    }
    const struct rig_output *output = &rig.outputs[earlier_outputs];
    bool same = output->from == side && output->frame.len == frame.len &&
                memcmp(output->frame.data, frame.data, frame.len) == 0;
    return same ? "out" : "other";
}

const char *rig_send_expecting(enum tdm_side side, struct frame frame, const char *fate)
{
    bool is_drop =
        strcmp(fate, "out") != 0 && strcmp(fate, "kept") != 0 && strcmp(fate, "other") != 0;
    bool traces = is_drop && !rig.chain->trace && rig.shards == 1 &&
                  !rig.offloader; /* it would take flows back */
    if (traces)
        audit_begin_trace(rig.chain, now_ns);
    const char *found = rig_send(side, frame);
    if (traces && strcmp(found, fate) == 0)
        audit_end_trace(rig.chain, fate);
    return found;
}

static void drain(struct rte_ring *ring)
{
    for (void *mbuf; rte_ring_dequeue(ring, &mbuf) == 0;)
        rte_pktmbuf_free(mbuf);
}

int rig_stop(__rte_unused void **unused_state)
{
    rig.stalled = false;
    rig.hung = rig.lose_requests = rig.lose_answers = rig.switch_takes = 0;
    rig_wait_ms(2 * RIG_TIMEOUT_MS);
    for (unsigned round = 0; round < 3; round++) {
        for (unsigned i = 0; i < rig.shards; i++)
            tdm_chain_finish(rig_shard(i));
        rig_settle();
    }

    uint64_t drops[TDM_DROPS_MAX];
    uint64_t came = rig.input_count + rig_count("packets_made");
    uint64_t went = rig.output_count + read_drops(drops);
    uint64_t on_paths = rig_count("paths.engine.packets") + rig_count("paths.front.packets");
    bool counters_agree = rig_count("packets_in") == rig.input_count + rig.offloaded &&
                          rig_count("packets_out") == rig.output_count + rig.offloaded &&
                          on_paths == rig.input_count && rig_count("in_flight") == 0;
    for (unsigned i = 0; i < rig.shards; i++)
        counters_agree &= !tdm_chain_busy(rig_shard(i));
    unsigned misreported = 0;
    for (unsigned tag = 0; tag < rig.input_count; tag++)
        misreported += mentions[tag] != 1;

    /* Cleans up before it judges, so that a failure does not spread to the next test. */
    tdm_chain_destroy(rig.chain);
    bool log_agrees = rig.events || audit_log_agrees(drops);
    for (unsigned i = 0; i < link_count; i++) {
        if (&links[i] != front)
            tdm_worker_destroy(links[i].worker);
        drain(links[i].to_function);
        drain(links[i].from_function);
    }
    memset(&rig, 0, sizeof rig);
    memset(mentions, 0, sizeof mentions);

    assert_int_equal(came, went);
    assert_true(counters_agree);
    assert_true(log_agrees);
    assert_int_equal(misreported, 0);
    bool is_last = true;
    for (unsigned member = 0; member < RIG_MEMBERS; member++)
        is_last &= member == member_in_use || !parked[member].rig.chain;
    if (is_last)
        assert_int_equal(rte_mempool_in_use_count(pool), 0);
    return 0;
}

/* The logs are long, and mostly empty. */
static void copy_rig(struct rig *to, const struct rig *from)
{
    memcpy(to, from, offsetof(struct rig, outputs));
    memcpy(to->outputs, from->outputs, from->output_count * sizeof *to->outputs);
    memcpy(to->requests, from->requests, from->request_count * sizeof *to->requests);
    to->tapped_count = from->tapped_count;
    memcpy(to->tapped, from->tapped, from->tapped_count * sizeof *to->tapped);
}

void rig_use(unsigned member)
{
    struct parked *old = &parked[member_in_use], *new = &parked[member];
    copy_rig(&old->rig, &rig);
    memcpy(old->links, links, sizeof links);
    memcpy(old->mentions, mentions, sizeof mentions);
    old->link_count = link_count;
    old->now_ns = now_ns;
    old->seconds = seconds;
    member_in_use = member;
    copy_rig(&rig, &new->rig);
    memcpy(links, new->links, sizeof links);
    memcpy(mentions, new->mentions, sizeof mentions);
    link_count = new->link_count;
    now_ns = new->now_ns;
    seconds = new->seconds;
    if (member)
        rig.events = "/dev/null";
    if (!front->to_function)
        start_ports();
}

int rig_stop_members(void **unused_state)
{
    for (unsigned member = RIG_MEMBERS; member-- > 0;) {
        rig_use(member);
        if (rig.chain)
            rig_stop(unused_state);
    }
    return 0;
}

void rig_block(const char *address, uint32_t for_seconds)
{
    struct tdm_prefix prefix = {.family = strchr(address, ':') ? 6 : 4};
    assert_int_equal(inet_pton(prefix.family == 6 ? AF_INET6 : AF_INET, address, prefix.address),
                     1);
    assert_true(tdm_chain_block(rig.chain, &prefix, for_seconds, false));
}
