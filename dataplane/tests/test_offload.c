/* Which flows go past the front end, how they are counted, and what brings them back. */
#include "chain/step.h"
#include "support/download.h"
#include "support/gateway.h"

#define ALLOW_ALL rig_step("{'kind': 'firewall', 'allow': [true], 'entries': []}")
#define DENY_ALL rig_step("{'kind': 'firewall', 'allow': [false], 'entries': []}")
#define LIMIT(more)                                                                                \
    rig_step("{'kind': 'limit', 'bits_per_second': 8000000000, 'burst_ms': 1000, "                 \
             "'queue_ms': 0, 'shared': false" more "}")

static void start_offloaded(void)
{
    offloader_start();
    rig_start(ALLOW_ALL);
    open_download(CLIENT, SERVER, CLIENT, 0);
    offload_download();
}

static void expect_headers(const struct tdm_route_headers *actual, struct frame frame,
                           bool with_ttl)
{
    struct tdm_packet packet = frame_parse(frame);
    struct tdm_route_headers expected;
    assert_true(tdm_route_headers_read(&expected, &packet));
    expected.ttl = with_ttl ? expected.ttl : 0;
    assert_memory_equal(actual, &expected, sizeof expected);
}

TEST(a_flow_goes_once_it_is_long_enough_and_stays_counted)
{
    offloader_start();
    rig_start(ALLOW_ALL, rig_step("{'kind': 'mark', 'name': 'all'}"));
    open_download(CLIENT6, SERVER6, CLIENT6, 7);
    send_segments(LONG_ENOUGH - 1);
    assert_int_equal(offloader_count(), 0);
    expect_flow("path", "front");
    send_segments(1);
    const struct tdm_order *order = &offloader_route(TDM_OUTSIDE)->order;
    expect_headers(&order->arriving, rig_last().frame, false);
    expect_headers(&order->leaving, rig_last().frame, false);
    expect_flow("path", "kernel");

    carry_segments(100);
    offloader_carry(offloader_route(TDM_INSIDE), 50);
    offloader_carry(offloader_route(TDM_INSIDE), 0); /* the same tally again */
    expect_count("paths.kernel.packets", 150);
    expect_count("paths.kernel.bytes", 150000);
    expect_count("packets_from_inside", 53);
    expect_count("packets_from_outside", 101 + LONG_ENOUGH);
    expect_count("offload.flows", 1);
    expect_count("offload.started", 1);
    assert_int_equal(tdm_flow_table_at(rig.chain->tracker.flows, 0)->packets, 154 + LONG_ENOUGH);
}

TEST(an_engine_holds_a_flow_until_it_bypasses_it)
{
    offloader_start();
    rig_start(INSPECT());
    open_download(CLIENT, SERVER, CLIENT, 0);
    expect_never_offloaded();
    expect_flow("path", "engine");
    rig_pass(TDM_OUTSIDE, from_server(ACK, 0, "bypass"));
    offload_download();
    uint64_t bypassed = rig_count("steps.0.bypassed");
    carry_segments(10);
    expect_count("steps.0.bypassed", bypassed + 10);
}

static void send_beside_inspected(unsigned count)
{
    while (count--) {
        rig_pass(TDM_INSIDE, UDP(CLIENT, SERVER, 1, 2));
        send_segments(1);
    }
}

TEST(beside_much_inspected_traffic_only_a_very_long_flow_goes_to_the_switch)
{
    offloader_start();
    offloader.path = TDM_PATH_SWITCH;
    rig_start(INSPECT());
    open_download(CLIENT, SERVER, CLIENT, 0);
    rig_pass(TDM_OUTSIDE, from_server(ACK, 0, "bypass"));
    send_beside_inspected(2 * LONG_ENOUGH);
    assert_int_equal(offloader_count(), 0);
    rig_wait_ms(600);
    offload_download();

    tdm_chain_recall_flows(rig.chain);
    rig_wait_ms(600);
    send_beside_inspected(12 * LONG_ENOUGH);
    assert_int_equal(offloader_count(), 0);
    send_beside_inspected(2 * LONG_ENOUGH);
    expect_flow("path", "switch");
}

