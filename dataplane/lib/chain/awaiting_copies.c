/* A packet can be quicker than the copy of its flow, or than the news that its flow has been
 * elsewhere. The steps would drop it, or reset its connection. So a packet that shows such signs
 * waits before it is tracked, and then arrives again. A sign alone changes nothing, since anyone
 * can forge it: without a word from a peer, the packet is then judged like any other. */
#include "chain/copying_state.h"

#include "base/clock.h"
#include "chain/shard_host.h"
#include "flow/tcp_state.h"

enum { WAIT_MS = 250, WAIT_AGAIN_SECONDS = 5 };
enum { OPTION_END, OPTION_NOTHING, OPTION_SCALE = 3, SCALE_MAX = 14, TCP_HEADER_MIN = 20 };

static uint32_t now_ms(const struct tdm_copying *copying)
{
    return (uint32_t)(copying->now_ns / TDM_MILLISECOND);
}

static bool has_waited_enough(const struct tdm_copying *copying, const struct tdm_buffer *buffer)
{
    return copying->waiting.finishing || now_ms(copying) - buffer->kept_since >= WAIT_MS;
}

void tdm_awaiting_note_scale(struct windows *windows, const struct tdm_buffer *buffer)
{
    const struct tdm_packet *packet = &buffer->packet;
    unsigned sender = buffer->track.sender;
    if (buffer->track.flags & TDM_T_NEW_SYN)
        *windows = (struct windows){0};
    windows->greeted |= (1u << sender) & BOTH_ENDS;
    const uint8_t *at = packet->data + packet->l4 + TCP_HEADER_MIN;
    for (const uint8_t *end = packet->data + packet->payload; end - at >= 3 && *at != OPTION_END;
         at += *at == OPTION_NOTHING ? 1 : RTE_MIN(RTE_MAX(at[1], 2), end - at)) {
        if (*at == OPTION_SCALE) {
            windows->scaling |= (1u << sender) & BOTH_ENDS;
            windows->scale[sender] = RTE_MIN(at[2], (uint8_t)SCALE_MAX);
        }
    }
}

static void note_window(struct windows *windows, const struct tdm_buffer *buffer)
{
    const struct tdm_packet *packet = &buffer->packet;
    unsigned sender = buffer->track.sender;
    uint32_t room = tdm_get16(packet->data + packet->l4 + 14);
    uint32_t edge = tdm_tcp_ack(packet) +
                    (windows->scaling == BOTH_ENDS ? room << windows->scale[sender] : room);
    if (!(windows->known >> !sender & 1) || tdm_tcp_is_after(edge, windows->edge[!sender]))
        windows->edge[!sender] = edge;
    windows->known |= (1u << !sender) & BOTH_ENDS;
}

/* Whether the segment could be sent only after one that has not come by here. */
static bool follows_unseen(const struct tdm_buffer *buffer, const struct tdm_flow *flow,
                           const struct carriage *carriage)
{
    const struct tdm_packet *packet = &buffer->packet;
    const struct tdm_flow_tcp *tcp = &flow->tcp;
    unsigned sender = buffer->track.sender;
    uint8_t flags = tdm_packet_tcp_flags(packet) & (TDM_TCP_SYN | TDM_TCP_ACK | TDM_TCP_RST);
    if (flags == (TDM_TCP_SYN | TDM_TCP_ACK))
        return tdm_tcp_ack(packet) - tcp->syn_seq - 1 > TDM_FRAME_MAX;
    if (flags != TDM_TCP_ACK)
        return false;
    if (tcp->handshake == TDM_HANDSHAKE_ASKED && sender == tcp->opener &&
        tdm_tcp_seq(packet) - tcp->syn_seq - 1 <= TDM_FRAME_MAX)
        return true;
    if (carriage->here != BOTH_ENDS || tcp->unsure || tcp->blocked || carriage->pick_up.due)
        return false;
    uint32_t last = tdm_tcp_seq(packet) + packet->end - packet->payload - 1;
    return tdm_tcp_is_after(tdm_tcp_ack(packet), tcp->next_seq[!sender]) ||
           ((carriage->windows.known >> sender & 1) &&
            tdm_tcp_is_after(last, carriage->windows.edge[sender]));
}

static bool is_denied(const struct tdm_chain *chain, const struct tdm_buffer *buffer)
{
    for (unsigned i = 0; i < chain->step_count; i++) {
        struct tdm_step *step = chain->steps[i];
        if (step->kind->denies && tdm_step_sees(step, buffer) && step->kind->denies(step, buffer))
            return true;
    }
    return false;
}

/* A datagram or an ICMP error waits only if it has nothing to lose, since most need no copy. Those
 * leave half of the room to TCP. */
static bool may_be_of_peers_flow(const struct tdm_copying *copying, const struct tdm_buffer *buffer)
{
    if (tdm_flow_is_opener(&buffer->packet))
        return false;
    return tdm_packet_is_tcp(&buffer->packet) ||
           (copying->waiting.count < WAITING_MAX / 2 && is_denied(copying->chain, buffer));
}

