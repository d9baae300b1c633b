/* What offloading does with the packets that cross the front end.
 *
 * When a route starts, its frames overtake those that are still queued for the front end. A TCP
 * receiver would report a gap, and its peer would send again and slow down. So only the data
 * changes path at first. The acknowledgements go on crossing the front end, which takes out what
 * they say of data beyond the gap, and they follow once the gap has closed. */
#include "chain/offload_table.h"

#include "base/bytes.h"
#include "base/clock.h"
#include "chain/trace.h"
#include "packet/sack.h"

/* A flow is considered for the first few of every so many KiB, but not for the very first. */
enum { STRIDE_KB = 256, CONSIDERED_KB = 16 };
enum { SURELY_PAYS_KB = 4096 };

#define RECENT_NS (250 * TDM_MILLISECOND)

/* After so long without data at the front end, a gap is a real loss. */
#define HANDOVER_NS (50 * TDM_MILLISECOND)
/* By then, no frame from before a route's start is still on its way. */
#define QUEUES_EMPTY_NS TDM_SECOND

static bool is_considered(const struct tdm_track *track)
{
    return track->kb >= STRIDE_KB && track->kb % STRIDE_KB < CONSIDERED_KB;
}

static struct counts counts_now(const struct tdm_offload *offload)
{
    const struct tdm_chain *chain = offload->chain;
    return (struct counts){offload->now_ns,
                           chain->packets_in[TDM_INSIDE] + chain->packets_in[TDM_OUTSIDE],
                           chain->paths[TDM_PATH_ENGINE].packets};
}

void tdm_offload_note_counts(struct tdm_offload *offload)
{
    if (offload->now_ns - offload->earlier[1].time_ns < RECENT_NS)
        return;
    struct counts then = offload->earlier[0] = offload->earlier[1];
    struct counts now = offload->earlier[1] = counts_now(offload);
    unsigned shard = offload->chain->shard_index;
    offload->common->recent[shard].all = now.all - then.all;
    offload->common->recent[shard].inspected = now.inspected - then.inspected;
}

/* While the switch has any route, each other packet costs it more, by about half of what a routed
 * one saves. So while over a third of all packets go to an engine, a flow must be longer. */
static bool pays(const struct tdm_offload *offload, const struct tdm_track *track)
{
    if (offload->offloader.path == TDM_PATH_KERNEL || track->kb >= SURELY_PAYS_KB)
        return true;
    struct counts now = counts_now(offload), then = offload->earlier[0];
    uint64_t all = now.all - then.all, inspected = now.inspected - then.inspected;
    for (unsigned shard = 0; shard < offload->chain->shard_count; shard++) {
        if (shard != offload->chain->shard_index) {
            all += offload->common->recent[shard].all;
            inspected += offload->common->recent[shard].inspected;
        }
    }
    return 3 * inspected <= all;
}

/* Whether a route would carry it. */
static bool is_ordinary(const struct tdm_buffer *buffer)
{
    const struct tdm_packet *packet = &buffer->packet;
    return (packet->flags & (TDM_P_PLAIN | TDM_P_WRAPPED | TDM_P_BAD_SUM)) == TDM_P_PLAIN &&
           (!tdm_packet_is_tcp(packet) || tdm_packet_is_mid_connection(packet)) &&
           !(buffer->track.flags & TDM_T_STRAY) && !buffer->local;
}

static uint32_t seq_of(const struct tdm_packet *segment)
{
    return tdm_get32(segment->data + segment->l4 + 4);
}

static struct entry *begin(struct tdm_offload *offload, const struct tdm_buffer *buffer,
                           struct tdm_flow *flow)
{
    const struct tdm_packet *packet = &buffer->packet;
    struct tdm_route_headers headers;
    if (offload->offloader.path == TDM_PATH_FRONT || offload->finishing ||
        offload->review.recalls != offload->chain->recalls || !is_ordinary(buffer) ||
        packet->end == packet->payload || !tdm_offload_is_allowed(offload->chain, flow) ||
        !tdm_route_headers_read(&headers, packet) || !pays(offload, &buffer->track) ||
        (offload->chain->trace && tdm_trace_wants(offload->chain, flow, TDM_PATH_FRONT)))
        return NULL;
    struct entry *entry = tdm_offload_add_entry(offload, flow);
    if (!entry) {
        offload->refused += !flow->found_no_room;
        flow->found_no_room = true;
    } else if (tdm_packet_is_tcp(packet)) {
        entry->handover.under_way = true;
        entry->handover.side = buffer->side;
        entry->handover.next_seq = flow->tcp.next_seq[buffer->track.sender];
    }
    return entry;
}

