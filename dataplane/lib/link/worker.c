#include "link/worker.h"

#include <rte_random.h>
#include <unistd.h>

#include "base/bytes.h"
#include "base/clock.h"
#include "base/control.h"
#include "base/jail.h"
#include "link/batch.h"
#include "link/sleeper.h"
#include "link/worker_link.h"

enum { LOOKAHEAD = 3, MATCHES_MAX = 64 };

/* So many pushes without a rest are most of a window, whatever its size: see base/packing.h. */
enum { LONG_QUEUE_PUSHES = 2 };

enum { PRIMARY_PAUSE_US = 10000, PRIMARY_TRIES = 90000 };

/* What one shard of the front end is owed. */
struct shard {
    uint32_t path;
    uint8_t number, worker;
    struct tdm_batch batch;
    /* Verdicts not yet sent, for consecutive requests. */
    uint32_t first_seq;
    unsigned verdict_count;
    uint8_t verdicts[TDM_BATCH_VERDICTS * TDM_VERDICT_LEN];
};

struct tdm_worker {
    struct tdm_engine engine;
    struct tdm_control control;
    bool has_control;
    struct tdm_sleeper sleeper;
    uint64_t incarnation;

    struct tdm_message requests[TDM_BURST];
    unsigned request_count;
    const struct tdm_message *request; /* the one being served */

    uint32_t batching; /* a bit for each shard whose batch has begun */
    uint64_t poll_began_ns;
    bool has_answered; /* every shard, in this poll */

    uint8_t matches[MATCHES_MAX * TDM_MATCH_LEN]; /* of the request being served */
    uint32_t matches_len;
    uint32_t dropping_rule; /* likewise, or 0 */

    uint64_t packets, vouched, flow_ends, flows_released;
    struct tdm_engine_history history;
    struct tdm_worker_link link;
    struct shard shards[TDM_HEADER_SHARDS];
};

static uint64_t monotonic_ns(void)
{
    return tdm_clock_ns(CLOCK_MONOTONIC);
}

void tdm_worker_use_clock(struct tdm_worker *worker, uint64_t (*now_ns)(void))
{
    worker->link.now_ns = now_ns;
}

static struct tdm_worker *create(struct tdm_engine engine)
{
    struct tdm_worker *worker = calloc(1, sizeof *worker);
    if (!worker)
        return NULL;
    worker->engine = engine;
    tdm_worker_use_clock(worker, monotonic_ns);
    worker->incarnation = rte_rand() | 1;
    for (unsigned i = 0; i < TDM_HEADER_SHARDS; i++)
        worker->shards[i].number = (uint8_t)i;
    tdm_sleeper_init(&worker->sleeper, false);
    return worker;
}

struct tdm_worker *tdm_worker_create(uint16_t port, struct rte_mempool *pool,
                                     struct tdm_engine engine)
{
    struct tdm_worker *worker = create(engine);
    if (worker)
        tdm_worker_link_use_port(&worker->link, port, pool);
    return worker;
}

struct tdm_worker *tdm_worker_attach(uint32_t path, struct tdm_engine engine,
                                     struct tdm_error *error)
{
    struct tdm_worker *worker = create(engine);
    if (worker && tdm_worker_link_use_rings(&worker->link, path, error))
        return worker;
    tdm_worker_destroy(worker);
    return NULL;
}

