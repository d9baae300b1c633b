/* SPDX-License-Identifier: GPL-2.0-only */
/* A thread's CPU time, for timing work that is shorter than the system call which reads that.
 *
 * It follows the monotonic clock, and asks the kernel only after a gap in which the thread may have
 * lost its core. The time that its own readings take is left out. */
#pragma once

#include <stdint.h>
#include <time.h>

#include "base/clock.h"

enum { TDM_STOPWATCH_GAP_NS = 20000 };

struct tdm_stopwatch {
    int64_t elapsed_ns;
    int64_t reading_ns; /* what one reading takes */
    int64_t read_at_ns;
    int64_t off_core_ns; /* the monotonic clock less the CPU time, when the kernel was last asked */
};

/* Only the difference of two readings by one thread means anything. */
static inline int64_t tdm_stopwatch_read(struct tdm_stopwatch *watch)
{
    int64_t now = (int64_t)tdm_clock_ns(CLOCK_MONOTONIC);
    int64_t gap = now - watch->read_at_ns;
    if (gap > TDM_STOPWATCH_GAP_NS) {
        int64_t cpu = (int64_t)tdm_clock_ns(CLOCK_THREAD_CPUTIME_ID);
        gap -= now - cpu - watch->off_core_ns;
        now = (int64_t)tdm_clock_ns(CLOCK_MONOTONIC);
        watch->off_core_ns = now - cpu;
    }
    watch->read_at_ns = now;
    if (gap > watch->reading_ns)
        watch->elapsed_ns += gap - watch->reading_ns;
    return watch->elapsed_ns;
}

static inline void tdm_stopwatch_init(struct tdm_stopwatch *watch)
{
    enum { BATCHES = 32, READINGS = 64 };
    *watch = (struct tdm_stopwatch){0};
    int64_t quickest = INT64_MAX;
    for (unsigned batch = 0; batch < BATCHES; batch++) {
        int64_t start = (int64_t)tdm_clock_ns(CLOCK_MONOTONIC);
        for (unsigned i = 0; i < READINGS; i++)
            tdm_stopwatch_read(watch);
        if (watch->read_at_ns - start < quickest)
            quickest = watch->read_at_ns - start;
    }
    watch->reading_ns = quickest / READINGS;
}