/* False if the packet's direction is not to change path yet. */
static bool follow_handover(struct tdm_offload *offload, struct entry *entry,
                            struct tdm_buffer *buffer)
{
    struct tdm_packet *segment = &buffer->packet;
    if (buffer->side == entry->handover.side) {
        uint32_t next = seq_of(segment) + segment->end - segment->payload;
        if ((int32_t)(next - entry->handover.next_seq) > 0)
            entry->handover.next_seq = next;
        entry->handover.seen_ns = offload->now_ns;
        return true;
    }
    uint32_t ack = tdm_get32(segment->data + segment->l4 + 8);
    bool quiet = entry->routes[entry->handover.side].state == ROUTE_RUNNING &&
                 offload->now_ns - entry->handover.seen_ns >= HANDOVER_NS;
    entry->handover.under_way = !quiet && (int32_t)(ack - entry->handover.next_seq) <= 0;
    if (entry->handover.under_way)
        tdm_sack_remove_from(segment, entry->handover.next_seq);
    return !entry->handover.under_way;
}

static void watch(struct tdm_offload *offload, struct entry *entry, struct tdm_buffer *buffer)
{
    if (!is_ordinary(buffer)) {
        bool syn = tdm_packet_tcp_flags(&buffer->packet) & TDM_TCP_SYN;
        if (syn || entry->flow.flow->state == TDM_FLOW_CLOSED)
            tdm_offload_take_back(offload, entry, syn ? AT_ONCE : SOON);
        return;
    }
    if (entry->recalled || (entry->handover.under_way && !follow_handover(offload, entry, buffer)))
        return;
    struct route *route = &entry->routes[buffer->side];
    if (route->state == ROUTE_UNUSED) {
        buffer->sampled = tdm_route_headers_read(&route->order.arriving, &buffer->packet);
        route->sample = buffer;
    } else if (route->state == ROUTE_RUNNING &&
               offload->now_ns - route->running_ns >= QUEUES_EMPTY_NS) {
        /* The route has gone, or the frames have changed, as when a router is replaced. */
        tdm_offload_take_back(offload, entry, AT_ONCE);
    }
}

void tdm_offload_arrived(struct tdm_offload *offload, struct tdm_buffer *const *buffers,
                         unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        struct tdm_buffer *buffer = buffers[i];
        bool considered = is_considered(&buffer->track);
        struct tdm_flow *flow = considered || offload->used ? tdm_buffer_flow(buffer) : NULL;
        if (!flow || !(considered || flow->offload))
            continue;
        struct entry *entry =
            flow->offload ? entry_of(offload, flow) : begin(offload, buffer, flow);
        if (entry)
            watch(offload, entry, buffer);
    }
}

/* A later sample of the same direction takes the place of an earlier one. */
static void learn_from(struct tdm_offload *offload, struct tdm_buffer *buffer)
{
    struct tdm_flow *flow = tdm_buffer_flow(buffer);
    buffer->sampled = false;
    if (!flow || !flow->offload)
        return;
    struct entry *entry = entry_of(offload, flow);
    struct route *route = &entry->routes[buffer->side];
    if (route->sample != buffer || route->state != ROUTE_UNUSED || entry->recalled)
        return;
    if (entry->recalls == offload->chain->recalls && !buffer->local &&
        tdm_offload_is_allowed(offload->chain, flow) &&
        tdm_route_headers_read(&route->order.leaving, &buffer->packet))
        tdm_offload_start_route(offload, entry, buffer->side);
    else
        tdm_offload_take_back(offload, entry, AT_ONCE);
}

/* Or an old route would carry the data of a new connection, which no step has seen. */
static bool must_wait(const struct tdm_offload *offload, const struct tdm_packet *packet)
{
    return offload->ending && (tdm_packet_tcp_flags(packet) & TDM_TCP_SYN) &&
           offload->ending_by_ports[bucket_of(packet->sport, packet->dport)];
}

unsigned tdm_offload_leaving(struct tdm_offload *offload, struct tdm_buffer **buffers,
                             unsigned count)
{
    if (!offload->used)
        return count;
    unsigned going = 0;
    for (unsigned i = 0; i < count; i++) {
        struct tdm_buffer *buffer = buffers[i];
        if (buffer->sampled)
            learn_from(offload, buffer);
        if (!must_wait(offload, &buffer->packet)) {
            buffers[going++] = buffer;
        } else if (offload->held_count < HELD_MAX) {
            tdm_chain_defer(offload->chain, buffer);
            offload->held[offload->held_count++] = buffer;
        } else {
            tdm_chain_drop_outside_steps(offload->chain, buffer, TDM_DROP_OUTPUT_FULL);
        }
    }
    return going;
}

void tdm_offload_release_held(struct tdm_offload *offload)
{
    unsigned kept = 0;
    for (unsigned i = 0; i < offload->held_count; i++) {
        struct tdm_buffer *buffer = offload->held[i];
        if (must_wait(offload, &buffer->packet))
            offload->held[kept++] = buffer;
        else
            tdm_chain_leave(offload->chain, &buffer, 1);
    }
    offload->held_count = kept;
}
