/* Marks, the steps that act on them, and timed blocks. */
#include "match/blocklist.h"
#include "support/rig.h"

#define ASK(port, words) UDP(CLIENT, SERVER, port, 53, .text = (words))
#define MARKING rig_with(INSPECT(), "'on_match': [{'sids': [3, 4], 'mark': 'bulk'}]")
#define ON_BULK(kind) rig_step("{'kind': '" kind "', 'marks': ['bulk']}")

/* At 800 kbit/s, each of these takes 10 ms. */
#define FULL(port) UDP(CLIENT, SERVER, port, 53, .len = 958)

static json_t *limit(bool shared, unsigned burst_ms)
{
    return rig_step("{'kind': 'limit', 'bits_per_second': 800000, 'burst_ms': %u, "
                    "'queue_ms': 105, 'shared': %s}",
                    burst_ms, shared ? "true" : "false");
}

TEST(a_match_marks_its_flow_from_that_packet_on)
{
    rig_start(MARKING, ON_BULK("mirror"));
    rig_pass(TDM_INSIDE, ASK(1, "match2"));
    rig_pass(TDM_INSIDE, ASK(1, "match5"));
    assert_int_equal(rig.tapped_count, 0);
    expect_fate(TDM_INSIDE, ASK(1, "match3"), "out");
    expect_fate(TDM_OUTSIDE, UDP(SERVER, CLIENT, 53, 1), "out");
    assert_int_equal(rig.requests[3].header.mark, 1);
    rig_pass(TDM_INSIDE, ASK(2, "other"));
    assert_int_equal(rig.tapped_count, 2);
    assert_frame_equal(rig.tapped[0], ASK(1, "match3"));
    expect_count("steps.0.flows_marked", 1);
}

TEST(a_diverted_flow_leaves_by_the_other_port_alone)
{
    rig_start(MARKING, ON_BULK("divert"));
    expect_fate(TDM_INSIDE, ASK(1, "match4"), "diverted");
    expect_fate(TDM_INSIDE, ASK(2, "other"), "out");
    assert_int_equal(rig.tapped_count, 1);
    assert_frame_equal(rig.tapped[0], ASK(1, "match4"));
}

TEST(no_packet_waits_for_a_recorder_and_what_it_misses_is_counted)
{
    rig_start(rig_step("{'kind': 'record', 'workers': 1, 'window': 8, 'timeout_ms': 100}"));
    expect_fate(TDM_OUTSIDE, ASK(1, "kept"), "out");
    assert_frame_equal(rig.requests[0].frame, ASK(1, "kept"));
    rig.stalled = true;
    expect_fate(TDM_INSIDE, ASK(2, "lost"), "out");
    rig_wait_ms(200);
    expect_count("steps.0.sent", 1);
    expect_count("steps.0.missed", 1);
}

TEST(a_limit_paces_each_flow_and_direction_in_order)
{
    rig_start(limit(false, 0));
    for (unsigned i = 0; i < 15; i++)
        rig_input(TDM_INSIDE, FULL(1));
    expect_count("dropped.rate_limit", 4);
    expect_fate(TDM_INSIDE, FULL(2), "out");
    expect_fate(TDM_OUTSIDE, UDP(SERVER, CLIENT, 53, 1, .len = 958), "out");
    rig_wait_ms(50);
    expect_order(0, 15, 16, 1, 2, 3, 4, 5);
    rig_wait_ms(50);
    assert_int_equal(rig_last().tag, 10);
    expect_count("steps.0.delayed", 10);
}

TEST(a_shared_limit_holds_all_flows_to_its_rate_whatever_they_offer)
{
    rig_start(limit(true, 20));
    uint64_t seed = 3;
    for (unsigned tick = 0; tick < 500; tick++) {
        for (unsigned i = random_below(&seed, 8); i > 0; i--)
            rig_input(TDM_INSIDE, FULL((uint16_t)(1 + random_below(&seed, 50))));
        rig_wait_ms(10);
    }
    assert_in_range(rig.output_count, 500, 503);
    for (unsigned i = 1; i < rig.output_count; i++)
        assert_true(rig.outputs[i - 1].tag < rig.outputs[i].tag);
}

