/* The gate of a cluster's chain: when LACP, LLDP and BFD cross, and what a standby does. */
#include "chain/gate.h"
#include "support/gateway.h"

#define SPREAD "'role': 'spread'"
#define DENY_ALL rig_step("{'kind': 'firewall', 'allow': [false], 'entries': []}")

enum { BFD_DOWN = 0x40, BFD_UP = 0xc0, LACP_DOWN = 0x07, LACP_UP = 0x3f };

static struct frame bfd_to(uint16_t port, uint8_t hop_limit, uint32_t len, uint8_t state)
{
    uint8_t body[64] = {0x20, state, 3, (uint8_t)len};
    return UDP(CLIENT, SERVER, 49152, port, .hop_limit = hop_limit, .bytes = body, .len = len);
}

static struct frame bfd(uint8_t state)
{
    return bfd_to(3784, 255, 24, state);
}

static struct frame for_the_neighbour(uint16_t ether_type, uint32_t len, uint8_t group)
{
    struct frame frame = frame_of_type(ether_type, len);
    memcpy(frame.data, (uint8_t[]){0x01, 0x80, 0xc2, 0, 0, group}, 6);
    return frame;
}

static struct frame lacp(uint8_t state)
{
    struct frame frame = for_the_neighbour(0x8809, 124, 2);
    frame.data[14] = 1;
    frame.data[14 + 18] = state;
    return frame;
}

static struct frame lldp(void)
{
    return for_the_neighbour(0x88cc, 200, 14);
}

static void order(const char *members)
{
    json_t *request = rig_step("{'orders': {%s}}", members);
    json_decref(tdm_gate_answer(rig.chain, request));
    json_decref(request);
    rig_wait_ms(20);
}

/* "in", "off", or why it is out. */
static void expect_path(const char *expected)
{
    json_t *reply = tdm_gate_answer(rig.chain, NULL), *path = json_object_get(reply, "path");
    const char *reason = json_string_value(json_object_get(path, "reason"));
    assert_string_equal(json_is_null(path) ? "off" : reason ? reason : "in", expected);
    json_decref(reply);
}

static void pass_seconds(unsigned seconds)
{
    while (seconds--) {
        rig_age(1);
        rig_wait_ms(20);
    }
}

static void expect_both_ways(struct frame frame, const char *fate)
{
    expect_fate(TDM_INSIDE, frame, fate);
    expect_fate(TDM_OUTSIDE, frame, fate);
}

TEST(link_protocols_go_round_the_steps_only_on_a_member)
{
    rig_start(DENY_ALL);
    expect_path("off");
    expect_both_ways(bfd(BFD_UP), "firewall");
    order(SPREAD);
    struct frame frames[] = {bfd(BFD_UP), bfd_to(6784, 255, 52, BFD_UP), lacp(LACP_UP), lldp()};
    for (size_t i = 0; i < COUNT(frames); i++)
        expect_both_ways(frames[i], "out");
    order("");
    expect_both_ways(bfd(BFD_UP), "firewall");
}

TEST(what_only_looks_like_them_is_judged)
{
    rig_start(DENY_ALL);
    order(SPREAD);
    struct frame misaddressed = lacp(LACP_UP);
    misaddressed.data[0] = 2;
    struct frame frames[] = {
        bfd_to(3784, 254, 24, BFD_UP),   bfd_to(3784, 255, 53, BFD_UP),
        bfd_to(3784, 255, 23, BFD_UP),   bfd_to(4784, 255, 24, BFD_UP),
        bfd_to(3785, 255, 24, BFD_UP),   frame_resize(lacp(LACP_UP), 1000),
        frame_resize(lacp(LACP_UP), 15), misaddressed,
        frame_of_type(0x88cc, 200),
    };
    for (size_t i = 0; i < COUNT(frames); i++)
        expect_fate(TDM_INSIDE, frames[i], "firewall");
}

TEST(a_member_that_is_out_stops_lacp_and_bfd_but_no_data)
{
    rig_start(INSPECT());
    order(SPREAD ", 'hold': 'draining'");
    expect_path("draining");
    expect_both_ways(bfd(BFD_UP), "out_of_path");
    expect_both_ways(bfd_to(3785, 255, 24, 0), "out_of_path");
    expect_both_ways(lacp(LACP_UP), "out_of_path");
    expect_both_ways(lldp(), "out");
    pass_seconds(10);
    expect_fate(TDM_INSIDE, UDP(CLIENT, SERVER, 1, 2, .text = "hello"), "out");
    expect_fate(TDM_INSIDE, UDP(CLIENT, SERVER, 1, 3, .text = "drop"), "ids_rule");
}

