/* The state of both ends of a TCP connection, as seen from between them. */
#pragma once

#include "tandem/monitor.h"

struct tdm_tcp_ends {
    enum tdm_tcp_state state[2];
    uint32_t syn[2], fin[2];    /* their sequence numbers */
    uint8_t syn_sent, fin_sent; /* a bit for each end */
};

struct tdm_segment_view {
    uint32_t seq, ack, len;
    uint8_t flags;
};

/* For a connection whose first segment that is seen has these flags. */
void tdm_tcp_ends_init(struct tdm_tcp_ends *ends, uint8_t flags);

/* Whether the segment's SYN or FIN has been sent before. */
bool tdm_tcp_ends_repeats(const struct tdm_tcp_ends *ends, enum tdm_peer sender,
                          struct tdm_segment_view segment);

/* Takes in a segment. A reset is believed, so the caller must have checked it. */
void tdm_tcp_ends_update(struct tdm_tcp_ends *ends, enum tdm_peer sender,
                         struct tdm_segment_view segment);

bool tdm_tcp_ends_closed(const struct tdm_tcp_ends *ends);
