/* The inspect step with workers that answer: verdicts, metadata and the verdict cache. */
#include "base/clock.h"
#include "support/rig.h"

/* The two directions of one connection. */
#define ASK(words) TCP(CLIENT, SERVER, 40000, 80, .flags = ACK, .text = (words))
#define REPLY(words) TCP(SERVER, CLIENT, 80, 40000, .flags = ACK, .text = (words))

TEST(any_frame_reaches_the_engine_and_leaves_unchanged)
{
    rig_start(INSPECT());
    struct frame frames[] = {ASK("hello"), UDP(CLIENT6, SERVER6, 1, 2, .len = TDM_FRAME_MAX - 62),
                             frame_of_type(TDM_ETHER_NSH, 14), frame_resize(ASK(""), 40)};
    for (size_t i = 0; i < COUNT(frames); i++) {
        expect_fate(i % 2, frames[i], "out");
        assert_frame_equal(rig.requests[i].frame, frames[i]);
    }
    expect_fate(TDM_INSIDE, frame_resize(frames[0], 13), "too_short");
    expect_fate(TDM_INSIDE, frame_resize(frames[0], TDM_FRAME_MAX + 1), "too_long");
    expect_fate(TDM_INSIDE, frame_damage(frames[0]), "bad_checksum");
    rig.output_full = true;
    expect_fate(TDM_INSIDE, frames[0], "output_full");
    expect_count("steps.0.inspected", 6);
}

TEST(metadata_says_what_was_checked)
{
    enum { VOUCHED = TDM_H_PLAIN | TDM_H_L3_SUM_OK | TDM_H_L4_SUM_OK };
    rig_start(INSPECT());
    rig_age(4);
    struct frame there = UDP(CLIENT, SERVER, 1, 2, .vlan = {7}, .len = 40);
    rig_send(TDM_INSIDE, there);
    rig_send(TDM_OUTSIDE, UDP(SERVER, CLIENT, 2, 1, .vlan = {7}));
    rig_send(TDM_INSIDE, frame_damage(there));
    rig_send(TDM_INSIDE, frame_fragment(there, 1, 0, 16));
    rig_send(TDM_INSIDE, frame_fragment(there, 1, 16, 99));

    const uint16_t flags[] = {VOUCHED | TDM_H_FIRST, VOUCHED | TDM_H_OUTSIDE,
                              TDM_H_PLAIN | TDM_H_L3_SUM_OK, TDM_H_L3_SUM_OK, TDM_H_L3_SUM_OK};
    const struct tdm_header *first = &rig.requests[0].header;
    for (size_t i = 0; i < COUNT(flags); i++) {
        assert_int_equal(rig.requests[i].header.flags, flags[i]);
        assert_int_equal(rig.requests[i].header.flow_id, first->flow_id);
    }
    assert_int_not_equal(first->flow_id, 0);
    assert_int_equal(first->l3, 18);
    assert_int_equal(first->l4, 38);
    assert_int_equal(first->payload, 46);
    assert_int_equal(first->time_ns, 5 * TDM_SECOND);
}

TEST(without_metadata_the_engine_learns_only_the_side)
{
    rig_start(INSPECT(.no_metadata = true));
    assert_string_equal(rig_send(TDM_OUTSIDE, REPLY("drop")), "ids_rule"); /* with no trace */
    rig_age(100);
    rig_wait_ms(50);
    assert_int_equal(rig.request_count, 1);
    assert_int_equal(rig.requests[0].header.flags, TDM_H_OUTSIDE | TDM_H_MAY_LET_GO);
    assert_int_equal(rig.requests[0].header.flow_id, 0);
    assert_int_equal(rig.requests[0].header.l3, 0);
}

TEST(a_drop_is_counted_by_its_cause_and_not_remembered)
{
    const char *reasons[] = {"ids_other",        "ids_rule",           "ids_rate_filter",
                             "flow_blocked",     "ids_decode_error",   "ids_stream_error",
                             "ids_midstream",    "ids_protocol_error", "ids_memory",
                             "ids_inner_packet", "ids_stream_error",   "ids_other"};
    rig_start(INSPECT());
    for (char words[] = "cause0"; words[5] < '0' + (int)COUNT(reasons); words[5]++)
        expect_fate(TDM_INSIDE, UDP(CLIENT, SERVER, 1, 2, .text = words), reasons[words[5] - '0']);
    expect_fate(TDM_INSIDE, UDP(CLIENT, SERVER, 1, 2), "out");
}

TEST(a_replacement_leaves_in_its_originals_place)
{
    rig_start(INSPECT());
    rig.replacement = ASK("REPLACED");
    rig_input_burst(TDM_INSIDE, (struct frame[]){ASK("a"), ASK("replace!"), ASK("b")}, 3);
    rig_settle();
    expect_order(0, 1, 2);
    assert_frame_equal(rig.outputs[1].frame, rig.replacement);
    expect_count("steps.0.replaced", 1);
    expect_fate(TDM_INSIDE, frame_damage(ASK("replace!")), "bad_checksum");
}