TEST(it_is_in_once_both_neighbours_use_it_or_neither_watches)
{
    rig_start(INSPECT());
    order(SPREAD ", 'hold': 'copying'");
    order(SPREAD);
    expect_path("negotiating");
    pass_seconds(2);
    expect_path("in");
    expect_both_ways(lacp(LACP_DOWN), "out");
    expect_fate(TDM_INSIDE, lacp(LACP_UP), "out");
    expect_path("negotiating");
    expect_fate(TDM_OUTSIDE, lacp(LACP_UP), "out");
    expect_path("in");
    order(SPREAD ", 'hold': 'draining'");
    order(SPREAD);
    expect_both_ways(bfd(BFD_DOWN), "out");
    pass_seconds(3);
    expect_path("negotiating");
    expect_both_ways(bfd(BFD_UP), "out");
    expect_path("in");
}

TEST(it_waits_for_silent_neighbours_that_watch_the_other_members)
{
    rig_start(DENY_ALL);
    order(SPREAD ", 'others_watched': true");
    pass_seconds(29);
    expect_path("negotiating");
    expect_both_ways(lacp(LACP_UP), "out");
    expect_path("in");
}

TEST(it_sends_on_each_sides_last_lacp_when_it_may_come_in)
{
    rig_start(DENY_ALL);
    order("'role': 'standby'");
    expect_both_ways(lacp(LACP_UP), "out_of_path");
    expect_fate(TDM_OUTSIDE, lacp(LACP_DOWN), "out_of_path");
    expect_both_ways(bfd(BFD_DOWN), "out_of_path");
    pass_seconds(29);
    assert_int_equal(rig.output_count, 0);
    order("'role': 'active'");
    pass_seconds(1);
    assert_int_equal(rig.output_count, 2);
    assert_int_not_equal(rig.outputs[0].from, rig.outputs[1].from);
    for (unsigned i = 0; i < 2; i++) {
        struct frame sent = lacp(rig.outputs[i].from == TDM_INSIDE ? LACP_UP : LACP_DOWN);
        assert_int_equal(rig.outputs[i].frame.len, sent.len);
        assert_memory_equal(rig.outputs[i].frame.data, sent.data, sent.len);
    }
}

TEST(it_sends_on_no_lacp_of_a_neighbour_that_has_gone)
{
    rig_start(DENY_ALL);
    order(SPREAD ", 'hold': 'draining'");
    expect_both_ways(lacp(LACP_UP), "out_of_path");
    rig_age(100);
    order(SPREAD);
    assert_int_equal(rig.output_count, 0);
}

TEST(it_leaves_when_no_worker_answers_unless_it_is_the_last_resort)
{
    rig.shards = 2;
    rig_start(INSPECT(.workers = 2, .fail_open = true));
    order(SPREAD);
    rig.hung = 1;
    rig_wait_ms(2 * RIG_TIMEOUT_MS);
    expect_both_ways(bfd(BFD_UP), "out");
    rig.hung = 3;
    rig_wait_ms(2 * RIG_TIMEOUT_MS);
    expect_path("cannot_inspect");
    assert_string_equal(rig_send(TDM_INSIDE, bfd(BFD_UP)), "out_of_path");
    order(SPREAD ", 'last_resort': true");
    expect_both_ways(bfd(BFD_UP), "out");
    order(SPREAD);
    rig.hung = 0;
    rig_wait_ms(2 * RIG_TIMEOUT_MS);
    expect_both_ways(bfd(BFD_UP), "out");
}

TEST(a_standby_sends_nothing_and_announces_itself_when_it_takes_over)
{
    rig_start(nat("'gateway': '10.0.0.254'"));
    order("'role': 'standby'");
    expect_path("standby");
    expect_both_ways(UDP(CLIENT, SERVER, 1, 2), "standby");
    expect_both_ways(frame_of_type(TDM_ETHER_ARP, 60), "standby");
    assert_int_equal(rig.output_count, 0);
    order("'role': 'active'");
    pass_seconds(5);
    assert_int_equal(rig.output_count, 6);
    for (unsigned i = 0; i < rig.output_count; i++) {
        const uint8_t *frame = rig.outputs[i].frame.data;
        assert_int_equal(tdm_get16(frame + 12), TDM_ETHER_ARP);
        uint32_t address = rig.outputs[i].from == TDM_INSIDE ? 0xcb007109 : 0x0a0000fe;
        assert_int_equal(tdm_get32(frame + 28), address);
        assert_int_equal(tdm_get32(frame + 38), address);
    }
}

