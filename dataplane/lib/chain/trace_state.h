/* What the files behind chain/trace.h share. */
#pragma once

#include <stdatomic.h>

#include "chain/shard.h"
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
    /* The shard that has the packet, plus 1. No other reads or writes the rest. */
    atomic_uint holder;
    json_t *report;
    uint64_t time_ns;    /* its buffer's. One that an earlier trace chose may have its number */
    uint64_t arrived_ns; /* monotonic, like the next */
    uint64_t ended_ns;   /* 0 while it is in the chain */
    unsigned awaited;    /* see tdm_trace_await() */

    /* As they were last seen, to tell what a step has changed. */
    struct tdm_flow_key key;
    uint16_t marks;
};

/* All shards share it. The first starts and reads it while it holds the others. */
struct tdm_trace {
    json_int_t id;
    atomic_uint users;
    _Atomic enum trace_state state;
    struct tdm_acl *match; /* NULL for every frame */
    uint64_t deadline_ns, read_ns;
    /* For each shard, the path of each flow that it has taken back, by the flow's ID. */
    json_t *offloaded[TDM_SHARDS_MAX];
    unsigned wanted;
    atomic_uint count;
    struct traced_packet packets[];
};

/* trace_packets.c */

/* Starts the report that has this index. */
void tdm_trace_begin(struct tdm_chain *chain, struct tdm_buffer *buffer, unsigned index);

/* For the reports on the flow's packets, if that path leads past the front end. */
void tdm_trace_note_path(const struct tdm_chain *chain, const struct tdm_flow *flow,
                         enum tdm_path path);
