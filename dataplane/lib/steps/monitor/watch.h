/* Turns the packets of one flow into a monitor's events. */
#pragma once

#include "chain/buffer.h"
#include "steps/monitor/module.h"
#include "steps/monitor/stream.h"

/* What the watches of one monitor share. */
struct tdm_watches {
    struct tdm_loaded loaded;
    struct tdm_streams streams; /* whose total includes the watches themselves */
    uint64_t active, started, refused;
};

struct tdm_watch;

/* Its module has been started. */
void tdm_watches_init(struct tdm_watches *all, size_t stream_max, size_t total_max);

/* For the flow of this packet, which is no ICMP error or later fragment. NULL if out of room. */
struct tdm_watch *tdm_watch_start(struct tdm_watches *all, const struct tdm_buffer *buffer);

/* False once the connection has closed in good order. */
bool tdm_watch_packet(struct tdm_watch *watch, const struct tdm_buffer *buffer);

/* Raises the last events, and frees the watch. */
void tdm_watch_end(struct tdm_watch *watch, uint64_t time_ns);
