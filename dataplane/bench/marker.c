#include "marker.h"

#include <stdlib.h>

#include "base/bytes.h"
#include "base/clock.h"

struct body {
    uint64_t side, number, sent_ns;
};

struct tdm_markers tdm_markers;

void tdm_marker_write(uint8_t frame[TDM_BLAST_LEN], enum tdm_side side, uint64_t number)
{
    static const uint8_t start[TDM_BLAST_LEN] = {2, 0, 0, 0, 0, 2, 2, 0, 0, 0, 0, 1};
    struct body body = {side, number, tdm_clock_ns(CLOCK_MONOTONIC)};
    memcpy(frame, start, sizeof start);
    tdm_put16(frame + 12, TDM_ETHER_MARKER);
    memcpy(frame + TDM_FRAME_MIN, &body, sizeof body);
}

bool tdm_marker_take(const uint8_t *frame, size_t len)
{
    if (len != TDM_BLAST_LEN || tdm_get16(frame + 12) != TDM_ETHER_MARKER)
        return false;
    struct body body;
    memcpy(&body, frame + TDM_FRAME_MIN, sizeof body);
    uint64_t *passed = &tdm_markers.passed[body.side & 1];
    *passed = body.number > *passed ? body.number : *passed;
    if (tdm_markers.delay_count < TDM_DELAYS_MAX)
        tdm_markers.delays_ns[tdm_markers.delay_count++] =
            tdm_clock_ns(CLOCK_MONOTONIC) - body.sent_ns;
    return true;
}

static int compare(const void *first, const void *second)
{
    const uint64_t *a = first, *b = second;
    return (*a > *b) - (*a < *b);
}

uint64_t tdm_marker_percentile_ns(unsigned percent)
{
    unsigned count = tdm_markers.delay_count;
    qsort(tdm_markers.delays_ns, count, sizeof(uint64_t), compare);
    return count ? tdm_markers.delays_ns[(count - 1) * percent / 100] : 0;
}
