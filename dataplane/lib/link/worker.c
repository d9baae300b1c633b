#include "link/worker.h"

#include <rte_ethdev.h>
#include <rte_random.h>
#include <unistd.h>

#include "base/bytes.h"
#include "base/clock.h"
#include "base/control.h"
#include "base/jail.h"
#include "link/batch.h"
#include "link/port.h"
#include "link/ring_link.h"
#include "link/sleeper.h"

enum { MBUFS = 2 * TDM_RING_SIZE + TDM_OUTBOX_SIZE, LOOKAHEAD = 3, MATCHES_MAX = 64 };

/* So many pushes without a rest are most of a window, whatever its size: see base/packing.h. */
enum { LONG_QUEUE_PUSHES = 2 };

enum { PRIMARY_PAUSE_US = 10000, PRIMARY_TRIES = 90000 };

struct tdm_worker {
    struct tdm_engine engine;
    struct tdm_ring_link *rings; /* or else a pool and a port */
    struct rte_mempool *pool;
    struct tdm_outbox outbox;
    struct tdm_control control;
    bool has_control;
    struct tdm_sleeper sleeper;
    uint64_t incarnation;

    struct tdm_message requests[TDM_BURST];
    unsigned request_count;
    const struct tdm_message *request; /* the one being served */

    /* Verdicts not yet sent, for consecutive requests. */
    uint8_t verdicts[TDM_BATCH_VERDICTS * TDM_VERDICT_LEN];
    unsigned verdict_count;
    uint32_t first_seq;
    struct tdm_batch batch;
    bool has_answered; /* in this poll */

    uint8_t matches[MATCHES_MAX * TDM_MATCH_LEN]; /* of the request being served */
    uint32_t matches_len;
    uint32_t dropping_rule; /* likewise, or 0 */

    uint64_t packets, vouched, flow_ends, flows_released, bad_messages, answers_lost;
    struct tdm_engine_history history;
};

struct tdm_worker *tdm_worker_create(uint16_t port, struct rte_mempool *pool,
                                     struct tdm_engine engine)
{
    struct tdm_worker *worker = calloc(1, sizeof *worker);
    if (worker) {
        worker->engine = engine;
        worker->incarnation = rte_rand() | 1;
        worker->pool = pool;
        worker->outbox.port = port;
        tdm_sleeper_init(&worker->sleeper, false);
    }
    return worker;
}

struct tdm_worker *tdm_worker_attach(uint32_t path, struct tdm_engine engine,
                                     struct tdm_error *error)
{
    struct tdm_ring_link *rings = tdm_ring_link_attach(path, error);
    struct tdm_worker *worker = rings ? tdm_worker_create(0, NULL, engine) : NULL;
    if (worker)
        worker->rings = rings;
    else
        tdm_ring_link_destroy(rings);
    return worker;
}

void tdm_worker_destroy(struct tdm_worker *worker)
{
    if (!worker)
        return;
    if (worker->has_control)
        tdm_control_close(&worker->control);
    tdm_ring_link_destroy(worker->rings);
    free(worker);
}

static void read_stats(struct tdm_worker *worker, uint64_t now_ns)
{
    struct tdm_engine_stats stats = {0};
    worker->engine.stats(worker->engine.context, &stats);
    tdm_engine_history_add(&worker->history, &stats, now_ns);
}

json_t *tdm_worker_report(struct tdm_worker *worker)
{
    json_t *out = json_object();
    tdm_json_set_count(out, "received", worker->packets);
    tdm_json_set_count(out, "vouched", worker->vouched);
    tdm_json_set_count(out, "flow_ends", worker->flow_ends);
    tdm_json_set_count(out, "flows_released", worker->flows_released);
    tdm_json_set_count(out, "bad_messages", worker->bad_messages);
    tdm_json_set_count(out, "answers_lost", worker->answers_lost);
    json_object_set_new(out, "sleep", tdm_sleeper_report(&worker->sleeper));
    if (worker->engine.report)
        worker->engine.report(worker->engine.context, out);
    if (worker->engine.stats) {
        read_stats(worker, tdm_clock_ns(CLOCK_MONOTONIC));
        tdm_engine_history_report(&worker->history, out);
    }
    return out;
}

static json_t *serve(void *context, const char *command, __rte_unused const json_t *request)
{
    return strcmp(command, "status") == 0 ? tdm_worker_report(context) : NULL;
}

