/* Connections that move between the members of a cluster. */
#include "support/download.h"
#include "support/members.h"

TEST(a_connection_is_picked_up_whichever_end_speaks_first)
{
    join_two();
    struct connection asking = open_by(A, 40001), answering = open_by(A, 40002);
    copy(A, B);
    expect_request(A, &asking, "later than the copy", "out");
    expect_answer(A, &answering, "later than the copy", "out");

    struct connection before = asking;
    expect_request(B, &asking, "unknown", "out");
    expect_fresh_start(before.next[TDM_INSIDE], before.next[TDM_OUTSIDE]);
    expect_answer(B, &asking, "unknown", "out");
    before = answering;
    expect_answer(B, &answering, "unknown", "out");
    expect_fresh_start(before.next[TDM_INSIDE], before.next[TDM_OUTSIDE]);
    expect_request(B, &answering, NULL, "out");
    assert_int_equal(fresh_starts(), 2);
    expect_only_passed(4);
    expect_count("copies.picked_up", 2);
    expect_count("copies.held", 0);
    expect_count("flows.active", 2);
    expect_request(B, &asking, "block", "ids_rule");
}

TEST(a_connection_that_comes_back_is_picked_up_again)
{
    join_two();
    struct connection ends = open_by(A, 40000);
    for (unsigned round = 0; round < 3; round++) {
        for (unsigned to = B, moves = 0; moves < 2; moves++, to = !to) {
            copy_both_ways();
            struct connection before = ends;
            expect_request(to, &ends, "hello", "out");
            expect_fresh_start(before.next[TDM_INSIDE], before.next[TDM_OUTSIDE]);
            expect_answer(to, &ends, "hello", "out");
        }
    }
    expect_count("copies.picked_up", 3);
    expect_count("copies.waited", 0);
}

TEST(one_that_is_back_before_the_news_of_its_leaving_waits_for_that)
{
    join_two();
    struct connection ends = open_by(A, 40000);
    copy(A, B);
    expect_request(B, &ends, "hello", "out");
    expect_answer(B, &ends, "hello", "out");
    struct connection before = ends;
    expect_request(A, &ends, "block", "kept");
    assert_int_equal(fresh_starts(), 0);
    copy(B, A);
    expect_fresh_start(before.next[TDM_INSIDE], before.next[TDM_OUTSIDE]);
    expect_count("dropped.ids_rule", 1);
}

TEST(a_forged_sign_of_a_move_makes_no_engine_forget)
{
    join_two();
    struct connection ends = open_by(A, 40000), forged = ends;
    forged.next[TDM_OUTSIDE] += 1000;
    expect_request(A, &forged, "first", "kept");
    expect_request(A, &forged, "second", "kept");
    rig_wait_ms(PATIENCE_MS);
    expect_order(0, 1, 2, 3, 4, 5, 6);
    expect_request(A, &forged, "no second wait", "out");
    assert_int_equal(fresh_starts(), 0);
    expect_count("copies.waited_in_vain", 1);
}

TEST(the_two_directions_may_move_a_moment_apart)
{
    join_two();
    for (enum tdm_side first = TDM_INSIDE; first <= TDM_OUTSIDE; first++) {
        struct connection ends = open_by(A, (uint16_t)(40000 + first));
        copy(A, B);
        assert_string_equal(send_by(B, &ends, first, ACK, "unknown"), "out");
        assert_string_equal(send_by(A, &ends, !first, ACK, "hello"), "kept");
        copy(B, A);
        assert_int_equal(rig.output_count, rig.input_count);
        unsigned starts = fresh_starts();
        for (unsigned i = 0; i < 20; i++) {
            assert_string_equal(send_by(B, &ends, first, ACK, "hello"), "out");
            copy_both_ways();
            assert_string_equal(send_by(A, &ends, !first, ACK, "hello"), "out");
        }
        assert_in_range(fresh_starts(), starts, starts + 1); /* they do not take turns at it */
        assert_string_equal(send_by(B, &ends, !first, ACK, "hello"), "out");
        copy(B, A);
        expect_count("copies.held", first + 1);
        expect_only_passed(rig.input_count);
    }
    rig_use(B);
    expect_only_passed(rig.input_count);
    expect_count("one_way.flows", 0);
}