TEST(a_replay_drops_what_is_over_the_limit_and_delays_nothing)
{
    rig.lossless = true;
    rig_start(limit(false, 0));
    for (unsigned round = 1; round <= 3; round++) {
        for (unsigned i = 0; i < 15; i++)
            rig_input(TDM_INSIDE, FULL(1));
        assert_int_equal(rig.output_count, 11 * round);
        rig_age(round == 1 ? 1 : 20);
    }
}

TEST(a_match_blocks_one_end_for_a_time)
{
    rig_start(rig_with(INSPECT(), "'on_match': [{'sids': [1, 1], 'block': 'server', 'seconds': 9},"
                                  "{'sids': [1, 1], 'block': 'server', 'seconds': 2}]"));
    rig_pass(TDM_INSIDE, ASK(1, "hello"));
    rig_pass(TDM_OUTSIDE, UDP(SERVER, CLIENT, 53, 1, .text = "match1"));
    rig_age(9);
    expect_fate(TDM_INSIDE, ASK(2, "hello"), "address_blocked");
    expect_fate(TDM_OUTSIDE, ICMP(SERVER, "10.0.0.2", 0, 8), "address_blocked");
    expect_fate(TDM_INSIDE, UDP(CLIENT, "192.0.2.1", 1, 53), "out");
    expect_count("addresses_blocked", 1);
    rig_age(1);
    expect_fate(TDM_INSIDE, ASK(2, "hello"), "out");
    expect_count("addresses_blocked", 0);
}

TEST(the_list_of_blocks_is_bounded_and_can_be_read_whole)
{
    rig_start(rig_step("{'kind': 'mark', 'name': 'all'}"));
    struct tdm_prefix address;
    assert_true(tdm_prefix_parse(&address, SERVER6 "/128"));
    assert_true(tdm_chain_block(rig.chain, &address, 5, false));
    expect_fate(TDM_INSIDE, UDP(CLIENT6, SERVER6, 1, 2), "address_blocked");
    assert_true(tdm_chain_block(rig.chain, &address, 0, false));
    expect_fate(TDM_INSIDE, UDP(CLIENT6, SERVER6, 1, 2), "out");
    for (uint32_t i = 0; i <= TDM_BLOCKS_MAX; i++) {
        tdm_put32(address.address + 12, i);
        assert_int_equal(tdm_chain_block(rig.chain, &address, 5, false), i < TDM_BLOCKS_MAX);
    }
    size_t listed = 0;
    for (json_int_t cursor = 0; cursor >= 0;) {
        json_t *page = tdm_chain_report_blocks(rig.chain, (uint32_t)cursor);
        const json_t *next = json_object_get(page, "next");
        listed += json_array_size(json_object_get(page, "blocks"));
        cursor = json_is_null(next) ? -1 : json_integer_value(next);
        json_decref(page);
    }
    assert_int_equal(listed, TDM_BLOCKS_MAX);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_match_marks_its_flow_from_that_packet_on),
        RIG_TEST(a_diverted_flow_leaves_by_the_other_port_alone),
        RIG_TEST(no_packet_waits_for_a_recorder_and_what_it_misses_is_counted),
        RIG_TEST(a_limit_paces_each_flow_and_direction_in_order),
        RIG_TEST(a_shared_limit_holds_all_flows_to_its_rate_whatever_they_offer),
        RIG_TEST(a_replay_drops_what_is_over_the_limit_and_delays_nothing),
        RIG_TEST(a_match_blocks_one_end_for_a_time),
        RIG_TEST(the_list_of_blocks_is_bounded_and_can_be_read_whole),
    };
    return cmocka_run_group_tests(tests, rig_setup, NULL);
}
