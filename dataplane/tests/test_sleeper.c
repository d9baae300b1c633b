/* When a poller waits for an interrupt, and when it naps. */
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "link/sleeper.h"
#include "support/rig.h"

/* How many of so many turns of work, each after this gap, may be woken by an interrupt. */
static unsigned interrupts_for(struct tdm_moderation *moderation, unsigned turns, uint64_t gap_ns)
{
    static uint64_t now_ns = 1;
    unsigned interrupts = 0;
    for (unsigned i = 0; i < turns; i++) {
        tdm_moderation_note_idle(moderation, now_ns);
        interrupts += tdm_moderation_allows_interrupts(moderation);
        now_ns += gap_ns;
        tdm_moderation_note_idle(moderation, now_ns);
        tdm_moderation_note_work(moderation);
    }
    return interrupts;
}

TEST(sparse_work_always_interrupts_and_dense_work_only_at_its_start)
{
    struct tdm_moderation moderation = {0};
    assert_int_equal(interrupts_for(&moderation, 1000, TDM_MODERATION_COST_NS), 1000);
    assert_in_range(interrupts_for(&moderation, 1000, 1), 1, TDM_MODERATION_WAKEUPS);
    assert_int_equal(interrupts_for(&moderation, 1000, 1), 0);
}

TEST(batches_interrupt_for_as_long_as_the_waits_between_them_pay_for_it)
{
    struct tdm_moderation moderation = {0};
    for (unsigned batch = 0; batch < 1000; batch++) {
        assert_int_equal(interrupts_for(&moderation, 1, UINT64_C(4) * TDM_MODERATION_COST_NS), 1);
        assert_int_equal(interrupts_for(&moderation, 3, 1), 3);
    }
}

TEST(turns_of_work_in_a_row_are_one_wakeup)
{
    struct tdm_moderation moderation = {0};
    tdm_moderation_note_idle(&moderation, 1);
    for (unsigned i = 0; i < 1000; i++)
        tdm_moderation_note_work(&moderation);
    assert_true(tdm_moderation_allows_interrupts(&moderation));
}

TEST(a_nap_that_brings_nothing_earns_an_interrupt)
{
    struct tdm_moderation moderation = {0};
    interrupts_for(&moderation, 1000, 1);
    tdm_moderation_note_idle(&moderation, TDM_SECOND);
    assert_false(tdm_moderation_allows_interrupts(&moderation));
    tdm_moderation_note_idle(&moderation, TDM_SECOND + TDM_MODERATION_COST_NS);
    assert_true(tdm_moderation_allows_interrupts(&moderation));
}

static void idle_for(struct tdm_sleeper *sleeper, unsigned turns, unsigned awaited)
{
    for (unsigned i = 0; i < turns; i++)
        tdm_sleeper_idle(sleeper, awaited);
}

TEST(it_looks_once_more_before_it_waits_and_is_woken_only_while_armed)
{
    struct tdm_sleeper sleeper;
    struct tdm_error error;
    tdm_sleeper_init(&sleeper, false);
    assert_true(tdm_sleeper_add_doorbell(&sleeper, &error));
    tdm_sleeper_wake(&sleeper);
    idle_for(&sleeper, 1, 0);
    assert_int_equal(sleeper.waits, 0);
    idle_for(&sleeper, 1, 0);
    assert_int_equal(sleeper.interrupted, 0);

    tdm_sleeper_wake(&sleeper);
    idle_for(&sleeper, 2, 0);
    assert_int_equal(sleeper.waits, 3);
    assert_int_equal(sleeper.interrupted, 1);

    tdm_sleeper_worked(&sleeper);
    tdm_sleeper_wake(&sleeper);
    idle_for(&sleeper, 2, 0);
    assert_int_equal(sleeper.interrupted, 1);
    assert_int_equal(sleeper.naps, 0);
    close(sleeper.doorbell);
}

TEST(under_load_it_naps_and_asks_for_no_interrupt)
{
    struct tdm_sleeper sleeper;
    tdm_sleeper_init(&sleeper, false);
    sleeper.moderation.debt_ns = TDM_MODERATION_DEBT_MAX_NS;
    for (unsigned i = 0; i < 6; i++) {
        tdm_sleeper_worked(&sleeper);
        idle_for(&sleeper, 1, 0);
    }
    assert_int_equal(sleeper.naps, 6);
    assert_false(sleeper.armed);
    idle_for(&sleeper, 20, TDM_AWAITS_TIMER); /* naps that bring nothing */
    assert_true(sleeper.waits > 0);
}

TEST(a_nap_does_not_grow_while_a_verdict_is_due)
{
    struct tdm_sleeper sleeper;
    tdm_sleeper_init(&sleeper, false);
    idle_for(&sleeper, 1, TDM_AWAITS_SILENT);
    long shortest = sleeper.idle.sleep_ns;
    idle_for(&sleeper, 5, TDM_AWAITS_SILENT);
    assert_true(sleeper.idle.sleep_ns > shortest);
    idle_for(&sleeper, 5, TDM_AWAITS_SILENT | TDM_AWAITS_VERDICT);
    assert_int_equal(sleeper.idle.sleep_ns, shortest);
    assert_int_equal(sleeper.naps, 11);
}

