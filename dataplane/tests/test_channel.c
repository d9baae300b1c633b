/* The line between an inspect step and its workers: loss, silence, overload and flow ends. */
#include <limits.h>

#include "base/clock.h"
#include "chain/channel.h"
#include "support/rig.h"

#define SAY(port, words) UDP(CLIENT, SERVER, port, 53, .text = (words))

static void lose_the_first_of_two(unsigned *to_lose)
{
    *to_lose = 1;
    expect_fate(TDM_INSIDE, SAY(1, "a"), "kept");
    rig_send(TDM_INSIDE, SAY(1, "b"));
}

TEST(a_frame_begins_a_cache_line_whatever_the_size_of_its_buffer)
{
    rig_start(INSPECT());
    struct rte_mbuf *mbuf = rte_pktmbuf_alloc(rig.chain->host.pool);
    assert_int_equal(rte_pktmbuf_mtod(mbuf, uintptr_t) % RTE_CACHE_LINE_SIZE, 0);
    rte_pktmbuf_free(mbuf);
}

TEST(a_later_answer_shows_up_a_loss)
{
    rig_start(INSPECT());
    lose_the_first_of_two(&rig.lose_requests);
    lose_the_first_of_two(&rig.lose_answers);
    expect_order(1, 3);
    expect_count("dropped.ids_lost", 2);
}

TEST(an_open_step_passes_a_lost_packet_in_order)
{
    rig_start(INSPECT(.fail_open = true));
    lose_the_first_of_two(&rig.lose_answers);
    expect_order(0, 1);
    expect_count("steps.0.uninspected", 1);
}

TEST(a_heartbeat_shows_up_a_loss_on_a_silent_link)
{
    rig_start(INSPECT());
    rig.lose_answers = 1;
    expect_fate(TDM_INSIDE, SAY(1, "a"), "kept");
    rig_wait_ms(RIG_TIMEOUT_MS / 2);
    expect_count("dropped.ids_lost", 1);
    expect_count("steps.0.workers.0.failures", 0);
}

TEST(losing_a_whole_window_does_not_stall_the_channel)
{
    rig.lossless = true;
    rig_start(INSPECT(.window = 4));
    rig.lose_requests = 1; /* a bundle of four */
    for (unsigned i = 0; i < 6; i++)
        rig_input(TDM_INSIDE, SAY(1, "a"));
    rig_wait_ms(RIG_TIMEOUT_MS / 2);
    expect_order(4, 5);
    expect_count("dropped.ids_lost", 4);
}

TEST(an_original_does_not_leave_for_its_lost_replacement)
{
    rig_start(INSPECT());
    rig.replacement = SAY(1, "REPLACE");
    rig.lose_answers = 1;
    expect_fate(TDM_INSIDE, SAY(1, "replace"), "ids_lost");
}

static void stall_until_down(void)
{
    rig.stalled = true;
    expect_fate(TDM_INSIDE, SAY(1, "a"), "kept");
    rig_wait_ms(RIG_TIMEOUT_MS);
    expect_count("in_flight", 1);
    rig_wait_ms(10);
    expect_count("in_flight", 0);
    expect_count("steps.0.workers.0.up", false);
}

static void recover(void)
{
    unsigned outputs = rig.output_count;
    rig.stalled = false;
    rig_wait_ms(RIG_TIMEOUT_MS);
    assert_int_equal(rig.output_count, outputs); /* the late answer counts for nothing */
    expect_fate(TDM_INSIDE, SAY(1, "drop"), "ids_rule");
    expect_fate(TDM_INSIDE, SAY(1, "b"), "out");
    expect_count("steps.0.workers.0.failures", 1);
}

TEST(a_closed_step_drops_while_its_worker_is_silent)
{
    rig_start(INSPECT());
    expect_fate(TDM_INSIDE, SAY(2, "bypass"), "out");
    stall_until_down();
    expect_count("dropped.ids_down", 1);
    expect_fate(TDM_INSIDE, SAY(1, "a"), "ids_down");
    expect_fate(TDM_INSIDE, SAY(2, "a"), "out");
    recover();
}

