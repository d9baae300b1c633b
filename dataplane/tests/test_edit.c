/* Changing the steps of a chain that has packets and flows in it. */
#include "support/hosts.h"

#define PUBLIC "203.0.113.9"

static json_t *in(unsigned slot, json_t *step)
{
    json_object_set_new(step, "slot", json_integer(slot));
    return step;
}

static json_t *nat(void)
{
    return rig_step("{'kind': 'nat', 'to': '" PUBLIC "', 'ports': [2000, 2999], "
                    "'sources': ['0.0.0.0/0']}");
}

/* Denies all but what goes out to this port. */
static json_t *firewall(unsigned port)
{
    return rig_step("{'kind': 'firewall', 'allow': [false, true], 'entries': [{'rule': 1, "
                    "'sides': 1, 'proto': -1, 'src': '0.0.0.0/0', 'dst': '0.0.0.0/0', "
                    "'sport': [0, 65535], 'dport': [%u, %u]}]}",
                    port, port);
}

TEST(bindings_and_held_packets_outlast_a_step_that_is_put_before_them)
{
    rig_start(INSPECT(), nat());
    uint16_t port = frame_parse(rig_pass(TDM_INSIDE, UDP(CLIENT, SERVER, 5, 53))).sport;
    rig.stalled = true;
    expect_fate(TDM_INSIDE, UDP(CLIENT, SERVER, 5, 53), "kept");
    expect_fate(TDM_OUTSIDE, UDP(SERVER, PUBLIC, 53, port), "kept");
    assert_null(rig_edit(in(2, firewall(53)), in(0, INSPECT(.window = 9)), in(1, nat())));
    rig.stalled = false;
    rig_settle();
    expect_packet(rig.outputs[1].frame, UDP(PUBLIC, SERVER, port, 53));
    expect_packet(rig.outputs[2].frame, UDP(SERVER, CLIENT, 53, 5));
    expect_count("flows.created", 1);
    expect_count("steps.1.inspected", 3);
}

TEST(new_rules_judge_old_flows_as_they_were_opened)
{
    rig_start(firewall(53));
    rig_pass(TDM_INSIDE, UDP(CLIENT, SERVER, 5, 53));
    assert_null(rig_edit(rig_with(firewall(53), "'serial': 2")));
    expect_fate(TDM_OUTSIDE, UDP(SERVER, CLIENT, 53, 5), "out");
    assert_null(rig_edit(firewall(54)));
    expect_fate(TDM_OUTSIDE, UDP(SERVER, CLIENT, 53, 5), "firewall");
    expect_fate(TDM_INSIDE, UDP(CLIENT, SERVER, 5, 53), "firewall");
}

TEST(a_removed_step_accounts_for_its_packets_and_leaves_nothing_in_flows)
{
    rig_start(INSPECT(), nat());
    rig_pass(TDM_INSIDE, UDP(CLIENT6, SERVER6, 5, 53, .text = "bypass"));
    rig_pass(TDM_INSIDE, UDP(CLIENT, SERVER, 5, 53));
    rig.stalled = true;
    rig_input(TDM_INSIDE, UDP(CLIENT6, SERVER6, 6, 53));
    assert_null(rig_edit(rig_with(INSPECT(), "'serial': 2")));
    rig.stalled = false;
    expect_count("dropped.step_removed", 1);
    expect_count("flows.active", 2);
    expect_count("flows.translated", 0);
    expect_fate(TDM_INSIDE, UDP(CLIENT6, SERVER6, 5, 53, .text = "drop"), "ids_rule");
}

