#include "play.h"

#include <stdlib.h>

#include "base/bytes.h"
#include "base/clock.h"
#include "marker.h"

enum { WINDOW = 768, MARK_EVERY = 128 };

#define GIVE_UP_NS (5 * TDM_SECOND)

static struct side {
    uint8_t buffers[TDM_BLAST_BATCH][TDM_FRAME_MAX];
    struct iovec batch[TDM_BLAST_BATCH];
    unsigned held;
    uint64_t queued, marked; /* running numbers, of frames and markers alike */
} sides[2];

struct player {
    const struct tdm_wire *wire;
    struct tdm_outcome outcome;
};

/* A flow's newest frame. */
struct newest {
    uint64_t number;
    uint8_t side;
};

/* One turn of a wait that began at `since_ns`. False if that has been too long. */
static bool wait_once(struct player *player, struct tdm_idle *idle, uint64_t since_ns)
{
    tdm_idle_turn(idle, false);
    player->wire->arrived();
    player->outcome.stalled |= tdm_clock_ns(CLOCK_MONOTONIC) - since_ns > GIVE_UP_NS;
    return !player->outcome.stalled;
}

static void flush(struct player *player, enum tdm_side side)
{
    struct side *own = &sides[side];
    struct tdm_idle idle = {0};
    uint64_t since_ns = tdm_clock_ns(CLOCK_MONOTONIC);
    for (unsigned sent = 0; sent < own->held;) {
        sent += player->wire->send(side, own->batch + sent, own->held - sent);
        if (sent < own->held && !wait_once(player, &idle, since_ns))
            break;
    }
    own->held = 0;
}

static uint8_t *enqueue(struct player *player, enum tdm_side side, size_t len)
{
    struct side *own = &sides[side];
    if (own->held == TDM_BLAST_BATCH)
        flush(player, side);
    own->queued++;
    own->batch[own->held] = (struct iovec){own->buffers[own->held], len};
    return own->buffers[own->held++];
}

static void mark(struct player *player, enum tdm_side side)
{
    uint8_t *frame = enqueue(player, side, TDM_BLAST_LEN);
    sides[side].marked = sides[side].queued;
    tdm_marker_write(frame, side, sides[side].marked);
    flush(player, side);
}

/* Until the device has dealt with the frame of this number. */
static void await(struct player *player, enum tdm_side side, uint64_t number)
{
    if (tdm_markers.passed[side] >= number)
        return;
    player->wire->arrived();
    if (tdm_markers.passed[side] >= number)
        return;
    for (unsigned each = 0; each < 2; each++) {
        if (sides[each].queued > sides[each].marked)
            mark(player, each);
    }
    struct tdm_idle idle = {0};
    uint64_t since_ns = tdm_clock_ns(CLOCK_MONOTONIC);
    while (tdm_markers.passed[side] < number && wait_once(player, &idle, since_ns))
        continue;
}

/* Twice, since a switch may let a marker overtake the frames of its own burst. */
static void settle(struct player *player)
{
    for (unsigned i = 0; i < 4; i++) {
        mark(player, i % 2);
        await(player, i % 2, sides[i % 2].marked);
    }
}

/* In ones' complement, so that what one address gains and the other loses leaves checksums right.
 */
static void shift(uint8_t *word, uint32_t by)
{
    tdm_put16(word, (uint16_t)((tdm_get16(word) + by) % 0xffff));
}

static void play_entry(struct player *player, const struct tdm_scheduled *entry,
                       struct newest *newest, uint32_t copy)
{
    struct side *own = &sides[entry->side];
    if (newest->side != entry->side)
        await(player, newest->side, newest->number);
    if (own->queued > WINDOW)
        await(player, entry->side, own->queued - WINDOW);
    uint8_t *frame = memcpy(enqueue(player, entry->side, entry->len), entry->frame, entry->len);
    uint32_t by = (uint32_t)(copy * UINT64_C(40501) % 0xffff);
    if (by && entry->tails[0]) {
        shift(frame + entry->tails[TDM_INSIDE], by);
        shift(frame + entry->tails[TDM_OUTSIDE], 0xffff - by);
    }
    *newest = (struct newest){own->queued, entry->side};
    player->outcome.sent++;
    if (own->queued - own->marked >= MARK_EVERY)
        mark(player, entry->side);
}

struct tdm_outcome tdm_play(const struct tdm_wire *wire, const struct tdm_schedule *schedule,
                            uint32_t copies)
{
    static uint32_t played;
    struct newest *newest = calloc((size_t)copies * schedule->flows + 1, sizeof *newest);
    struct player player = {wire, {.stalled = !newest}};
    uint64_t base = wire->arrived();
    uint64_t start_ns = tdm_clock_ns(CLOCK_MONOTONIC);
    const struct tdm_scheduled *end = schedule->entries + schedule->count;
    for (const struct tdm_scheduled *round = schedule->entries, *entry = end;
         newest && copies && round < end && !player.outcome.stalled; round = entry) {
        for (uint32_t copy = 0; copy < copies; copy++) {
            for (entry = round; entry < end && entry->round == round->round; entry++)
                play_entry(&player, entry, &newest[(size_t)entry->flow * copies + copy],
                           played + copy);
        }
    }
    settle(&player);
    played += copies;
    free(newest);
    player.outcome.delivered = wire->arrived() - base;
    player.outcome.duration_ns = tdm_clock_ns(CLOCK_MONOTONIC) - start_ns;
    return player.outcome;
}
