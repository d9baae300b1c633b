/* SPDX-License-Identifier: GPL-2.0-only */
/* Counts and times the checks of each rule, for `tandem rules cost`. Debian's Suricata is built
 * without its own rule profiling.
 *
 * A compiled rule is a list of inspection engines, one for each buffer that it reads. This puts a
 * timer in the place of each one's callback, so a worker that is not profiled runs none of it. It
 * does not follow a reload. */
#include "adapter.h"

#include "detect-engine.h"
#include "tm-modules.h"

#include "detect-content.h" /* which needs those */

#include "cpu_stopwatch.h"

struct stock_callback {
    const void *engine;
    union {
        InspectionBufferPktInspectFunc packet;
        InspectEngineFuncPtr transaction;
        InspectionBufferFrameInspectFunc frame;
    };
};

/* What a rule is checked on. For one frame, Suricata may also make packets to flush streams. */
struct occasion {
    uint64_t frame, transaction;
    const Flow *flow;
    bool to_server;
};

struct rule_cost {
    uint64_t checks;
    int64_t ns;
    struct occasion last;
    struct stock_callback *callbacks;
    unsigned callback_count;
};

static struct {
    DetectEngineCtx *rules;
    struct rule_cost *costs; /* by a rule's internal ID */
    struct tdm_stopwatch watch;
    int64_t engine_ns, checks_ns;
    uint64_t frames;
    TmModule stock_worker;
} profile;

static const struct stock_callback *stock_callback_of(const Signature *rule, const void *engine)
{
    const struct stock_callback *each = profile.costs[rule->iid].callbacks;
    while (each->engine != engine)
        each++;
    return each;
}

/* All of a rule's engines that run on one occasion make one check. */
static void charge(const DetectEngineThreadCtx *thread, const Signature *rule, const Packet *packet,
                   int64_t start)
{
    int64_t ns = tdm_stopwatch_read(&profile.watch) - start;
    struct rule_cost *cost = &profile.costs[rule->iid];
    struct occasion now = {.frame = profile.frames,
                           .transaction = thread->tx_id_set ? thread->tx_id : UINT64_MAX,
                           .flow = packet->flow,
                           .to_server = PKT_IS_TOSERVER(packet)};
    cost->ns += ns;
    profile.checks_ns += ns;
    cost->checks += now.frame != cost->last.frame || now.transaction != cost->last.transaction ||
                    now.flow != cost->last.flow || now.to_server != cost->last.to_server;
    cost->last = now;
}

static int time_packet(DetectEngineThreadCtx *thread, const DetectEnginePktInspectionEngine *engine,
                       const Signature *rule, Packet *packet, uint8_t *alert_flags)
{
    InspectionBufferPktInspectFunc inspect = stock_callback_of(rule, engine)->packet;
    int64_t start = tdm_stopwatch_read(&profile.watch);
    int result = inspect(thread, engine, rule, packet, alert_flags);
    charge(thread, rule, packet, start);
    return result;
}

static uint8_t time_transaction(DetectEngineCtx *rules, DetectEngineThreadCtx *thread,
                                const DetectEngineAppInspectionEngine *engine,
                                const Signature *rule, Flow *flow, uint8_t flags, void *state,
                                void *transaction, uint64_t id)
{
    InspectEngineFuncPtr inspect = stock_callback_of(rule, engine)->transaction;
    int64_t start = tdm_stopwatch_read(&profile.watch);
    uint8_t result = inspect(rules, thread, engine, rule, flow, flags, state, transaction, id);
    charge(thread, rule, thread->p, start);
    return result;
}

static int time_frame(DetectEngineThreadCtx *thread,
                      const DetectEngineFrameInspectionEngine *engine, const Signature *rule,
                      Packet *packet, const struct Frames *frames, const struct Frame *frame)
{
    InspectionBufferFrameInspectFunc inspect = stock_callback_of(rule, engine)->frame;
    int64_t start = tdm_stopwatch_read(&profile.watch);
    int result = inspect(thread, engine, rule, packet, frames, frame);
    charge(thread, rule, packet, start);
    return result;
}

static TmEcode time_worker(ThreadVars *thread, Packet *packet, void *data)
{
    profile.frames++;
    int64_t start = tdm_stopwatch_read(&profile.watch);
    TmEcode result = profile.stock_worker.Func(thread, packet, data);
    profile.engine_ns += tdm_stopwatch_read(&profile.watch) - start;
    return result;
}

static struct stock_callback *keep_callback(struct rule_cost *cost, const void *engine)
{
    struct stock_callback *grown =
        reallocarray(cost->callbacks, cost->callback_count + 1, sizeof *grown);
    if (!grown)
        FatalError("Tandem: no memory to profile the rules");
    cost->callbacks = grown;
    grown[cost->callback_count].engine = engine;
    return &grown[cost->callback_count++];
}