static struct tdm_worker *open_link(const json_t *config, struct tdm_engine engine,
                                    struct tdm_error *error)
{
    /* A secondary process has one try. The front end opens its socket once its rings are there. */
    const char *primary = json_string_value(json_object_get(config, "primary"));
    for (unsigned tries = 0; primary && access(primary, F_OK) != 0 && tries < PRIMARY_TRIES;
         tries++)
        usleep(PRIMARY_PAUSE_US);
    if (!tdm_eal_start(json_object_get(config, "dpdk"), error))
        return NULL;
    if (primary)
        return tdm_worker_attach((uint32_t)json_integer_value(json_object_get(config, "path")),
                                 engine, error);
    uint16_t port;
    struct rte_mempool *pool = tdm_pool_create(MBUFS, 0, error);
    if (!pool ||
        !tdm_port_start(json_string_value(json_object_get(config, "port")), pool, &port, error))
        return NULL;
    return tdm_worker_create(port, pool, engine);
}

static struct tdm_worker *start(const json_t *config, struct tdm_engine engine,
                                struct tdm_error *error)
{
    tdm_fail(error, "out of memory"); /* unless something says otherwise */
    struct tdm_worker *worker = open_link(config, engine, error);
    if (!worker)
        return NULL;
    worker->has_control = true;
    tdm_sleeper_init(&worker->sleeper, json_is_true(json_object_get(config, "spins")));
    worker->sleeper.lingers = json_is_true(json_object_get(config, "lingers"));
    worker->sleeper.control = &worker->control;
    tdm_sleeper_pack(&worker->sleeper, config, LONG_QUEUE_PUSHES);
    if (worker->rings)
        worker->sleeper.naps_only = true;
    else
        tdm_sleeper_watch(&worker->sleeper, worker->outbox.port);
    if (!tdm_control_open(&worker->control, json_string_value(json_object_get(config, "control")),
                          serve, worker, error) ||
        !tdm_jail_enter(json_object_get(config, "jail"), error)) {
        tdm_worker_destroy(worker);
        return NULL;
    }
    return worker;
}

struct tdm_worker *tdm_worker_start(const char *path, struct tdm_engine engine,
                                    struct tdm_error *error)
{
    json_t *config = tdm_config_load(path, error);
    struct tdm_worker *worker = config ? start(config, engine, error) : NULL;
    json_decref(config);
    return worker;
}

/* The front end notices a missing answer, and counts its packet. */
static void answer(struct tdm_worker *worker, struct tdm_header header, const uint8_t *body,
                   uint32_t len)
{
    header.path = worker->request->header.path;
    header.worker = worker->request->header.worker;
    header.index = TDM_INDEX_ANSWER;
    if (worker->rings) {
        worker->answers_lost += !tdm_ring_link_answer(worker->rings, &header, body, len);
        return;
    }
    struct rte_mbuf *mbuf = tdm_message_create(worker->pool, &header, body, len);
    if (!mbuf || !tdm_outbox_push(&worker->outbox, mbuf)) {
        rte_pktmbuf_free(mbuf);
        worker->answers_lost++;
    }
}

static void send_verdicts(struct tdm_worker *worker)
{
    const struct tdm_engine *engine = &worker->engine;
    if (worker->verdict_count)
        answer(worker,
               (struct tdm_header){
                   .kind = TDM_KIND_VERDICTS,
                   .flags = engine->logs_flow_ids ? TDM_H_LOGGED_ID : 0,
                   .seq = worker->first_seq,
                   .mark = engine->rules_edition ? engine->rules_edition(engine->context) : 0,
                   .flow_id = worker->incarnation},
               worker->verdicts, worker->verdict_count * TDM_VERDICT_LEN);
    worker->verdict_count = 0;
}

static void send_frame(struct tdm_worker *worker, uint8_t kind, const uint8_t *frame, uint32_t len,
                       bool back)
{
    send_verdicts(worker); /* so that it cannot overtake the packets before it */
    uint16_t side = (worker->request->header.flags & TDM_H_OUTSIDE) ^ (back ? TDM_H_OUTSIDE : 0);
    answer(worker,
           (struct tdm_header){.kind = kind, .seq = worker->request->header.seq, .flags = side},
           frame, len);
}

void tdm_worker_inject(struct tdm_worker *worker, const uint8_t *frame, uint32_t len, bool back)
{
    send_frame(worker, TDM_KIND_EXTRA, frame, len, back);
}

void tdm_worker_reject(struct tdm_worker *worker, enum tdm_reject_target target)
{
    struct tdm_packet refused;
    tdm_packet_parse(&refused, worker->request->body, worker->request->len);
    uint8_t frame[TDM_REJECT_MAX];
    uint32_t len = tdm_reject_build(&refused, target, frame);
    if (len)
        tdm_worker_inject(worker, frame, len, target == TDM_REJECT_SENDER);
}