TEST(data_past_a_window_whose_updates_go_by_a_peer_waits)
{
    join_two();
    struct connection ends = open_by(A, 40000);
    copy(A, B);
    ends.next[TDM_OUTSIDE] += 70000;
    expect_request(B, &ends, NULL, "out");
    struct connection before = ends;
    expect_answer(A, &ends, "hello", "kept");
    copy(B, A);
    expect_fresh_start(before.next[TDM_INSIDE], before.next[TDM_OUTSIDE]);
    expect_only_passed(6);
}

TEST(segments_that_are_quicker_than_their_copy_wait_for_it)
{
    join_two();
    struct connection ends = open_by(A, 40000);
    rig_use(B);
    rig_tick_ms(PATIENCE_MS); /* it has slept */
    expect_answer(B, &ends, "unknown", "kept");
    expect_request(B, &ends, "unknown", "kept");
    expect_answer(B, &ends, "unknown", "kept");
    rig_wait_ms(100);
    copy(A, B);
    expect_order(0, 1, 2);
    expect_only_passed(3);
    expect_count("copies.waited", 3);
}

TEST(a_segment_of_no_connection_is_judged_after_its_wait_and_without_peers_at_once)
{
    join_two();
    struct connection ends = connection_from(40000, 1);
    expect_answer(B, &ends, "hello", "kept");
    rig_wait_ms(PATIENCE_MS);
    expect_count("dropped.firewall", 1);
    expect_count("copies.waited_in_vain", 1);
    rig_age(10);
    expect_answer(B, &ends, "hello", "firewall");
}

TEST(a_datagram_that_the_firewall_would_drop_waits_for_its_copy)
{
    join_two();
    rig_use(A);
    expect_fate(TDM_INSIDE, UDP(CLIENT, SERVER, 5000, 53, .text = "question"), "out");
    rig_use(B);
    expect_fate(TDM_OUTSIDE, UDP(SERVER, CLIENT, 53, 5000, .text = "answer"), "kept");
    copy(A, B);
    expect_only_passed(1);
}

TEST(an_error_passes_on_another_member_and_moves_no_connection)
{
    join_two();
    struct connection ends = open_by(A, 40000);
    struct frame question = UDP(CLIENT, SERVER, 5000, 33434);
    expect_fate(TDM_INSIDE, question, "out");
    rig_use(B);
    expect_fate(TDM_OUTSIDE, frame_error("192.0.2.1", CLIENT, question), "kept");
    copy(A, B);
    struct frame about = segment(&ends, TDM_INSIDE, ACK, NULL);
    expect_fate(TDM_OUTSIDE, frame_error("192.0.2.1", CLIENT, about), "out");
    expect_only_passed(2);
    expect_count("copies.held", 2);
    expect_no_news(B);

    expect_fate(TDM_OUTSIDE, frame_error("192.0.2.1", CLIENT, UDP(CLIENT, SERVER, 1, 2)), "kept");
    rig_wait_ms(PATIENCE_MS);
    expect_count("dropped.firewall", 1);
    expect_request(B, &ends, "unknown", "out");
    assert_int_equal(fresh_starts(), 1);
}

TEST(a_handshake_may_be_split_in_any_way)
{
    join_two();
    for (unsigned way = 0; way < 16; way++) {
        struct connection ends = connection_from((uint16_t)(40000 + way), 1000);
        const uint8_t flags[] = {SYN, SYN | ACK, ACK, ACK, ACK};
        for (unsigned i = 0; i < COUNT(flags); i++) {
            if (way & 8)
                copy_both_ways();
            unsigned member = i ? way >> RTE_MIN(i - 1, 2u) & 1 : A;
            send_by(member, &ends, i % 2, flags[i], i < 3 ? NULL : "hello");
            if (rig.output_count < rig.input_count)
                copy(!member, member);
            expect_only_passed(rig.input_count);
        }
    }
}