TEST(a_reset_goes_to_each_end_and_no_step_judges_it)
{
    rig_start(INSPECT(), INSPECT());
    rig_input_burst(TDM_INSIDE, (struct frame[]){ASK("a"), ASK("reset")}, 2);
    rig_settle();
    expect_count("dropped.ids_rule", 1);
    expect_count("steps.1.inspected", 1);
    unsigned resets[2] = {0};
    for (const struct rig_output *out = rig.outputs; out < rig.outputs + rig.output_count; out++) {
        struct tdm_packet packet = frame_parse(out->frame);
        assert_int_equal(tdm_packet_tcp_flags(&packet), out->made ? RST | ACK : ACK);
        assert_int_equal(packet.dport, out->from == TDM_INSIDE ? 80 : 40000);
        resets[out->from] += out->made;
    }
    assert_memory_equal(resets, ((unsigned[]){1, 1}), sizeof resets);
}

TEST(an_injection_leaves_just_ahead_of_its_cause)
{
    rig_start(INSPECT());
    rig.injection = REPLY("drop");
    rig_input_burst(TDM_OUTSIDE, (struct frame[]){REPLY("a"), REPLY("inject"), REPLY("b")}, 3);
    rig_settle();
    expect_order(0, 1, 1, 2);
    assert_frame_equal(rig.outputs[1].frame, rig.injection);
    assert_int_equal(rig.outputs[1].from, TDM_OUTSIDE);
    expect_count("packets_made", 1);
}

TEST(a_bypass_keeps_the_flow_in_order)
{
    rig_start(INSPECT(.window = 1));
    rig_input_burst(TDM_INSIDE, (struct frame[]){ASK("bypass"), ASK("a"), ASK("b")}, 3);
    while (rig.output_count == 0)
        assert_true(rig_turn());
    rig_input(TDM_INSIDE, ASK("drop"));
    rig_input(TDM_OUTSIDE, REPLY("drop"));
    expect_order(0);
    rig_settle();
    expect_order(0, 1, 2, 3, 4);

    rig_input(TDM_INSIDE, ASK("drop")); /* with nothing to wait for */
    expect_order(0, 1, 2, 3, 4, 5);
    assert_int_equal(rig.request_count, 3);
    expect_count("steps.0.bypassed", 3);
    expect_count("steps.0.flows_bypassed", 1);
}

TEST(a_bypass_at_a_later_step_keeps_the_flow_in_order)
{
    rig_start(INSPECT(), INSPECT());
    rig_input(TDM_INSIDE, ASK("bypass"));
    rig_turn();
    /* The first step's verdict on this arrives together with the second step's bypass. */
    rig_input(TDM_INSIDE, ASK("a"));
    rig_settle();
    expect_order(0, 1);
}

TEST(a_bypass_covers_only_plain_packets_of_its_flow)
{
    rig_start(INSPECT());
    expect_fate(TDM_INSIDE, frame_fragment(ASK("bypass, said a fragment"), 1, 0, 32), "out");
    expect_fate(TDM_INSIDE, ASK("drop"), "ids_rule");
    expect_fate(TDM_INSIDE, ASK("bypass"), "out");
    expect_fate(TDM_INSIDE, ASK("drop"), "out");
    expect_fate(TDM_OUTSIDE, ASK("drop"), "ids_rule");
    expect_fate(TDM_INSIDE, frame_damage(ASK("drop!")), "ids_rule");
    expect_fate(TDM_INSIDE, frame_fragment(ASK("drop this fragment"), 2, 0, 24), "ids_rule");
    expect_fate(TDM_INSIDE, TCP(CLIENT, SERVER, 40001, 80, .text = "drop"), "ids_rule");
}

TEST(a_block_stops_both_directions_and_what_is_in_flight)
{
    rig_start(INSPECT());
    rig_input_burst(TDM_INSIDE, (struct frame[]){ASK("a"), ASK("block"), ASK("b")}, 3);
    rig_settle();
    expect_order(0);
    expect_count("dropped.ids_rule", 1);
    expect_count("dropped.flow_blocked", 1);
    expect_fate(TDM_INSIDE, ASK("c"), "flow_blocked");
    expect_fate(TDM_OUTSIDE, REPLY("d"), "flow_blocked");
    assert_int_equal(rig.request_count, 3);
    expect_fate(TDM_INSIDE, frame_fragment(ASK("in a fragment"), 1, 0, 24), "flow_blocked");
    expect_fate(TDM_INSIDE, TCP(CLIENT, SERVER, 40001, 80), "out");
    expect_count("steps.0.flows_blocked", 1);
}

