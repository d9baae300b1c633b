/* SPDX-License-Identifier: GPL-2.0-only */
#include "metadata.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/control.h"
#include "joint_search.h"
#include "keywords.h"
#include "literals.h"
#include "match/prefix_index.h"
#include "match/substring.h"
#include "pattern_search.h"
#include "prefilter.h"
#include "sessions.h"

enum { CACHE_LINE = 64 };

static struct tdm_sessions sessions;
static uint64_t flow_id; /* of the frame being inspected */
static uint64_t sessions_by_id, sessions_swept;

static void session_found(void *session)
{
    tdm_sessions_bind(&sessions, flow_id, session);
}

static void session_freed(void *session)
{
    tdm_sessions_forget(&sessions, session);
    if (tdm_snort_hooks_1.session == session)
        tdm_snort_hooks_1.session = NULL;
}

struct tdm_snort_hooks tdm_snort_hooks_1 = {
    .session_found = session_found,
    .session_freed = session_freed,
    .search_create = tdm_search_create,
    .search_add = tdm_search_add,
    .search_prepare = tdm_search_prepare,
    .search_run = tdm_joint_run,
    .search_count = tdm_search_count,
    .search_destroy = tdm_search_destroy,
    .prefilter_for = tdm_prefilter_for,
    .prefilter_excludes = tdm_prefilter_excludes,
    .index_create = tdm_prefix_index_create,
    .index_add = tdm_prefix_index_add,
    .index_seal = tdm_prefix_index_seal,
    .index_find = tdm_prefix_index_find,
    .index_destroy = tdm_prefix_index_destroy,
    .substring_find = tdm_substring_find,
    .substring_find_caseless = tdm_substring_find_caseless,
    .keywords_create = tdm_keywords_create,
    .keywords_add = tdm_keywords_add,
    .keywords_prepare = tdm_keywords_prepare,
    .keywords_skip = tdm_keywords_skip,
    .keywords_destroy = tdm_keywords_destroy,
    .joint_begin = tdm_joint_begin,
    .joint_end = tdm_joint_end,
    .prefetches = true,
    .keeps_spares = true,
    .uses_bookmarks = true,
    .remembers_unlisted = true,
};
extern struct tdm_snort_hooks tdm_snort_hooks_2
    __attribute__((alias("tdm_snort_hooks_1"), visibility("default")));
extern struct tdm_snort_hooks tdm_snort_hooks_3
    __attribute__((alias("tdm_snort_hooks_1"), visibility("default")));
extern struct tdm_snort_hooks tdm_snort_hooks_4
    __attribute__((alias("tdm_snort_hooks_1"), visibility("default")));
extern struct tdm_snort_hooks tdm_snort_hooks_5
    __attribute__((alias("tdm_snort_hooks_1"), visibility("default")));

/* For measuring what each part gains. It runs before Snort has seen the table. */
__attribute__((constructor)) static void leave_parts_out(void)
{
    struct tdm_snort_hooks *hooks = &tdm_snort_hooks_1;
    const char *parts = getenv("TANDEM_SNORT_WITHOUT");
    size_t version_3_size = offsetof(struct tdm_snort_hooks, substring_find);
    if (parts && strstr(parts, "index"))
        hooks->index_create = NULL;
    if (parts && strstr(parts, "version4"))
        memset((char *)hooks + version_3_size, 0, sizeof *hooks - version_3_size);
}

void tdm_metadata_begin(const struct tdm_header *header, const uint8_t *frame, bool by_id)
{
    struct tdm_snort_hooks *hooks = &tdm_snort_hooks_1;
    if (!(header->flags & TDM_H_PLAIN))
        return;
    if (header->flags & TDM_H_L3_SUM_OK)
        hooks->good_ip = frame + header->l3;
    if (header->flags & TDM_H_L4_SUM_OK)
        hooks->good_transport = frame + header->l4;
    flow_id = header->flow_id;
    if (flow_id && by_id) {
        hooks->flow_transport = frame + header->l4;
        hooks->session = tdm_sessions_find(&sessions, flow_id);
        sessions_by_id += hooks->session != NULL;
    }
}

