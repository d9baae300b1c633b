/* Blocks of the hosts that stand behind a nat or balance step. */
#include "support/gateway.h"

TEST(nothing_reaches_a_blocked_host_behind_a_nat)
{
    rig.lossless = true;
    rig_start(nat("'open': true" FORWARD("")));
    struct frame query = UDP(OTHER, SERVER, 5000, 53);
    struct frame answer = UDP(SERVER, PUBLIC, 53, 5000, .len = 40);
    const struct {
        enum tdm_side side;
        struct frame frame;
    } ways[] = {{TDM_INSIDE, query},
                {TDM_OUTSIDE, answer},
                {TDM_OUTSIDE, frame_fragment(answer, 1, 0, 24)},
                {TDM_OUTSIDE, frame_fragment(answer, 1, 24, 99)},
                {TDM_OUTSIDE, UDP(ROUTER, PUBLIC, 9, 5000)},
                {TDM_OUTSIDE, frame_error(ROUTER, PUBLIC, UDP(PUBLIC, SERVER, 5000, 53))},
                {TDM_OUTSIDE, TCP(SERVER, PUBLIC, 5, 8080, .flags = SYN)},
                {TDM_INSIDE, TCP(CLIENT, PUBLIC, 5, 8080, .flags = SYN)},
                {TDM_INSIDE, UDP(CLIENT, PUBLIC, 5, 5000)}};
    for (unsigned round = 0; round < 3; round++) {
        rig_block(OTHER, round == 1 ? 60 : 0);
        for (size_t i = 0; i < COUNT(ways); i++) {
            if (round == 1)
                expect_fate(ways[i].side, ways[i].frame, "address_blocked");
            else
                rig_pass(ways[i].side, ways[i].frame);
        }
        rig_pass(TDM_INSIDE, UDP(CLIENT, SERVER, 6, 53));
    }
    rig_block(PUBLIC, 60);
    expect_fate(TDM_INSIDE, query, "address_blocked");
}

TEST(a_blocked_back_end_gets_no_packet_connection_or_check)
{
    json_t *step = balance("tcp", 0);
    rig_start(step);
    rig_send(TDM_INSIDE, frame_arp(ARP_REPLY, OTHER, VIRTUAL));
    rig_pass(TDM_OUTSIDE, TCP(SERVER, VIRTUAL, 5, 80, .flags = SYN));
    rig_block(OTHER, 60);
    unsigned before = rig.output_count;
    expect_fate(TDM_OUTSIDE, TCP(SERVER, VIRTUAL, 5, 80, .flags = ACK), "address_blocked");
    rig_send(TDM_OUTSIDE, TCP(SERVER, VIRTUAL, 6, 80, .flags = SYN));
    expect_count("dropped.balance_no_backend", 1);
    rig_wait_ms(400);
    assert_int_equal(rig.output_count, before + 1);
    assert_int_equal(rig_last().from, TDM_INSIDE);
}

static json_t *blocking(void)
{
    return rig_with(INSPECT(), "'on_match': [{'sids': [1, 1], 'block': 'client', 'seconds': 9}, "
                               "{'sids': [2, 2], 'block': 'server', 'seconds': 9}]");
}

static void expect_only_block(const char *address)
{
    json_t *page = tdm_chain_report_blocks(rig.chain, 0), *blocks = json_object_get(page, "blocks");
    assert_int_equal(json_array_size(blocks), 1);
    assert_string_equal(json_string_value(json_object_get(json_array_get(blocks, 0), "address")),
                        address);
    json_decref(page);
    rig_block(address, 0);
}

TEST(a_match_blocks_the_host_and_never_the_address_that_it_shares)
{
    for (unsigned outer = 0; outer < 2; outer++) {
        rig.lossless = true;
        json_t *steps[] = {blocking(), nat("'open': false" FORWARD(""))};
        rig_start(steps[outer], steps[!outer]);
        rig_send(TDM_INSIDE, UDP(CLIENT, SERVER, 5, 53, .text = "match1"));
        expect_only_block(CLIENT);
        rig_send(TDM_OUTSIDE, UDP(SERVER, PUBLIC, 53, 5, .text = "match1"));
        expect_only_block(CLIENT);
        rig_send(TDM_OUTSIDE, TCP(SERVER, PUBLIC, 5, 8080, .flags = SYN, .text = "match2"));
        expect_only_block(OTHER);
        rig_send(TDM_OUTSIDE, TCP(SERVER, PUBLIC, 5, 9, .flags = SYN, .text = "match2"));
        expect_count("addresses_blocked", 0);
        if (!outer) {
            rig_send(TDM_INSIDE, TCP(CLIENT, PUBLIC, 6, 8080, .flags = SYN, .text = "match1"));
            expect_only_block(CLIENT);
            rig_send(TDM_INSIDE, TCP(CLIENT, PUBLIC, 7, 8080, .flags = SYN, .text = "match2"));
            expect_only_block(OTHER);
        }
        rig_stop(NULL);
    }
    rig_start(nat(""));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(nothing_reaches_a_blocked_host_behind_a_nat),
        RIG_TEST(a_blocked_back_end_gets_no_packet_connection_or_check),
        RIG_TEST(a_match_blocks_the_host_and_never_the_address_that_it_shares),
    };
    return cmocka_run_group_tests(tests, rig_setup, NULL);
}
