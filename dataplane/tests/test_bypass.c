/* The policy that gives up encrypted and long flows. */
#include "support/rig.h"

#define ASK(...) TCP(CLIENT, SERVER, 40000, 443, .flags = ACK, __VA_ARGS__)
#define REPLY(...) TCP(SERVER, CLIENT, 443, 40000, .flags = ACK, __VA_ARGS__)

#define CLIENT_HELLO "\26\3\1\1\1\1"
#define SERVER_HELLO "\26\3\3\1\1\2"

static void converse(const char *question, const char *answer, const char *later_fate)
{
    expect_fate(TDM_INSIDE, ASK(.text = question), "out");
    expect_fate(TDM_OUTSIDE, REPLY(.text = answer), "out");
    expect_fate(TDM_INSIDE, ASK(.text = "drop"), "ids_rule");
    expect_fate(TDM_OUTSIDE, REPLY(.len = 1024), "out");
    expect_fate(TDM_INSIDE, ASK(.text = "drop"), later_fate);
}

TEST(an_encrypted_flow_is_given_up_at_its_limit_and_counted)
{
    rig_start(rig_with(INSPECT(), "'bypass_encrypted_kb': 1"));
    converse(CLIENT_HELLO, SERVER_HELLO, "out");
    assert_true(rig.requests[3].header.flags & TDM_H_LAST);
    assert_int_equal(rig.requests[4].header.kind, TDM_KIND_FLOW_END);
    rig_age(3600);
    expect_count("steps.0.flows_given_up", 1);
    expect_count("steps.0.given_up", 1);
    expect_count("steps.0.given_up_bytes", ASK(.text = "drop").len);
    expect_count("steps.0.bypassed", 1);
}

TEST(both_ends_must_greet_and_with_their_first_data)
{
    rig_start(rig_with(INSPECT(), "'bypass_encrypted_kb': 1"));
    converse(CLIENT_HELLO, "HTTP/1.1 400", "ids_rule");
    expect_fate(TDM_OUTSIDE, REPLY(.text = SERVER_HELLO), "out");
    expect_fate(TDM_INSIDE, ASK(.text = "drop"), "ids_rule");
    expect_count("steps.0.flows_given_up", 0);
}

TEST(nothing_is_given_up_by_default)
{
    rig_start(INSPECT());
    converse(CLIENT_HELLO, SERVER_HELLO, "ids_rule");
}

TEST(any_flow_is_given_up_once_it_is_long_and_answered)
{
    rig_start(rig_with(INSPECT(), "'bypass_any_kb': 1"));
    converse("GET", "200", "out");
    expect_fate(TDM_INSIDE, UDP(CLIENT, SERVER, 1, 2, .len = 2000), "out");
    expect_fate(TDM_INSIDE, UDP(CLIENT, SERVER, 1, 2, .text = "drop"), "ids_rule");
}

TEST(the_limit_does_not_move_with_bursts_and_a_late_block_holds)
{
    rig_start(rig_with(INSPECT(), "'bypass_any_kb': 1"));
    expect_fate(TDM_OUTSIDE, REPLY(.text = "a"), "out");
    struct frame burst[] = {ASK(.text = "b"), ASK(.text = "block"), ASK(.len = 1024),
                            ASK(.text = "c")};
    rig_input_burst(TDM_INSIDE, burst, COUNT(burst));
    rig_settle();
    expect_order(0, 1);
    expect_count("dropped.ids_rule", 1);
    expect_count("dropped.flow_blocked", 2);
    expect_fate(TDM_INSIDE, ASK(.text = "d"), "flow_blocked");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(an_encrypted_flow_is_given_up_at_its_limit_and_counted),
        RIG_TEST(both_ends_must_greet_and_with_their_first_data),
        RIG_TEST(nothing_is_given_up_by_default),
        RIG_TEST(any_flow_is_given_up_once_it_is_long_and_answered),
        RIG_TEST(the_limit_does_not_move_with_bursts_and_a_late_block_holds),
    };
    return cmocka_run_group_tests(tests, rig_setup, NULL);
}
