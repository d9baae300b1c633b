/* The tracker: which flow each packet gets, and the state that it leaves the flow in. */
#include "flow/tracker.h"
#include "support/eal.h"
#include "support/frames.h"
#include "support/test.h"

static struct tdm_tracker tracker;

static int start(__attribute__((unused)) void **unused_state)
{
    struct tdm_flow_table_config config = {.capacity = 64, .first_id = 1};
    return tdm_tracker_init(&tracker, &config) ? 0 : -1;
}

static int stop(__attribute__((unused)) void **unused_state)
{
    tdm_tracker_cleanup(&tracker);
    return 0;
}

static struct tdm_track track(enum tdm_side side, struct frame frame)
{
    struct tdm_packet packet = frame_parse(frame);
    struct tdm_track result;
    tdm_tracker_track_one(&tracker, &packet, &result, side);
    return result;
}

static uint32_t pair_hash(struct frame frame)
{
    struct tdm_packet packet = frame_parse(frame);
    return tdm_tracker_pair_hash(&packet);
}

/* Flows are numbered from 1 in each test, and 0 is none. */
#define expect_flow(side, frame, flow_id, track_flags)                                             \
    do {                                                                                           \
        struct tdm_track track_ = track(side, frame);                                              \
        assert_int_equal(track_.flow.id, flow_id);                                                 \
        assert_int_equal(track_.flags, track_flags);                                               \
    } while (0)

static struct frame segment(enum tdm_side side, uint8_t flags, uint32_t seq, uint32_t ack)
{
    return side == TDM_INSIDE ? TCP(CLIENT, SERVER, 40000, 80, .flags = flags, seq, ack)
                              : TCP(SERVER, CLIENT, 80, 40000, .flags = flags, seq, ack);
}

static enum tdm_flow_state state_after(enum tdm_side side, struct frame frame)
{
    struct tdm_flow *flow = tdm_flow_deref(track(side, frame).flow);
    assert_non_null(flow);
    return flow->state;
}

