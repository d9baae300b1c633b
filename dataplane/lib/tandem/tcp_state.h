/* Follows a TCP connection far enough to choose its timeout and to notice port reuse. It drops
 * nothing: judging segments is the engines' job. */
#pragma once

#include "tandem/flow_table.h"

/* Takes in a segment from end `sender`, before flow->heard counts it, and returns the flow's new
 * state. A FIN or reset counts only near the sequence number that its sender has reached. */
enum tdm_flow_state tdm_tcp_state_update(struct tdm_flow *flow, const struct tdm_packet *segment,
                                         unsigned sender);
