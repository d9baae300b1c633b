/* What the files behind chain/trace.h share. */
#pragma once

#include "chain/trace.h"

enum trace_state {
    TRACE_CHOOSING,
    /* It chooses no more, because: */
    TRACE_COUNTED,
    TRACE_TIMED_OUT,
    TRACE_STOPPED,
    TRACE_EDITED,
};

struct traced_packet {
    json_t *report;
    uint64_t time_ns;    /* its buffer's. One that an earlier trace chose may have its number */
    uint64_t arrived_ns; /* monotonic, like the next */
    uint64_t ended_ns;   /* 0 while it is in the chain */
    unsigned awaited;    /* see tdm_trace_await() */

    /* As they were last seen, to tell what a step has changed. */
    struct tdm_flow_key key;
    uint16_t marks;
};

struct tdm_trace {
    json_int_t id;
    enum trace_state state;
    struct tdm_acl *match; /* NULL for every frame */
    uint64_t deadline_ns, read_ns;
    json_t *offloaded; /* the path of each flow that it has taken back, by the flow's ID */
    unsigned wanted, count;
    struct traced_packet packets[];
};

/* trace_packets.c */

/* Starts the next packet's report. */
void tdm_trace_begin(struct tdm_chain *chain, struct tdm_buffer *buffer);

/* For the reports on the flow's packets, if that path leads past the front end. */
void tdm_trace_note_path(struct tdm_trace *trace, const struct tdm_flow *flow, enum tdm_path path);
