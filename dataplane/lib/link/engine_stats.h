/* An engine's own statistics, in words that all engines share: how full its memory is, and what it
 * has not inspected. docs/reference/counters.md explains each. */
#pragma once

#include <jansson.h>
#include <stdint.h>

enum tdm_skip {
    TDM_SKIP_MEMORY,  /* times that a memory limit refused a flow, a segment or a fragment */
    TDM_SKIP_EVICTED, /* open flows that it forgot, to make room */
    TDM_SKIP_GAPS,    /* holes in streams, which it went on past */
    TDM_SKIP_ALERTS,  /* alerts that found a packet's queue full */
    TDM_SKIP_DEPTH,   /* streams that it stopped reassembling at their depth limit */
    TDM_SKIP_PARSER,  /* flows whose protocol its parser gave up on */
    TDM_SKIPS,
};

enum { TDM_POOLS_MAX = 6 };

struct tdm_engine_stats {
    uint64_t skipped[TDM_SKIPS]; /* since the engine started */
    struct tdm_memory_pool {
        const char *name;     /* NULL past the last */
        uint64_t used, limit; /* bytes */
    } pools[TDM_POOLS_MAX];
};

/* The latest statistics, and when each count last grew. All zeros is a start. */
struct tdm_engine_history {
    struct tdm_engine_stats latest;
    uint64_t read_ns, grew_ns[TDM_SKIPS];
};

void tdm_engine_history_add(struct tdm_engine_history *history,
                            const struct tdm_engine_stats *stats, uint64_t now_ns);

/* Adds `memory`, `skipped` and `skipped_seconds_ago` to a worker's report. */
void tdm_engine_history_report(const struct tdm_engine_history *history, json_t *out);