TEST(a_connection_that_is_split_from_its_start_ends_on_both_members)
{
    join_two();
    for (uint32_t seq = 1000; seq < 4000000; seq += 1000000) { /* on the same ports */
        struct connection ends = connection_from(40000, seq);
        const uint8_t flags[] = {SYN, SYN | ACK, ACK, ACK, ACK | FIN, ACK | FIN, ACK};
        for (unsigned i = 0; i < COUNT(flags); i++) {
            send_by(i % 2, &ends, i % 2, flags[i], i == 2 || i == 3 ? "hello" : NULL);
            copy(!(i % 2), i % 2);
            expect_only_passed(rig.input_count);
        }
        copy_both_ways();
    }
    for (unsigned member = A; member <= B; member++) {
        rig_use(member);
        rig_age(61);
        assert_int_equal(rig_count("flows.active") + rig_count("copies.held"), 0);
    }
}

TEST(the_engine_is_shown_bytes_that_were_lost_with_the_other_member)
{
    join_two();
    struct connection ends = open_by(A, 40000), lost = ends;
    copy(A, B);
    segment(&ends, TDM_INSIDE, ACK, "a request");
    expect_request(B, &ends, NULL, "out");
    struct connection before = lost;
    expect_request(B, &lost, "a request", "out");
    expect_fresh_start(before.next[TDM_INSIDE], before.next[TDM_OUTSIDE]);

    /* Once those are acknowledged, old bytes change nothing. */
    expect_answer(B, &ends, NULL, "out");
    before.next[TDM_INSIDE] -= 5;
    expect_request(B, &before, "hello", "out");
    assert_int_equal(fresh_starts(), 2);
}

TEST(the_engine_waits_for_no_bytes_that_went_by_the_other_member)
{
    join_two();
    struct connection ends = open_by(A, 40000), server = ends;
    copy(A, B);
    expect_request(A, &ends, "on its way", "out");
    expect_answer(B, &server, NULL, "out");
    struct connection before = ends;
    expect_request(B, &ends, "the next", "out");
    expect_fresh_start(before.next[TDM_INSIDE], before.next[TDM_OUTSIDE]);
}

TEST(an_engine_that_came_in_halfway_begins_again_at_the_next_request)
{
    join_two();
    struct connection ends = open_by(A, 40000);
    copy(A, B);
    expect_request(B, &ends, "the end of an upload", "out");
    expect_answer(B, &ends, "hello", "out");
    struct connection before = ends;
    expect_request(B, &ends, "a request", "out");
    expect_fresh_start(before.next[TDM_INSIDE], before.next[TDM_OUTSIDE]);
    for (unsigned i = 0; i < 5; i++) {
        expect_answer(B, &ends, "hello", "out");
        expect_request(B, &ends, "a request", "out");
    }
    assert_int_equal(fresh_starts(), 2);
}

TEST(an_engine_that_sees_no_answers_begins_again_before_its_parser_gives_up)
{
    join_two();
    struct connection ends = open_by(A, 40000);
    copy(A, B);
    for (unsigned turn = 0; turn < 250; turn++) {
        expect_request(B, &ends, "a request", "out");
        unsigned starts = fresh_starts();
        expect_request(B, &ends, "and its end", "out");
        assert_int_equal(fresh_starts(), starts);
        segment(&ends, TDM_OUTSIDE, ACK, "by the other member");
    }
    assert_int_equal(fresh_starts(), 3);
}

