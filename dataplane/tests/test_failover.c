/* What becomes of flows when a worker or the front end fails, or a queue is full. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "chain/channel.h"
#include "support/rig.h"

enum { FAILOVER_MS = 300 };

#define SEVERAL(...) rig_with(INSPECT(__VA_ARGS__), "'by_flow': true, 'failover_ms': 300")
#define ASK(port, words)                                                                           \
    TCP(CLIENT, SERVER, port, 80, .flags = ACK, .seq = 101, .ack = 501, .text = (words))
#define REPLY(port, at, words)                                                                     \
    TCP(SERVER, CLIENT, 80, port, .flags = ACK, .seq = (at), .ack = 101, .text = (words))

static struct rig_request seen(unsigned back)
{
    assert_true(rig.request_count > back);
    return rig.requests[rig.request_count - 1 - back];
}

/* Returns its worker. */
static unsigned connect_from(uint16_t port)
{
    rig_pass(TDM_INSIDE, TCP(CLIENT, SERVER, port, 80, .flags = SYN, .seq = 100));
    rig_pass(TDM_OUTSIDE,
             TCP(SERVER, CLIENT, 80, port, .flags = SYN | ACK, .seq = 500, .ack = 101));
    rig_pass(TDM_INSIDE, ASK(port, ""));
    assert_false(seen(0).header.flags & (TDM_H_RESUMED | TDM_H_AFRESH));
    return seen(0).header.worker;
}

TEST(only_the_flows_of_a_silent_worker_move_and_they_stay_moved)
{
    enum { FLOWS = 60 };
    rig_start(SEVERAL(.workers = 3));
    unsigned workers[FLOWS], taken[3] = {0};
    for (uint16_t i = 0; i < (uint16_t)FLOWS; i++)
        workers[i] = connect_from(i + 1);
    rig.hung = 1 << 1;
    rig_wait_ms(FAILOVER_MS + 120);
    for (uint16_t i = 0; i < (uint16_t)FLOWS; i++) {
        expect_fate(TDM_INSIDE, ASK(i + 1, "drop"), "ids_rule");
        assert_int_equal(!!(seen(0).header.flags & TDM_H_RESUMED), workers[i] == 1);
        assert_true(workers[i] == 1 || seen(0).header.worker == workers[i]);
        taken[seen(0).header.worker] += workers[i] == 1;
        workers[i] = seen(0).header.worker;
    }
    assert_true(taken[0] && !taken[1] && taken[2]);
    expect_count("steps.0.flows_moved", taken[0] + taken[2]);
    rig.hung = 0;
    rig_wait_ms(FAILOVER_MS);
    expect_count("steps.0.workers.1.up", true);
    for (uint16_t i = 0; i < (uint16_t)FLOWS; i++) {
        rig_pass(TDM_INSIDE, ASK(i + 1, "a"));
        assert_int_equal(seen(0).header.worker, workers[i]);
    }
}

TEST(no_flow_moves_when_all_workers_pause_together)
{
    rig_start(SEVERAL(.workers = 2));
    rig.stalled = true;
    for (uint16_t port = 1; port < 20; port++)
        rig_input(TDM_INSIDE, UDP(CLIENT, SERVER, port, 53));
    rig_wait_ms(RIG_TIMEOUT_MS - 20);
    rig.stalled = false;
    rig_settle();
    expect_count("packets_out", 19);
}

TEST(a_new_worker_starts_from_the_client_and_from_what_is_unacknowledged)
{
    rig_start(INSPECT());
    connect_from(1);
    rig_pass(TDM_OUTSIDE, REPLY(1, 501, "lost later on"));
    rig_restart_worker();
    rig_wait_ms(200);
    expect_fate(TDM_OUTSIDE, REPLY(1, 514, "more"), "out");
    assert_int_equal(seen(2).header.kind, TDM_KIND_FLOW_END);
    struct tdm_packet primer = frame_parse(seen(1).frame);
    assert_true(primer.flags & TDM_P_L4_SUM_OK);
    assert_int_equal(primer.dport, 80);
    assert_int_equal(tdm_packet_tcp_flags(&primer), ACK);
    assert_int_equal(tdm_get32(primer.data + primer.l4 + 4), 101);
    assert_int_equal(tdm_get32(primer.data + primer.l4 + 8), 501);
    assert_int_equal(seen(1).header.flags, TDM_H_AFRESH | TDM_H_RESUMED);
    assert_int_equal(seen(0).header.flags & (TDM_H_AFRESH | TDM_H_RESUMED), TDM_H_RESUMED);
    expect_count("steps.0.flows_inherited", 1);
}

