/* Flows that an engine lets go, and what brings them back to it. */
#include "chain/step.h"
#include "support/rig.h"

#define ASK(...) TCP(CLIENT, SERVER, 40000, 443, __VA_ARGS__)
#define REPLY(...) TCP(SERVER, CLIENT, 443, 40000, __VA_ARGS__)
#define SAY(word) ASK(.flags = ACK, .text = (word))

static void let_go(void)
{
    expect_fate(TDM_INSIDE, ASK(.flags = SYN), "out");
    expect_fate(TDM_OUTSIDE, REPLY(.flags = SYN | ACK, .ack = 1), "out");
    expect_fate(TDM_INSIDE, SAY("letgo"), "out");
}

static uint16_t last_flags(void)
{
    return rig.requests[rig.request_count - 1].header.flags;
}

TEST(a_flow_that_is_let_go_stays_so_however_long_it_is_silent)
{
    rig_start(INSPECT());
    let_go();
    assert_true(last_flags() & TDM_H_MAY_LET_GO);
    expect_fate(TDM_INSIDE, SAY("drop"), "out");
    rig_age(3600);
    expect_fate(TDM_OUTSIDE, REPLY(.flags = ACK, .text = "drop"), "out");
    expect_count("steps.0.flows_let_go", 1);
    expect_count("steps.0.bypassed", 2);
    expect_count("steps.0.flows_bypassed", 0);
}

TEST(its_engine_still_sees_every_segment_that_is_not_ordinary)
{
    rig_start(INSPECT());
    let_go();
    const uint8_t flags[] = {0, SYN | FIN, FIN | ACK};
    for (size_t i = 0; i < COUNT(flags); i++) {
        expect_fate(TDM_INSIDE, SAY("drop"), "out");
        expect_fate(TDM_INSIDE, ASK(.flags = flags[i], .text = "drop"), "ids_rule");
        expect_fate(TDM_INSIDE, SAY("drop"), "ids_rule");
        expect_fate(TDM_INSIDE, SAY("letgo"), "out");
    }
    expect_fate(TDM_INSIDE, ASK(.flags = RST, .text = "drop"), "ids_rule");
    assert_false(last_flags() & TDM_H_MAY_LET_GO);
    expect_count("steps.0.flows_let_go", 1);
    expect_count("steps.0.flows_taken_back", 0);
}

TEST(new_rules_take_it_back_even_from_a_silent_worker)
{
    rig_start(INSPECT());
    let_go();
    uint32_t recalls = rig.chain->recalls;
    rig_wait_ms(300);
    rig_restart_worker();
    rig_wait_ms(300);
    expect_fate(TDM_INSIDE, SAY("drop"), "out");
    assert_int_equal(rig.chain->recalls, recalls);

    rig.reloads++;
    rig_wait_ms(300);
    assert_int_equal(rig.chain->recalls, recalls + 1);
    expect_fate(TDM_INSIDE, SAY("drop"), "ids_rule");
    expect_count("steps.0.flows_taken_back", 1);
    expect_fate(TDM_INSIDE, SAY("letgo"), "out");
    expect_fate(TDM_INSIDE, SAY("drop"), "out");
}

TEST(an_edit_keeps_it_away_unless_that_turns_offload_off)
{
    rig_start(INSPECT());
    let_go();
    assert_null(rig_edit(rig_with(INSPECT(), "'overload_open': true")));
    expect_fate(TDM_INSIDE, SAY("drop"), "out");
    assert_null(rig_edit(rig_with(INSPECT(), "'offload': false")));
    expect_fate(TDM_INSIDE, SAY("letgo"), "out");
    assert_false(last_flags() & TDM_H_MAY_LET_GO);
    expect_fate(TDM_INSIDE, SAY("drop"), "ids_rule");
    expect_count("steps.0.flows_taken_back", 1);
}

TEST(a_block_that_follows_the_verdict_wins)
{
    rig_start(INSPECT());
    expect_fate(TDM_OUTSIDE, REPLY(.flags = ACK), "out");
    struct frame burst[] = {SAY("letgo"), SAY("block"), SAY("letgo")};
    rig_input_burst(TDM_INSIDE, burst, COUNT(burst));
    rig_settle();
    expect_order(0, 1);
    expect_fate(TDM_INSIDE, SAY("more"), "flow_blocked");
}

TEST(the_policy_still_gives_it_up_for_good)
{
    rig_start(rig_with(INSPECT(), "'bypass_encrypted_kb': 1"));
    let_go();
    expect_fate(TDM_OUTSIDE, REPLY(.flags = ACK, .len = 1024), "out");
    expect_count("steps.0.flows_given_up", 1);
    rig.reloads++;
    rig_wait_ms(300);
    expect_fate(TDM_INSIDE, SAY("drop"), "out");
}

TEST(only_tcp_is_let_go)
{
    rig_start(INSPECT());
    expect_fate(TDM_INSIDE, UDP(CLIENT, SERVER, 1, 2, .text = "letgo"), "out");
    expect_fate(TDM_INSIDE, UDP(CLIENT, SERVER, 1, 2, .text = "drop"), "ids_rule");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_flow_that_is_let_go_stays_so_however_long_it_is_silent),
        RIG_TEST(its_engine_still_sees_every_segment_that_is_not_ordinary),
        RIG_TEST(new_rules_take_it_back_even_from_a_silent_worker),
        RIG_TEST(an_edit_keeps_it_away_unless_that_turns_offload_off),
        RIG_TEST(a_block_that_follows_the_verdict_wins),
        RIG_TEST(the_policy_still_gives_it_up_for_good),
        RIG_TEST(only_tcp_is_let_go),
    };
    return cmocka_run_group_tests(tests, rig_setup, NULL);
}
