/* The inspect step's life: its settings, its workers' channels, edits and reports. */
#include "steps/inspect/inspect.h"
#include "base/clock.h"
#include "base/control.h"
#include "link/port.h"

static enum tdm_step_load load(const struct tdm_step *step)
{
    const struct inspect *inspect = (const struct inspect *)step;
    enum tdm_step_load result = inspect->waiting.count ? TDM_STEP_BUSY : TDM_STEP_EMPTY;
    for (unsigned i = 0; i < inspect->worker_count; i++)
        result = RTE_MAX(result, tdm_channel_load(inspect->channels[i]));
    return result;
}

static bool is_blind(const struct tdm_step *step)
{
    const struct inspect *inspect = (const struct inspect *)step;
    for (unsigned i = 0; i < inspect->worker_count; i++) {
        const struct tdm_channel *channel = inspect->channels[i];
        if (channel->up && channel->polled_ns - channel->waiting_since_ns < inspect->failover_ns)
            return false;
    }
    return true;
}

static void report(const struct tdm_step *step, json_t *out)
{
    const struct inspect *inspect = (const struct inspect *)step;
    tdm_json_set_count(out, "inspected", inspect->counted.inspected);
    tdm_json_set_count(out, "bypassed", inspect->counted.bypassed);
    tdm_json_set_count(out, "uninspected", inspect->counted.uninspected);
    tdm_json_set_count(out, "replaced", inspect->counted.replaced);
    tdm_json_set_count(out, "flows_bypassed", inspect->counted.flows_bypassed);
    tdm_json_set_count(out, "flows_let_go", inspect->counted.flows_let_go);
    tdm_json_set_count(out, "flows_taken_back", inspect->counted.flows_taken_back);
    tdm_json_set_count(out, "flows_blocked", inspect->counted.flows_blocked);
    tdm_json_set_count(out, "flows_inherited", inspect->counted.flows_inherited);
    tdm_json_set_count(out, "flows_moved", inspect->counted.flows_moved);
    tdm_json_set_count(out, "flows_reset", inspect->counted.flows_reset);
    tdm_json_set_count(out, "flows_given_up", inspect->counted.flows_given_up);
    tdm_json_set_count(out, "given_up", inspect->counted.given_up);
    tdm_json_set_count(out, "given_up_bytes", inspect->counted.given_up_bytes);
    tdm_json_set_count(out, "flows_marked", inspect->reactions.flows_marked);
    tdm_json_set_count(out, "blocks", inspect->reactions.blocks);
    tdm_json_set_count(out, "blocks_refused", inspect->reactions.blocks_refused);
    json_t *workers = json_array();
    for (unsigned i = 0; i < inspect->worker_count; i++)
        json_array_append_new(workers, tdm_channel_report(inspect->channels[i]));
    json_object_set_new(out, "workers", workers);
}

static void report_flow(const struct tdm_step *step, struct tdm_flow *flow, json_t *out)
{
    const struct flow_state *state = tdm_step_state(step, flow);
    if (is_announced(state) && !json_object_get(out, "worker"))
        tdm_json_set_count(out, "worker", state->worker + 1u);
    if (state->action == TDM_BLOCK || (state->action && !json_object_get(out, "verdict")))
        json_object_set_new(out, "verdict",
                            json_string(state->action == TDM_BLOCK ? "block" : "bypass"));
}

static bool inspects(const struct tdm_step *step, struct tdm_flow *flow)
{
    const struct flow_state *state = tdm_step_state(step, flow);
    return is_announced(state) && state->action == TDM_PASS;
}

static unsigned worker_count(const json_t *config)
{
    return (unsigned)json_integer_value(json_object_get(config, "workers"));
}

static bool uses_rings(const json_t *config)
{
    const char *link = json_string_value(json_object_get(config, "link"));
    return link && strcmp(link, "ring") == 0;
}

static unsigned mbufs_needed(const json_t *config)
{
    unsigned each = tdm_channel_queue_size(config) + (uses_rings(config) ? TDM_RING_MBUFS : 0);
    return worker_count(config) * each + TDM_QUEUE_MAX + TDM_WAITING_MAX;
}

static bool add_channel(struct inspect *inspect, unsigned worker, struct tdm_error *error)
{
    struct tdm_chain *chain = inspect->step.chain;
    struct tdm_channel *channel = inspect->channels[worker] = malloc(sizeof *channel);
    if (!channel)
        return tdm_fail(error, "out of memory");
    tdm_channel_init(channel, chain, tdm_header_path(inspect->step.slot, worker), inspect->window,
                     chain->host.lossless ? 0 : inspect->timeout_ns, tdm_inspect_owner(inspect));
    if (uses_rings(inspect->step.config) &&
        !(channel->rings =
              tdm_ring_link_create(chain->shard_index, channel->path, chain->host.pool, error)))
        return false;
    tdm_channel_configure(channel, inspect->step.config);
    return true;
}