TEST(a_standby_does_not_take_its_back_ends_for_dead)
{
    rig_start(balance("tcp", 0));
    order("'role': 'standby'");
    rig_wait_ms(1000);
    expect_count("steps.0.backends.0.up", true);
}

TEST(a_member_that_has_handed_over_forwards_until_the_neighbours_have_noticed)
{
    rig_start(INSPECT());
    order("'role': 'active'");
    expect_both_ways(bfd(BFD_UP), "out");
    order("'role': 'standby'");
    expect_both_ways(bfd(BFD_UP), "out_of_path");
    expect_fate(TDM_INSIDE, UDP(CLIENT, SERVER, 1, 2), "out");
    pass_seconds(5);
    expect_fate(TDM_INSIDE, UDP(CLIENT, SERVER, 1, 2), "standby");
}

TEST(an_active_member_steps_down_when_its_lease_runs_out)
{
    rig_start(INSPECT());
    order("'role': 'active'");
    pass_seconds(100);
    expect_path("in");
    order("'role': 'active', 'lease_seconds': 3");
    pass_seconds(2);
    expect_path("in");
    pass_seconds(1);
    expect_path("starting");
    expect_fate(TDM_INSIDE, UDP(CLIENT, SERVER, 1, 2), "standby");
}

#define ISOLATED "'role': 'active', 'isolated': true"

static void acknowledge_twice(enum tdm_side side, uint32_t ack)
{
    for (unsigned i = 0; i < 2; i++) {
        rig_send(side, side == TDM_INSIDE
                           ? TCP(CLIENT, SERVER, 1000, 80, .flags = ACK, .seq = 1, .ack = ack)
                           : TCP(SERVER, CLIENT, 80, 1000, .flags = ACK, .seq = 1, .ack = ack));
    }
    rig_wait_ms(20);
}

TEST(an_isolated_member_stands_down_when_answers_go_by_another)
{
    rig_start(INSPECT());
    order("'role': 'active'");
    pass_seconds(3);
    rig_send(TDM_INSIDE, TCP(CLIENT, SERVER, 1000, 80, .flags = SYN));
    rig_send(TDM_OUTSIDE, TCP(SERVER, CLIENT, 80, 1000, .flags = SYN | ACK, .ack = 1));
    acknowledge_twice(TDM_INSIDE, 1);
    acknowledge_twice(TDM_INSIDE, 500);
    order(ISOLATED);
    acknowledge_twice(TDM_INSIDE, 1);
    acknowledge_twice(TDM_OUTSIDE, 500);
    expect_path("in");
    acknowledge_twice(TDM_INSIDE, 500);
    order(ISOLATED);
    expect_path("replaced");
    expect_both_ways(bfd(BFD_UP), "out_of_path");
    order("'role': 'active'");
    expect_both_ways(bfd(BFD_UP), "out");
}

TEST(an_isolated_member_stands_down_when_another_announces_its_address)
{
    rig_start(nat(""));
    order(ISOLATED);
    pass_seconds(3);
    struct frame announcement = rig.outputs[0].frame;
    for (unsigned i = 0; i < 2; i++)
        rig_send(TDM_OUTSIDE, frame_arp(ARP_REQUEST, PUBLIC, PUBLIC));
    expect_path("in");
    for (unsigned i = 0; i < 2; i++)
        rig_send(TDM_OUTSIDE, announcement);
    expect_path("replaced");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(link_protocols_go_round_the_steps_only_on_a_member),
        RIG_TEST(what_only_looks_like_them_is_judged),
        RIG_TEST(a_member_that_is_out_stops_lacp_and_bfd_but_no_data),
        RIG_TEST(it_is_in_once_both_neighbours_use_it_or_neither_watches),
        RIG_TEST(it_waits_for_silent_neighbours_that_watch_the_other_members),
        RIG_TEST(it_sends_on_each_sides_last_lacp_when_it_may_come_in),
        RIG_TEST(it_sends_on_no_lacp_of_a_neighbour_that_has_gone),
        RIG_TEST(it_leaves_when_no_worker_answers_unless_it_is_the_last_resort),
        RIG_TEST(a_standby_sends_nothing_and_announces_itself_when_it_takes_over),
        RIG_TEST(a_standby_does_not_take_its_back_ends_for_dead),
        RIG_TEST(a_member_that_has_handed_over_forwards_until_the_neighbours_have_noticed),
        RIG_TEST(an_active_member_steps_down_when_its_lease_runs_out),
        RIG_TEST(an_isolated_member_stands_down_when_answers_go_by_another),
        RIG_TEST(an_isolated_member_stands_down_when_another_announces_its_address),
    };
    return cmocka_run_group_tests(tests, rig_setup, NULL);
}
