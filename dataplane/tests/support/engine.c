#include "engine.h"

#include <ctype.h>

#include "rig.h"

static void record(struct rig_request request)
{
    assert_true(rig.request_count < RIG_LOG_MAX);
    rig.requests[rig.request_count++] = request;
}

static bool says(const struct tdm_packet *packet, const char *word)
{
    return (packet->flags & TDM_P_TRANSPORT) && packet->end - packet->payload >= strlen(word) &&
           memcmp(packet->data + packet->payload, word, strlen(word)) == 0;
}

static struct tdm_verdict inspect(void *context, const struct tdm_header *header, uint8_t *data,
                                  uint32_t len)
{
    struct tdm_worker *worker = *(struct tdm_worker **)context;
    struct frame frame = {.data = data, .len = len};
    record((struct rig_request){.header = *header, .frame = frame_resize(frame, len)});

    struct tdm_packet packet = frame_parse(frame);
    struct tdm_verdict verdict = {.action = TDM_DROP, .cause = TDM_CAUSE_RULE, .hold = RIG_HOLD};
    if ((says(&packet, "block") || says(&packet, "drop")) && isdigit(data[len - 1]))
        tdm_worker_dropped_by(worker, (uint32_t)(data[len - 1] - '0'));
    if (says(&packet, "block")) {
        verdict.action = TDM_BLOCK;
    } else if (says(&packet, "bypass")) {
        verdict.action = TDM_BYPASS;
    } else if (says(&packet, "letgo")) { /* whether or not the front end allows it */
        verdict = (struct tdm_verdict){.action = TDM_BYPASS, .cause = TDM_CAUSE_LET_GO};
    } else if (says(&packet, "cause") || says(&packet, "bar")) {
        verdict.action = says(&packet, "bar") ? TDM_BLOCK : TDM_DROP;
        verdict.cause = (uint8_t)(data[len - 1] - '0');
    } else if (says(&packet, "unknown")) {
        bool picks_up = header->flags & TDM_H_RESUMED;
        verdict = (struct tdm_verdict){.action = picks_up ? TDM_PASS : TDM_DROP,
                                       .cause = picks_up ? TDM_CAUSE_OTHER : TDM_CAUSE_MIDSTREAM};
    } else if (says(&packet, "remark")) {
        verdict = (struct tdm_verdict){.cause = (uint8_t)(data[len - 1] - '0')};
    } else if (says(&packet, "replace")) {
        if (isdigit(data[len - 1]))
            tdm_worker_matched(worker, (uint32_t)(data[len - 1] - '0'));
        memcpy(data, rig.replacement.data, len);
        verdict.action = TDM_REPLACE;
    } else if (says(&packet, "reset")) {
        tdm_worker_reject(worker, TDM_REJECT_SENDER);
        tdm_worker_reject(worker, TDM_REJECT_RECEIVER);
    } else if (!says(&packet, "drop")) {
        if (says(&packet, "inject"))
            tdm_worker_inject(worker, rig.injection.data, rig.injection.len, false);
        if (says(&packet, "match"))
            tdm_worker_matched(worker, (uint32_t)(data[len - 1] - '0'));
        verdict.action = TDM_PASS;
    }
    return verdict;
}

static bool flow_ended(__rte_unused void *context, const struct tdm_flow_end *end, uint64_t time_ns)
{
    record((struct rig_request){
        .header = {.kind = TDM_KIND_FLOW_END, .flow_id = end->flow_id, .time_ns = time_ns},
        .key = end->key});
    return true;
}

static void text(__rte_unused void *context, const struct tdm_header *header, const uint8_t *lines,
                 uint32_t len)
{
    struct frame frame = {.data = (uint8_t *)lines, .len = len};
    record((struct rig_request){.header = *header, .frame = frame_resize(frame, len)});
}

static uint32_t rules_edition(__rte_unused void *context)
{
    return 1 + rig.reloads;
}

struct tdm_engine scripted_engine(struct tdm_worker **worker)
{
    return (struct tdm_engine){.context = worker,
                               .inspect = inspect,
                               .flow_ended = flow_ended,
                               .text = text,
                               .rules_edition = rules_edition};
}