static bool init(struct tdm_step *step, const json_t *config, struct tdm_error *error)
{
    struct inspect *inspect = (struct inspect *)step;
    int in_path, fail_open, metadata, window, timeout_ms, overload_open = 0, failover_ms = 0;
    unsigned count = worker_count(config);
    if (json_unpack((json_t *)config, "{sb sb sb si si s?b s?i}", "in_path", &in_path, "fail_open",
                    &fail_open, "metadata", &metadata, "window", &window, "timeout_ms", &timeout_ms,
                    "overload_open", &overload_open, "failover_ms", &failover_ms) != 0 ||
        count < 1 || count > WORKERS_MAX || window < 1 || window > TDM_RING_SIZE || timeout_ms < 1)
        return tdm_step_invalid(step, error);
    inspect->in_path = in_path;
    inspect->fail_open = fail_open;
    inspect->overload_open = overload_open;
    inspect->resumes = !json_is_false(json_object_get(config, "resume"));
    inspect->offloads = !json_is_false(json_object_get(config, "offload"));
    inspect->whole_flows = json_is_true(json_object_get(config, "whole_flows"));
    inspect->timeout_ns = (uint64_t)timeout_ms * TDM_MILLISECOND;
    inspect->failover_ns = (uint64_t)(failover_ms > 0 ? failover_ms : timeout_ms) * TDM_MILLISECOND;
    inspect->metadata = metadata;
    inspect->salt =
        ((uint64_t)json_integer_value(json_object_get(config, "serial")) * TDM_STEPS_MAX +
         step->slot) *
        UINT64_C(0x9e3779b97f4a7c15);
    inspect->by_flow = json_is_true(json_object_get(config, "by_flow"));
    inspect->policy = tdm_bypass_read(config);
    inspect->worker_count = count;
    inspect->window = (unsigned)window;
    if (step->chain->running)
        inspect->first_flow = tdm_flow_table_next_id(step->chain->tracker.flows);
    unsigned kept = step->previous ? ((struct inspect *)step->previous)->worker_count : 0;
    for (unsigned i = kept; i < count; i++) {
        if (!add_channel(inspect, i, error))
            return false;
    }
    return tdm_reactions_init(&inspect->reactions, step, json_object_get(config, "on_match"),
                              error);
}

static void release_from(struct inspect *inspect, unsigned first_worker)
{
    tdm_inspect_finish(&inspect->step);
    for (unsigned i = first_worker; i < inspect->worker_count; i++)
        tdm_channel_give_up(inspect->channels[i], TDM_DROP_STEP_REMOVED);
}

static void release(struct tdm_step *step)
{
    release_from((struct inspect *)step, 0);
}

static void adopt(struct tdm_step *step)
{
    struct inspect *inspect = (struct inspect *)step, *old = (struct inspect *)step->previous;
    release_from(old, inspect->worker_count);
    for (unsigned i = 0; i < RTE_MIN(inspect->worker_count, old->worker_count); i++) {
        inspect->channels[i] = old->channels[i];
        inspect->channels[i]->owner.context = inspect;
        tdm_channel_configure(inspect->channels[i], step->config);
        old->channels[i] = NULL;
        inspect->rules_editions[i] = old->rules_editions[i];
    }
    if (!old->step.selective)
        inspect->first_flow = old->first_flow;
    inspect->healthy = old->healthy;
    if (inspect->worker_count < WORKERS_MAX)
        inspect->healthy &= (UINT64_C(1) << inspect->worker_count) - 1;
    inspect->followers = old->followers;
    inspect->rules_changes = old->rules_changes;
    inspect->counted = old->counted;
    inspect->reactions.flows_marked = old->reactions.flows_marked;
    inspect->reactions.blocks = old->reactions.blocks;
    inspect->reactions.blocks_refused = old->reactions.blocks_refused;
}

static void cleanup(struct tdm_step *step)
{
    struct inspect *inspect = (struct inspect *)step;
    for (unsigned i = 0; i < inspect->worker_count; i++) {
        if (inspect->channels[i])
            tdm_channel_cleanup(inspect->channels[i]);
        free(inspect->channels[i]);
    }
    tdm_waiting_cleanup(&inspect->waiting);
    tdm_reactions_cleanup(&inspect->reactions);
}

static const struct tdm_step_kind inspect_kind = {
    .name = "inspect",
    .size = sizeof(struct inspect),
    .mbufs_needed = mbufs_needed,
    .guards = true,
    .init = init,
    .adopt = adopt,
    .release = release,
    .finish = tdm_inspect_finish,
    .cleanup = cleanup,
    .process = tdm_inspect_process,
    .rehearse = tdm_inspect_process,
    .poll = tdm_inspect_poll,
    .load = load,
    .report = report,
    .flow_ended = tdm_inspect_flow_ended,
    .report_flow = report_flow,
    .receive = tdm_inspect_receive,
    .inspects = inspects,
    .is_blind = is_blind,
    .done_with = tdm_inspect_done_with,
    .count_offloaded = tdm_inspect_count_offloaded,
    .saving = &tdm_inspect_saving,
};
TDM_REGISTER_STEP(inspect_kind)
