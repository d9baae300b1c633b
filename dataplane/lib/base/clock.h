/* Time, and the naps of a poller that nothing can wake. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#define TDM_MILLISECOND UINT64_C(1000000)
#define TDM_SECOND UINT64_C(1000000000)

static inline uint64_t tdm_clock_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * TDM_SECOND + (uint64_t)now.tv_nsec;
}

struct tdm_idle {
    long sleep_ns;
};

/* Call once for each turn of a polling loop. Sleeps grow from 20 us to 1 ms, by an eighth each
 * time, so a pause in traffic adds a delay of about an eighth of its length. */
static inline void tdm_idle_turn(struct tdm_idle *idle, bool worked)
{
    enum { SHORTEST = 20000, LONGEST = 1000000 };
    if (worked) {
        idle->sleep_ns = 0;
        return;
    }
    long next = idle->sleep_ns ? idle->sleep_ns + idle->sleep_ns / 8 : SHORTEST;
    idle->sleep_ns = next < LONGEST ? next : LONGEST;
    nanosleep(&(struct timespec){.tv_nsec = idle->sleep_ns}, NULL);
}
