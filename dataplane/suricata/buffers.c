/* SPDX-License-Identifier: GPL-2.0-only */
/* Keeps Suricata's stream buffers for the connections that need them. Left to itself it holds a
 * closed connection's for a minute, and once its memory is full it turns away everybody's data. */
#include "adapter.h"

#include "app-layer-htp-mem.h"
#include "flow-hash.h"
#include "flow-private.h"
#include "flow-timeout.h"
#include "stream-tcp-reassemble.h"

#include "base/clock.h"

enum {
    LINGERING_MAX = 1 << 14,
    /* Percent of a memory limit, from which closed connections give way, and then idle ones. */
    CLOSED_GIVE_WAY = 25,
    IDLE_GIVE_WAY = 80,
    SAMPLE_FLOWS = 64,
    SAMPLE_BUCKETS = 4096,
    BLOCKED_SECONDS = 600,
};

/* A flow may be freed at any time, so this is only ever compared with those in its bucket. */
struct flow_note {
    const Flow *flow;
    uint32_t hash;
};

static struct flow_note finished; /* by the frame being inspected */

/* Closed connections that may still have something to show, the oldest first. After a reset, the
 * sender's later data would prove it forged. */
static struct flow_note lingering[LINGERING_MAX];
static uint32_t lingering_head, lingering_tail;

uint64_t tdm_suricata_flows_evicted;

static bool holds_buffers(const Flow *flow)
{
    const TcpSession *session = flow->protoctx;
    return flow->proto == IPPROTO_TCP && session &&
           (flow->alstate || session->client.sb.region.buf || session->server.sb.region.buf);
}

static bool is_closed(const Flow *flow)
{
    return ((const TcpSession *)flow->protoctx)->state == TCP_CLOSED;
}

void tdm_suricata_buffers_watch(const Flow *flow)
{
    if (holds_buffers(flow) && (is_closed(flow) || (flow->flags & FLOW_ACTION_DROP)))
        finished = (struct flow_note){flow, flow->flow_hash};
}

/* Locks `bucket`. The link in it that points to the flow, if that still holds buffers, or NULL. */
static Flow **find(struct flow_note note, FlowBucket **bucket)
{
    *bucket = &flow_hash[note.hash % flow_config.hash_size];
    FBLOCK_LOCK(*bucket);
    for (Flow **link = &(*bucket)->head; *link; link = &(*link)->next) {
        if (*link == note.flow)
            return holds_buffers(*link) ? link : NULL;
    }
    return NULL;
}

/* The flow itself stays, so that its last retransmissions are still known for what they are.
 * So does its parser's state, if the flow's record is to count its transactions. */
static void free_buffers(Flow *flow)
{
    StreamTcpDisableAppLayer(flow);
    if (!tdm_suricata_logs_flows())
        FlowCleanupAppLayer(flow);
    StreamTcpSessionCleanup(flow->protoctx);
}

static void end_oldest_lingering(ThreadVars *thread)
{
    FlowBucket *bucket;
    Flow **link = find(lingering[lingering_head++ % LINGERING_MAX], &bucket);
    if (link && is_closed(*link))
        tdm_suricata_flow_end(thread, link);
    FBLOCK_UNLOCK(bucket);
}

void tdm_suricata_buffers_settle(ThreadVars *thread)
{
    struct flow_note note = finished;
    if (!note.flow)
        return;
    finished.flow = NULL;
    FlowBucket *bucket;
    Flow **link = find(note, &bucket);
    bool lingers = false;
    if (link) {
        Flow *flow = *link;
        const TcpSession *session = flow->protoctx;
        FLOWLOCK_WRLOCK(flow);
        if (flow->flags & FLOW_ACTION_DROP) {
            free_buffers(flow);
            flow->timeout_policy = MIN(flow->timeout_policy, (uint32_t)BLOCKED_SECONDS);
        } else if (is_closed(flow)) {
            lingers = (session->flags & STREAMTCP_FLAG_CLOSED_BY_RST) || FlowNeedsReassembly(flow);
            if (!lingers)
                free_buffers(flow);
        }
        FLOWLOCK_UNLOCK(flow);
    }
    FBLOCK_UNLOCK(bucket);
    if (!lingers)
        return;
    if (lingering_tail - lingering_head == LINGERING_MAX)
        end_oldest_lingering(thread);
    lingering[lingering_tail++ % LINGERING_MAX] = note;
}

static uint64_t percent(uint64_t used, uint64_t limit)
{
    return limit ? used * 100 / limit : 0;
}

/* Looks at the next few connections that hold buffers, and ends those that have been silent for
 * longer than most. The front end has one picked up again when it next speaks. */
static void evict_idle(ThreadVars *thread, uint64_t now)
{
    static uint32_t cursor;
    static uint64_t patience = UINT64_MAX;
    uint64_t longest = 0;
    unsigned sampled = 0;
    for (unsigned i = 0; i < SAMPLE_BUCKETS && sampled < SAMPLE_FLOWS; i++) {
        FlowBucket *bucket = &flow_hash[cursor++ % flow_config.hash_size];
        if (!__atomic_load_n(&bucket->head, __ATOMIC_RELAXED))
            continue;
        FBLOCK_LOCK(bucket);
        for (Flow **link = &bucket->head; *link;) {
            uint64_t last = SCTIME_SECS((*link)->lastts);
            uint64_t idle = holds_buffers(*link) && now > last ? now - last : 0;
            sampled += holds_buffers(*link);
            longest = MAX(longest, idle);
            if (idle > patience) {
                tdm_suricata_flows_evicted += !is_closed(*link);
                (*link)->flow_end_flags |= FLOW_END_FLAG_FORCED;
                tdm_suricata_flow_end(thread, link);
            } else {
                link = &(*link)->next;
            }
        }
        FBLOCK_UNLOCK(bucket);
    }
    if (sampled)
        patience = MAX(longest * 3 / 4, 1);
}

void tdm_suricata_buffers_reclaim(ThreadVars *thread, uint64_t time_ns, bool may_evict)
{
    uint64_t fullest =
        MAX(percent(StreamTcpReassembleMemuseGlobalCounter(), StreamTcpReassembleGetMemcap()),
            percent(HTPMemuseGlobalCounter(), HTPGetMemcap()));
    if (fullest >= CLOSED_GIVE_WAY && lingering_head != lingering_tail) {
        for (unsigned i = 0; i < SAMPLE_FLOWS && lingering_head != lingering_tail; i++)
            end_oldest_lingering(thread);
    } else if (fullest >= IDLE_GIVE_WAY && may_evict) {
        evict_idle(thread, time_ns / TDM_SECOND);
    }
}
