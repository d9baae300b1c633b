/* How a poller has spent its last two seconds. The clock is the test's own. */
#include "base/clock.h"
#include "base/load.h"
#include "support/test.h"

#define START_NS (1000 * TDM_SECOND)

/* For 3 s. Returns the time at the end. */
static uint64_t alternate(struct tdm_load *load, uint64_t work_ns, uint64_t rest_ns)
{
    uint64_t now_ns = START_NS;
    for (; now_ns < START_NS + 3 * TDM_SECOND; now_ns += work_ns + rest_ns) {
        tdm_load_note_work(load, now_ns);
        tdm_load_note_rest(load, now_ns + work_ns);
    }
    return now_ns;
}

TEST(a_poller_that_often_runs_dry_has_no_backlog)
{
    struct tdm_load load = {0};
    struct tdm_load_shares shares = tdm_load_read(&load, alternate(&load, 19000, 1000));
    assert_in_range(shares.busy_percent, 94, 95);
    assert_int_equal(shares.backlog_percent, 0);
}

TEST(long_stretches_are_backlog_and_are_forgotten)
{
    struct tdm_load load = {0};
    uint64_t end_ns = alternate(&load, 8 * TDM_MILLISECOND, 2 * TDM_MILLISECOND);
    assert_in_range(tdm_load_read(&load, end_ns).backlog_percent, 79, 80);
    assert_in_range(tdm_load_read(&load, end_ns + TDM_SECOND).backlog_percent, 35, 45);
    assert_int_equal(tdm_load_read(&load, end_ns + 3 * TDM_SECOND).busy_percent, 0);
}

TEST(a_stretch_counts_before_it_ends)
{
    struct tdm_load load = {0};
    tdm_load_note_work(&load, START_NS);
    tdm_load_note_work(&load, START_NS + 3600 * TDM_SECOND);
    assert_int_equal(tdm_load_read(&load, START_NS + 3600 * TDM_SECOND).backlog_percent, 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_poller_that_often_runs_dry_has_no_backlog),
        cmocka_unit_test(long_stretches_are_backlog_and_are_forgotten),
        cmocka_unit_test(a_stretch_counts_before_it_ends),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
