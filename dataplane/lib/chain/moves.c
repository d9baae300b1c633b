/* Connections that move between members, in both directions or in one.
 *
 * An engine that has missed a part of a connection is told to begin again at a segment, by
 * TDM_B_AFRESH. The first segment that comes here may be a poor start: earlier bytes may have been
 * lost with another host and be sent again, later ones may have gone by that host, or it may be
 * from the middle of a message, which no parser can read. A rule could then miss what follows. So
 * the engines begin once more when one of these shows. Each time they forget what they knew, so
 * that is done only a few times for a move. */
#include "chain/copying_state.h"

#include "chain/offload.h"
#include "flow/tcp_state.h"

enum { REPAIRS_MAX = 8 };

/* An engine that sees no acknowledgements takes the largest window for an end's room. */
enum { UNACKNOWLEDGED_MAX = 1 << 29 };

/* And Suricata's HTTP parser gives up for good at 512 requests that have had no answer. */
enum { UNANSWERED_MAX = 200 };

void tdm_moves_cede(struct tdm_copying *copying, struct tdm_flow *flow, uint8_t ends)
{
    struct carriage *carriage = tdm_copying_carriage(copying, flow);
    if (ends & ~carriage->away) {
        carriage->pick_up.due = true;
        carriage->windows = (struct windows){0};
        /* Or the packets could come back by its route, and no peer would hear of that. */
        if (flow->offload)
            tdm_offload_flow_ended(copying->chain->offload, flow);
    }
    carriage->here &= ~ends & BOTH_ENDS;
    carriage->away |= ends & BOTH_ENDS;
    if (!carriage->here && carriage->away)
        tdm_flow_table_set_copy(table_of(copying), flow, true, copying->chain->tracker.now);
}

static void take_over(struct tdm_copying *copying, struct tdm_flow *flow, struct carriage *carriage,
                      uint8_t end)
{
    bool first = !carriage->here;
    carriage->here |= end & BOTH_ENDS;
    carriage->one_way_since = 0;
    if (!(carriage->away & end))
        return;
    carriage->away &= ~end & BOTH_ENDS;
    if (is_tcp_flow(copying, flow))
        flow->tcp.unsure |= (first ? BOTH_ENDS : end) & BOTH_ENDS;
    if (first) {
        copying->counted.picked_up += flow->copy;
        tdm_flow_table_set_copy(table_of(copying), flow, false, copying->chain->tracker.now);
        carriage->pick_up.due = true;
    }
    tdm_copying_note_flow(copying, flow);
}

static void begin_at(struct tdm_buffer *buffer, struct tdm_flow *flow, struct carriage *carriage)
{
    struct pick_up *pick_up = &carriage->pick_up;
    unsigned sender = buffer->track.sender;
    uint32_t ack = tdm_tcp_ack(&buffer->packet);
    uint32_t *other_next = &flow->tcp.next_seq[!sender];
    bool other_is_sure = (carriage->here & ~flow->tcp.unsure) >> !sender & 1;
    if (!other_is_sure || tdm_tcp_is_after(ack, *other_next))
        *other_next = ack;
    pick_up->start[sender] = tdm_tcp_seq(&buffer->packet);
    pick_up->start[!sender] = *other_next;
    pick_up->silent = pick_up->unacknowledged = BOTH_ENDS;
    pick_up->due = false;
    pick_up->unanswered = 0;
    buffer->flags |= TDM_B_AFRESH;
}

/* For a segment with data. */
static bool misses_start(const struct pick_up *pick_up, const struct tdm_buffer *buffer)
{
    unsigned sender = buffer->track.sender;
    uint32_t seq = tdm_tcp_seq(&buffer->packet), start = pick_up->start[sender];
    return tdm_tcp_is_after(start, seq) ? pick_up->unacknowledged >> sender & 1
                                        : seq != start && (pick_up->silent >> sender & 1);
}