TEST(with_a_core_of_its_own_it_never_sleeps)
{
    struct tdm_sleeper sleeper;
    tdm_sleeper_init(&sleeper, true);
    idle_for(&sleeper, 5, 0);
    idle_for(&sleeper, 5, TDM_AWAITS_SILENT);
    assert_int_equal(sleeper.naps + sleeper.waits, 0);
    assert_false(sleeper.armed);
}

TEST(one_that_lingers_yields_only_after_work_and_not_on_a_crowded_core)
{
    struct tdm_sleeper sleeper;
    tdm_sleeper_init(&sleeper, false);
    sleeper.lingers = true;
    idle_for(&sleeper, 2, 0);
    assert_int_equal(sleeper.yields, 0);
    tdm_sleeper_worked(&sleeper);
    idle_for(&sleeper, 1, 0);
    assert_int_equal(sleeper.yields, 1);
    assert_false(sleeper.armed);
    while (sleeper.waits < 2) /* it does go to sleep */
        idle_for(&sleeper, 1, 0);

    uint64_t yields = sleeper.yields;
    sleeper.crowded_until_ns = UINT64_MAX;
    tdm_sleeper_worked(&sleeper);
    idle_for(&sleeper, 2, 0);
    assert_int_equal(sleeper.yields, yields);
}

TEST(a_port_without_interrupts_makes_it_nap)
{
    struct tdm_sleeper sleeper;
    tdm_sleeper_init(&sleeper, false);
    tdm_sleeper_watch(&sleeper, 0); /* one of the rig's ring ports */
    idle_for(&sleeper, 3, 0);
    assert_int_equal(sleeper.naps, 3);
}

static json_t *count_request(void *requests, __rte_unused const char *command,
                             __rte_unused const json_t *request)
{
    ++*(unsigned *)requests;
    return json_object();
}

TEST(a_request_that_wakes_it_is_served_in_the_next_turn)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, P_tmpdir "/tandem-test-%d", getpid());
    struct tdm_control control;
    struct tdm_error error;
    unsigned requests = 0;
    assert_true(tdm_control_open(&control, address.sun_path, count_request, &requests, &error));
    struct tdm_sleeper sleeper;
    tdm_sleeper_init(&sleeper, false);
    sleeper.control = &control;
    tdm_control_poll(&control, 1);

    int client = socket(AF_UNIX, SOCK_SEQPACKET, 0);
    assert_int_equal(connect(client, (struct sockaddr *)&address, sizeof address), 0);
    unlink(address.sun_path);
    const char request[] = "{\"command\": \"status\"}";
    for (unsigned sent = 1; sent <= 2; sent++) {
        assert_true(send(client, request, strlen(request), 0) > 0);
        idle_for(&sleeper, 2, 0);
        tdm_control_poll(&control, 1); /* no time has passed */
        assert_int_equal(requests, sent);
    }
    close(client);
    tdm_control_close(&control);
}

static void expect_awaited_until_the_verdict(unsigned awaited)
{
    assert_int_equal(tdm_chain_awaited(rig.chain), 0);
    rig.stalled = true;
    expect_fate(TDM_INSIDE, UDP(CLIENT, SERVER, 1, 53), "kept");
    assert_int_equal(tdm_chain_awaited(rig.chain), awaited);
    rig_wait_ms(10); /* it is now overdue */
    assert_int_equal(tdm_chain_awaited(rig.chain), awaited | TDM_AWAITS_TIMER);
    rig.stalled = false;
    rig_settle();
    assert_int_equal(tdm_chain_awaited(rig.chain), 0);
}

TEST(a_chain_says_when_a_verdict_is_due)
{
    rig_start(INSPECT());
    expect_awaited_until_the_verdict(TDM_AWAITS_VERDICT);
}

TEST(a_verdict_on_a_ring_sends_no_interrupt)
{
    rig_start(INSPECT(.rings = true));
    expect_awaited_until_the_verdict(TDM_AWAITS_VERDICT | TDM_AWAITS_SILENT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sparse_work_always_interrupts_and_dense_work_only_at_its_start),
        cmocka_unit_test(batches_interrupt_for_as_long_as_the_waits_between_them_pay_for_it),
        cmocka_unit_test(turns_of_work_in_a_row_are_one_wakeup),
        cmocka_unit_test(a_nap_that_brings_nothing_earns_an_interrupt),
        cmocka_unit_test(it_looks_once_more_before_it_waits_and_is_woken_only_while_armed),
        cmocka_unit_test(under_load_it_naps_and_asks_for_no_interrupt),
        cmocka_unit_test(a_nap_does_not_grow_while_a_verdict_is_due),
        cmocka_unit_test(with_a_core_of_its_own_it_never_sleeps),
        cmocka_unit_test(one_that_lingers_yields_only_after_work_and_not_on_a_crowded_core),
        cmocka_unit_test(a_port_without_interrupts_makes_it_nap),
        cmocka_unit_test(a_request_that_wakes_it_is_served_in_the_next_turn),
        RIG_TEST(a_chain_says_when_a_verdict_is_due),
        RIG_TEST(a_verdict_on_a_ring_sends_no_interrupt),
    };
    return cmocka_run_group_tests(tests, rig_setup, NULL);
}