void tdm_metadata_end(void)
{
    struct tdm_snort_hooks *hooks = &tdm_snort_hooks_1;
    hooks->good_ip = hooks->good_transport = hooks->flow_transport = hooks->session = NULL;
}

void tdm_metadata_note_places(const struct tdm_header *header, const void *connection)
{
    struct tdm_session_entry *entry = &sessions.entries[header->flow_id % TDM_SESSIONS];
    if (entry->flow_id != header->flow_id || !entry->session)
        return;
    entry->connection = connection;
    if (tdm_snort_hooks_1.places_of)
        tdm_snort_hooks_1.places_of(entry->session, &entry->places);
}

static void prefetch(const void *start, size_t size)
{
    for (size_t at = 0; start && at < size + CACHE_LINE - 1; at += CACHE_LINE)
        __builtin_prefetch((const char *)start + at, 1);
}

void tdm_metadata_expect(__attribute__((unused)) void *context, const struct tdm_header *header)
{
    static uint64_t last_expected; /* whose state is on its way already */
    const struct tdm_session_entry *entry = &sessions.entries[header->flow_id % TDM_SESSIONS];
    if (header->flow_id == last_expected || entry->flow_id != header->flow_id)
        return;
    last_expected = header->flow_id;
    prefetch(entry->connection, 1);
    prefetch(entry->session, tdm_snort_hooks_1.session_size + 1);
    for (size_t i = 0; i < sizeof entry->places.lines / sizeof *entry->places.lines; i++)
        prefetch(entry->places.lines[i], CACHE_LINE);
    prefetch(entry->places.trackers, tdm_snort_hooks_1.trackers_size);
}

bool tdm_metadata_release(const struct tdm_flow_end *end, uint64_t time_ns)
{
    void *session = tdm_sessions_find(&sessions, end->flow_id);
    return session && tdm_snort_hooks_1.session_release(session, time_ns / TDM_SECOND);
}

void tdm_metadata_sweep(uint64_t time_ns)
{
    if (tdm_snort_hooks_1.sessions_sweep)
        sessions_swept += tdm_snort_hooks_1.sessions_sweep(time_ns / TDM_SECOND);
}

void tdm_metadata_stats(__attribute__((unused)) void *context, struct tdm_engine_stats *stats)
{
    struct tdm_snort_usage usage = {0};
    tdm_snort_hooks_1.read_usage(&usage);
    *stats = (struct tdm_engine_stats){
        .skipped = {[TDM_SKIP_MEMORY] = tdm_snort_hooks_1.refusals + usage.fragment_faults,
                    [TDM_SKIP_EVICTED] = usage.sessions_pruned,
                    [TDM_SKIP_GAPS] = usage.gaps,
                    [TDM_SKIP_ALERTS] = usage.events_lost},
        .pools = {{"tcp_sessions", usage.tcp_sessions.used, usage.tcp_sessions.limit},
                  {"udp_sessions", usage.udp_sessions.used, usage.udp_sessions.limit},
                  {"reassembly", usage.segments.used, usage.segments.limit},
                  {"gzip", usage.gzip.used, usage.gzip.limit}},
    };
}

void tdm_metadata_report(__attribute__((unused)) void *context, json_t *out)
{
    tdm_json_set_count(out, "sessions_swept", sessions_swept);
    tdm_json_set_count(out, "sessions_by_id", sessions_by_id);
    tdm_json_set_count(out, "databases_compiled", tdm_search_totals.compiled);
    tdm_json_set_count(out, "databases_cached", tdm_search_totals.cached);
    tdm_json_set_count(out, "pcre_skipped", tdm_prefilter_exclusions);
    tdm_json_set_count(out, "bytes_scanned", tdm_literals_bytes_read);
    tdm_json_set_count(out, "joint_scans", tdm_joint_scans);
    tdm_json_set_count(out, "list_lookups", tdm_snort_hooks_1.list_lookups);
}
