/* Several shards in the rig: which one gets a packet, and what they hand to each other. */
#include <rte_malloc.h>

#include "chain/shard_host.h"
#include "link/port.h"
#include "support/rig.h"

enum { SHARDS = 4 };

static const struct {
    const char *client, *server, *router;
} families[] = {{CLIENT, SERVER, "192.0.2.1"}, {CLIENT6, SERVER6, "2001:db8:9::1"}};

static json_t *only_outbound(void)
{
    return rig_step("{'kind': 'firewall', 'allow': [false, true], 'entries': ['1 1 * * * * * *']}");
}

static void start_sharded(json_t *step)
{
    rig.shards = SHARDS;
    rig.max_flows = rig.max_flows ? rig.max_flows : 4096;
    rig_start(step);
}

TEST(answers_and_errors_find_their_flow_whichever_shard_receives_them)
{
    start_sharded(only_outbound());
    for (size_t i = 0; i < COUNT(families); i++) {
        const char *client = families[i].client, *server = families[i].server;
        for (uint16_t port = 2000; port < 2100; port++) {
            uint16_t outer = port % 3 ? 7 : 0, inner = port % 3 == 2 ? 8 : 0;
            struct frame request = UDP(client, server, port, 53, .vlan = {outer, inner}, .len = 40);
            rig.receiver = port % SHARDS;
            expect_fate(TDM_INSIDE, request, "out");
            rig.receiver = port / 7 % SHARDS;
            expect_fate(TDM_OUTSIDE, UDP(server, client, 53, port, .vlan = {outer, inner}), "out");
            if (!outer)
                expect_fate(TDM_OUTSIDE, frame_error(families[i].router, client, request), "out");
        }
    }
    expect_count("flows.created", 200);
    for (unsigned shard = 0; shard < SHARDS; shard++)
        assert_in_range(rig_shard_count(shard, "flows.created"), 30, 70);
}

TEST(fragments_reach_their_flow_in_any_order)
{
    static const unsigned orders[][3] = {{0, 1, 2}, {2, 1, 0}, {1, 0, 2}, {2, 0, 1}};
    start_sharded(only_outbound());
    unsigned sent = 0;
    for (size_t i = 0; i < COUNT(families); i++) {
        for (uint16_t port = 2000; port < 2040; port++) {
            const char *client = families[i].client, *server = families[i].server;
            expect_fate(TDM_INSIDE, UDP(client, server, port, 53), "out");
            struct frame answer = UDP(server, client, 53, port, .len = 64);
            for (unsigned k = 0; k < 3; k++) {
                rig.receiver = (port / 4 + k) % SHARDS;
                rig_input(TDM_OUTSIDE, frame_fragment(answer, port, 24 * orders[port % 4][k], 24));
            }
            rig_settle();
            assert_int_equal(rig.output_count, sent += 4);
        }
    }
    expect_count("flows.created", 80);
}

TEST(a_fragment_without_a_head_waits_as_long_as_with_one_shard)
{
    start_sharded(only_outbound());
    expect_fate(TDM_INSIDE, frame_fragment(UDP(CLIENT, SERVER, 9, 53, .len = 64), 1, 24, 24),
                "kept");
    rig_age(3);
    rig_settle();
    expect_count("dropped.fragment_orphan", 1);
}

TEST(a_flow_keeps_its_order_with_fragments_among_its_whole_packets)
{
    start_sharded(only_outbound());
    for (uint16_t port = 2000; port < 2016; port++) {
        struct frame whole = UDP(CLIENT, SERVER, port, 53, .len = 40);
        struct frame burst[] = {whole, frame_fragment(whole, port, 0, 24),
                                frame_fragment(whole, port, 24, 24), whole};
        rig_input_burst(TDM_INSIDE, burst, COUNT(burst));
    }
    rig_settle();
    assert_int_equal(rig.output_count, 64);
    for (unsigned i = 0; i < rig.output_count; i++)
        assert_int_equal(rig.outputs[i].tag, i);
}

