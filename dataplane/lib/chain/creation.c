/* Makes a chain's shards, and ends them. Their steps are chain/assembly.c's. */
#include "base/clock.h"
#include "chain/attribution.h"
#include "chain/blocks.h"
#include "chain/capturing.h"
#include "chain/checksums.h"
#include "chain/copying.h"
#include "chain/event_log.h"
#include "chain/gate.h"
#include "chain/neighbours.h"
#include "chain/offload.h"
#include "chain/shard_state.h"
#include "chain/trace.h"
#include "flow/checkpoint.h"

static void flow_ended(void *context, struct tdm_flow *flow, const struct tdm_flow_key *key)
{
    struct tdm_chain *chain = context;
    if (chain->copying)
        tdm_copying_flow_ending(chain->copying, flow);
    if (flow->offload)
        tdm_offload_flow_ended(chain->offload, flow);
    for (unsigned i = 0; i < chain->step_count; i++) {
        struct tdm_step *step = chain->steps[i];
        if (step->kind->flow_ended)
            step->kind->flow_ended(step, flow, key);
    }
    if (chain->copying)
        tdm_copying_flow_ended(chain->copying, flow);
}

static bool init_flows(struct tdm_chain *chain, struct tdm_error *error)
{
    static const char budget_key;
    unsigned count = chain->shard_count;
    /* Fewer than one flow starts each nanosecond, so no earlier run has reached this ID. */
    uint64_t now_ns = tdm_clock_ns(CLOCK_REALTIME);
    struct tdm_flow_table_config flows = {
        .capacity = chain->max_flows,
        .first_id = now_ns - now_ns % count + chain->shard_index,
        .ended = flow_ended,
        .context = chain,
    };
    if (count > 1) {
        flows.budget = tdm_shards_shared(chain, &budget_key, sizeof *flows.budget, NULL);
        flows.sharers = count;
        if (!flows.budget)
            return tdm_fail(error, "out of memory");
    }
    if (!tdm_tracker_init(&chain->tracker, &flows))
        return tdm_fail(error, "cannot make a table of %u flows", chain->max_flows);
    chain->tracker.found = tdm_checksums_decide;
    chain->blocking_rules =
        tdm_blocking_rules_create(tdm_flow_table_stats(chain->tracker.flows)->capacity);
    return chain->blocking_rules || tdm_fail(error, "out of memory");
}

static bool init(struct tdm_chain *chain, const json_t *config, struct tdm_error *error)
{
    chain->max_flows = (uint32_t)json_integer_value(json_object_get(config, "max_flows"));
    if (!init_flows(chain, error))
        return false;
    /* The key is as it was released. */
    chain->checkpoint =
        tdm_checkpoint_open(json_string_value(json_object_get(config, "ledger")), chain->max_flows);
    chain->mbufs = tdm_chain_mbufs_needed(config);
    if (!(chain->gate = tdm_gate_create(chain, config)))
        return tdm_fail(error, "out of memory");
    if (chain->shard_count > 1 && !tdm_blocks_open(chain))
        return tdm_fail(error, "out of memory");
    if (json_is_true(json_object_get(config, "offload")) &&
        !(chain->offload = tdm_offload_create(chain)))
        return tdm_fail(error, "out of memory");
    return !json_object_get(config, "events") ||
           (chain->event_log = tdm_event_log_create(chain, config, error));
}

static void destroy_shard(struct tdm_chain *chain)
{
    tdm_event_log_destroy(chain->event_log);
    chain->event_log = NULL;
    tdm_chain_destroy_steps(chain);
    for (struct tdm_buffer *buffer = chain->turned, *next; buffer; buffer = next) {
        next = buffer->next_follower;
        rte_pktmbuf_free(tdm_buffer_mbuf(buffer));
    }
    tdm_copying_destroy(chain->copying);
    tdm_capturing_destroy(chain->capturing);
    tdm_trace_destroy(chain);
    tdm_offload_destroy(chain->offload);
    tdm_blocks_close(chain);
    tdm_neighbours_destroy(chain->neighbours);
    tdm_checkpoint_close(chain->checkpoint);
    tdm_tracker_cleanup(&chain->tracker);
    free(chain->gate);
    free(chain->blocking_rules);
    free(chain);
}

/* The first goes last, since the others borrow from it. */
static void destroy_shards(struct tdm_shards *shards)
{
    for (unsigned i = shards->count; i-- > 0;) {
        if (shards->each[i].chain)
            destroy_shard(shards->each[i].chain);
    }
    tdm_shards_free(shards);
}

static bool add_shards(struct tdm_shards *shards, const json_t *config,
                       const struct tdm_chain_host *hosts, struct tdm_error *error)
{
    for (unsigned i = 0; i < shards->count; i++) {
        struct tdm_chain *chain = tdm_alloc_apart(sizeof *chain);
        if (!chain)
            return tdm_fail(error, "out of memory");
        chain->host = hosts[i];
        chain->shards = shards;
        chain->shard_index = i;
        chain->shard_count = shards->count;
        shards->each[i].chain = chain;
        shards->each[i].sleeper = hosts[i].sleeper;
        if (!init(chain, config, error))
            return false;
    }
    if (!tdm_chain_edit(shards->each[0].chain, config, error))
        return false;
    for (unsigned i = 0; i < shards->count; i++)
        shards->each[i].chain->running = true;
    return true;
}

struct tdm_chain *tdm_shards_create(const json_t *config, const struct tdm_chain_host *hosts,
                                    unsigned count, struct tdm_error *error)
{
    struct tdm_shards *shards = tdm_shards_alloc(count);
    if (!shards) {
        tdm_fail(error, "out of memory");
        return NULL;
    }
    if (add_shards(shards, config, hosts, error))
        return shards->each[0].chain;
    destroy_shards(shards);
    return NULL;
}

struct tdm_chain *tdm_chain_create(const json_t *config, const struct tdm_chain_host *host,
                                   struct tdm_error *error)
{
    return tdm_shards_create(config, host, 1, error);
}

void tdm_chain_destroy(struct tdm_chain *chain)
{
    destroy_shards(chain->shards);
}
