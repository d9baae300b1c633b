#include "steps/monitor/stream.h"

#include <stdlib.h>
#include <string.h>

/* A piece counts as at least PIECE_COST bytes, which also bounds a walk of the list. */
enum { WINDOW_MAX = 1 << 25, PIECE_COST = 256 };

struct tdm_piece {
    struct tdm_piece *next;
    uint64_t offset;
    uint32_t len;
    uint8_t data[];
};

static size_t cost(uint32_t len)
{
    size_t size = sizeof(struct tdm_piece) + len;
    return size > PIECE_COST ? size : PIECE_COST;
}

static uint64_t end_of(const struct tdm_piece *piece)
{
    return piece->offset + piece->len;
}

/* The offset nearest to where the stream stands. It is negative before the start. */
static int64_t offset_of(const struct tdm_stream *stream, uint32_t seq)
{
    return (int64_t)stream->next + (int32_t)(seq - stream->origin - (uint32_t)stream->next);
}

static void free_first(struct tdm_stream *stream, struct tdm_streams *all)
{
    struct tdm_piece *piece = stream->first;
    stream->first = piece->next;
    if (stream->ahead == piece)
        stream->ahead = piece->next;
    if (!stream->first)
        stream->last = NULL;
    stream->held -= cost(piece->len);
    all->total -= cost(piece->len);
    free(piece);
}

static void forget(struct tdm_stream *stream, struct tdm_streams *all)
{
    while (stream->first && stream->first != stream->ahead &&
           (!all->remembers || end_of(stream->first) <= stream->acked))
        free_first(stream, all);
}

static void deliver(struct tdm_stream *stream, struct tdm_streams *all, void *context,
                    uint64_t offset, const uint8_t *data, uint32_t len)
{
    uint64_t missing = offset - stream->next;
    all->missing += missing;
    stream->next = offset + len;
    all->deliver(context, offset, data, len, missing);
}

/* Delivers each piece that follows on, or whose hole ends at `given_up` or before. */
static void advance(struct tdm_stream *stream, struct tdm_streams *all, void *context,
                    uint64_t given_up)
{
    for (struct tdm_piece *piece = stream->ahead;
         piece && (piece->offset == stream->next || piece->offset <= given_up);
         piece = stream->ahead) {
        stream->ahead = piece->next;
        deliver(stream, all, context, piece->offset, piece->data, piece->len);
    }
}

/* Gives up remembered data for it, oldest first. */
static bool make_room(struct tdm_stream *stream, struct tdm_streams *all, uint32_t len)
{
    while (stream->held + cost(len) > all->stream_max || all->total + cost(len) > all->total_max) {
        if (!stream->first || stream->first == stream->ahead)
            return false;
        free_first(stream, all);
    }
    return true;
}

/* The last piece that starts at `offset` or before, or NULL. */
static struct tdm_piece *piece_before(const struct tdm_stream *stream, uint64_t offset)
{
    if (stream->last && stream->last->offset <= offset)
        return stream->last;
    struct tdm_piece *found = NULL;
    for (struct tdm_piece *piece = stream->first; piece && piece->offset <= offset;
         piece = piece->next)
        found = piece;
    return found;
}

/* The bytes overlap no piece. */
static bool keep(struct tdm_stream *stream, struct tdm_streams *all, uint64_t offset,
                 const uint8_t *data, uint32_t len)
{
    struct tdm_piece *piece = make_room(stream, all, len) ? malloc(sizeof *piece + len) : NULL;
    if (!piece)
        return false;
    struct tdm_piece *before = piece_before(stream, offset);
    struct tdm_piece **link = before ? &before->next : &stream->first;
    *piece = (struct tdm_piece){.next = *link, .offset = offset, .len = len};
    memcpy(piece->data, data, len);
    *link = piece;
    if (!piece->next)
        stream->last = piece;
    if (offset >= stream->next && (!stream->ahead || offset < stream->ahead->offset))
        stream->ahead = piece;
    stream->held += cost(len);
    all->total += cost(len);
    return true;
}

/* Takes bytes that have not come before. False if it has given up a hole instead, to make room. */
static bool take_new(struct tdm_stream *stream, struct tdm_streams *all, void *context,
                     uint64_t offset, const uint8_t *data, uint32_t len)
{
    bool first = !stream->ahead || offset < stream->ahead->offset;
    if (offset != stream->next && !(first && offset <= stream->acked)) {
        if (keep(stream, all, offset, data, len))
            return true;
        all->overflows++;
        if (!first) {
            advance(stream, all, context, stream->ahead->offset);
            return false;
        }
    }
    deliver(stream, all, context, offset, data, len);
    if (all->remembers && offset + len > stream->acked)
        keep(stream, all, offset, data, len);
    return true;
}

void tdm_stream_start(struct tdm_stream *stream, uint32_t origin)
{
    if (!stream->started)
        stream->origin = origin;
    stream->started = true;
}

void tdm_stream_add(struct tdm_stream *stream, struct tdm_streams *all, void *context, uint32_t seq,
                    const uint8_t *data, uint32_t len)
{
    tdm_stream_start(stream, seq);
    int64_t start = offset_of(stream, seq), stop = start + len;
    uint64_t reached = stream->next > stream->acked ? stream->next : stream->acked;
    if (stop <= 0 || start > (int64_t)(reached + WINDOW_MAX))
        return;
    /* Each turn takes a run of bytes that are all new, all in one piece, or all forgotten. */
    for (uint64_t at = start < 0 ? 0 : (uint64_t)start, end; at < (uint64_t)stop; at = end) {
        const struct tdm_piece *piece = piece_before(stream, at);
        const struct tdm_piece *after = piece ? piece->next : stream->first;
        const uint8_t *bytes = data + ((int64_t)at - start);
        bool held = piece && at < end_of(piece), old = at < stream->next;
        end = held ? end_of(piece) : after ? after->offset : UINT64_MAX;
        if (old && !held && end > stream->next)
            end = stream->next;
        if (end > (uint64_t)stop)
            end = (uint64_t)stop;
        if (held || old)
            all->repeat(context, at, bytes, (uint32_t)(end - at),
                        held ? piece->data + (at - piece->offset) : NULL);
        else if (!take_new(stream, all, context, at, bytes, (uint32_t)(end - at)))
            end = at;
        advance(stream, all, context, stream->acked);
    }
    forget(stream, all);
}

void tdm_stream_ack(struct tdm_stream *stream, struct tdm_streams *all, void *context, uint32_t ack)
{
    int64_t offset = offset_of(stream, ack);
    uint64_t reached = stream->next > stream->acked ? stream->next : stream->acked;
    if (!stream->started || offset <= (int64_t)stream->acked ||
        offset > (int64_t)(reached + WINDOW_MAX))
        return;
    stream->acked = (uint64_t)offset;
    advance(stream, all, context, stream->acked);
    forget(stream, all);
}

void tdm_stream_flush(struct tdm_stream *stream, struct tdm_streams *all, void *context)
{
    advance(stream, all, context, UINT64_MAX);
}

void tdm_stream_clear(struct tdm_stream *stream, struct tdm_streams *all)
{
    while (stream->first)
        free_first(stream, all);
}
