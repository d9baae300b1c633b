/* SPDX-License-Identifier: GPL-2.0-only */
/* The stopwatch that times Suricata's rules. Only CPU time is compared, so load does not matter. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "../suricata/cpu_stopwatch.h"

static void work_counts_and_time_off_the_core_does_not(void **state)
{
    (void)state;
    const uint64_t work_ns = 10 * TDM_MILLISECOND;
    struct tdm_stopwatch watch;
    tdm_stopwatch_init(&watch);
    uint64_t outer = tdm_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    int64_t start = tdm_stopwatch_read(&watch);

    nanosleep(&(struct timespec){.tv_nsec = 100 * TDM_MILLISECOND}, NULL);
    uint64_t inner = tdm_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    while (tdm_clock_ns(CLOCK_THREAD_CPUTIME_ID) - inner < work_ns)
        continue;

    int64_t measured = tdm_stopwatch_read(&watch) - start;
    uint64_t used = tdm_clock_ns(CLOCK_THREAD_CPUTIME_ID) - outer;
    assert_in_range(measured, work_ns / 2, 2 * used);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(work_counts_and_time_off_the_core_does_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
