/* A new connection on the ports of an older one, and forgeries of that. */
#include "support/rig.h"

enum { OLD = 100, NEW = 900000, OLD_ANSWER = 500, NEW_ANSWER = 700000 };

#define OUT(...) TCP(CLIENT, SERVER, 40000, 80, __VA_ARGS__)
#define IN(...) TCP(SERVER, CLIENT, 80, 40000, __VA_ARGS__)
#define OLD_DATA(words) OUT(.flags = ACK, .seq = OLD + 1, .ack = OLD_ANSWER + 1, .text = (words))
#define NEW_DATA(words) OUT(.flags = ACK, .seq = NEW + 1, .ack = NEW_ANSWER + 1, .text = (words))
#define NEW_SYN(words) OUT(.flags = SYN, .seq = NEW, .text = (words))
#define NEW_SYN_ACK IN(.flags = SYN | ACK, .seq = NEW_ANSWER, .ack = NEW + 1)

static unsigned last_flags(void)
{
    return rig.requests[rig.request_count - 1].header.flags &
           (TDM_H_AFRESH | TDM_H_RESUMED | TDM_H_OPENS);
}

static void open_old(void)
{
    rig_start(INSPECT());
    rig_pass(TDM_INSIDE, OUT(.flags = SYN, .seq = OLD));
    rig_pass(TDM_OUTSIDE, IN(.flags = SYN | ACK, .seq = OLD_ANSWER, .ack = OLD + 1));
    assert_int_equal(last_flags(), TDM_H_OPENS);
    rig_pass(TDM_INSIDE, OLD_DATA(""));
}

static void block_old(void)
{
    open_old();
    expect_fate(TDM_INSIDE, OLD_DATA("block"), "ids_rule");
}

static void expect_new_one_to_be_inspected(void)
{
    expect_fate(TDM_INSIDE, NEW_SYN(""), "out");
    assert_int_equal(last_flags(), TDM_H_AFRESH);
    expect_fate(TDM_OUTSIDE, NEW_SYN_ACK, "out");
    assert_int_equal(last_flags(), TDM_H_OPENS);
    expect_fate(TDM_INSIDE, NEW_DATA("hello"), "out");
    expect_fate(TDM_INSIDE, NEW_DATA("block"), "ids_rule");
    expect_fate(TDM_INSIDE, NEW_DATA("hello"), "flow_blocked");
}

TEST(a_new_handshake_on_blocked_ports_is_a_new_connection)
{
    block_old();
    expect_new_one_to_be_inspected();
    expect_count("steps.0.flows_blocked", 2);
}

TEST(the_hosts_may_clear_a_stale_socket_first)
{
    block_old();
    struct frame challenge = IN(.flags = ACK, .seq = OLD_ANSWER + 1, .ack = OLD + 1);
    expect_fate(TDM_OUTSIDE, challenge, "flow_blocked");
    expect_fate(TDM_INSIDE, NEW_SYN(""), "out");
    expect_fate(TDM_OUTSIDE, challenge, "out");
    expect_fate(TDM_INSIDE, OUT(.flags = RST, .seq = OLD + 1), "out");
    expect_new_one_to_be_inspected();
}

TEST(no_forgery_from_one_side_lifts_a_block)
{
    block_old();
    expect_fate(TDM_INSIDE, OUT(.flags = RST, .seq = OLD + 6), "flow_blocked");
    rig_age(100);
    expect_fate(TDM_INSIDE, NEW_SYN(""), "out");
    expect_fate(TDM_INSIDE, NEW_SYN_ACK, "flow_blocked");
    expect_fate(TDM_OUTSIDE, IN(.flags = SYN | ACK, .seq = NEW_ANSWER, .ack = OLD + 1),
                "flow_blocked");
    expect_fate(TDM_INSIDE, OUT(.flags = RST, .seq = NEW + 1), "out");
    rig_age(100);
    expect_fate(TDM_INSIDE, OLD_DATA("hello"), "flow_blocked");
    expect_fate(TDM_INSIDE, NEW_DATA("hello"), "flow_blocked");
    expect_fate(TDM_OUTSIDE, IN(.flags = ACK, .seq = OLD_ANSWER + 1, .text = "a"), "flow_blocked");
}

