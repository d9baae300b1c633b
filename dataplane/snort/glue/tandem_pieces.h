/* SPDX-License-Identifier: GPL-2.0-only */
/* For snort_stream_tcp.c: tells the joint search which segment a packet became, and which segments
 * a reassembled buffer is made of. The search compares the bytes itself. */
#include "tandem_hooks.h"

static inline struct tdm_piece tandem_piece(StreamSegment *segment, const uint8_t *copy)
{
    return (struct tdm_piece){copy, segment->data, segment->orig_dsize, &segment->tandem_scan};
}

static inline void tandem_queued(StreamSegment *segment, const Packet *p)
{
    tandem_hooks->pieces.queued = tandem_piece(segment, p->data);
}

static inline void tandem_flushing(StreamSegment *segment, const uint8_t *to, unsigned len)
{
    struct tdm_pieces *pieces = &tandem_hooks->pieces;
    if (segment->tandem_scan.joint && len == segment->orig_dsize &&
        pieces->count < TANDEM_PIECES_MAX)
        pieces->flushed[pieces->count++] = tandem_piece(segment, to);
}

static inline void tandem_freeing(const StreamSegment *segment)
{
    struct tdm_pieces *pieces = &tandem_hooks->pieces;
    pieces->count = 0;
    if (pieces->queued.scan == &segment->tandem_scan)
        pieces->queued = (struct tdm_piece){0};
}
