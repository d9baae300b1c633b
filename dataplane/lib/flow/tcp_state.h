/* Follows a TCP connection far enough to choose its timeout and to notice port reuse. It drops
 * nothing: judging segments is the engines' packet. */
#pragma once

#include "flow/tracker.h"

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