TEST(what_a_new_worker_refuses_unasked_is_shown_to_it_again)
{
    rig_start(INSPECT());
    connect_from(1);
    rig_restart_worker();
    rig_input_burst(TDM_INSIDE, (struct frame[]){ASK(1, "unknown"), ASK(1, "unknown too")}, 2);
    rig_settle();
    expect_order(0, 1, 2, 3, 4);
    expect_count("steps.0.flows_inherited", 1);
    expect_count("steps.0.inspected", 6); /* with the primer */
}

TEST(a_connection_that_the_engine_has_forgotten_goes_on)
{
    rig_start(INSPECT());
    connect_from(1);
    rig_age(7440);
    expect_fate(TDM_INSIDE, ASK(1, "unknown"), "out");
    expect_count("steps.0.flows_inherited", 1);
}

/* Sends a segment that an engine does not know, and expects a reset for each end instead. */
static void expect_cut(uint16_t port)
{
    unsigned before = rig.output_count;
    uint64_t dropped = rig_count("dropped.ids_midstream");
    rig_send(TDM_INSIDE, ASK(port, "unknown"));
    expect_count("dropped.ids_midstream", dropped + 1);
    assert_int_equal(rig.output_count, before + 2);
    for (unsigned i = before; i < rig.output_count; i++) {
        struct tdm_packet reset = frame_parse(rig.outputs[i].frame);
        assert_true(tdm_packet_tcp_flags(&reset) & TDM_TCP_RST);
        assert_int_equal(tdm_get32(reset.data + reset.l4 + 4), reset.dport == 80 ? 101 : 501);
    }
    assert_int_not_equal(rig.outputs[before].from, rig.outputs[before + 1].from);
}

TEST(a_connection_that_was_never_let_through_is_reset)
{
    rig_start(INSPECT());
    expect_fate(TDM_INSIDE, ASK(1, "remark6"), "out");
    expect_cut(1);
    rig_send(TDM_INSIDE, ASK(1, "unknown"));
    expect_count("packets_made", 3); /* only its sender is told again */
    expect_count("steps.0.flows_reset", 1);
}

TEST(the_reset_for_the_receiver_meets_the_later_steps)
{
    rig_start(INSPECT(), INSPECT());
    rig_send(TDM_INSIDE, ASK(1, "unknown"));
    expect_count("steps.1.inspected", 1);
}

TEST(a_connection_that_its_engine_saw_reset_is_not_picked_up)
{
    rig_start(INSPECT());
    connect_from(1);
    expect_fate(TDM_INSIDE, ASK(1, "remark:"), "out"); /* cause 10 */
    expect_cut(1);
}

TEST(what_an_engine_had_no_memory_for_counts_as_uninspected)
{
    rig_start(INSPECT(.ids = true));
    rig_pass(TDM_INSIDE, ASK(1, "remark8"));
    expect_count("steps.0.uninspected", 1);
    expect_count("steps.0.inspected", 0);
}

TEST(without_resume_no_connection_is_picked_up)
{
    rig_start(rig_with(INSPECT(), "'resume': false"));
    connect_from(1);
    rig_restart_worker();
    rig_wait_ms(200);
    expect_cut(1);
}

TEST(a_blocked_connection_is_never_picked_up)
{
    rig_start(INSPECT());
    connect_from(1);
    expect_fate(TDM_INSIDE, ASK(1, "block"), "ids_rule");
    rig_restart_worker();
    rig_wait_ms(200);
    expect_fate(TDM_INSIDE, ASK(1, "a"), "flow_blocked");
    rig_age(7440);
    expect_fate(TDM_INSIDE, ASK(1, "unknown"), "flow_blocked");
}

