/* Which worker and which steps see a packet. */
#include "support/rig.h"

#define BY_FLOW(...) rig_with(INSPECT(__VA_ARGS__), "'by_flow': true")
#define TO_PORT_80                                                                                 \
    "'match': [{'rule': 1, 'sides': 3, 'proto': 6, 'src': '0.0.0.0/0', 'dst': '0.0.0.0/0', "       \
    "'sport': [0, 65535], 'dport': [80, 80]}]"

static unsigned worker_for(enum tdm_side side, struct frame frame)
{
    unsigned before = rig.request_count;
    rig_pass(side, frame);
    assert_int_equal(rig.request_count, before + 1);
    return rig.requests[before].header.worker;
}

TEST(flows_spread_evenly_and_each_has_one_worker_for_all_of_its_packets)
{
    rig_start(BY_FLOW(.workers = 4));
    unsigned shares[4] = {0};
    for (uint16_t port = 1; port <= 200; port++) {
        struct frame whole = UDP(CLIENT, SERVER, port, 53, .len = 40);
        unsigned worker = worker_for(TDM_INSIDE, whole);
        shares[worker]++;
        assert_int_equal(worker_for(TDM_OUTSIDE, UDP(SERVER, CLIENT, 53, port)), worker);
        assert_int_equal(worker_for(TDM_OUTSIDE, frame_error("192.0.2.1", CLIENT, whole)), worker);
        expect_fate(TDM_INSIDE, frame_fragment(whole, port, 24, 99), "kept");
        rig_send(TDM_INSIDE, frame_fragment(whole, port, 0, 24));
        for (unsigned back = 1; back <= 2; back++)
            assert_int_equal(rig.requests[rig.request_count - back].header.worker, worker);
    }
    for (unsigned i = 0; i < 4; i++)
        assert_in_range(shares[i], 35, 65);
    expect_count("packets_out", 1000);
}

TEST(an_ids_step_delays_no_fragment_and_inspects_one_without_a_head)
{
    rig_start(BY_FLOW(.workers = 4, .ids = true));
    expect_fate(TDM_INSIDE, frame_fragment(UDP(CLIENT, SERVER, 1, 53, .len = 40), 1, 24, 99),
                "out");
    assert_int_equal(rig.request_count, 0);
    rig_age(3);
    rig_settle();
    expect_count("steps.0.inspected", 1);
}

TEST(by_pair_two_hosts_have_one_worker)
{
    rig_start(INSPECT(.workers = 4));
    unsigned worker = worker_for(TDM_INSIDE, UDP(CLIENT, SERVER, 1, 53));
    for (uint16_t port = 2; port < 30; port++)
        assert_int_equal(worker_for(TDM_OUTSIDE, TCP(SERVER, CLIENT, port, 80)), worker);
}

TEST(adding_or_removing_a_worker_moves_no_flow_of_the_others)
{
    rig_start(BY_FLOW(.workers = 2));
    unsigned first[200], on_new = 0;
    for (uint16_t i = 0; i < 200; i++) {
        if (i == 100)
            assert_null(rig_edit(BY_FLOW(.workers = 3)));
        first[i] = worker_for(TDM_INSIDE, UDP(CLIENT, SERVER, i + 1, 53));
        on_new += first[i] == 2;
    }
    assert_in_range(on_new, 20, 46);
    for (uint16_t i = 0; i < 200; i++)
        assert_int_equal(worker_for(TDM_OUTSIDE, UDP(SERVER, CLIENT, 53, i + 1)), first[i]);
    assert_null(rig_edit(BY_FLOW(.workers = 2)));
    for (uint16_t i = 0; i < 200; i++) {
        unsigned worker = worker_for(TDM_INSIDE, UDP(CLIENT, SERVER, i + 1, 53));
        assert_true(first[i] == 2 ? worker < 2 : worker == first[i]);
        assert_int_equal(!!(rig.requests[rig.request_count - 1].header.flags & TDM_H_FIRST),
                         first[i] == 2);
    }
}

TEST(a_bypass_by_one_step_does_not_skip_the_next)
{
    rig_start(INSPECT(), rig_with(INSPECT(), "'marks': ['late']"),
              rig_step("{'kind': 'mark', 'name': 'late'}"));
    rig_pass(TDM_INSIDE, TCP(CLIENT, SERVER, 1, 80, .flags = ACK, .text = "bypass"));
    expect_fate(TDM_INSIDE, TCP(CLIENT, SERVER, 1, 80, .flags = ACK, .text = "drop"), "ids_rule");
    expect_count("steps.0.bypassed", 1);
    expect_count("steps.1.inspected", 1);
}

TEST(match_chooses_whole_flows_and_keeps_the_order)
{
    rig_start(rig_with(INSPECT(.ids = true), TO_PORT_80));
    struct frame syn = TCP(CLIENT, SERVER, 1, 80, .flags = SYN);
    rig_input_burst(TDM_INSIDE,
                    (struct frame[]){TCP(CLIENT, SERVER, 80, 1, .flags = SYN), syn,
                                     UDP(CLIENT, SERVER, 1, 80), frame_of_type(TDM_ETHER_ARP, 42)},
                    4);
    rig_settle();
    expect_order(0, 1, 2, 3);
    expect_count("steps.0.inspected", 1);
    rig_pass(TDM_OUTSIDE, TCP(SERVER, CLIENT, 1, 80, .flags = SYN | ACK));
    expect_count("steps.0.inspected", 1);
    rig_pass(TDM_OUTSIDE, TCP(SERVER, CLIENT, 80, 1, .flags = SYN | ACK));
    rig_pass(TDM_OUTSIDE, frame_error(SERVER, CLIENT, syn));
    rig_pass(TDM_OUTSIDE, TCP(SERVER, CLIENT, 80, 2, .flags = ACK)); /* its opening was missed */
    rig_pass(TDM_INSIDE, frame_fragment(TCP(CLIENT, SERVER, 3, 4, .len = 40), 1, 24, 99));
    expect_count("steps.0.inspected", 5);
}

TEST(a_one_armed_chain_follows_both_directions_and_sends_nothing)
{
    rig.one_armed = true;
    rig_start(INSPECT(.ids = true));
    expect_fate(TDM_INSIDE, TCP(CLIENT, SERVER, 1, 80, .flags = ACK, .text = "bypass"), "consumed");
    expect_fate(TDM_INSIDE, TCP(SERVER, CLIENT, 80, 1, .flags = ACK), "consumed");
    expect_count("steps.0.bypassed", 1);
    expect_count("flows.created", 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(flows_spread_evenly_and_each_has_one_worker_for_all_of_its_packets),
        RIG_TEST(an_ids_step_delays_no_fragment_and_inspects_one_without_a_head),
        RIG_TEST(by_pair_two_hosts_have_one_worker),
        RIG_TEST(adding_or_removing_a_worker_moves_no_flow_of_the_others),
        RIG_TEST(a_bypass_by_one_step_does_not_skip_the_next),
        RIG_TEST(match_chooses_whole_flows_and_keeps_the_order),
        RIG_TEST(a_one_armed_chain_follows_both_directions_and_sends_nothing),
    };
    return cmocka_run_group_tests(tests, rig_setup, NULL);
}