TEST(an_open_step_passes_all_but_blocked_and_damaged_packets)
{
    rig_start(INSPECT(.fail_open = true));
    expect_fate(TDM_INSIDE, SAY(2, "block"), "ids_rule");
    stall_until_down();
    expect_order(1);
    expect_fate(TDM_INSIDE, SAY(1, "drop"), "out");
    expect_fate(TDM_INSIDE, frame_damage(SAY(1, "a")), "bad_checksum");
    expect_fate(TDM_INSIDE, SAY(2, "a"), "flow_blocked");
    expect_fate(TDM_INSIDE, frame_fragment(SAY(2, "in a fragment"), 1, 0, 16), "flow_blocked");
    expect_count("steps.0.uninspected", 2);
    recover();
}

TEST(a_worker_is_down_until_it_first_answers)
{
    rig.lose_requests = UINT_MAX;
    rig_start(INSPECT());
    rig_wait_ms(2 * RIG_TIMEOUT_MS);
    expect_fate(TDM_INSIDE, SAY(1, "a"), "ids_down");
    rig.lose_requests = 0;
    rig_wait_ms(RIG_TIMEOUT_MS);
    expect_fate(TDM_INSIDE, SAY(1, "a"), "out");
}

TEST(a_lossless_chain_waits_for_a_slow_worker)
{
    rig.lossless = true;
    rig_start(INSPECT());
    rig.stalled = true;
    expect_fate(TDM_INSIDE, SAY(1, "a"), "kept");
    rig_wait_ms(10 * RIG_TIMEOUT_MS);
    assert_true(tdm_chain_busy(rig.chain));
    rig.stalled = false;
    rig_settle();
    expect_order(0);
}

/* Frames too long to share a message, so that only the window keeps the worker's ring from
 * overflowing. */
static void overload(void)
{
    struct frame frame = UDP(CLIENT, SERVER, 1, 53, .len = 5000);
    rig.stalled = true;
    assert_false(tdm_chain_congested(rig.chain));
    for (unsigned i = 0; i < TDM_CHANNEL_SIZE + 100; i++) {
        rig_input(TDM_INSIDE, frame);
        rig_turn();
    }
    assert_true(tdm_chain_congested(rig.chain));
    rig.stalled = false;
    rig_settle();
    assert_int_equal(rig.request_count, TDM_CHANNEL_SIZE);
    for (unsigned i = 0; i < rig.output_count; i++)
        assert_int_equal(rig.outputs[i].tag, i);
}

TEST(overload_does_not_open_a_step)
{
    rig_start(INSPECT(.fail_open = true));
    overload();
    expect_count("dropped.ids_overload", 100);
    expect_count("packets_out", TDM_CHANNEL_SIZE);
}

TEST(an_overloaded_ids_step_only_misses_packets)
{
    rig_start(INSPECT(.ids = true));
    overload();
    expect_count("steps.0.uninspected", 100);
    expect_count("packets_out", TDM_CHANNEL_SIZE + 100);
}

TEST(flow_ends_arrive_on_a_silent_link)
{
    enum { FLOWS = TDM_CHANNEL_ENDS + 20 };
    rig_start(INSPECT());
    for (unsigned port = 0; port < FLOWS; port++)
        expect_fate(TDM_INSIDE, SAY(port, "a"), "out");
    rig_age(31);
    rig_wait_ms(50);
    assert_int_equal(rig.request_count, 2 * FLOWS);
    for (unsigned port = 0; port < FLOWS; port++) {
        const struct rig_request *end = &rig.requests[FLOWS + port];
        struct tdm_flow_key key = {.address = {{10, 0, 0, 1}, {198, 51, 100, 7}},
                                   .port = {(uint16_t)port, 53},
                                   .proto = IPPROTO_UDP};
        assert_int_equal(end->header.kind, TDM_KIND_FLOW_END);
        assert_int_equal(end->header.flow_id, rig.requests[port].header.flow_id);
        assert_int_equal(end->header.time_ns, 32 * TDM_SECOND);
        assert_memory_equal(&end->key, &key, sizeof key);
    }
    expect_count("steps.0.workers.0.flow_ends_sent", FLOWS);
}

