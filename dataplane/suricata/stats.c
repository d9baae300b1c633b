/* SPDX-License-Identifier: GPL-2.0-only */
/* Suricata's own counters and memory, as link/engine_stats.h has them. */
#include "adapter.h"

#include <fnmatch.h>

#include "app-layer-htp-mem.h"
#include "defrag-hash.h"
#include "stream-tcp-reassemble.h"

static const struct {
    enum tdm_skip skip;
    const char *pattern;
} sources[] = {
    {TDM_SKIP_MEMORY, "flow.memcap"},
    {TDM_SKIP_MEMORY, "tcp.ssn_memcap_drop"},
    {TDM_SKIP_MEMORY, "tcp.segment_memcap_drop"},
    {TDM_SKIP_MEMORY, "tcp.reassembly_region_cap"},
    {TDM_SKIP_MEMORY, "tcp.insert_data_normal_fail"},
    {TDM_SKIP_MEMORY, "defrag.max_*_reached"},
    {TDM_SKIP_EVICTED, "flow.get_used"},
    {TDM_SKIP_EVICTED, "defrag.tracker_hard_reuse"},
    {TDM_SKIP_GAPS, "tcp.reassembly_gap"},
    {TDM_SKIP_ALERTS, "detect.alert_queue_overflow"},
    {TDM_SKIP_DEPTH, "tcp.stream_depth_reached"},
};

enum { COUNTERS_MAX = 8 };

/* The packet thread's counters that add up to each count. */
static struct {
    const int64_t *values[COUNTERS_MAX];
    unsigned count;
} sums[TDM_SKIPS];

bool tdm_suricata_stats_start(ThreadVars *thread, struct tdm_error *error)
{
    for (size_t i = 0; i < sizeof sources / sizeof *sources; i++) {
        __typeof__(*sums) *sum = &sums[sources[i].skip];
        unsigned before = sum->count;
        for (const StatsCounter *each = thread->perf_public_ctx.head; each; each = each->next) {
            if (fnmatch(sources[i].pattern, each->name, 0) == 0 && sum->count < COUNTERS_MAX)
                sum->values[sum->count++] = &thread->perf_private_ctx.head[each->id].value;
        }
        if (sum->count == before)
            return tdm_fail(error, "this Suricata has no counter %s", sources[i].pattern);
    }
    return true;
}

uint64_t tdm_suricata_skipped(enum tdm_skip skip)
{
    uint64_t total = 0;
    for (unsigned i = 0; i < sums[skip].count; i++)
        total += (uint64_t)*sums[skip].values[i];
    return total;
}

void tdm_suricata_stats(void *context, struct tdm_engine_stats *stats)
{
    (void)context;
    for (unsigned skip = 0; skip < TDM_SKIPS; skip++)
        stats->skipped[skip] = tdm_suricata_skipped(skip);
    stats->skipped[TDM_SKIP_MEMORY] += HTPMemcapGlobalCounter();
    stats->skipped[TDM_SKIP_EVICTED] += tdm_suricata_flows_evicted;
    stats->skipped[TDM_SKIP_PARSER] += tdm_suricata_parser_errors;

    struct tdm_memory_pool *pool = stats->pools;
    *pool++ = (struct tdm_memory_pool){"flows", FlowGetMemuse(), FlowGetMemcap()};
    *pool++ = (struct tdm_memory_pool){"streams", StreamTcpMemuseCounter(), StreamTcpGetMemcap()};
    *pool++ = (struct tdm_memory_pool){"reassembly", StreamTcpReassembleMemuseGlobalCounter(),
                                       StreamTcpReassembleGetMemcap()};
    *pool++ =
        (struct tdm_memory_pool){"fragments", DefragTrackerGetMemuse(), DefragTrackerGetMemcap()};
    *pool = (struct tdm_memory_pool){"http", HTPMemuseGlobalCounter(), HTPGetMemcap()};
}