void tdm_worker_destroy(struct tdm_worker *worker)
{
    if (!worker)
        return;
    if (worker->has_control)
        tdm_control_close(&worker->control);
    tdm_worker_link_cleanup(&worker->link);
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
    tdm_json_set_count(out, "bad_messages", worker->link.bad_messages);
    tdm_json_set_count(out, "answers_lost", worker->link.answers_lost);
    tdm_json_set_count(out, "answers_delayed", worker->link.answers_delayed);
    tdm_json_set_count(out, "credit_written_off", worker->link.credit.written_off);
    json_object_set_new(out, "sleep", tdm_sleeper_report(&worker->sleeper));
    json_object_set_new(out, "load", tdm_sleeper_report_load(&worker->sleeper));
    if (worker->engine.report)
        worker->engine.report(worker->engine.context, out);
    if (worker->engine.stats) {
        read_stats(worker, worker->link.now_ns());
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
    struct rte_mempool *pool = tdm_pool_create(TDM_WORKER_LINK_MBUFS, 0, error);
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
    if (worker->link.ring_count)
        worker->sleeper.naps_only = true;
    else
        tdm_sleeper_watch(&worker->sleeper, worker->link.outbox.port);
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

static struct shard *served_shard(struct tdm_worker *worker)
{
    return &worker->shards[worker->request->header.shard];
}

static void answer(struct tdm_worker *worker, const struct shard *shard, struct tdm_header header,
                   const uint8_t *body, uint32_t len)
{
    header.shard = shard->number;
    header.path = shard->path;
    header.worker = shard->worker;
    header.index = TDM_INDEX_ANSWER;
    tdm_worker_link_answer(&worker->link, header, body, len);
}

static void send_verdicts(struct tdm_worker *worker, struct shard *shard)
{
    const struct tdm_engine *engine = &worker->engine;
    if (shard->verdict_count)
        answer(worker, shard,
               (struct tdm_header){
                   .kind = TDM_KIND_VERDICTS,
                   .flags = TDM_H_CREDITED | (engine->logs_flow_ids ? TDM_H_LOGGED_ID : 0),
                   .seq = shard->first_seq,
                   .mark = engine->rules_edition ? engine->rules_edition(engine->context) : 0,
                   .flow_id = worker->incarnation},
               shard->verdicts, shard->verdict_count * TDM_VERDICT_LEN);
    shard->verdict_count = 0;
}

static void send_frame(struct tdm_worker *worker, uint8_t kind, const uint8_t *frame, uint32_t len,
                       bool back)
{
    struct shard *shard = served_shard(worker);
    send_verdicts(worker, shard); /* so that it cannot overtake the packets before it */
    uint16_t side = (worker->request->header.flags & TDM_H_OUTSIDE) ^ (back ? TDM_H_OUTSIDE : 0);
    answer(worker, shard,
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
        send_verdicts(worker, served_shard(worker));
    if (worker->matches_len || header.mark)
        answer(worker, served_shard(worker), header, worker->matches, worker->matches_len);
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

/* Sends the batches that are due, or all of them. */
static void send_batches(struct tdm_worker *worker, uint64_t now_ns, bool all)
{
    struct tdm_batch sent = {0};
    for (uint32_t left = worker->batching; left; left &= left - 1) {
        struct shard *shard = &worker->shards[__builtin_ctz(left)];
        if (!all && !tdm_batch_is_due(&shard->batch, now_ns - worker->poll_began_ns))
            continue;
        send_verdicts(worker, shard);
        sent.served += shard->batch.served;
        sent.pushed |= shard->batch.pushed;
        shard->batch = (struct tdm_batch){0};
        worker->batching &= ~(1u << shard->number);
    }
    if (!all && !sent.served)
        return;
    tdm_worker_link_flush(&worker->link);
    tdm_packing_note_packets(&worker->sleeper.packing, sent.served, now_ns);
    tdm_packing_note_work(&worker->sleeper.packing, sent.pushed, now_ns);
    worker->has_answered |= !worker->batching;
}

static void judge(struct tdm_worker *worker, const struct tdm_message *request)
{
    worker->request = request;
    struct shard *shard = served_shard(worker);
    uint32_t seq = request->header.seq;
    if (seq != shard->first_seq + shard->verdict_count ||
        shard->verdict_count == TDM_BATCH_VERDICTS)
        send_verdicts(worker, shard);
    shard->path = request->header.path;
    shard->worker = request->header.worker;
    tdm_batch_add(&shard->batch, &request->header);
    worker->batching |= 1u << shard->number;
    struct tdm_verdict verdict = serve_request(worker);
    if (shard->verdict_count == 0)
        shard->first_seq = seq;
    tdm_verdict_write(shard->verdicts + (size_t)shard->verdict_count++ * TDM_VERDICT_LEN, verdict);
}

static void serve_requests(void *context)
{
    struct tdm_worker *worker = context;
    if (!worker->request_count)
        return;
    for (unsigned i = 0; i < LOOKAHEAD; i++)
        expect(worker, i);
    for (unsigned i = 0; i < worker->request_count; i++) {
        expect(worker, i + LOOKAHEAD);
        judge(worker, &worker->requests[i]);
    }
    worker->request_count = 0;
    /* Where pollers stay awake for the sake of latency, a batch would spare no wake-up. */
    bool hurries = worker->sleeper.spins || worker->sleeper.lingers;
    uint64_t now_ns = worker->link.now_ns();
    send_batches(worker, now_ns, hurries);
    /* One poll may bring a whole window. Under slow rules, `status` would take it for a hang. */
    if (worker->has_control)
        tdm_control_poll(&worker->control, now_ns);
}

static void accept_request(struct tdm_worker *worker, const struct tdm_message *request)
{
    worker->requests[worker->request_count++] = *request;
    if (worker->request_count == TDM_BURST)
        serve_requests(worker);
}

static void accept_message(void *context, struct tdm_message *message)
{
    struct tdm_worker *worker = context;
    if (message->header.kind != TDM_KIND_BUNDLE) {
        accept_request(worker, message);
        return;
    }
    for (uint32_t at = 0; at < message->len; at += RTE_CACHE_LINE_SIZE)
        rte_prefetch1(message->body + at);
    for (struct tdm_message part; tdm_bundle_take(message, &part);)
        accept_request(worker, &part);
    worker->link.bad_messages += message->len > 0;
}

bool tdm_worker_poll(struct tdm_worker *worker)
{
    const struct tdm_request_reader reader = {worker, accept_message, serve_requests};
    uint64_t now_ns = worker->poll_began_ns = worker->link.now_ns();
    worker->has_answered = false;
    bool traffic = tdm_worker_link_read(&worker->link, &reader);
    for (bool more = traffic; more && !worker->has_answered;)
        more = tdm_worker_link_read(&worker->link, &reader);
    send_batches(worker, now_ns, true);
    if (worker->engine.stats && now_ns >= worker->history.read_ns + TDM_SECOND)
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
                         tdm_worker_link_is_behind(&worker->link) ? TDM_AWAITS_SILENT : 0);
}
