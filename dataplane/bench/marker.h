/* Markers are frames that no engine drops or remembers. One that comes back shows how long the
 * device takes, and that it has dealt with all that went in before, even if it dropped some. */
#pragma once

#include "wire.h"

enum { TDM_ETHER_MARKER = 0x88b5 /* for local experiments */, TDM_DELAYS_MAX = 1 << 16 };

extern struct tdm_markers {
    uint64_t passed[2]; /* the highest number that has come back, by the side that it entered */
    uint64_t delays_ns[TDM_DELAYS_MAX];
    unsigned delay_count;
} tdm_markers;

void tdm_marker_write(uint8_t frame[TDM_BLAST_LEN], enum tdm_side side, uint64_t number);

/* False if the frame is no marker. */
bool tdm_marker_take(const uint8_t *frame, size_t len);

/* Of the delays since delay_count was last cleared; 0 if there are none. */
uint64_t tdm_marker_percentile_ns(unsigned percent);