TEST(silence_or_a_syn_sends_a_flow_back_to_the_engine)
{
    rig_start(INSPECT());
    struct frame syn = TCP(CLIENT, SERVER, 40000, 80, .flags = SYN);
    expect_fate(TDM_INSIDE, UDP(CLIENT, SERVER, 1, 2, .text = "block"), "ids_rule");
    rig_age(RIG_HOLD);
    expect_fate(TDM_INSIDE, UDP(CLIENT, SERVER, 1, 2), "flow_blocked");
    rig_age(RIG_HOLD + 1);
    expect_fate(TDM_INSIDE, UDP(CLIENT, SERVER, 1, 2), "out");
    expect_fate(TDM_INSIDE, ASK("bypass"), "out");
    expect_fate(TDM_INSIDE, syn, "out");
    expect_fate(TDM_INSIDE, ASK("drop"), "ids_rule");

    /* A verdict that a SYN has overtaken is about the connection before. */
    rig_input_burst(TDM_INSIDE, (struct frame[]){ASK("bypass"), syn}, 2);
    rig_settle();
    expect_fate(TDM_INSIDE, ASK("drop"), "ids_rule");
}

TEST(a_late_verdict_does_not_reach_the_next_flow_on_its_ports)
{
    rig_start(INSPECT());
    rig_input(TDM_INSIDE, UDP(CLIENT, SERVER, 1, 2, .text = "bypass"));
    rig_age(31);
    rig_input(TDM_INSIDE, UDP(CLIENT, SERVER, 1, 2));
    rig_settle();
    expect_fate(TDM_INSIDE, UDP(CLIENT, SERVER, 1, 2, .text = "drop"), "ids_rule");
}

TEST(an_ids_step_never_delays_drops_or_changes)
{
    rig_start(INSPECT(.ids = true));
    rig.replacement = rig.injection = ASK("REPLACE");
    struct frame frames[] = {ASK("drop"),   ASK("block"), ASK("replace"),
                             ASK("inject"), ASK("reset"), frame_damage(ASK("a"))};
    for (size_t i = 0; i < COUNT(frames); i++) {
        rig_input(TDM_INSIDE, frames[i]);
        assert_int_equal(rig.output_count, i + 1);
        rig_settle();
        assert_frame_equal(rig.outputs[i].frame, frames[i]);
        assert_frame_equal(rig.requests[i].frame, frames[i]);
    }
    expect_fate(TDM_INSIDE, ASK("bypass"), "out");
    expect_fate(TDM_INSIDE, ASK("unseen"), "out");
    assert_int_equal(rig.request_count, COUNT(frames) + 1);
    expect_count("packets_made", 0);
}

TEST(a_flow_with_its_fragments_and_errors_has_one_worker)
{
    rig_start(INSPECT(.workers = 4));
    unsigned flows[4] = {0};
    for (unsigned host = 0; host < 80; host++) {
        char client[16];
        snprintf(client, sizeof client, "10.0.1.%u", host);
        struct frame sent = UDP(client, SERVER, 1, 2, .len = 40);
        const struct rig_request *seen = &rig.requests[rig.request_count];
        expect_fate(TDM_INSIDE, frame_fragment(sent, 1, 16, 99), "out");
        expect_fate(TDM_INSIDE, sent, "out");
        expect_fate(TDM_OUTSIDE, UDP(SERVER, client, 2, 1), "out");
        expect_fate(TDM_OUTSIDE, frame_error("192.0.2.1", client, sent), "out");
        for (unsigned i = 1; i < 4; i++)
            assert_int_equal(seen[i].header.worker, seen->header.worker);
        flows[seen->header.worker]++;
    }
    for (size_t i = 0; i < COUNT(flows); i++)
        assert_in_range(flows[i], 10, 30);
}

TEST(inbound_packets_cross_the_steps_in_reverse)
{
    rig_start(INSPECT(), INSPECT());
    expect_fate(TDM_INSIDE, ASK("a"), "out");
    expect_fate(TDM_OUTSIDE, REPLY("b"), "out");
    const unsigned steps[] = {0, 1, 1, 0};
    for (size_t i = 0; i < COUNT(steps); i++)
        assert_int_equal(rig.requests[i].header.path, tdm_header_path(steps[i], 0));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(any_frame_reaches_the_engine_and_leaves_unchanged),
        RIG_TEST(metadata_says_what_was_checked),
        RIG_TEST(without_metadata_the_engine_learns_only_the_side),
        RIG_TEST(a_drop_is_counted_by_its_cause_and_not_remembered),
        RIG_TEST(a_replacement_leaves_in_its_originals_place),
        RIG_TEST(a_reset_goes_to_each_end_and_no_step_judges_it),
        RIG_TEST(an_injection_leaves_just_ahead_of_its_cause),
        RIG_TEST(a_bypass_keeps_the_flow_in_order),
        RIG_TEST(a_bypass_at_a_later_step_keeps_the_flow_in_order),
        RIG_TEST(a_bypass_covers_only_plain_packets_of_its_flow),
        RIG_TEST(a_block_stops_both_directions_and_what_is_in_flight),
        RIG_TEST(silence_or_a_syn_sends_a_flow_back_to_the_engine),
        RIG_TEST(a_late_verdict_does_not_reach_the_next_flow_on_its_ports),
        RIG_TEST(an_ids_step_never_delays_drops_or_changes),
        RIG_TEST(a_flow_with_its_fragments_and_errors_has_one_worker),
        RIG_TEST(inbound_packets_cross_the_steps_in_reverse),
    };
    return cmocka_run_group_tests(tests, rig_setup, NULL);
}
