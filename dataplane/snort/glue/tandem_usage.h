/* SPDX-License-Identifier: GPL-2.0-only */
/* For spp_session.c: Snort's own statistics of its memory, and of what it has left uninspected. */
#include "perf.h"
#include "stream_common.h"
#include "tandem_hooks.h"

extern MemPool *hi_gzip_mempool;

static void tandem_read_cache(const SessionCache *cache, struct tdm_snort_pool *pool,
                              uint64_t *pruned)
{
    uint64_t each = sizeof(SFXHASH_NODE) + sizeof(SessionKey) + sizeof(SessionControlBlock) +
                    sessionFlowMempool.obj_size + 2 * sizeof(MemBucket);
    if (!cache)
        return;
    each += cache->protocol_session_pool ? cache->protocol_session_pool->obj_size : 0;
    pool->used = each * sfxhash_count(cache->hashTable);
    pool->limit = each * cache->max_sessions;
    *pruned += cache->prunes;
}

static void tandem_read_usage(struct tdm_snort_usage *usage)
{
    tandem_read_cache(proto_session_caches[SESSION_PROTO_TCP], &usage->tcp_sessions,
                      &usage->sessions_pruned);
    tandem_read_cache(proto_session_caches[SESSION_PROTO_UDP], &usage->udp_sessions,
                      &usage->sessions_pruned);
    usage->segments.used = session_mem_in_use;
    usage->segments.limit = session_configuration ? session_configuration->memcap : 0;
    if (hi_gzip_mempool) {
        usage->gzip.used = hi_gzip_mempool->used_memory;
        usage->gzip.limit = hi_gzip_mempool->max_memory;
    }
    usage->fragment_faults = sfBase.iFragFaults;
    if (s5stats.tcp_gaps > tandem_hooks->fin_gaps)
        usage->gaps = s5stats.tcp_gaps - tandem_hooks->fin_gaps;
    usage->events_lost = pc.match_limit + pc.queue_limit + pc.log_limit;
}

static inline void tandem_offer_usage(void)
{
    tandem_hooks->read_usage = tandem_read_usage;
}
