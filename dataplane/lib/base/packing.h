/* Task packing: a chain's pollers share the switch's CPU for as long as they keep up there.
 *
 * Linux wakes a thread on an idle CPU if there is one. That takes an interrupt between CPUs, which
 * is dear in a virtual machine, and the packets must follow from cache to cache. It gains nothing
 * while the pollers only take turns with one batch. A poller that finds a long queue leaves, before
 * that can overflow, and Linux places it until it has kept up for a while. So does one whose
 * packets come too fast for it to wait its turn.
 *
 * These functions move the calling thread. A thread that it starts inherits its CPUs. */
#pragma once

#include <sched.h>

#include "base/clock.h"

/* How long a poller must keep up before it returns. That doubles each time that it could not stay
 * for TDM_PACKING_STAY_NS, and halves each time that it could. */
#define TDM_PACKING_AWAY_MIN_NS (4 * TDM_MILLISECOND)
#define TDM_PACKING_AWAY_MAX_NS (1024 * TDM_MILLISECOND)
#define TDM_PACKING_STAY_NS (40 * TDM_MILLISECOND)

/* So many packets in a period are too fast. At 320,000 a second a ring lasts for 3 ms, and another
 * program's time slice is about as long. */
#define TDM_PACKING_PERIOD_NS (25 * TDM_MILLISECOND)
enum { TDM_PACKING_PERIOD_PACKETS = 8000 };

/* Zeroed, it moves nothing. */
struct tdm_packing {
    unsigned limit; /* so much work without a rest is a long queue */
    unsigned work;  /* since the last rest */
    uint64_t period_ends_ns;
    unsigned packets; /* in this period */
    bool too_fast;    /* in this period or the last */
    bool packed;
    uint64_t packed_ns, crowded_ns; /* when it last came, and last found a long queue */
    uint64_t away_ns;
    uint64_t departures;
    cpu_set_t home, anywhere;
};

/* It stays off unless `anywhere` holds `cpu` and another. `limit` is in any unit of the caller's.
 */
void tdm_packing_init(struct tdm_packing *packing, int cpu, const cpu_set_t *anywhere,
                      unsigned limit);

/* For both, `now_ns` may be as old as the poller's turn. */
void tdm_packing_note_packets(struct tdm_packing *packing, unsigned count, uint64_t now_ns);
void tdm_packing_note_work(struct tdm_packing *packing, unsigned amount, uint64_t now_ns);

/* Its queues are empty. */
void tdm_packing_note_idle(struct tdm_packing *packing, uint64_t now_ns);
