#include "link/engine_stats.h"

#include "base/clock.h"
#include "base/control.h"

static const char *const skip_names[TDM_SKIPS] = {
    [TDM_SKIP_MEMORY] = "memory", [TDM_SKIP_EVICTED] = "flows_evicted",
    [TDM_SKIP_GAPS] = "gaps",     [TDM_SKIP_ALERTS] = "alerts_lost",
    [TDM_SKIP_DEPTH] = "depth",   [TDM_SKIP_PARSER] = "parser_errors",
};

void tdm_engine_history_add(struct tdm_engine_history *history,
                            const struct tdm_engine_stats *stats, uint64_t now_ns)
{
    for (unsigned skip = 0; skip < TDM_SKIPS; skip++) {
        if (stats->skipped[skip] > history->latest.skipped[skip])
            history->grew_ns[skip] = now_ns;
    }
    history->latest = *stats;
    history->read_ns = now_ns;
}

void tdm_engine_history_report(const struct tdm_engine_history *history, json_t *out)
{
    json_t *memory = json_object(), *skipped = json_object(), *ago = json_object();
    for (unsigned i = 0; i < TDM_POOLS_MAX && history->latest.pools[i].name; i++) {
        const struct tdm_memory_pool *pool = &history->latest.pools[i];
        json_t *entry = json_object();
        tdm_json_set_count(entry, "used", pool->used);
        tdm_json_set_count(entry, "limit", pool->limit);
        json_object_set_new(memory, pool->name, entry);
    }
    for (unsigned skip = 0; skip < TDM_SKIPS; skip++) {
        tdm_json_set_count(skipped, skip_names[skip], history->latest.skipped[skip]);
        if (history->latest.skipped[skip])
            tdm_json_set_count(ago, skip_names[skip],
                               (history->read_ns - history->grew_ns[skip]) / TDM_SECOND);
    }
    json_object_set_new(out, "memory", memory);
    json_object_set_new(out, "skipped", skipped);
    json_object_set_new(out, "skipped_seconds_ago", ago);
}