TEST(a_step_that_needs_every_packet_holds_only_the_flows_that_it_sees)
{
    offloader_start();
    rig_start(LIMIT(", 'marks': ['slow']"));
    open_download(CLIENT, SERVER, CLIENT, 0);
    offload_download();
    assert_null(
        rig_edit(rig_step("{'kind': 'mark', 'name': 'slow'}"), LIMIT(", 'marks': ['slow']")));
    expect_never_offloaded();
}

TEST(what_a_route_cannot_match_stays)
{
    offloader_start();
    rig_start(ALLOW_ALL);
    for (unsigned i = 0; i < 2 * LONG_ENOUGH; i++) {
        bool back = i % 2;
        rig_pass(TDM_INSIDE, UDP(CLIENT, SERVER, 1, 2, .len = SEGMENT)); /* never answered */
        rig_pass(back, UDP(back ? SERVER : CLIENT, back ? CLIENT : SERVER, 3, 3, .len = SEGMENT,
                           .vlan = {1, 2}));
        rig_pass(back, ICMP(back ? SERVER : CLIENT, back ? CLIENT : SERVER, 0, back ? 0 : 8,
                            .len = SEGMENT));
    }
    expect_count("offload.started", 0);
}

TEST(a_block_of_either_end_takes_the_flow_back_at_once)
{
    start_offloaded();
    rig_block("192.0.2.99", 60);
    rig_settle();
    assert_int_equal(offloader_count(), 2);
    const char *ends[] = {CLIENT, SERVER};
    for (size_t i = 0; i < COUNT(ends); i++) {
        rig_block(ends[i], 60);
        rig_settle();
        assert_int_equal(offloader_count(), 0);
        expect_fate(TDM_OUTSIDE, from_server(ACK, SEGMENT, NULL), "address_blocked");
        rig_block(ends[i], 0);
        offload_download();
    }
    expect_count("offload.taken_back", 2);
}

TEST(an_edit_takes_every_flow_back_and_the_new_steps_decide)
{
    start_offloaded();
    assert_null(rig_edit(rig_with(ALLOW_ALL, "'serial': 1")));
    assert_int_equal(offloader_count(), 0);
    offload_download();
    assert_null(rig_edit(DENY_ALL));
    assert_int_equal(offloader_count(), 0);
    expect_fate(TDM_OUTSIDE, from_server(ACK, SEGMENT, NULL), "firewall");
}

TEST(tallies_keep_a_flow_alive_and_silence_brings_it_back)
{
    offloader_start();
    rig_start(ALLOW_ALL);
    for (unsigned i = 0; i < LONG_ENOUGH + 2; i++) {
        bool back = i % 2;
        rig_pass(back, UDP(back ? SERVER : CLIENT, back ? CLIENT : SERVER, 3, 3, .len = SEGMENT));
    }
    assert_int_equal(offloader_count(), 2);
    for (unsigned i = 0; i < 3; i++) {
        rig_wait_ms(3000);
        rig_age(200);
        offloader_carry(offloader_route(TDM_INSIDE), 1);
    }
    expect_count("flows.active", 1);
    rig_wait_ms(5200);
    assert_int_equal(offloader_count(), 0);
    rig_age(301);
    expect_count("flows.active", 0);
}

TEST(a_flow_that_leaves_the_table_loses_its_routes_but_not_its_last_counts)
{
    start_offloaded();
    struct offloaded *route = offloader_route(TDM_OUTSIDE);
    offloader.slow = true;
    rig_age(tdm_flow_state_timeout(TDM_FLOW_ESTABLISHED) + 1);
    rig_settle();
    assert_int_equal(offloader_count(), 0);
    offloader_carry(route, 9);
    expect_count("paths.kernel.packets", 10);
    offloader.slow = false;
}