TEST(a_sender_cannot_make_the_engine_begin_again_and_again)
{
    join_two();
    struct connection ends = open_by(A, 40000);
    copy(A, B);
    for (unsigned i = 0; i < 50; i++) {
        ends.next[TDM_INSIDE] -= 20;
        expect_request(B, &ends, "hello", "out");
    }
    assert_int_equal(fresh_starts(), 9);
}

TEST(an_offloaded_flow_keeps_its_copy_and_loses_its_routes_when_it_moves)
{
    rig_use(A);
    rig.shards = 1; /* the rig's offloader serves no more */
    offloader_start();
    join(A, INSPECT(0));
    join(B, INSPECT(0));
    rig_use(A);
    rig_age(10); /* so that nothing waits, though this server heeds no window */
    open_download(CLIENT, SERVER, CLIENT, 0);
    rig_pass(TDM_OUTSIDE, from_server(ACK, 0, "letgo"));
    offload_download();
    for (unsigned i = 0; i < 10; i++) {
        copy(A, B);
        rig_age(2000);
        rig_use(A);
        rig_age(2000);
        carry_segments(1000);
        rig_wait_ms(20);
    }
    rig_use(B);
    expect_fate(TDM_OUTSIDE, from_server(ACK, 0, "unknown"), "out");
    expect_fate(TDM_INSIDE, from_client(ACK, download.seq), "out");
    copy(B, A);
    assert_int_equal(offloader_count(), 0);

    unsigned shown = rig.request_count;
    expect_fate(TDM_OUTSIDE, from_server(ACK, 0, "back"), "out");
    expect_fate(TDM_INSIDE, from_client(ACK, download.seq), "out");
    assert_int_equal(rig.request_count, shown);
    offload_download();
    copy(A, B);
    expect_count("copies.held", 1);
    expect_fate(TDM_OUTSIDE, from_server(ACK, 0, "block"), "ids_rule");
    copy(B, A);
    assert_int_equal(offloader_count(), 0);
    expect_fate(TDM_OUTSIDE, from_server(ACK, 0, "back"), "flow_blocked");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        MEMBERS_TEST(a_connection_is_picked_up_whichever_end_speaks_first),
        MEMBERS_TEST(a_connection_that_comes_back_is_picked_up_again),
        MEMBERS_TEST(one_that_is_back_before_the_news_of_its_leaving_waits_for_that),
        MEMBERS_TEST(a_forged_sign_of_a_move_makes_no_engine_forget),
        MEMBERS_TEST(the_two_directions_may_move_a_moment_apart),
        MEMBERS_TEST(data_past_a_window_whose_updates_go_by_a_peer_waits),
        MEMBERS_TEST(segments_that_are_quicker_than_their_copy_wait_for_it),
        MEMBERS_TEST(a_segment_of_no_connection_is_judged_after_its_wait_and_without_peers_at_once),
        MEMBERS_TEST(a_datagram_that_the_firewall_would_drop_waits_for_its_copy),
        MEMBERS_TEST(an_error_passes_on_another_member_and_moves_no_connection),
        MEMBERS_TEST(a_handshake_may_be_split_in_any_way),
        MEMBERS_TEST(a_connection_that_is_split_from_its_start_ends_on_both_members),
        MEMBERS_TEST(the_engine_is_shown_bytes_that_were_lost_with_the_other_member),
        MEMBERS_TEST(the_engine_waits_for_no_bytes_that_went_by_the_other_member),
        MEMBERS_TEST(an_engine_that_came_in_halfway_begins_again_at_the_next_request),
        MEMBERS_TEST(an_engine_that_sees_no_answers_begins_again_before_its_parser_gives_up),
        MEMBERS_TEST(a_sender_cannot_make_the_engine_begin_again_and_again),
        MEMBERS_TEST(an_offloaded_flow_keeps_its_copy_and_loses_its_routes_when_it_moves),
    };
    return cmocka_run_group_tests(tests, rig_setup, NULL);
}
