/* How a poller has spent the last two seconds, whether it sleeps or spins when it has no work.
 *
 * Time at work alone says little: a poller that takes one packet a turn is busy nearly always, and
 * could carry several times as much in full bursts. One that cannot keep up never finds its queues
 * empty. So long stretches without a rest are counted apart, as backlog.
 *
 * One thread uses a load. It starts as zeros. */
#pragma once

#include <stdint.h>

enum { TDM_LOAD_SLICES = 8 };

struct tdm_load {
    uint64_t since_ns; /* 0 while it rests */
    struct tdm_load_slice {
        uint64_t number;
        uint32_t busy_ns, backlog_ns;
    } slices[TDM_LOAD_SLICES];
};

struct tdm_load_shares {
    uint32_t busy_percent, backlog_percent;
};

/* After a turn with work, which began at `began_ns`. */
static inline void tdm_load_note_work(struct tdm_load *load, uint64_t began_ns)
{
    if (!load->since_ns)
        load->since_ns = began_ns;
}

/* After a turn that found no work. */
void tdm_load_note_rest(struct tdm_load *load, uint64_t now_ns);

struct tdm_load_shares tdm_load_read(const struct tdm_load *load, uint64_t now_ns);
