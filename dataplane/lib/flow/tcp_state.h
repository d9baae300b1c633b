/* Follows a TCP connection far enough to choose its timeout and to notice port reuse. It drops
 * nothing: judging segments is the engines' packet. */
#pragma once

#include "base/bytes.h"
#include "flow/tracker.h"

static inline uint32_t tdm_tcp_seq(const struct tdm_packet *segment)
{
    return tdm_get32(segment->data + segment->l4 + 4);
}

static inline uint32_t tdm_tcp_ack(const struct tdm_packet *segment)
{
    return tdm_get32(segment->data + segment->l4 + 8);
}

static inline bool tdm_tcp_is_after(uint32_t seq, uint32_t other)
{
    return (int32_t)(seq - other) > 0;
}

/* A TCP segment with ACK, and neither SYN nor RST. Takes any packet. */
static inline bool tdm_tcp_acknowledges(const struct tdm_packet *packet)
{
    uint8_t telling = TDM_TCP_SYN | TDM_TCP_RST | TDM_TCP_ACK;
    return (tdm_packet_tcp_flags(packet) & telling) == TDM_TCP_ACK;
}

/* Follows the latest handshake on a flow's ports, before tdm_tcp_state_update(). Returns some of
 * TDM_T_NEW_SYN, TDM_T_OPENS and TDM_T_REOPENS.
 *
 * A SYN alone ends no connection, since anyone can forge one. Its SYN-ACK does: it comes from the
 * other side of the chain, and a host sends one only if it has no such connection any more. */
uint8_t tdm_tcp_handshake_update(struct tdm_flow *flow, const struct tdm_packet *segment,
                                 unsigned sender);

/* Takes in a segment from end `sender`, before flow->heard counts it, and returns the flow's new
 * state. `handshake` is what tdm_tcp_handshake_update() made of it. A FIN or reset counts only near
 * the sequence number that its sender has reached. */
enum tdm_flow_state tdm_tcp_state_update(struct tdm_flow *flow, const struct tdm_packet *segment,
                                         unsigned sender, uint8_t handshake);
