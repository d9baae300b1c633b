/* Traffic between VMs that share one uplink. */
#include <sys/mman.h>
#include <unistd.h>

#include "chain/saved_flows.h"
#include "chain/step.h"
#include "support/rig.h"

#define PEER "10.0.0.2"

#define ASK(to, ...) TCP(CLIENT, to, 40000, 80, .seq = 101, .ack = 501, __VA_ARGS__)
#define REPLY(from, ...) TCP(from, CLIENT, 80, 40000, .seq = 501, .ack = 101, __VA_ARGS__)
#define OPEN(to) TCP(CLIENT, to, 40000, 80, .flags = SYN, .seq = 100)
#define ACCEPT(from) TCP(from, CLIENT, 80, 40000, .flags = SYN | ACK, .seq = 500, .ack = 101)

/* It allows only what is opened from inside to port 80. */
static json_t *firewall(void)
{
    return rig_step("{'kind': 'firewall', 'allow': [false, true], 'entries': [{'rule': 1, "
                    "'sides': 1, 'proto': -1, 'src': '0.0.0.0/0', 'dst': '0.0.0.0/0', "
                    "'sport': [0, 65535], 'dport': [80, 80]}]}");
}

#define start_shared(...) (rig_start(__VA_ARGS__), rig.chain->shares_uplink = true)

/* As the switch hands over a frame that is for another VM. */
static struct frame flagged(struct frame frame)
{
    struct frame copy = frame_resize(frame, frame.len);
    copy.data[6] |= 1;
    return copy;
}

static void expect_delivered(struct frame frame)
{
    assert_frame_equal(rig_pass(TDM_INSIDE, flagged(frame)), frame);
    assert_int_equal(rig_last().from, TDM_OUTSIDE); /* so it leaves towards the inside */
}

TEST(a_connection_between_vms_is_judged_once_and_tracked_both_ways)
{
    start_shared(firewall(), INSPECT());
    expect_delivered(OPEN(PEER));
    expect_delivered(ACCEPT(PEER));
    expect_delivered(ASK(PEER, .flags = ACK));
    rig_age(1000); /* only an established connection lasts so long */
    expect_delivered(REPLY(PEER, .flags = ACK, .text = "hello"));
    expect_count("steps.0.rule_hits.0", 1);
    expect_count("steps.1.inspected", 4);
    expect_count("packets_from_inside", 4);
    expect_fate(TDM_INSIDE, flagged(TCP(PEER, CLIENT, 80, 40000, .flags = SYN)), "firewall");
}

TEST(one_burst_may_hold_every_kind)
{
    start_shared(firewall());
    expect_delivered(UDP(CLIENT, PEER, 9, 80));
    struct frame answer = UDP(PEER, CLIENT, 80, 9, .len = 100);
    struct frame burst[] = {UDP(CLIENT, SERVER, 9, 80),
                            flagged(UDP(CLIENT, PEER, 9, 80)),
                            flagged(frame_fragment(answer, 7, 0, 48)),
                            flagged(frame_fragment(answer, 7, 48, 100)),
                            flagged(frame_error(PEER, CLIENT, UDP(CLIENT, PEER, 9, 80))),
                            UDP(CLIENT, SERVER, 9, 80)};
    rig_input_burst(TDM_INSIDE, burst, COUNT(burst));
    rig_settle();
    expect_order(0, 1, 2, 3, 4, 5, 6);
    assert_int_equal(rig_last().from, TDM_INSIDE);
}

TEST(only_a_vm_answers_for_a_vm_and_only_the_outside_for_the_outside)
{
    start_shared(firewall());
    expect_delivered(OPEN(PEER));
    expect_delivered(ACCEPT(PEER));
    expect_fate(TDM_OUTSIDE, REPLY(PEER, .flags = ACK), "firewall");
    expect_fate(TDM_OUTSIDE, flagged(REPLY(PEER, .flags = ACK)), "firewall");

    expect_fate(TDM_INSIDE, OPEN(SERVER), "out");
    expect_fate(TDM_OUTSIDE, ACCEPT(SERVER), "out");
    expect_fate(TDM_INSIDE, flagged(REPLY(SERVER, .flags = ACK)), "firewall");
}

TEST(a_forged_local_flow_opens_no_way_out)
{
    start_shared(firewall());
    expect_delivered(UDP(SERVER, CLIENT, 22, 80));
    expect_delivered(UDP(CLIENT, SERVER, 80, 22));
    expect_fate(TDM_INSIDE, UDP(CLIENT, SERVER, 80, 22), "firewall");
}