TEST(a_route_copies_what_a_gateway_does_and_ends_with_its_next_hop)
{
    offloader_start();
    rig_start(nat("'vlans': [{'id': 10, 'gateway': '10.0.0.254/24'}]"));
    struct frame out =
        frame_to(UDP(CLIENT, SERVER, 5000, 443, .len = SEGMENT, .vlan = {10}), STEP_MAC, PUBLIC);
    struct frame in = frame_to(UDP(SERVER, PUBLIC, 443, 5000), STEP_MAC, PUBLIC);
    rig_send(TDM_INSIDE, out);
    rig_send(TDM_OUTSIDE, frame_arp(ARP_REPLY, ROUTER, PUBLIC));
    rig_pass(TDM_OUTSIDE, in);
    while (!offloader_count())
        rig_pass(TDM_INSIDE, out);
    expect_headers(&offloader_route(TDM_INSIDE)->order.arriving, out, true);
    expect_headers(&offloader_route(TDM_INSIDE)->order.leaving, rig_last().frame, true);
    rig_pass(TDM_OUTSIDE, in);
    expect_headers(&offloader_route(TDM_OUTSIDE)->order.leaving, rig_last().frame, true);
    uint64_t outbound = rig_count("steps.0.outbound");
    offloader_carry(offloader_route(TDM_INSIDE), 7);
    expect_count("steps.0.outbound", outbound + 7);

    rig_age(31);
    rig_wait_ms(200);
    assert_true(frame_is_arp(rig_last().frame, ARP_REQUEST, PUBLIC, ROUTER));
    rig_send(TDM_OUTSIDE, frame_arp(ARP_REPLY, ROUTER, PUBLIC));
    rig_wait_ms(200);
    assert_int_equal(offloader_count(), 2);
    struct frame moved = frame_arp(ARP_REPLY, ROUTER, PUBLIC);
    moved.data[14 + 13] ^= 1;
    rig_send(TDM_OUTSIDE, moved);
    rig_wait_ms(200);
    assert_int_equal(offloader_count(), 0);
}

TEST(a_block_of_the_address_that_a_nat_gives_takes_the_flow_back)
{
    offloader_start();
    rig_start(nat(""));
    open_download(CLIENT, SERVER, PUBLIC, 0);
    offload_download();
    rig_block(PUBLIC, 60);
    rig_settle();
    assert_int_equal(offloader_count(), 0);
}

TEST(a_flow_that_turns_round_at_a_nat_stays)
{
    offloader_start();
    rig_start(nat("'open': true"));
    rig_pass(TDM_INSIDE, UDP(OTHER, SERVER, 6000, 53));
    for (unsigned i = 0; i < 2 * LONG_ENOUGH; i++) {
        rig_pass(TDM_INSIDE, UDP(CLIENT, PUBLIC, 5000, 6000, .len = SEGMENT));
        rig_pass(TDM_INSIDE, UDP(OTHER, PUBLIC, 6000, 5000, .len = SEGMENT));
    }
    expect_count("steps.0.hairpinned", 4 * (uint64_t)LONG_ENOUGH);
    expect_count("offload.started", 0);
}

TEST(frames_that_keep_coming_to_the_front_end_renew_the_route)
{
    start_offloaded();
    send_segments(1); /* it was on its way */
    assert_int_equal(offloader_count(), 2);
    rig_wait_ms(1000);
    send_segments(1);
    expect_count("offload.taken_back", 1);
    offload_download();
}

TEST(lost_orders_are_repeated)
{
    offloader_start();
    rig_start(ALLOW_ALL);
    open_download(CLIENT, SERVER, CLIENT, 0);
    offloader.deaf = true;
    send_segments(LONG_ENOUGH);
    offloader.deaf = false;
    rig_wait_ms(400);
    assert_int_equal(offloader_count(), 1);
    offloader.deaf = true;
    rig_block(SERVER, 60);
    rig_settle();
    offloader.deaf = false;
    rig_wait_ms(400);
    assert_int_equal(offloader_count(), 0);
}

TEST(flows_go_again_after_the_offloader_has_ended_them_or_is_new)
{
    start_offloaded();
    offloader_end(offloader_route(TDM_INSIDE));
    assert_int_equal(offloader_count(), 0);
    offload_download();
    offloader.id++;
    rig_wait_ms(200);
    assert_int_equal(offloader_count(), 0);
    expect_count("offload.flows", 0);
    offload_download();
}

static void expect_problem(const char *text)
{
    json_t *report = tdm_chain_report(rig.chain);
    const json_t *problem = json_object_get(json_object_get(report, "offload"), "problem");
    assert_string_equal(json_is_null(problem) ? "" : json_string_value(problem), text);
    json_decref(report);
}