TEST(a_flows_end_comes_between_it_and_the_next_on_its_ports)
{
    rig_start(INSPECT());
    rig_input(TDM_INSIDE, TCP(CLIENT, SERVER, 1, 80, .flags = RST));
    rig_input(TDM_INSIDE, TCP(CLIENT, SERVER, 1, 80, .flags = SYN));
    rig_settle();
    assert_int_equal(rig.request_count, 3);
    assert_int_equal(rig.requests[1].header.kind, TDM_KIND_FLOW_END);
    assert_int_equal(rig.requests[1].header.flow_id, rig.requests[0].header.flow_id);
    assert_int_equal(rig.requests[2].header.flow_id, rig.requests[0].header.flow_id + 1);
    assert_true(rig.requests[2].header.flags & TDM_H_FIRST);
}

TEST(answers_to_nothing_put_nothing_on_the_wire)
{
    rig_start(INSPECT());
    rig.lose_answers = 1;
    expect_fate(TDM_INSIDE, SAY(1, "a"), "kept");
    uint32_t path = tdm_header_path(0, 0), seq = rig.requests[0].header.seq;
    enum { ANSWER = TDM_INDEX_ANSWER, EXTRA = TDM_KIND_EXTRA };
    const struct tdm_header wrong[] = {
        {.path = path, .index = ANSWER, .kind = EXTRA, .seq = seq - 1},
        {.path = path, .index = ANSWER, .kind = EXTRA, .seq = seq + 1},
        {.path = path, .index = ANSWER, .kind = TDM_KIND_FRAME, .seq = seq},
        {.path = path, .index = TDM_INDEX_REQUEST, .kind = EXTRA, .seq = seq},
        {.path = tdm_header_path(0, 1), .index = ANSWER, .kind = EXTRA, .seq = seq},
        {.path = tdm_header_path(1, 0), .index = ANSWER, .kind = EXTRA, .seq = seq},
        {.path = 0, .index = ANSWER, .kind = EXTRA, .seq = seq},
    };
    for (size_t i = 0; i < COUNT(wrong); i++)
        rig_forge(wrong[i], SAY(1, "b"));
    expect_count("bad_messages", COUNT(wrong));
    expect_count("packets_out", 0);
    expect_count("in_flight", 1);
}

static struct frame random_frame(uint64_t *seed, unsigned flow, enum tdm_side side)
{
    static const char *const words[] = {"drop", "block", "bypass", "bypass", "reset", "inject"};
    unsigned choice = random_below(seed, 60);
    char client[16];
    snprintf(client, sizeof client, "10.0.1.%u", flow);
    bool out = side == TDM_INSIDE;
    struct frame frame =
        TCP(out ? client : SERVER, out ? SERVER : client, out ? 9 : 80, out ? 80 : 9,
            .flags = choice == 10 ? SYN : ACK, .text = choice < COUNT(words) ? words[choice] : NULL,
            .len = random_below(seed, 1400));
    return choice == 11 ? frame_damage(frame) : frame;
}