/* For a segment with data: whether it is the client's first since the server has said something. */
static bool begins_turn(const struct pick_up *pick_up, const struct tdm_buffer *buffer,
                        const struct tdm_flow *flow)
{
    unsigned sender = buffer->track.sender;
    return pick_up->awaits_turn && sender == flow->initiator &&
           tdm_tcp_is_after(tdm_tcp_ack(&buffer->packet), pick_up->start[!sender]);
}

static bool outruns_window(const struct pick_up *pick_up, const struct tdm_buffer *buffer)
{
    unsigned sender = buffer->track.sender;
    return (int32_t)(tdm_tcp_seq(&buffer->packet) - pick_up->start[sender]) > UNACKNOWLEDGED_MAX ||
           (int32_t)(tdm_tcp_ack(&buffer->packet) - pick_up->start[!sender]) > UNACKNOWLEDGED_MAX;
}

/* For the client's data, while the server's crosses a peer. Counts it if it begins a turn. */
static bool is_one_turn_too_many(struct pick_up *pick_up, const struct tdm_buffer *buffer)
{
    uint32_t ack = tdm_tcp_ack(&buffer->packet);
    if (pick_up->unanswered && !tdm_tcp_is_after(ack, pick_up->turn_ack))
        return false;
    pick_up->turn_ack = ack;
    return ++pick_up->unanswered > UNANSWERED_MAX;
}

/* For a segment whose other direction crosses a peer. */
static void follow_one_way(struct tdm_copying *copying, const struct tdm_buffer *buffer,
                           struct tdm_flow *flow, struct carriage *carriage)
{
    struct tdm_tracker *tracker = &copying->chain->tracker;
    unsigned sender = buffer->track.sender;
    uint32_t ack = tdm_tcp_ack(&buffer->packet);
    if (!tdm_tcp_is_after(ack, flow->tcp.acknowledged[!sender]))
        return;
    flow->tcp.next_seq[!sender] = ack;
    if (!carriage->one_way_since)
        carriage->one_way_since = tracker->now;
    tdm_one_way_note(&tracker->one_way, tracker->flows, flow, sender,
                     tracker->now - carriage->one_way_since, tracker->now);
}

void tdm_moves_follow(struct tdm_copying *copying, struct tdm_buffer *buffer, struct tdm_flow *flow)
{
    struct carriage *carriage = tdm_copying_carriage(copying, flow);
    struct pick_up *pick_up = &carriage->pick_up;
    const struct tdm_packet *packet = &buffer->packet;
    unsigned sender = buffer->track.sender;
    uint8_t end = (uint8_t)(1u << sender), other = end ^ BOTH_ENDS;
    if (!(carriage->here & end))
        take_over(copying, flow, carriage, end);
    if (likely(!pick_up->due && !pick_up->repairs_left && !carriage->away))
        return;
    if (!tdm_tcp_acknowledges(packet)) {
        if (pick_up->due && (tdm_packet_tcp_flags(packet) & TDM_TCP_RST))
            buffer->flags |= TDM_B_AFRESH;
        return;
    }
    bool has_data = packet->end > packet->payload, one_way = carriage->away & other;
    if (one_way && !pick_up->due)
        follow_one_way(copying, buffer, flow, carriage);
    if (pick_up->due || (one_way && outruns_window(pick_up, buffer))) {
        begin_at(buffer, flow, carriage);
        pick_up->repairs_left = REPAIRS_MAX;
        pick_up->awaits_turn = true;
    } else if (has_data && one_way && sender == flow->initiator &&
               is_one_turn_too_many(pick_up, buffer)) {
        begin_at(buffer, flow, carriage);
    } else if (has_data && pick_up->repairs_left) {
        bool missed = misses_start(pick_up, buffer);
        if (missed || begins_turn(pick_up, buffer, flow)) {
            begin_at(buffer, flow, carriage);
            pick_up->repairs_left--;
            pick_up->awaits_turn = missed;
        }
    }
    if (has_data && !tdm_tcp_is_after(pick_up->start[sender], tdm_tcp_seq(packet)))
        pick_up->silent &= other & BOTH_ENDS;
    if (!tdm_tcp_is_after(pick_up->start[!sender], tdm_tcp_ack(packet)))
        pick_up->unacknowledged &= end & BOTH_ENDS;
}