TEST(a_tunnel_stays_in_one_shard_and_frames_that_are_not_ip_in_the_first)
{
    start_sharded(only_outbound());
    unsigned shard = rig_shard_of(TDM_INSIDE, UDP(CLIENT, SERVER, 50000, 4789, .len = 60));
    for (uint16_t port = 50001; port < 50020; port++) {
        assert_int_equal(rig_shard_of(TDM_OUTSIDE, UDP(SERVER, CLIENT, port, 4789)), shard);
        assert_int_equal(rig_shard_of(TDM_OUTSIDE, frame_of_type(0x8809, 60u + port % 9)), 0);
    }
}

static unsigned heard[SHARDS];

static void hear(struct tdm_chain *chain, const void *data)
{
    assert_int_equal(*(const unsigned *)data, heard[chain->shard_index]++);
}

TEST(messages_keep_their_order_and_are_not_lost_when_a_ring_is_full)
{
    enum { MESSAGES = 1500 };
    start_sharded(only_outbound());
    for (unsigned i = 0; i < MESSAGES; i++) {
        for (unsigned shard = 0; shard < SHARDS; shard++)
            assert_true(shard == 1 || tdm_shard_post(rig_shard(1), shard, hear, &i, sizeof i));
    }
    assert_true(tdm_shard_is_held_up(rig_shard(1)));
    rig_settle();
    assert_false(tdm_shard_is_held_up(rig_shard(1)));
    for (unsigned shard = 0; shard < SHARDS; shard++)
        assert_int_equal(heard[shard], shard == 1 ? 0 : MESSAGES);
}

static void leave_step(struct tdm_step *twin, struct tdm_buffer *buffer,
                       __rte_unused uintptr_t argument)
{
    tdm_chain_retrack(twin->chain, buffer);
    tdm_chain_resume(twin->chain, buffer);
}

/* Counts packets for the whole chain, and sends each on from the last shard. */
static unsigned gather_packets(struct tdm_step *step, struct tdm_buffer **buffers, unsigned count)
{
    *(atomic_uint *)step->shared += count;
    for (unsigned i = 0; i < count; i++)
        tdm_shard_hand_over(step, buffers[i], SHARDS - 1, leave_step, 0);
    return 0;
}

static bool fail_in_one(struct tdm_step *step, const json_t *config, struct tdm_error *error)
{
    const json_t *shard = json_object_get(config, "fails_in");
    return !shard || json_integer_value(shard) != step->chain->shard_index ||
           tdm_fail(error, "it fails");
}

static void report_seen(const struct tdm_step *step, json_t *out)
{
    json_object_set_new(out, "seen", json_integer(*(atomic_uint *)step->shared));
}

static const struct tdm_step_kind gathering = {.name = "gathering",
                                               .size = sizeof(struct tdm_step),
                                               .shared_size = sizeof(atomic_uint),
                                               .init = fail_in_one,
                                               .process = gather_packets,
                                               .report = report_seen};
TDM_REGISTER_STEP(gathering)

static void send_flows(uint16_t first_port, unsigned count)
{
    for (unsigned i = 0; i < count; i++)
        rig_input(TDM_INSIDE, TCP(CLIENT, SERVER, (uint16_t)(first_port + i), 80, .flags = SYN));
    rig_settle();
}

TEST(a_step_hands_packets_over_and_its_twins_share_state_through_edits)
{
    start_sharded(rig_step("{'kind': 'gathering'}"));
    send_flows(2000, 40);
    assert_null(rig_edit(rig_step("{'kind': 'gathering', 'version': 2}")));
    send_flows(2040, 40);
    assert_int_equal(rig_shard_count(SHARDS - 1, "packets_out"), 80);
    assert_int_equal(rig_shard_count(SHARDS - 1, "flows.active"), 80);
    for (unsigned shard = 0; shard < SHARDS; shard++)
        assert_int_equal(rig_shard_count(shard, "steps.0.seen"), 80);
}