/* False if it must go on. `carriage` is NULL for a packet without a flow. */
static bool keep(struct tdm_copying *copying, struct tdm_buffer *buffer, struct carriage *carriage)
{
    struct tdm_chain *chain = copying->chain;
    bool is_over =
        copying->waiting.again ? has_waited_enough(copying, buffer) : copying->waiting.finishing;
    if (is_over || copying->waiting.count == WAITING_MAX) {
        copying->counted.waited_in_vain++;
        if (carriage)
            carriage->waited_at = chain->tracker.now;
        return false;
    }
    copying->counted.waited += !copying->waiting.again;
    copying->waiting.buffers[copying->waiting.count++] = buffer;
    if (carriage)
        carriage->waiting_round = copying->waiting.round;
    tdm_chain_take_back_arrival(chain, buffer);
    return true;
}

/* A tdm_screen_fn. */
static bool screen(struct tdm_tracker *tracker, struct tdm_track *track, struct tdm_flow *flow)
{
    struct tdm_copying *copying = container_of(tracker, struct tdm_chain, tracker)->copying;
    struct tdm_buffer *buffer = container_of(track, struct tdm_buffer, track);
    const struct tdm_packet *packet = &buffer->packet;
    if ((packet->flags & TDM_P_BAD_SUM) || buffer->local)
        return true;
    bool may_wait = tracker->now < copying->peers_until && !(packet->flags & TDM_P_HEAD);
    if (!flow)
        return !(may_wait && may_be_of_peers_flow(copying, buffer) && keep(copying, buffer, NULL));
    if ((track->flags & TDM_T_RELATED) || buffer->side != tdm_flow_side_of(flow, track->sender) ||
        (tdm_flow_is_opener(packet) && tdm_flow_is_surely_closed(flow)))
        return true;
    struct carriage *carriage = tdm_copying_carriage(copying, flow);
    if (carriage->waited_at && tracker->now - carriage->waited_at < WAIT_AGAIN_SECONDS)
        may_wait = false;
    if (may_wait &&
        (carriage->waiting_round == copying->waiting.round ||
         follows_unseen(buffer, flow, carriage)) &&
        keep(copying, buffer, carriage))
        return false;
    if (carriage->windows.greeted == BOTH_ENDS && tdm_tcp_acknowledges(packet))
        note_window(&carriage->windows, buffer);
    tdm_moves_follow(copying, buffer, flow);
    return true;
}

unsigned tdm_copying_track(struct tdm_copying *copying, struct tdm_buffer **buffers, unsigned count,
                           enum tdm_side side)
{
    if (!count)
        return 0;
    const struct tdm_packet *packets[TDM_BURST];
    struct tdm_track *tracks[TDM_BURST];
    for (unsigned i = 0; i < count; i++) {
        packets[i] = &buffers[i]->packet;
        tracks[i] = &buffers[i]->track;
    }
    unsigned kept = copying->waiting.count, going = 0;
    tdm_tracker_track_screened(&copying->chain->tracker, packets, tracks, count, side,
                               side == TDM_SIDE_UNKNOWN ? NULL : screen);
    for (unsigned i = 0; i < count; i++) {
        if (kept < copying->waiting.count && copying->waiting.buffers[kept] == buffers[i])
            kept++;
        else
            buffers[going++] = buffers[i];
    }
    return going;
}

/* Where no hash places a packet, its copy may have come to another shard. Returns how many stay. */
static unsigned send_after_copies(struct tdm_chain *chain, struct tdm_buffer **buffers,
                                  unsigned count)
{
    unsigned staying = 0;
    for (unsigned i = 0; i < count; i++) {
        struct rte_mbuf *mbuf = tdm_buffer_mbuf(buffers[i]);
        if (tdm_shard_of(chain, &buffers[i]->packet, buffers[i]->side) == chain->shard_index)
            buffers[staying++] = buffers[i];
        else
            tdm_shard_steer(chain, &mbuf, 1, buffers[i]->side);
    }
    return staying;
}

void tdm_awaiting_poll(struct tdm_copying *copying)
{
    /* Not as they arrive, when the time is still that from before the front end's sleep. */
    while (copying->waiting.timed < copying->waiting.count)
        copying->waiting.buffers[copying->waiting.timed++]->kept_since = now_ms(copying);
    if (!copying->waiting.stirred && !has_waited_enough(copying, copying->waiting.buffers[0]))
        return;
    struct tdm_buffer *buffers[WAITING_MAX];
    unsigned count = copying->waiting.count;
    memcpy(buffers, copying->waiting.buffers, count * sizeof(struct tdm_buffer *));
    copying->waiting.count = 0;
    copying->waiting.round++;
    copying->waiting.stirred = false;
    copying->waiting.again = true;
    if (copying->chain->place)
        count = send_after_copies(copying->chain, buffers, count);
    for (unsigned at = 0; at < count; at += TDM_BURST)
        tdm_chain_input(copying->chain, buffers + at, RTE_MIN(count - at, (unsigned)TDM_BURST));
    copying->waiting.again = false;
    copying->waiting.timed = copying->waiting.count;
}

bool tdm_copying_busy(const struct tdm_copying *copying)
{
    return copying->waiting.count > 0;
}

void tdm_copying_finish(struct tdm_copying *copying)
{
    copying->waiting.finishing = true;
}