TEST(a_forged_handshake_lifts_no_block)
{
    start_shared(INSPECT());
    expect_delivered(OPEN(PEER));
    expect_delivered(ACCEPT(PEER));
    expect_delivered(ASK(PEER, .flags = ACK));
    expect_fate(TDM_INSIDE, flagged(ASK(PEER, .flags = ACK, .text = "block")), "ids_rule");
    rig_send(TDM_INSIDE, flagged(TCP(CLIENT, PEER, 40000, 80, .flags = SYN, .seq = 900)));
    rig_send(TDM_INSIDE,
             flagged(TCP(PEER, CLIENT, 80, 40000, .flags = SYN | ACK, .seq = 7, .ack = 901)));
    expect_fate(TDM_INSIDE, flagged(ASK(PEER, .flags = ACK, .text = "more")), "flow_blocked");
}

TEST(a_forged_answer_buys_no_way_past_the_engine)
{
    start_shared(rig_with(INSPECT(), "'bypass_any_kb': 1"));
    expect_delivered(UDP(CLIENT, SERVER, 9, 80));
    expect_delivered(UDP(SERVER, CLIENT, 80, 9, .len = 1400));
    expect_fate(TDM_INSIDE, UDP(CLIENT, SERVER, 9, 80, .text = "drop"), "ids_rule");
}

TEST(nat_leaves_them_alone_and_their_resets_too)
{
    start_shared(rig_step("{'kind': 'nat', 'to': '203.0.113.9', 'ports': [5000, 5000], "
                          "'sources': ['0.0.0.0/0']}"),
                 INSPECT());
    expect_delivered(OPEN(PEER));
    expect_delivered(ACCEPT(PEER));
    rig_send(TDM_INSIDE, flagged(ASK(PEER, .flags = ACK, .text = "reset")));
    assert_int_equal(rig.output_count, 4);
    for (unsigned i = 2; i < 4; i++)
        assert_true(rig.outputs[i].made && rig.outputs[i].from == TDM_OUTSIDE);
    expect_count("steps.0.outbound", 0);
}

TEST(a_connection_goes_on_when_the_switch_has_forgotten_its_ends)
{
    start_shared(firewall());
    expect_delivered(OPEN(PEER));
    expect_delivered(ACCEPT(PEER));
    struct frame sent[] = {REPLY(PEER, .flags = ACK), ASK(PEER, .flags = ACK), OPEN(SERVER)};
    for (size_t i = 0; i < COUNT(sent); i++) {
        struct frame unknown = flagged(sent[i]);
        unknown.data[0] |= 1;
        assert_frame_equal(rig_pass(TDM_INSIDE, unknown), sent[i]);
        assert_int_equal(rig_last().from, i < 2 ? TDM_OUTSIDE : TDM_INSIDE);
    }
}

TEST(it_outlasts_a_restart)
{
    start_shared(firewall());
    expect_delivered(OPEN(PEER));
    expect_delivered(ACCEPT(PEER));
    expect_delivered(ASK(PEER, .flags = ACK));
    int file = memfd_create("flows", 0);
    assert_true(tdm_flows_save(rig.chain, file));
    rig_stop(NULL);
    start_shared(firewall());
    assert_true(tdm_flows_restore(rig.chain, file));
    close(file);
    expect_delivered(REPLY(PEER, .flags = ACK, .text = "hello"));
}

TEST(a_chain_with_one_inside_port_knows_no_flag)
{
    rig_start(firewall());
    expect_fate(TDM_INSIDE, flagged(OPEN(PEER)), "out");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_connection_between_vms_is_judged_once_and_tracked_both_ways),
        RIG_TEST(one_burst_may_hold_every_kind),
        RIG_TEST(only_a_vm_answers_for_a_vm_and_only_the_outside_for_the_outside),
        RIG_TEST(a_forged_local_flow_opens_no_way_out),
        RIG_TEST(a_forged_handshake_lifts_no_block),
        RIG_TEST(a_forged_answer_buys_no_way_past_the_engine),
        RIG_TEST(nat_leaves_them_alone_and_their_resets_too),
        RIG_TEST(a_connection_goes_on_when_the_switch_has_forgotten_its_ends),
        RIG_TEST(it_outlasts_a_restart),
        RIG_TEST(a_chain_with_one_inside_port_knows_no_flag),
    };
    return cmocka_run_group_tests(tests, rig_setup, NULL);
}
