#include "steps/monitor/tcp_ends.h"

#include "packet/packet.h"

void tdm_tcp_ends_init(struct tdm_tcp_ends *ends, uint8_t flags)
{
    *ends = (struct tdm_tcp_ends){.state = {TDM_ESTABLISHED, TDM_ESTABLISHED}};
    if (flags & TDM_TCP_SYN) {
        ends->state[TDM_CLIENT] = flags & TDM_TCP_ACK ? TDM_SYN_SENT : TDM_CLOSED;
        ends->state[TDM_SERVER] = TDM_LISTEN;
    }
}

static uint32_t fin_of(struct tdm_segment_view segment)
{
    return segment.seq + segment.len + !!(segment.flags & TDM_TCP_SYN);
}

bool tdm_tcp_ends_repeats(const struct tdm_tcp_ends *ends, enum tdm_peer sender,
                          struct tdm_segment_view segment)
{
    if (segment.flags & TDM_TCP_SYN)
        return (ends->syn_sent >> sender & 1) && ends->syn[sender] == segment.seq;
    return (segment.flags & TDM_TCP_FIN) && (ends->fin_sent >> sender & 1) &&
           ends->fin[sender] == fin_of(segment);
}

static bool acknowledges(struct tdm_segment_view segment, uint32_t seq)
{
    return (segment.flags & TDM_TCP_ACK) && (int32_t)(segment.ack - seq) > 0;
}

static void send_segment(struct tdm_tcp_ends *ends, enum tdm_peer end,
                         struct tdm_segment_view segment)
{
    enum tdm_tcp_state *state = &ends->state[end];
    if ((segment.flags & TDM_TCP_SYN) && *state < TDM_ESTABLISHED) {
        ends->syn[end] = segment.seq;
        ends->syn_sent |= (uint8_t)(1u << end);
        if (*state <= TDM_LISTEN)
            *state = segment.flags & TDM_TCP_ACK ? TDM_SYN_RECEIVED : TDM_SYN_SENT;
    }
    /* An end that acknowledges has had its peer's SYN, whether or not that was seen. */
    if (*state == TDM_SYN_SENT && (segment.flags & (TDM_TCP_SYN | TDM_TCP_ACK)) == TDM_TCP_ACK)
        *state = TDM_ESTABLISHED;
    if ((segment.flags & TDM_TCP_FIN) &&
        (*state == TDM_SYN_RECEIVED || *state == TDM_ESTABLISHED || *state == TDM_CLOSE_WAIT)) {
        ends->fin[end] = fin_of(segment);
        ends->fin_sent |= (uint8_t)(1u << end);
        *state = *state == TDM_CLOSE_WAIT ? TDM_LAST_ACK : TDM_FIN_WAIT_1;
    }
}

static void receive_segment(struct tdm_tcp_ends *ends, enum tdm_peer end,
                            struct tdm_segment_view segment)
{
    enum tdm_tcp_state *state = &ends->state[end];
    bool syn_acked = ends->syn_sent >> end & 1 ? acknowledges(segment, ends->syn[end])
                                               : segment.flags & TDM_TCP_ACK;
    if ((segment.flags & TDM_TCP_SYN) && (*state == TDM_LISTEN || *state == TDM_SYN_SENT))
        *state = TDM_SYN_RECEIVED;
    if (*state == TDM_SYN_RECEIVED && syn_acked)
        *state = TDM_ESTABLISHED;
    if ((ends->fin_sent >> end & 1) && acknowledges(segment, ends->fin[end]))
        *state = *state == TDM_FIN_WAIT_1 ? TDM_FIN_WAIT_2
                 : *state == TDM_CLOSING  ? TDM_TIME_WAIT
                 : *state == TDM_LAST_ACK ? TDM_CLOSED
                                          : *state;
    if (segment.flags & TDM_TCP_FIN)
        *state = *state == TDM_ESTABLISHED  ? TDM_CLOSE_WAIT
                 : *state == TDM_FIN_WAIT_1 ? TDM_CLOSING
                 : *state == TDM_FIN_WAIT_2 ? TDM_TIME_WAIT
                                            : *state;
}

void tdm_tcp_ends_update(struct tdm_tcp_ends *ends, enum tdm_peer sender,
                         struct tdm_segment_view segment)
{
    if (segment.flags & TDM_TCP_RST) {
        ends->state[TDM_CLIENT] = ends->state[TDM_SERVER] = TDM_CLOSED;
        return;
    }
    send_segment(ends, sender, segment);
    receive_segment(ends, !sender, segment);
}

bool tdm_tcp_ends_closed(const struct tdm_tcp_ends *ends)
{
    for (unsigned end = 0; end < 2; end++) {
        if (ends->state[end] != TDM_CLOSED && ends->state[end] != TDM_TIME_WAIT)
            return false;
    }
    return true;
}