void tdm_worker_matched(struct tdm_worker *worker, uint32_t rule)
{
    if ((worker->request->header.flags & TDM_H_WANT_MATCHES) &&
        worker->matches_len < sizeof worker->matches) {
        tdm_put32(worker->matches + worker->matches_len, rule);
        worker->matches_len += TDM_MATCH_LEN;
    }
}

void tdm_worker_dropped_by(struct tdm_worker *worker, uint32_t rule)
{
    worker->dropping_rule = rule;
}

static void send_matches(struct tdm_worker *worker, struct tdm_verdict verdict)
{
    bool drops = verdict.action == TDM_DROP || verdict.action == TDM_BLOCK;
    struct tdm_header header = {.kind = TDM_KIND_MATCHES,
                                .seq = worker->request->header.seq,
                                .flags = worker->request->header.flags & TDM_H_OUTSIDE,
                                .mark = drops ? worker->dropping_rule : 0};
    if (worker->matches_len) /* the marks and blocks that they cause are not for earlier packets */
        send_verdicts(worker);
    if (worker->matches_len || header.mark)
        answer(worker, header, worker->matches, worker->matches_len);
    worker->matches_len = worker->dropping_rule = 0;
}

/* As if its timeout had passed. The engine then inspects what it still holds of the flow, and does
 * not take a later connection on the same ports for a part of it. */
static void forget_flow(struct tdm_worker *worker)
{
    struct tdm_flow_end end = {.flow_id = worker->request->header.flow_id};
    struct tdm_packet packet;
    tdm_packet_parse(&packet, worker->request->body, worker->request->len);
    if (!(packet.flags & TDM_P_TRANSPORT))
        return;
    tdm_flow_key_make(&end.key, &packet);
    worker->flows_released += worker->engine.flow_ended(worker->engine.context, &end, UINT64_MAX);
}

static struct tdm_verdict serve_request(struct tdm_worker *worker)
{
    const struct tdm_header *request = &worker->request->header;
    uint8_t *body = worker->request->body;
    uint32_t len = worker->request->len;
    struct tdm_verdict verdict = {.action = TDM_PASS};
    if (request->kind == TDM_KIND_FRAME) {
        if (request->flags & TDM_H_AFRESH)
            forget_flow(worker);
        worker->packets++;
        worker->vouched += !!(request->flags & TDM_H_PLAIN);
        verdict = worker->engine.inspect(worker->engine.context, request, body, len);
        if (worker->matches_len | worker->dropping_rule)
            send_matches(worker, verdict);
        if (verdict.action == TDM_REPLACE)
            send_frame(worker, TDM_KIND_REPLACEMENT, body, len, false);
        if ((request->flags & TDM_H_LAST) && verdict.action != TDM_BLOCK)
            forget_flow(worker);
    } else if (request->kind == TDM_KIND_TEXT && worker->engine.text) {
        worker->engine.text(worker->engine.context, request, body, len);
    } else if (request->kind == TDM_KIND_CAPTURED && worker->engine.captured) {
        if (!worker->engine.captured(worker->engine.context, body, len))
            verdict.action = TDM_DROP;
    } else if (request->kind == TDM_KIND_FLOW_END) {
        for (uint32_t at = 0; at < len; at += TDM_FLOW_END_LEN) {
            struct tdm_flow_end end;
            tdm_flow_end_read(&end, body + at);
            worker->flow_ends++;
            worker->flows_released +=
                worker->engine.flow_ended(worker->engine.context, &end, request->time_ns);
        }
    }
    return verdict;
}

static void expect(const struct tdm_worker *worker, unsigned index)
{
    if (index < worker->request_count && worker->engine.expect) {
        rte_prefetch0(worker->requests[index].body);
        worker->engine.expect(worker->engine.context, &worker->requests[index].header);
    }
}

static void send_batch(struct tdm_worker *worker, uint64_t now_ns)
{
    send_verdicts(worker);
    tdm_outbox_flush(&worker->outbox);
    tdm_packing_note_packets(&worker->sleeper.packing, worker->batch.served, now_ns);
    tdm_packing_note_work(&worker->sleeper.packing, worker->batch.pushed, now_ns);
    worker->batch = tdm_batch_begin(now_ns);
    worker->has_answered = true;
}