TEST(an_engine_that_is_shown_a_blocked_flow_for_its_records_cannot_pass_it)
{
    rig_start(rig_with(INSPECT(), "'whole_flows': true"));
    rig_pass(TDM_INSIDE, OUT(.flags = SYN, .seq = OLD));
    rig_pass(TDM_OUTSIDE, IN(.flags = SYN | ACK, .seq = OLD_ANSWER, .ack = OLD + 1));
    expect_fate(TDM_INSIDE, OLD_DATA("block"), "ids_rule");
    expect_fate(TDM_INSIDE, OLD_DATA("hello"), "flow_blocked");
    assert_int_equal(rig.request_count, 4);
    rig_restart_worker();
    rig_wait_ms(RIG_TIMEOUT_MS);
    rig_age(2 * RIG_HOLD);
    expect_fate(TDM_INSIDE, OLD_DATA("bypass"), "flow_blocked");
    expect_fate(TDM_INSIDE, OLD_DATA("hello"), "flow_blocked");
}

TEST(a_new_syn_may_be_blocked_too)
{
    block_old();
    expect_fate(TDM_INSIDE, NEW_SYN("block"), "ids_rule");
    expect_fate(TDM_INSIDE, NEW_SYN(""), "flow_blocked");
    expect_fate(TDM_OUTSIDE, NEW_SYN_ACK, "flow_blocked");
    expect_fate(TDM_INSIDE, NEW_DATA("hello"), "flow_blocked");
}

TEST(a_syn_right_behind_the_blocked_segment_is_judged_afresh)
{
    open_old();
    rig_input_burst(TDM_INSIDE, (struct frame[]){OLD_DATA("block"), NEW_SYN("")}, 2);
    rig_settle();
    assert_int_equal(last_flags(), TDM_H_AFRESH);
    expect_fate(TDM_OUTSIDE, NEW_SYN_ACK, "out");
    expect_fate(TDM_INSIDE, NEW_DATA("hello"), "out");
}

TEST(an_open_connection_gives_way_only_to_an_answered_syn)
{
    open_old();
    rig_pass(TDM_INSIDE, OUT(.flags = SYN, .seq = OLD));
    rig_pass(TDM_OUTSIDE, IN(.flags = SYN | ACK, .seq = OLD_ANSWER, .ack = OLD + 1));
    assert_int_equal(last_flags(), 0);
    rig_pass(TDM_INSIDE, NEW_SYN(""));
    assert_int_equal(last_flags(), 0);
    rig_pass(TDM_OUTSIDE, NEW_SYN_ACK);
    assert_int_equal(last_flags(), TDM_H_AFRESH | TDM_H_RESUMED | TDM_H_OPENS);
}

TEST(a_server_cannot_answer_twice_to_make_the_engine_forget)
{
    rig_start(INSPECT());
    rig_pass(TDM_INSIDE, NEW_SYN(""));
    rig_pass(TDM_OUTSIDE, NEW_SYN_ACK);
    rig_pass(TDM_OUTSIDE, IN(.flags = ACK, .seq = NEW_ANSWER + 1, .ack = NEW + 1, .text = "half"));
    rig_pass(TDM_OUTSIDE, IN(.flags = SYN | ACK, .seq = OLD_ANSWER, .ack = NEW + 1));
    assert_int_equal(last_flags(), 0);
}

TEST(a_connection_that_was_cut_counts_apart_and_is_reset)
{
    open_old();
    rig_send(TDM_INSIDE, OLD_DATA("bar7"));
    expect_count("packets_made", 2);
    rig_send(TDM_INSIDE, OLD_DATA("hello"));
    expect_count("packets_made", 3);
    expect_count("dropped.ids_protocol_error", 2);
    expect_count("dropped.flow_blocked", 0);
    expect_new_one_to_be_inspected();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_new_handshake_on_blocked_ports_is_a_new_connection),
        RIG_TEST(the_hosts_may_clear_a_stale_socket_first),
        RIG_TEST(no_forgery_from_one_side_lifts_a_block),
        RIG_TEST(an_engine_that_is_shown_a_blocked_flow_for_its_records_cannot_pass_it),
        RIG_TEST(a_new_syn_may_be_blocked_too),
        RIG_TEST(a_syn_right_behind_the_blocked_segment_is_judged_afresh),
        RIG_TEST(an_open_connection_gives_way_only_to_an_answered_syn),
        RIG_TEST(a_server_cannot_answer_twice_to_make_the_engine_forget),
        RIG_TEST(a_connection_that_was_cut_counts_apart_and_is_reset),
    };
    return cmocka_run_group_tests(tests, rig_setup, NULL);
}