TEST(an_edit_that_fails_in_one_shard_changes_none)
{
    start_sharded(only_outbound());
    assert_string_equal(rig_edit(rig_step("{'kind': 'gathering', 'fails_in': 2}")), "it fails");
    for (uint16_t port = 2000; port < 2020; port++)
        expect_fate(TDM_OUTSIDE, UDP(SERVER, CLIENT, 53, port), "firewall");
}

TEST(flow_ids_differ_between_shards)
{
    start_sharded(only_outbound());
    send_flows(2000, 100);
    for (unsigned shard = 0; shard < SHARDS; shard++) {
        struct tdm_flow_table *table = rig_shard(shard)->tracker.flows;
        assert_true(tdm_flow_table_stats(table)->reach > 1);
        for (uint32_t at = 0; at < tdm_flow_table_stats(table)->reach; at++)
            assert_int_equal(tdm_flow_table_at(table, at)->id % SHARDS, shard);
    }
}

TEST(max_flows_is_for_the_chain_and_one_shard_may_have_more_than_its_share)
{
    rig.max_flows = 256;
    start_sharded(only_outbound());
    for (uint16_t port = 2000; rig.input_count < 200; port++) {
        struct frame opener = TCP(CLIENT, SERVER, port, 80, .flags = SYN);
        if (rig_shard_of(TDM_INSIDE, opener) == 2)
            rig_input(TDM_INSIDE, opener);
    }
    assert_int_equal(rig_shard_count(2, "flows.active"), 200);
    send_flows(10000, 400);
    expect_count("flows.active", 256);
    expect_count("flows.refused", 0);

    rig_age(61);
    expect_count("flows.active", 0);
    uint64_t evicted = rig_count("flows.evicted");
    send_flows(20000, 240);
    expect_count("flows.evicted", evicted);
}

TEST(a_pool_takes_no_more_memory_than_the_plan_allows_for_it)
{
    enum { MBUFS = 4096, PLANNED_BYTES = 10 << 10, CACHES_BYTES = 2 << 20 };
    struct rte_malloc_socket_stats before, after;
    struct tdm_error error;
    rte_malloc_get_socket_stats(0, &before);
    struct rte_mempool *pool = tdm_pool_create(MBUFS, sizeof(struct tdm_buffer), &error);
    rte_malloc_get_socket_stats(0, &after);
    assert_int_equal(rte_mempool_avail_count(pool), MBUFS);
    assert_in_range(after.heap_allocsz_bytes - before.heap_allocsz_bytes, MBUFS * TDM_FRAME_MAX,
                    MBUFS * PLANNED_BYTES + CACHES_BYTES);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(answers_and_errors_find_their_flow_whichever_shard_receives_them),
        RIG_TEST(fragments_reach_their_flow_in_any_order),
        RIG_TEST(a_fragment_without_a_head_waits_as_long_as_with_one_shard),
        RIG_TEST(a_flow_keeps_its_order_with_fragments_among_its_whole_packets),
        RIG_TEST(a_tunnel_stays_in_one_shard_and_frames_that_are_not_ip_in_the_first),
        RIG_TEST(messages_keep_their_order_and_are_not_lost_when_a_ring_is_full),
        RIG_TEST(a_step_hands_packets_over_and_its_twins_share_state_through_edits),
        RIG_TEST(an_edit_that_fails_in_one_shard_changes_none),
        RIG_TEST(flow_ids_differ_between_shards),
        RIG_TEST(max_flows_is_for_the_chain_and_one_shard_may_have_more_than_its_share),
        cmocka_unit_test(a_pool_takes_no_more_memory_than_the_plan_allows_for_it),
    };
    return cmocka_run_group_tests(tests, rig_setup, NULL);
}
