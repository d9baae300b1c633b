/* SPDX-License-Identifier: GPL-2.0-only */
/* For snort_stream_tcp.c: bookmarks in a stream's list of segments.
 *
 * For each packet, Snort walks from the head of the list to its first gap, and then once more to
 * where its protocol parser stopped. With the bookmarks, both walks start where they last ended.
 *
 * `tandem_run_end` is NULL, or there is no gap between the head and it. Then `tandem_unflushed` is
 * no later in the list, and every segment before that one has been flushed. */
#include "tandem_hooks.h"

/* For any change but a new tail, a segment that is marked as flushed, or the two below. */
static inline void tandem_drop_bookmarks(StreamTracker *stream)
{
    stream->tandem_run_end = NULL;
}

static inline void tandem_before_trimming(StreamTracker *stream, const StreamSegment *segment)
{
    if (segment->prev)
        tandem_drop_bookmarks(stream);
}

static inline void tandem_before_deleting(StreamTracker *stream, const StreamSegment *segment)
{
    if (segment->prev || segment == stream->tandem_run_end)
        tandem_drop_bookmarks(stream);
    else if (segment == stream->tandem_unflushed)
        stream->tandem_unflushed = segment->next;
}

/* Moves the walk to the first gap on from the head, with the first unflushed segment if it passes
 * one. */
static inline void tandem_resume_walk(const StreamTracker *stream, StreamSegment **at,
                                      StreamSegment **unflushed)
{
    StreamSegment *segment = stream->tandem_unflushed;
    if (!stream->tandem_run_end)
        return;
    *at = stream->tandem_run_end;
    while (segment != *at && segment->buffered)
        segment = segment->next;
    if (segment != *at)
        *unflushed = segment;
}

static inline void tandem_set_bookmarks(StreamTracker *stream, StreamSegment *run_end,
                                        StreamSegment *unflushed)
{
    if (!tandem_hooks->uses_bookmarks)
        return;
    stream->tandem_run_end = run_end;
    stream->tandem_unflushed = unflushed ? unflushed : run_end;
}

static inline int tandem_ends_by(const StreamSegment *segment, uint32_t seq)
{
    return (int32_t)(segment->seq + segment->size - seq) <= 0;
}

/* Moves `*at` from the first unflushed segment past those that end by `parsed`, but never past the
 * run's last. Returns the bytes that it passed. The bookmarks must have just been set. */
static inline uint32_t tandem_skip_parsed(const StreamTracker *stream, StreamSegment **at,
                                          uint32_t parsed)
{
    const StreamSegment *first = *at;
    if (!stream->tandem_run_end || !tandem_ends_by(first, parsed))
        return 0;
    *at = stream->tandem_run_end;
    while (*at != first && !tandem_ends_by((*at)->prev, parsed))
        *at = (*at)->prev;
    return (*at)->seq - first->seq;
}
