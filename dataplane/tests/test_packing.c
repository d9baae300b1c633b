/* When a poller shares the switch's CPU. The clock is the test's own, and the CPUs are real. */
#include "base/packing.h"
#include "support/test.h"

enum { LIMIT = 100 };

static cpu_set_t anywhere;
static int home;
static struct tdm_packing packing;
static uint64_t now_ns;

static void start(void)
{
    assert_int_equal(sched_setaffinity(0, sizeof anywhere, &anywhere), 0);
    if (CPU_COUNT(&anywhere) < 2)
        skip();
    home = sched_getcpu();
    tdm_packing_init(&packing, home, &anywhere, LIMIT);
    now_ns = TDM_SECOND;
    tdm_packing_note_idle(&packing, now_ns);
}

static bool is_packed(void)
{
    cpu_set_t cpus;
    assert_int_equal(sched_getaffinity(0, sizeof cpus, &cpus), 0);
    if (CPU_EQUAL(&cpus, &anywhere))
        return false;
    assert_true(CPU_COUNT(&cpus) == 1 && CPU_ISSET(home, &cpus));
    return true;
}

/* Stays so long, finds a long queue, and returns for how many milliseconds it is then away. */
static unsigned away_after(uint64_t stay_ns)
{
    now_ns += stay_ns;
    tdm_packing_note_work(&packing, LIMIT, now_ns);
    unsigned ms = 0;
    for (; !is_packed(); ms++)
        tdm_packing_note_idle(&packing, now_ns += TDM_MILLISECOND);
    return ms;
}

TEST(it_stays_through_any_number_of_short_queues_and_leaves_at_a_long_one)
{
    start();
    for (unsigned i = 0; i < 1000; i++) {
        tdm_packing_note_work(&packing, LIMIT - 1, now_ns);
        tdm_packing_note_idle(&packing, now_ns);
    }
    tdm_packing_note_work(&packing, LIMIT - 1, now_ns);
    assert_true(is_packed());
    tdm_packing_note_work(&packing, 1, now_ns);
    assert_false(is_packed());
    assert_int_equal(packing.departures, 1);
}

TEST(it_stays_away_while_long_queues_go_on)
{
    start();
    for (unsigned i = 0; i < 1000; i++) {
        tdm_packing_note_work(&packing, LIMIT, now_ns);
        tdm_packing_note_idle(&packing, now_ns += TDM_PACKING_AWAY_MIN_NS - 1);
    }
    assert_false(is_packed());
    assert_int_equal(packing.departures, 1);
}

TEST(its_time_away_doubles_after_a_short_stay_and_halves_after_a_long_one)
{
    start();
    const unsigned longer[] = {8, 16, 32, 64, 128, 256, 512, 1024, 1024};
    const unsigned shorter[] = {512, 256, 128, 64, 32, 16, 8, 4, 4};
    for (size_t i = 0; i < COUNT(longer); i++)
        assert_int_equal(away_after(TDM_PACKING_STAY_NS - 1), longer[i]);
    for (size_t i = 0; i < COUNT(shorter); i++)
        assert_int_equal(away_after(TDM_PACKING_STAY_NS), shorter[i]);
}

static void carry_for_a_second(unsigned packets_a_millisecond)
{
    for (unsigned ms = 0; ms < 1000; ms++) {
        tdm_packing_note_packets(&packing, packets_a_millisecond, now_ns);
        tdm_packing_note_idle(&packing, now_ns += TDM_MILLISECOND);
    }
}

TEST(it_is_away_for_as_long_as_packets_come_too_fast)
{
    start();
    carry_for_a_second(319);
    assert_int_equal(packing.departures, 0);
    carry_for_a_second(320);
    assert_false(is_packed());
    assert_int_equal(packing.departures, 1);
    carry_for_a_second(0);
    assert_true(is_packed());
}

TEST(it_never_goes_to_a_cpu_that_is_not_among_its_own)
{
    start();
    assert_int_equal(sched_setaffinity(0, sizeof anywhere, &anywhere), 0);
    cpu_set_t others = anywhere;
    CPU_CLR(home, &others);
    const int cpus[] = {home, -1, CPU_SETSIZE};
    for (size_t i = 0; i < COUNT(cpus); i++) {
        tdm_packing_init(&packing, cpus[i], &others, LIMIT);
        carry_for_a_second(0);
        assert_false(is_packed());
    }
}

int main(void)
{
    if (sched_getaffinity(0, sizeof anywhere, &anywhere) != 0)
        return 1;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_stays_through_any_number_of_short_queues_and_leaves_at_a_long_one),
        cmocka_unit_test(it_stays_away_while_long_queues_go_on),
        cmocka_unit_test(its_time_away_doubles_after_a_short_stay_and_halves_after_a_long_one),
        cmocka_unit_test(it_is_away_for_as_long_as_packets_come_too_fast),
        cmocka_unit_test(it_never_goes_to_a_cpu_that_is_not_among_its_own),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