static void serve_requests(struct tdm_worker *worker)
{
    if (!worker->request_count)
        return;
    for (unsigned i = 0; i < LOOKAHEAD; i++)
        expect(worker, i);
    for (unsigned i = 0; i < worker->request_count; i++) {
        expect(worker, i + LOOKAHEAD);
        worker->request = &worker->requests[i];
        uint32_t seq = worker->request->header.seq;
        tdm_batch_add(&worker->batch, &worker->request->header);
        if (seq != worker->first_seq + worker->verdict_count ||
            worker->verdict_count == TDM_BATCH_VERDICTS)
            send_verdicts(worker);
        struct tdm_verdict verdict = serve_request(worker);
        if (worker->verdict_count == 0)
            worker->first_seq = seq;
        tdm_verdict_write(worker->verdicts + (size_t)worker->verdict_count++ * TDM_VERDICT_LEN,
                          verdict);
    }
    worker->request_count = 0;
    /* Where pollers stay awake for the sake of latency, a batch would spare no wake-up. */
    bool gathers = !worker->sleeper.spins && !worker->sleeper.lingers;
    uint64_t now_ns = tdm_clock_ns(CLOCK_MONOTONIC);
    if (!gathers || tdm_batch_is_due(&worker->batch, now_ns))
        send_batch(worker, now_ns);
}

static void accept_request(struct tdm_worker *worker, const struct tdm_message *request)
{
    worker->requests[worker->request_count++] = *request;
    if (worker->request_count == TDM_BURST)
        serve_requests(worker);
}

/* False for a heartbeat, or for what is no request. */
static bool accept_message(struct tdm_worker *worker, uint8_t *data, uint32_t len)
{
    struct tdm_message message = {.body = data + TDM_HEADER_LEN, .len = len - TDM_HEADER_LEN};
    if (!tdm_header_read(&message.header, data, len) || message.header.index != TDM_INDEX_REQUEST) {
        worker->bad_messages++;
        return false;
    }
    if (message.header.kind != TDM_KIND_BUNDLE) {
        accept_request(worker, &message);
        return message.header.kind != TDM_KIND_HEARTBEAT;
    }
    for (uint32_t at = 0; at < message.len; at += RTE_CACHE_LINE_SIZE)
        rte_prefetch1(message.body + at);
    for (struct tdm_message part; tdm_bundle_take(&message, &part);)
        accept_request(worker, &part);
    worker->bad_messages += message.len > 0;
    return true;
}

static bool poll_port(struct tdm_worker *worker)
{
    struct rte_mbuf *mbufs[TDM_BURST];
    uint16_t count = rte_eth_rx_burst(worker->outbox.port, 0, mbufs, TDM_BURST);
    bool traffic = false;
    for (unsigned i = 0; i < count; i++)
        rte_prefetch0(rte_pktmbuf_mtod(mbufs[i], void *));
    for (unsigned i = 0; i < count; i++)
        traffic |= accept_message(worker, rte_pktmbuf_mtod(mbufs[i], uint8_t *),
                                  mbufs[i]->nb_segs == 1 ? mbufs[i]->data_len : 0);
    serve_requests(worker);
    rte_pktmbuf_free_bulk(mbufs, count);
    return traffic;
}

static bool poll_rings(struct tdm_worker *worker)
{
    struct tdm_ring_request requests[TDM_BURST];
    unsigned count = tdm_ring_link_peek(worker->rings, requests, TDM_BURST);
    bool traffic = false;
    for (unsigned i = 0; i < count; i++)
        rte_prefetch0(requests[i].data);
    for (unsigned i = 0; i < count; i++)
        traffic |= accept_message(worker, requests[i].data, (uint32_t)requests[i].len);
    serve_requests(worker);
    tdm_ring_link_consume(worker->rings, count);
    return traffic;
}

static bool poll_link(struct tdm_worker *worker)
{
    return worker->rings ? poll_rings(worker) : poll_port(worker);
}

bool tdm_worker_poll(struct tdm_worker *worker)
{
    uint64_t now_ns = tdm_clock_ns(CLOCK_MONOTONIC);
    worker->batch = tdm_batch_begin(now_ns);
    worker->has_answered = false;
    bool traffic = poll_link(worker);
    for (bool more = traffic; more && !worker->has_answered;)
        more = poll_link(worker);
    send_batch(worker, now_ns);
    if (worker->engine.stats && now_ns - worker->history.read_ns >= TDM_SECOND)
        read_stats(worker, now_ns);
    if (worker->has_control)
        tdm_control_poll(&worker->control, now_ns);
    return traffic;
}

void tdm_worker_rest(struct tdm_worker *worker, bool worked)
{
    if (worked)
        tdm_sleeper_worked(&worker->sleeper);
    else
        tdm_sleeper_idle(&worker->sleeper,
                         tdm_outbox_count(&worker->outbox) ? TDM_AWAITS_SILENT : 0);
}