TEST(a_new_engine_picks_up_the_connections_that_were_open)
{
    rig_start(firewall(80));
    rig_pass(TDM_INSIDE, TCP(CLIENT, SERVER, 5, 80, .flags = SYN));
    rig_pass(TDM_OUTSIDE, TCP(SERVER, CLIENT, 80, 5, .flags = SYN | ACK));
    assert_null(rig_edit(firewall(80), INSPECT()));
    expect_fate(TDM_INSIDE, TCP(CLIENT, SERVER, 5, 80, .flags = ACK, .text = "drop"), "ids_rule");
    assert_true(rig.requests[rig.request_count - 1].header.flags & TDM_H_RESUMED);
    expect_fate(TDM_INSIDE, TCP(CLIENT, SERVER, 6000, 80, .flags = ACK), "out");
    assert_false(rig.requests[rig.request_count - 1].header.flags & TDM_H_RESUMED);
    expect_count("steps.1.flows_inherited", 1);
}

TEST(an_edit_that_fails_changes_nothing)
{
    rig_start(nat());
    uint16_t port = frame_parse(rig_pass(TDM_INSIDE, UDP(CLIENT, SERVER, 5, 53))).sport;
    assert_string_equal(rig_edit(rig_with(nat(), "'open': true"), rig_step("{'kind': 'limit'}")),
                        "step 2 (limit) is not valid");
    assert_string_equal(rig_edit(nat(), INSPECT(.workers = 8)),
                        "the front end has too few packet buffers for these steps");
    expect_fate(TDM_OUTSIDE, UDP("192.0.2.1", PUBLIC, 53, port), "nat_no_binding");
    rig_pass(TDM_OUTSIDE, UDP(SERVER, PUBLIC, 53, port));
}

TEST(random_edits_under_traffic_lose_no_packet_and_no_buffer)
{
    rig_start(INSPECT());
    uint64_t seed = 4;
    unsigned applied = 0;
    for (unsigned round = 0; round < 150; round++) {
        json_t *all[] = {
            in(0, rig_with(INSPECT(.workers = 1 + random_below(&seed, 3)), "'by_flow': true")),
            in(1, rig_with(nat(), random_below(&seed, 2) ? "'open': true" : "")),
            in(2, firewall(53 + random_below(&seed, 2))),
            in(3, rig_step("{'kind': 'limit', 'bits_per_second': %u, 'burst_ms': 0, "
                           "'queue_ms': 50, 'shared': false}",
                           100000 + random_below(&seed, 2))),
            in(4, rig_step("{'kind': 'monitor', 'module': 'monitors/flow-log.so', 'workers': 1, "
                           "'window': 64, 'timeout_ms': 500, 'stream_bytes': 4096, "
                           "'memory_bytes': 100000}"))};
        json_t *steps[COUNT(all) + 1] = {0};
        for (unsigned i = 0, count = 0, first = random_below(&seed, 5); i < COUNT(all); i++) {
            json_t *step = all[(first + i) % COUNT(all)];
            if (random_below(&seed, 5))
                steps[count++] = step;
            else
                json_decref(step);
        }
        for (unsigned i = 0; i < 30; i++) {
            uint16_t port = (uint16_t)(2000 + random_below(&seed, 9));
            struct frame whole = UDP(CLIENT, SERVER, port, 53, .len = 40);
            rig_input(TDM_INSIDE, i % 3 ? whole : frame_fragment(whole, port, 24 * (i % 2), 24));
            rig_input(TDM_OUTSIDE, UDP(SERVER, PUBLIC, 53, port));
        }
        applied += rig_edit_steps(steps) == NULL;
        rig_wait_ms(10 * random_below(&seed, 3));
        rig_age(round % 10 == 0);
    }
    assert_int_equal(applied, 150);
    assert_true(rig_count("dropped.step_removed") > 0 && rig.output_count > 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(bindings_and_held_packets_outlast_a_step_that_is_put_before_them),
        RIG_TEST(new_rules_judge_old_flows_as_they_were_opened),
        RIG_TEST(a_removed_step_accounts_for_its_packets_and_leaves_nothing_in_flows),
        RIG_TEST(a_new_engine_picks_up_the_connections_that_were_open),
        RIG_TEST(an_edit_that_fails_changes_nothing),
        RIG_TEST(random_edits_under_traffic_lose_no_packet_and_no_buffer),
    };
    return cmocka_run_group_tests(tests, rig_setup, NULL);
}
