/* Reassembles one direction of a TCP connection, in bounded memory.
 *
 * Every byte is delivered once and in order, and the first copy of it wins. Data that arrives in
 * order is delivered from the packet itself. A hole is given up, and counted as missing, when the
 * receiver has acknowledged all of it, when the data behind it cannot be kept, or at the end. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* What the streams of one owner share. */
struct tdm_streams {
    size_t stream_max, total_max; /* bytes, with their bookkeeping */
    size_t total;
    bool remembers; /* keep delivered data until it is acknowledged, to show with a repeat */
    uint64_t missing, overflows;

    /* Neither may call back into the stream. Offsets count from the stream's first byte. */
    void (*deliver)(void *context, uint64_t offset, const uint8_t *data, uint32_t len,
                    uint64_t missing);
    /* Bytes that had come before. `earlier` is their first copy, or NULL if that is gone. */
    void (*repeat)(void *context, uint64_t offset, const uint8_t *data, uint32_t len,
                   const uint8_t *earlier);
};

/* Zero is a stream that has seen nothing. */
struct tdm_stream {
    struct tdm_piece *first, *ahead, *last; /* in order; `ahead` is the first undelivered */
    uint64_t next, acked;
    size_t held;
    uint32_t origin; /* the sequence number of the first byte */
    bool started;
};

/* Does nothing once the stream has started. */
void tdm_stream_start(struct tdm_stream *stream, uint32_t origin);

/* A stream that has not started starts here. Data far beyond any window is ignored. */
void tdm_stream_add(struct tdm_stream *stream, struct tdm_streams *all, void *context, uint32_t seq,
                    const uint8_t *data, uint32_t len);
void tdm_stream_ack(struct tdm_stream *stream, struct tdm_streams *all, void *context,
                    uint32_t ack);

/* Delivers what lies behind holes. */
void tdm_stream_flush(struct tdm_stream *stream, struct tdm_streams *all, void *context);

/* Frees what it holds. */
void tdm_stream_clear(struct tdm_stream *stream, struct tdm_streams *all);