TEST(an_offloader_that_cannot_work_is_reported_and_flows_stay)
{
    offloader_start();
    offloader.problem = "no BPF\n\xff";
    rig_start(ALLOW_ALL);
    expect_problem("no BPF??");
    open_download(CLIENT, SERVER, CLIENT, 0);
    expect_never_offloaded();
    offloader.problem = "";
    offloader.deaf = true;
    rig_wait_ms(11500);
    expect_problem("the switch's offloader does not answer");
    offloader.deaf = false;
    rig_wait_ms(300);
    expect_problem("");
    offloader.refuses = true;
    expect_never_offloaded();
    expect_count("offload.refused", 1);
}

static void overfill_table(enum tdm_path path, unsigned room)
{
    unsigned flows = room + 3;
    offloader_start();
    offloader.path = path;
    rig.max_flows = 2 * flows;
    rig_start(ALLOW_ALL);
    for (unsigned i = 0; i < flows; i++) {
        rig_input(TDM_INSIDE, UDP(CLIENT, SERVER, (uint16_t)(i + 1), 443));
        tdm_flow_table_at(rig.chain->tracker.flows, i)->bytes += (uint64_t)LONG_ENOUGH * SEGMENT;
        rig_input(TDM_OUTSIDE, UDP(SERVER, CLIENT, 443, (uint16_t)(i + 1), .len = 1));
        rig_input(TDM_INSIDE, UDP(CLIENT, SERVER, (uint16_t)(i + 1), 443, .len = 1));
        rig_settle();
    }
    assert_int_equal(rig.output_count, 3 * flows);
    assert_int_equal(offloader_count(), 2 * room);
    expect_count("offload.flows", room);
    expect_count("offload.max", room);
    expect_count("offload.refused", 3);
    rig_block(SERVER, 60);
    rig_settle();
    assert_int_equal(offloader_count(), 0);
}

TEST(the_table_is_bounded_and_a_flow_that_finds_no_room_passes)
{
    overfill_table(TDM_PATH_KERNEL, 4096);
}

TEST(the_switch_gets_no_more_flows_than_it_can_stop_in_time)
{
    overfill_table(TDM_PATH_SWITCH, 1024);
}

TEST(a_front_end_that_stops_waits_for_the_last_counts)
{
    start_offloaded();
    offloader.slow = true;
    tdm_chain_finish(rig.chain);
    rig_settle();
    assert_int_equal(offloader_count(), 0);
    assert_true(tdm_chain_busy(rig.chain));
    offloader.slow = false;
    rig_wait_ms(400);
    assert_false(tdm_chain_busy(rig.chain));
    expect_never_offloaded();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_flow_goes_once_it_is_long_enough_and_stays_counted),
        RIG_TEST(an_engine_holds_a_flow_until_it_bypasses_it),
        RIG_TEST(beside_much_inspected_traffic_only_a_very_long_flow_goes_to_the_switch),
        RIG_TEST(a_step_that_needs_every_packet_holds_only_the_flows_that_it_sees),
        RIG_TEST(what_a_route_cannot_match_stays),
        RIG_TEST(a_block_of_either_end_takes_the_flow_back_at_once),
        RIG_TEST(an_edit_takes_every_flow_back_and_the_new_steps_decide),
        RIG_TEST(tallies_keep_a_flow_alive_and_silence_brings_it_back),
        RIG_TEST(a_flow_that_leaves_the_table_loses_its_routes_but_not_its_last_counts),
        RIG_TEST(a_route_copies_what_a_gateway_does_and_ends_with_its_next_hop),
        RIG_TEST(a_block_of_the_address_that_a_nat_gives_takes_the_flow_back),
        RIG_TEST(a_flow_that_turns_round_at_a_nat_stays),
        RIG_TEST(frames_that_keep_coming_to_the_front_end_renew_the_route),
        RIG_TEST(lost_orders_are_repeated),
        RIG_TEST(flows_go_again_after_the_offloader_has_ended_them_or_is_new),
        RIG_TEST(an_offloader_that_cannot_work_is_reported_and_flows_stay),
        RIG_TEST(the_table_is_bounded_and_a_flow_that_finds_no_room_passes),
        RIG_TEST(the_switch_gets_no_more_flows_than_it_can_stop_in_time),
        RIG_TEST(a_front_end_that_stops_waits_for_the_last_counts),
    };
    return cmocka_run_group_tests(tests, rig_setup, NULL);
}