TEST(an_engine_catches_up_with_what_passed_while_it_was_away)
{
    rig_start(INSPECT(.fail_open = true));
    connect_from(1);
    connect_from(2);
    rig.stalled = true;
    rig_wait_ms(2 * RIG_TIMEOUT_MS);
    expect_fate(TDM_INSIDE, ASK(1, "unseen"), "out");
    rig.stalled = false;
    rig_wait_ms(200);
    rig_pass(TDM_INSIDE, ASK(2, "a"));
    expect_count("steps.0.flows_inherited", 0);
    rig_pass(TDM_INSIDE, ASK(1, "a"));
    assert_true(seen(1).header.flags & TDM_H_AFRESH);
}

TEST(a_new_front_end_knows_each_connections_worker_client_and_block)
{
    char path[] = P_tmpdir "/tandem-checkpoint-XXXXXX";
    close(mkstemp(path));
    rig.checkpoint = path;
    rig_start(SEVERAL(.workers = 2));
    unsigned home = connect_from(1);
    rig.hung = 1u << home;
    rig_wait_ms(FAILOVER_MS + 120);
    rig_pass(TDM_INSIDE, ASK(1, "moved"));
    connect_from(2);
    expect_fate(TDM_INSIDE, ASK(2, "block"), "ids_rule");
    rig_stop(NULL);

    rig.checkpoint = path;
    rig_start(SEVERAL(.workers = 2));
    unlink(path);
    expect_fate(TDM_OUTSIDE, REPLY(2, 501, "a"), "flow_blocked");
    expect_fate(TDM_OUTSIDE, REPLY(1, 501, "unknown"), "out");
    assert_int_equal(seen(0).header.worker, !home);
    assert_int_equal(frame_parse(seen(1).frame).dport, 80);
    expect_cut(3);
}

TEST(overload_opens_only_if_that_is_chosen_and_not_for_blocked_flows)
{
    rig_start(rig_with(INSPECT(), "'overload_open': true"));
    expect_fate(TDM_INSIDE, UDP(CLIENT, SERVER, 2, 53, .text = "block"), "ids_rule");
    rig.stalled = true;
    struct frame frame = UDP(CLIENT, SERVER, 1, 53);
    for (unsigned i = 0; i < TDM_CHANNEL_SIZE + 10; i++)
        rig_input(TDM_INSIDE, frame);
    expect_count("steps.0.uninspected", 10);
    expect_count("packets_out", 10);
    expect_fate(TDM_INSIDE, UDP(CLIENT, SERVER, 2, 53), "flow_blocked");
    rig_wait_ms(2 * RIG_TIMEOUT_MS);
    expect_fate(TDM_INSIDE, frame, "ids_down");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(only_the_flows_of_a_silent_worker_move_and_they_stay_moved),
        RIG_TEST(no_flow_moves_when_all_workers_pause_together),
        RIG_TEST(a_new_worker_starts_from_the_client_and_from_what_is_unacknowledged),
        RIG_TEST(what_a_new_worker_refuses_unasked_is_shown_to_it_again),
        RIG_TEST(a_connection_that_the_engine_has_forgotten_goes_on),
        RIG_TEST(a_connection_that_was_never_let_through_is_reset),
        RIG_TEST(the_reset_for_the_receiver_meets_the_later_steps),
        RIG_TEST(a_connection_that_its_engine_saw_reset_is_not_picked_up),
        RIG_TEST(what_an_engine_had_no_memory_for_counts_as_uninspected),
        RIG_TEST(without_resume_no_connection_is_picked_up),
        RIG_TEST(a_blocked_connection_is_never_picked_up),
        RIG_TEST(an_engine_catches_up_with_what_passed_while_it_was_away),
        RIG_TEST(a_new_front_end_knows_each_connections_worker_client_and_block),
        RIG_TEST(overload_opens_only_if_that_is_chosen_and_not_for_blocked_flows),
    };
    return cmocka_run_group_tests(tests, rig_setup, NULL);
}
