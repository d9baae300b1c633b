#include "base/load.h"

#include <stdbool.h>

#define SLICE_NS (UINT64_C(1) << 28)

/* A stretch of work that is this long has had a queue behind it. */
enum { BACKLOG_NS = 500000 };

static uint64_t window_start(uint64_t now_ns)
{
    uint64_t newest = now_ns / SLICE_NS;
    return newest < TDM_LOAD_SLICES ? 0 : (newest + 1 - TDM_LOAD_SLICES) * SLICE_NS;
}

void tdm_load_note_rest(struct tdm_load *load, uint64_t now_ns)
{
    if (!load->since_ns)
        return;
    bool is_long = now_ns - load->since_ns >= BACKLOG_NS;
    uint64_t from_ns = window_start(now_ns);
    if (from_ns < load->since_ns)
        from_ns = load->since_ns;
    load->since_ns = 0;
    while (from_ns < now_ns) {
        uint64_t number = from_ns / SLICE_NS, end_ns = (number + 1) * SLICE_NS;
        uint32_t ns = (uint32_t)((now_ns < end_ns ? now_ns : end_ns) - from_ns);
        struct tdm_load_slice *slice = &load->slices[number % TDM_LOAD_SLICES];
        if (slice->number != number)
            *slice = (struct tdm_load_slice){.number = number};
        slice->busy_ns += ns;
        slice->backlog_ns += is_long ? ns : 0;
        from_ns += ns;
    }
}

struct tdm_load_shares tdm_load_read(const struct tdm_load *load, uint64_t now_ns)
{
    struct tdm_load ended = *load;
    tdm_load_note_rest(&ended, now_ns);
    uint64_t start_ns = window_start(now_ns), busy_ns = 0, backlog_ns = 0;
    for (unsigned i = 0; i < TDM_LOAD_SLICES; i++) {
        if (ended.slices[i].number >= start_ns / SLICE_NS) {
            busy_ns += ended.slices[i].busy_ns;
            backlog_ns += ended.slices[i].backlog_ns;
        }
    }
    uint64_t window_ns = now_ns > start_ns ? now_ns - start_ns : 1;
    return (struct tdm_load_shares){(uint32_t)(100 * busy_ns / window_ns),
                                    (uint32_t)(100 * backlog_ns / window_ns)};
}
