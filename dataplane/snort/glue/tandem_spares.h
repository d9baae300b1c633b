/* SPDX-License-Identifier: GPL-2.0-only */
/* For snort_stream_tcp.c: gives a new segment the memory of one that was just freed.
 *
 * That is still in the CPU's cache, and need not be cleared. Blocks come in steps of size, and at
 * most 4 MB of them wait here. */
#include "tandem_hooks.h"

enum { TANDEM_SIZE_STEP = 64, TANDEM_SIZES = 28, TANDEM_SPARES_MAX = 128 };

static struct tandem_spares {
    StreamSegment *first;
    unsigned count;
} tandem_spares[TANDEM_SIZES];

/* 0 for a size that is left to Snort. */
static inline unsigned tandem_steps(unsigned size)
{
    unsigned steps = (size + TANDEM_SIZE_STEP - 1) / TANDEM_SIZE_STEP;
    return tandem_hooks->keeps_spares && steps < TANDEM_SIZES ? steps : 0;
}

static inline StreamSegment *tandem_take_segment(unsigned size)
{
    unsigned steps = tandem_steps(size);
    struct tandem_spares *spares = &tandem_spares[steps];
    StreamSegment *segment = spares->first;
    if (!steps)
        return NULL;
    if (!segment)
        return SnortPreprocAlloc(1, steps * TANDEM_SIZE_STEP, PP_STREAM, PP_MEM_CATEGORY_SESSION);
    spares->first = segment->next;
    spares->count--;
    return memset(segment, 0, sizeof *segment);
}

/* 0 if the segment is Snort's to free. */
static inline int tandem_give_segment(StreamSegment *segment, unsigned size)
{
    unsigned steps = tandem_steps(size);
    struct tandem_spares *spares = &tandem_spares[steps];
    if (steps && spares->count == TANDEM_SPARES_MAX) {
        SnortPreprocFree(segment, steps * TANDEM_SIZE_STEP, PP_STREAM, PP_MEM_CATEGORY_SESSION);
    } else if (steps) {
        segment->next = spares->first;
        spares->first = segment;
        spares->count++;
    }
    return steps != 0;
}