/* rig_stop() balances the books. */
static void storm(uint64_t seed)
{
    enum { FLOWS = 20, PACKETS = 8000 };
    static unsigned flow_of[PACKETS];
    rig.injection = SAY(1, "made");
    for (unsigned tag = 0; tag < PACKETS; tag++) {
        unsigned choice = random_below(&seed, 1000);
        enum tdm_side side = random_below(&seed, 2);
        flow_of[tag] = random_below(&seed, FLOWS);
        rig_input(side, random_frame(&seed, flow_of[tag], side));
        if (choice < 10) {
            ++*(choice % 2 ? &rig.lose_requests : &rig.lose_answers);
        } else if (choice < 15) {
            rig_age(choice == 10 ? 8000 : random_below(&seed, 40));
        } else if (choice < 20) {
            rig.stalled = choice == 15;
            rig_wait_ms(RIG_TIMEOUT_MS + 100);
        } else if (choice < 200) {
            rig_turn();
        }
    }
    rig_settle();

    uint32_t next[FLOWS][2] = {{0}};
    for (const struct rig_output *out = rig.outputs; out < rig.outputs + rig.output_count; out++) {
        if (!out->made) {
            assert_in_range(out->tag, next[flow_of[out->tag]][out->from], PACKETS);
            next[flow_of[out->tag]][out->from] = out->tag + 1;
        }
    }
    const char *exercised[] = {"packets_made", "dropped.flow_blocked", "steps.0.bypassed",
                               "steps.0.workers.0.failures", "steps.0.workers.0.flow_ends_sent"};
    for (size_t i = 0; i < COUNT(exercised); i++) {
        if (rig_count(exercised[i]) == 0)
            fail_msg("the storm left %s at zero", exercised[i]);
    }
}

TEST(a_closed_chain_keeps_order_and_count_in_a_storm)
{
    rig_start(INSPECT(.workers = 2, .window = 8), INSPECT(.ids = true), INSPECT());
    storm(6);
}

TEST(an_open_chain_keeps_order_and_count_in_a_storm)
{
    rig_start(INSPECT(.fail_open = true, .workers = 3), INSPECT(.fail_open = true, .window = 4));
    storm(7);
}

TEST(rings_keep_order_and_count_in_a_storm)
{
    rig_start(INSPECT(.rings = true, .workers = 2), INSPECT(.rings = true, .ids = true), INSPECT());
    storm(8);
}

TEST(a_silent_worker_on_rings_wakes_to_the_requests_as_they_were)
{
    rig_start(INSPECT(.rings = true, .fail_open = true));
    stall_until_down();
    expect_order(0);
    recover();
    assert_memory_equal(rig.requests[0].frame.data, rig.outputs[0].frame.data,
                        rig.outputs[0].frame.len);
    expect_count("bad_messages", 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_frame_begins_a_cache_line_whatever_the_size_of_its_buffer),
        RIG_TEST(a_later_answer_shows_up_a_loss),
        RIG_TEST(an_open_step_passes_a_lost_packet_in_order),
        RIG_TEST(a_heartbeat_shows_up_a_loss_on_a_silent_link),
        RIG_TEST(losing_a_whole_window_does_not_stall_the_channel),
        RIG_TEST(an_original_does_not_leave_for_its_lost_replacement),
        RIG_TEST(a_closed_step_drops_while_its_worker_is_silent),
        RIG_TEST(an_open_step_passes_all_but_blocked_and_damaged_packets),
        RIG_TEST(a_worker_is_down_until_it_first_answers),
        RIG_TEST(a_lossless_chain_waits_for_a_slow_worker),
        RIG_TEST(overload_does_not_open_a_step),
        RIG_TEST(an_overloaded_ids_step_only_misses_packets),
        RIG_TEST(flow_ends_arrive_on_a_silent_link),
        RIG_TEST(a_flows_end_comes_between_it_and_the_next_on_its_ports),
        RIG_TEST(answers_to_nothing_put_nothing_on_the_wire),
        RIG_TEST(a_closed_chain_keeps_order_and_count_in_a_storm),
        RIG_TEST(an_open_chain_keeps_order_and_count_in_a_storm),
        RIG_TEST(rings_keep_order_and_count_in_a_storm),
        RIG_TEST(a_silent_worker_on_rings_wakes_to_the_requests_as_they_were),
    };
    return cmocka_run_group_tests(tests, rig_setup, NULL);
}