static void add_timers(Signature *rule)
{
    struct rule_cost *cost = &profile.costs[rule->iid];
    for (DetectEnginePktInspectionEngine *each = rule->pkt_inspect; each; each = each->next) {
        keep_callback(cost, each)->packet = each->v1.Callback;
        each->v1.Callback = time_packet;
    }
    for (DetectEngineAppInspectionEngine *each = rule->app_inspect; each; each = each->next) {
        if (!each->v2.Callback) /* it only waits for a state of the parser */
            continue;
        keep_callback(cost, each)->transaction = each->v2.Callback;
        each->v2.Callback = time_transaction;
    }
    for (DetectEngineFrameInspectionEngine *each = rule->frame_inspect; each; each = each->next) {
        keep_callback(cost, each)->frame = each->v1.Callback;
        each->v1.Callback = time_frame;
    }
}

/* If one of a buffer's keywords is the rule's fast pattern, adds that to `out`. */
static void describe_fast_pattern(json_t *out, const SigMatchData *keywords, int list)
{
    for (const SigMatchData *each = keywords; each; each = each->is_last ? NULL : each + 1) {
        if (each->type != DETECT_CONTENT)
            continue;
        DetectContentData content = *(const DetectContentData *)each->ctx;
        if (!(content.flags & DETECT_CONTENT_MPM))
            continue;
        if (content.flags & DETECT_CONTENT_FAST_PATTERN_CHOP) {
            content.content += content.fp_chop_offset;
            content.content_len = content.fp_chop_len;
        }
        char text[1024] = "";
        DetectContentPatternPrettyPrint(&content, text, sizeof text);
        const char *buffer = list < DETECT_SM_LIST_DYNAMIC_START
                                 ? "payload"
                                 : DetectEngineBufferTypeGetNameById(profile.rules, list);
        json_object_set_new(out, "fast_pattern",
                            json_pack("{ss ss sb}", "content", text, "buffer", buffer, "negated",
                                      !!(content.flags & DETECT_CONTENT_NEGATED)));
    }
}

static json_t *describe(const Signature *rule, const struct rule_cost *cost)
{
    json_t *out =
        json_pack("{sI sI sI sf}", "gid", (json_int_t)rule->gid, "sid", (json_int_t)rule->id,
                  "checks", (json_int_t)cost->checks, "seconds", (double)cost->ns / TDM_SECOND);
    describe_fast_pattern(out, rule->sm_arrays[DETECT_SM_LIST_PMATCH], DETECT_SM_LIST_PMATCH);
    for (const DetectEnginePktInspectionEngine *each = rule->pkt_inspect; each; each = each->next)
        describe_fast_pattern(out, each->smd, each->sm_list_base);
    for (const DetectEngineAppInspectionEngine *each = rule->app_inspect; each; each = each->next)
        describe_fast_pattern(out, each->smd, each->sm_list_base);
    for (const DetectEngineFrameInspectionEngine *each = rule->frame_inspect; each;
         each = each->next)
        describe_fast_pattern(out, each->smd, each->sm_list_base);
    return out;
}

/* The last flows have been inspected by now. */
static TmEcode print_and_finish(ThreadVars *thread, void *data)
{
    json_t *checked = json_array();
    for (const Signature *rule = profile.rules->sig_list; rule; rule = rule->next) {
        if (profile.costs[rule->iid].checks)
            json_array_append_new(checked, describe(rule, &profile.costs[rule->iid]));
    }
    json_t *all = json_pack("{s{sf sf so}}", "profile", "engine_seconds",
                            (double)profile.engine_ns / TDM_SECOND, "checks_seconds",
                            (double)profile.checks_ns / TDM_SECOND, "rules", checked);
    flockfile(stdout);
    json_dumpf(all, stdout, JSON_COMPACT);
    puts("");
    fflush(stdout);
    funlockfile(stdout);
    json_decref(all);
    DetectEngineDeReference(&profile.rules);
    return profile.stock_worker.ThreadDeinit(thread, data);
}

void tdm_suricata_profile_rules(void)
{
    profile.rules = DetectEngineGetCurrent();
    if (!profile.rules)
        FatalError("Tandem: there are no rules to profile");
    profile.costs = calloc(profile.rules->sig_array_len + 1, sizeof *profile.costs);
    if (!profile.costs)
        FatalError("Tandem: no memory to profile the rules");
    for (Signature *rule = profile.rules->sig_list; rule; rule = rule->next)
        add_timers(rule);
    tdm_stopwatch_init(&profile.watch);

    TmModule *worker = &tmm_modules[TMM_FLOWWORKER];
    profile.stock_worker = *worker;
    worker->Func = time_worker;
    worker->ThreadDeinit = print_and_finish;
}