#define expect_state(side, flags, seq, ack, state)                                                 \
    assert_int_equal(state_after(side, segment(side, flags, seq, ack)), TDM_FLOW_##state)

static void shake_hands(void)
{
    expect_state(TDM_INSIDE, SYN, UINT32_MAX, 0, OPENING);
    expect_state(TDM_OUTSIDE, SYN | ACK, 500, 0, OPENING);
    expect_state(TDM_INSIDE, ACK, 0, 501, ESTABLISHED);
}

TEST(both_directions_are_one_flow)
{
    struct frame pairs[][2] = {
        {UDP(CLIENT, SERVER, 9, 53), UDP(SERVER, CLIENT, 53, 9, .len = 5)},
        {UDP(SERVER6, CLIENT6, 9, 53), UDP(CLIENT6, SERVER6, 53, 9)},
        {UDP(CLIENT, CLIENT, 9, 53), UDP(CLIENT, CLIENT, 53, 9)},
        {ICMP(CLIENT, SERVER, 0, 8, .seq = 0x70001), ICMP(SERVER, CLIENT, 0, 0, .seq = 0x70002)},
        {ICMP6(CLIENT6, SERVER6, 0, 128, .seq = 1), ICMP6(SERVER6, CLIENT6, 0, 129, .seq = 2)},
    };
    for (size_t i = 0; i < COUNT(pairs); i++) {
        struct tdm_track there = track(TDM_OUTSIDE, pairs[i][0]);
        struct tdm_flow *flow = there.flow.flow;
        assert_int_equal(there.flags, TDM_T_NEW);
        assert_int_equal(flow->state, TDM_FLOW_UNANSWERED);
        tracker.now += 3;
        struct tdm_track back = track(TDM_INSIDE, pairs[i][1]);
        assert_int_equal(back.flow.id, i + 1);
        assert_int_equal(back.flags, 0);
        assert_int_equal(back.idle, 3);
        assert_int_equal(back.sender, !there.sender);
        assert_int_equal(pair_hash(pairs[i][1]), pair_hash(pairs[i][0]));
        assert_int_equal(flow->state, TDM_FLOW_ANSWERED);
        assert_int_equal(flow->initiator, there.sender);
        assert_int_equal(flow->initiator_side, TDM_OUTSIDE);
        assert_int_equal(flow->packets, 2);
        assert_int_equal(flow->bytes, pairs[i][0].len + pairs[i][1].len);
    }
}

TEST(each_part_of_the_key_tells_flows_apart)
{
    struct frame frames[] = {
        UDP(CLIENT, SERVER, 1, 2),
        UDP(CLIENT, SERVER, 2, 1),
        UDP(CLIENT, SERVER, 1, 3),
        TCP(CLIENT, SERVER, 1, 2),
        UDP("10.0.0.2", SERVER, 1, 2),
        UDP("a00:1::", "c633:6407::", 1, 2), /* begin with the bytes of CLIENT and SERVER */
        UDP(CLIENT, SERVER, 1, 2, .vlan = {7}),
        UDP(CLIENT, SERVER, 1, 2, .vlan = {7, 8}),
        UDP(CLIENT, SERVER, 1, 2, .vlan = {8, 7}),
        UDP(CLIENT, SERVER, 1, 2, .vlan = {7, 8, 9}),
        ICMP(CLIENT, SERVER, 0, 8),
        ICMP(CLIENT, SERVER, 0, 8, .seq = 13 << 24), /* its ID reads as the next one's type */
        ICMP(CLIENT, SERVER, 0, 13),
    };
    for (size_t i = 0; i < 2 * COUNT(frames); i++)
        expect_flow(TDM_INSIDE, frames[i % COUNT(frames)], 1 + i % COUNT(frames),
                    i < COUNT(frames) ? TDM_T_NEW : 0);
    /* A tag's priority bits are no part of the key. */
    expect_flow(TDM_INSIDE, UDP(CLIENT, SERVER, 1, 2, .vlan = {0xe007}), 7, 0);
    expect_flow(TDM_INSIDE, frame_of_type(TDM_ETHER_ARP, 42), 0, 0);
    expect_flow(TDM_INSIDE, frame_resize(frames[0], 38), 0, 0);
}

TEST(a_connection_closes_after_both_fins)
{
    shake_hands();
    expect_state(TDM_INSIDE, FIN | ACK, 0, 501, ESTABLISHED);
    expect_state(TDM_OUTSIDE, FIN | ACK, 1u << 30, 1, ESTABLISHED);
    expect_state(TDM_OUTSIDE, FIN | ACK, 501, 1, CLOSED);
}

TEST(only_a_believable_reset_closes)
{
    shake_hands();
    struct frame reset = segment(TDM_OUTSIDE, RST, 501, 0);
    expect_state(TDM_OUTSIDE, RST, 501 + 65537, 0, ESTABLISHED);
    assert_int_equal(state_after(TDM_OUTSIDE, frame_damage(reset)), TDM_FLOW_ESTABLISHED);
    expect_flow(TDM_INSIDE, reset, 1, TDM_T_STRAY);
    expect_state(TDM_INSIDE, ACK, 0, 501, ESTABLISHED);
    expect_state(TDM_OUTSIDE, RST, 501 + 65536, 0, CLOSED);

    struct frame data = TCP(SERVER, CLIENT, 80, 40000, .flags = ACK, 501, 0, .len = 1);
    assert_int_equal(state_after(TDM_OUTSIDE, data), TDM_FLOW_ESTABLISHED);
}

TEST(a_sender_that_cannot_hear_never_establishes)
{
    expect_state(TDM_INSIDE, SYN, 100, 0, OPENING);
    expect_state(TDM_INSIDE, ACK, 101, 0, OPENING);
    expect_state(TDM_OUTSIDE, SYN | ACK, 1u << 30, 101, OPENING);
    expect_state(TDM_INSIDE, ACK, 101, 12345, OPENING);
}

TEST(the_sender_of_a_syn_ack_is_not_the_initiator)
{
    struct tdm_track answer = track(TDM_OUTSIDE, segment(TDM_OUTSIDE, SYN | ACK, 500, 101));
    assert_int_equal(answer.flow.flow->initiator, !answer.sender);
    assert_int_equal(answer.flow.flow->initiator_side, TDM_INSIDE);
}

TEST(ports_start_a_new_flow_once_closed_or_timed_out)
{
    shake_hands();
    struct frame syn = segment(TDM_INSIDE, SYN, 9000, 0);
    expect_flow(TDM_INSIDE, syn, 1, TDM_T_NEW_SYN);
    expect_state(TDM_OUTSIDE, RST, 501, 0, CLOSED);
    expect_flow(TDM_INSIDE, segment(TDM_INSIDE, ACK, 0, 501), 1, 0);
    expect_flow(TDM_INSIDE, frame_damage(syn), 1, 0);
    expect_flow(TDM_INSIDE, syn, 2, TDM_T_NEW | TDM_T_NEW_SYN);
    tracker.now += 60;
    expect_flow(TDM_INSIDE, syn, 2, 0);
    tracker.now += 61;
    expect_flow(TDM_INSIDE, syn, 3, TDM_T_NEW | TDM_T_NEW_SYN);
}

TEST(a_burst_sees_what_its_earlier_packets_did)
{
    shake_hands();
    struct tdm_packet reset = frame_parse(segment(TDM_INSIDE, RST, 0, 0));
    struct tdm_packet arp = frame_parse(frame_of_type(TDM_ETHER_ARP, 42));
    struct tdm_packet syn = frame_parse(segment(TDM_INSIDE, SYN, 9000, 0));
    struct tdm_packet udp = frame_parse(UDP(CLIENT, SERVER, 1, 2));
    const struct tdm_packet *packets[] = {&reset, &arp, &syn, &udp, &syn, &udp};
    const uint64_t ids[] = {1, 0, 2, 3, 2, 3};
    struct tdm_track tracks[COUNT(ids)], *pointers[COUNT(ids)];
    for (size_t i = 0; i < COUNT(ids); i++)
        pointers[i] = &tracks[i];
    tdm_tracker_track(&tracker, packets, pointers, COUNT(ids), TDM_INSIDE);
    for (size_t i = 0; i < COUNT(ids); i++)
        assert_int_equal(tracks[i].flow.id, ids[i]);
}

TEST(fragments_follow_their_head)
{
    struct frame wholes[] = {TCP(SERVER, CLIENT, 1, 2, .len = 99),
                             TCP(SERVER6, CLIENT6, 1, 2, .len = 99)};
    for (size_t i = 0; i < COUNT(wholes); i++) {
        struct frame tail = frame_fragment(wholes[i], 7, 24, 999);
        expect_flow(TDM_INSIDE, tail, 0, TDM_T_ORPHAN);
        struct tdm_track head = track(TDM_INSIDE, frame_fragment(wholes[i], 7, 0, 24));
        expect_flow(TDM_INSIDE, wholes[i], i + 1, 0);
        assert_int_equal(pair_hash(tail), pair_hash(wholes[i]));
        assert_int_equal(track(TDM_INSIDE, tail).sender, head.sender);
        expect_flow(TDM_INSIDE, frame_fragment(wholes[i], 7, 16, 999), i + 1, TDM_T_OVERLAP);
        expect_flow(TDM_INSIDE, frame_fragment(wholes[i], 8, 24, 999), 0, TDM_T_ORPHAN);
        tracker.now += TDM_FRAGMENT_LIFETIME;
        expect_flow(TDM_INSIDE, tail, i + 1, 0);
        tracker.now++;
        expect_flow(TDM_INSIDE, tail, 0, TDM_T_ORPHAN);
    }
}

TEST(a_tail_needs_its_heads_vlan_and_protocol)
{
    track(TDM_INSIDE, frame_fragment(UDP(CLIENT, SERVER, 1, 2, .len = 99), 7, 0, 24));
    struct frame others[] = {UDP(CLIENT, SERVER, 1, 2, .vlan = {5}, .len = 99),
                             TCP(CLIENT, SERVER, 1, 2, .len = 99),
                             UDP(SERVER, CLIENT, 2, 1, .len = 99)};
    for (size_t i = 0; i < COUNT(others); i++)
        expect_flow(TDM_INSIDE, frame_fragment(others[i], 7, 24, 999), 0, TDM_T_ORPHAN);
}

TEST(errors_follow_the_flow_that_they_quote)
{
    const char *hosts[][3] = {{CLIENT, SERVER, "192.0.2.1"}, {CLIENT6, SERVER6, "2001:db8:9::1"}};
    for (size_t i = 0; i < COUNT(hosts); i++) {
        const char *client = hosts[i][0], *server = hosts[i][1], *router = hosts[i][2];
        struct frame sent = TCP(client, server, 40000, 80, .flags = SYN);
        struct frame error = frame_error(router, client, sent);
        expect_flow(TDM_OUTSIDE, error, 0, TDM_T_RELATED);
        struct tdm_track own = track(TDM_INSIDE, sent);
        tracker.now += 60;
        expect_flow(TDM_OUTSIDE, error, i + 1, TDM_T_RELATED);
        assert_int_equal(pair_hash(error), pair_hash(sent));
        assert_int_equal(track(TDM_OUTSIDE, error).sender, !own.sender);
        expect_flow(TDM_OUTSIDE, frame_error(router, server, sent), 0, TDM_T_RELATED);
        tracker.now++; /* errors keep no flow alive */
        expect_flow(TDM_OUTSIDE, error, 0, TDM_T_RELATED);
    }
}

#define FRESH(test) cmocka_unit_test_setup_teardown(test, start, stop)

int main(void)
{
    const struct CMUnitTest tests[] = {
        FRESH(both_directions_are_one_flow),
        FRESH(each_part_of_the_key_tells_flows_apart),
        FRESH(a_connection_closes_after_both_fins),
        FRESH(only_a_believable_reset_closes),
        FRESH(a_sender_that_cannot_hear_never_establishes),
        FRESH(the_sender_of_a_syn_ack_is_not_the_initiator),
        FRESH(ports_start_a_new_flow_once_closed_or_timed_out),
        FRESH(a_burst_sees_what_its_earlier_packets_did),
        FRESH(fragments_follow_their_head),
        FRESH(a_tail_needs_its_heads_vlan_and_protocol),
        FRESH(errors_follow_the_flow_that_they_quote),
    };
    return cmocka_run_group_tests(tests, eal_start, NULL);
}
