/* What the members of a cluster copy to each other, and how long a copy lasts. */
#include <sys/mman.h>
#include <unistd.h>

#include "chain/copy_batch.h"
#include "chain/copying.h"
#include "chain/shard.h"
#include "support/gateway.h"
#include "support/members.h"

/* Of the first flow that the member lists, as JSON. */
static char *listed(unsigned member, const char *key)
{
    rig_use(member);
    static char texts[3][128];
    memset(texts[member], 0, sizeof texts[member]);
    for (unsigned i = 0; i < rig.shards && !*texts[member]; i++) {
        json_t *page = tdm_chain_report_flows(rig_shard(i), NULL);
        json_dumpb(json_object_get(json_array_get(json_object_get(page, "flows"), 0), key),
                   texts[member], sizeof texts[member] - 1, JSON_ENCODE_ANY | JSON_COMPACT);
        json_decref(page);
    }
    return texts[member];
}

static void age_both(uint32_t seconds)
{
    for (unsigned member = A; member <= B; member++) {
        rig_use(member);
        rig_age(seconds);
        rig_wait_ms(20);
    }
}

static struct connection open_and_block(unsigned member, uint16_t port)
{
    struct connection ends = open_by(member, port);
    expect_request(member, &ends, "block", "ids_rule");
    return ends;
}

TEST(a_copy_is_no_traffic_and_no_news_and_keeps_its_id)
{
    join_two();
    struct connection ends = open_by(A, 40000);
    copy(A, B);
    expect_count("copies.held", 1);
    expect_count("flows.active", 0);
    expect_count("flows.created", 0);
    expect_count("packets_in", 0);
    assert_int_equal(rig.request_count, 0);
    assert_string_equal(listed(B, "id"), "");
    expect_no_news(B);
    expect_request(A, &ends, "hello", "out");
    expect_answer(A, &ends, "hello", "out");
    expect_no_news(A);

    expect_request(B, &ends, "hello", "out");
    assert_string_equal(listed(B, "id"), listed(A, "id"));
}

TEST(what_no_step_lets_through_is_not_copied)
{
    join_two();
    struct connection ends = connection_from(40000, 1);
    assert_string_equal(send_by(A, &ends, TDM_OUTSIDE, SYN, NULL), "firewall");
    assert_string_equal(send_by(A, &ends, TDM_INSIDE, SYN, "drop"), "ids_rule");
    expect_no_news(A);
    give(B, take_all(A));
    expect_count("copies.held", 0);
}

TEST(a_copy_lives_as_long_as_its_flow_and_ends_with_it)
{
    join_two();
    struct connection busy = open_by(A, 40001), closing = open_by(A, 40002);
    open_by(A, 40003);
    send_by(A, &closing, TDM_INSIDE, ACK | FIN, NULL);
    send_by(A, &closing, TDM_OUTSIDE, ACK | FIN, NULL);
    copy(A, B);
    expect_count("copies.held", 3);
    for (unsigned passed = 1000; passed < 30000; passed += 1000) {
        age_both(1000);
        expect_request(A, &busy, "hello", "out");
        copy(A, B);
        expect_count("copies.held", passed < 7440 ? 2 : 1);
    }
    expect_no_news(B);
    rig_age(7441); /* its carrier has died */
    expect_count("copies.held", 0);
    expect_count("flows.expired", 0);
}

TEST(a_flow_that_two_members_share_still_times_out)
{
    join_two();
    struct connection ends = open_by(A, 40000);
    copy(A, B);
    expect_request(B, &ends, NULL, "out");
    for (unsigned i = 0; i < 20; i++) {
        copy_both_ways();
        age_both(1000);
    }
    for (unsigned member = A; member <= B; member++) {
        rig_use(member);
        assert_int_equal(rig_count("flows.active") + rig_count("copies.held"), 0);
    }
}

TEST(the_end_of_a_former_carriers_flow_ends_no_copy)
{
    join_two();
    join(C, INSPECT(0));
    struct connection ends = open_by(A, 40000);
    json_t *opened = take(A);
    give(B, json_incref(opened));
    give(C, opened);
    expect_request(B, &ends, "hello", "out");
    copy(B, C);
    rig_use(A);
    rig_age(7441);
    copy(A, C);
    expect_count("copies.held", 1);
}

TEST(a_full_copy_has_the_flows_of_a_member_that_has_died)
{
    join_two();
    struct connection ends = open_by(A, 40000), blocked = open_and_block(A, 40001);
    copy(A, B);
    join(C, stateful_firewall(), INSPECT(0));
    give(C, take_all(B));
    expect_answer(C, &ends, "unknown", "out");
    expect_request(C, &blocked, "hello", "flow_blocked");
}

TEST(a_blocked_flow_stays_blocked_whatever_comes_late)
{
    join_two();
    struct connection ends = open_by(A, 40000);
    expect_fate(TDM_INSIDE, UDP(CLIENT, SERVER, 5000, 53, .text = "hello"), "out");
    json_t *opened = take(A), *all = take_all(A);
    give(B, json_incref(opened));
    expect_request(B, &ends, "block", "ids_rule");
    expect_fate(TDM_INSIDE, UDP(CLIENT, SERVER, 5000, 53, .text = "block"), "ids_rule");
    join(C, stateful_firewall(), INSPECT(0));
    copy(B, C);

    rig_use(A);
    rig_age(7441);
    json_t *ended = take(A);
    for (unsigned member = B; member <= C; member++) {
        give(member, json_incref(opened));
        give(member, json_incref(all));
        give(member, json_incref(ended));
        expect_request(member, &ends, "hello", "flow_blocked");
        expect_answer(member, &ends, "hello", "flow_blocked");
        expect_fate(TDM_INSIDE, UDP(CLIENT, SERVER, 5000, 53, .text = "hello"), "flow_blocked");
    }
    json_decref(opened);
    json_decref(all);
    json_decref(ended);
}

TEST(only_an_answered_syn_frees_the_ports_of_a_blocked_connection)
{
    join_two();
    struct connection old = open_and_block(A, 40000), new = connection_from(40000, 900000);
    json_t *blocked = take(A);
    give(B, json_incref(blocked));
    assert_string_equal(send_by(B, &new, TDM_INSIDE, SYN, NULL), "out");
    copy(B, A);
    expect_request(A, &old, "hello", "flow_blocked");
    copy(A, B);

    assert_string_equal(send_by(B, &new, TDM_OUTSIDE, SYN | ACK, NULL), "out");
    expect_request(B, &new, "hello", "out");
    copy(B, A);
    give(B, blocked); /* late, and about the old one */
    expect_answer(B, &new, "hello", "out");
    expect_request(A, &new, "unknown", "out");
}

TEST(late_news_of_an_earlier_connection_lifts_no_block)
{
    join_two();
    struct connection old = open_by(A, 40000), new = connection_from(40000, 900000);
    json_t *opened = take(A);
    give(B, json_incref(opened));
    shake_hands(B, &new);
    expect_request(B, &new, "block", "ids_rule");
    give(B, opened);
    expect_request(B, &new, "hello", "flow_blocked");
    expect_request(B, &old, "hello", "flow_blocked");
}

TEST(a_restarted_member_learns_what_has_happened_to_its_saved_flows)
{
    join_two();
    struct connection going_on = open_by(A, 40001), blocked_later = open_by(A, 40002);
    struct connection blocked_unheard = open_by(A, 40003), reused = open_and_block(A, 40004);
    copy(A, B);
    expect_request(A, &blocked_unheard, "block", "ids_rule");
    int file = memfd_create("flows", 0);
    assert_true(tdm_flows_save(rig.chain, file));
    rig_stop(NULL);

    rig_use(B);
    rig_age(10);
    going_on.next[TDM_INSIDE] += 1u << 30;
    expect_request(B, &going_on, "hello", "out");
    expect_request(B, &blocked_later, "block", "ids_rule");
    reused = connection_from(40004, 900000);
    shake_hands(B, &reused);

    rig_use(A);
    rig_start(stateful_firewall(), INSPECT(0));
    rig_age(10);
    assert_true(tdm_flows_restore(rig.chain, file));
    close(file);
    json_t *saved = take_all(A);
    give(A, take_all(B));
    give(B, saved);
    for (unsigned member = B, both = 0; both < 2; both++, member = A) {
        expect_request(member, &going_on, "unknown", "out");
        expect_request(member, &reused, "unknown", "out");
        expect_request(member, &blocked_later, "hello", "flow_blocked");
        expect_request(member, &blocked_unheard, "hello", "flow_blocked");
    }
}

static json_t *mark(const char *name, const char *more)
{
    return rig_with(rig_step("{'kind': 'mark', 'name': '%s'}", name), more);
}

TEST(a_peer_may_have_other_marks_and_other_slots)
{
    join(A, mark("one", ""), mark("two", ""), INSPECT(0));
    join(B, INSPECT(0), mark("three", "'marks': ['four']"), mark("two", "'marks': ['four']"));
    struct connection ends = open_and_block(A, 40000);
    copy(A, B);
    expect_request(B, &ends, "hello", "flow_blocked");
    assert_string_equal(listed(B, "marks"), "[\"two\"]");
}

TEST(an_edit_reaches_copies_whatever_their_ids)
{
    join(B, stateful_firewall());
    join(A, stateful_firewall()); /* so that its IDs are higher */
    struct connection ends = open_by(A, 40000);
    copy(A, B);
    expect_answer(B, &ends, "hello", "out");
    assert_null(rig_edit(stateful_firewall(), INSPECT(0)));
    expect_answer(B, &ends, "unknown", "out");
    assert_null(rig_edit(rig_step("{'kind': 'firewall', 'allow': [false], 'entries': []}")));
    expect_answer(B, &ends, "hello", "firewall");
}

TEST(peers_may_have_any_number_of_shards)
{
    for (unsigned member = A; member <= C; member++) {
        rig_use(member);
        rig.shards = (unsigned[]){4, 3, 1}[member];
        join(member, stateful_firewall(), INSPECT(0));
    }
    struct connection each[32];
    for (uint16_t i = 0; i < (uint16_t)COUNT(each); i++)
        each[i] = i % 2 ? open_by(A, 40000 + i) : open_and_block(A, 40000 + i);
    rig_block("192.0.2.1", 100);
    copy(A, B);
    give(C, take_all(B));
    for (unsigned member = B; member <= C; member++) {
        for (unsigned i = 0; i < COUNT(each); i++)
            expect_answer(member, &each[i], "unknown", i % 2 ? "out" : "flow_blocked");
        expect_fate(TDM_INSIDE, UDP(CLIENT, "192.0.2.1", 5000, 53), "address_blocked");
    }
}

TEST(copies_give_way_to_this_members_own_flows_and_never_the_other_way)
{
    join(A, stateful_firewall());
    rig_use(B);
    rig.max_flows = 16;
    rig.shards = 1; /* a flow makes room only in its own shard */
    join(B, stateful_firewall());
    struct connection own[16];
    for (uint16_t i = 0; i < 8; i++)
        own[i] = open_by(B, 30000 + i);
    for (uint16_t i = 0; i < 20; i++)
        open_by(A, 40000 + i);
    copy(A, B);
    expect_count("copies.held", 8);
    expect_count("copies.no_room", 12);
    for (uint16_t i = 8; i < 16; i++)
        own[i] = open_by(B, 30000 + i);
    for (unsigned i = 0; i < 16; i++)
        expect_answer(B, &own[i], "hello", "out");
    expect_count("copies.no_room", 20);
    expect_count("flows.evicted", 0);
}

static bool is_blocked(unsigned member, const char *address)
{
    rig_use(member);
    return strcmp(rig_send(TDM_INSIDE, UDP(CLIENT, address, 5000, 53)), "address_blocked") == 0;
}

TEST(the_latest_order_about_an_address_holds)
{
    join_two();
    rig_use(A);
    rig_block("192.0.2.1", 100);
    rig_block("192.0.2.2", 100);
    json_t *blocks = take(A);
    give(B, json_incref(blocks));
    expect_no_news(B);
    rig_block("192.0.2.1", 0);
    json_t *lifted = take(B);
    give(B, blocks);
    give(B, take_all(A));
    assert_false(is_blocked(B, "192.0.2.1"));
    give(A, take_all(B));
    assert_false(is_blocked(A, "192.0.2.1"));

    rig_block("192.0.2.1", 200);
    give(A, json_incref(lifted));
    copy(A, B);
    give(B, lifted);
    age_both(99);
    assert_true(is_blocked(B, "192.0.2.2"));
    age_both(2);
    assert_false(is_blocked(B, "192.0.2.2"));
    assert_true(is_blocked(A, "192.0.2.1") && is_blocked(B, "192.0.2.1"));
}

TEST(an_overflow_is_counted_and_a_full_copy_cures_it)
{
    enum { BLOCKS = 40000 };
    join_two();
    rig_use(A);
    for (uint32_t i = 0; i < BLOCKS; i++) {
        struct tdm_prefix address = {.family = 4};
        tdm_put32(address.address, 0xc6120000 + i);
        assert_true(tdm_chain_block(rig.chain, &address, 100, false));
    }
    uint64_t overflows = rig_count("copies.overflows");
    assert_true(overflows > 0);
    copy(A, B);
    assert_int_equal(rig_shard_count(0, "addresses_blocked"), BLOCKS - overflows);
    give(B, take_all(A));
    assert_int_equal(rig_shard_count(0, "addresses_blocked"), BLOCKS);
}

static json_t *plain_nat(void)
{
    json_t *step = nat("");
    json_object_del(step, "via");
    return step;
}

static struct frame to_gateway(struct frame frame)
{
    return frame_to(frame, STEP_MAC, PUBLIC);
}

static void join_gateway(unsigned member, unsigned shards)
{
    rig_use(member);
    rig.shards = shards;
    join(member, balance("none", 0), nat("'ports': [5000, 5003], 'exempt': ['" VIRTUAL "']"));
}

static uint16_t port_for(struct frame frame)
{
    return frame_parse(rig_pass(TDM_INSIDE, to_gateway(frame))).sport;
}

static void fail_over(unsigned active_shards, unsigned standby_shards, bool by_full_copy)
{
    join_gateway(A, active_shards);
    join_gateway(B, standby_shards);
    rig_use(A);
    rig_send(TDM_INSIDE, to_gateway(UDP(CLIENT, SERVER, 39999, 53)));
    rig_send(TDM_OUTSIDE, frame_arp(ARP_REPLY, ROUTER, PUBLIC));
    uint16_t lasting = frame_parse(rig_last().frame).sport;
    copy(A, B);
    age_both(31); /* the binding outlasts its flow */
    rig_use(A);
    rig_send(TDM_OUTSIDE, frame_arp(ARP_REPLY, ROUTER, PUBLIC));
    uint16_t port = port_for(TCP(CLIENT, SERVER, 40000, 80, .flags = SYN, .seq = 100));
    rig_pass(TDM_OUTSIDE,
             to_gateway(TCP(SERVER, PUBLIC, 80, port, .flags = SYN | ACK, .seq = 500, .ack = 101)));
    struct frame request = TCP(CLIENT, SERVER, 40000, 80, .flags = ACK, .seq = 101, .ack = 501);
    port_for(request);
    struct frame visit = TCP(SERVER, VIRTUAL, 41000, 80, .flags = SYN, .seq = 100);
    rig_send(TDM_OUTSIDE, frame_to(visit, STEP_MAC, VIRTUAL));
    rig_send(TDM_INSIDE, frame_arp(ARP_REPLY, OTHER, VIRTUAL));
    assert_int_equal(frame_parse(rig_last().frame).dport, 81);
    give(B, by_full_copy ? take_all(A) : take(A));
    expect_no_news(B);
    assert_int_equal(rig.output_count, 0);

    struct frame answer = TCP(SERVER, PUBLIC, 80, port, .flags = ACK, .seq = 501, .ack = 101);
    expect_packet(rig_pass(TDM_OUTSIDE, to_gateway(answer)),
                  TCP(SERVER, CLIENT, 80, 40000, .flags = ACK, .seq = 501, .ack = 101));
    struct frame late = rig_pass(TDM_OUTSIDE, to_gateway(UDP(SERVER, PUBLIC, 53, lasting)));
    assert_int_equal(frame_parse(late).dport, 39999);

    /* No ARP is answered here. */
    rig_send(TDM_INSIDE, to_gateway(request));
    struct rig_output *sent = &rig.outputs[2];
    sent += sent->made;
    assert_int_equal(frame_parse(sent->frame).sport, port);
    assert_true(frame_has_mac(sent->frame, 0, HOST_MAC, ROUTER));
    assert_int_not_equal(port_for(TCP(OTHER, SERVER, port, 80, .flags = SYN)), port);
    rig_send(TDM_INSIDE, TCP(OTHER, SERVER, 81, 41000, .flags = SYN | ACK, .seq = 500, .ack = 101));
    assert_int_equal(frame_parse(rig_last().frame).sport, 80);
    expect_count("copies.unusable", 0);
}

TEST(a_standby_takes_over_ports_bindings_back_ends_and_neighbours)
{
    fail_over(1, 1, false);
}

TEST(it_does_so_from_a_full_copy_and_with_other_shards)
{
    fail_over(2, 4, true);
}

TEST(an_answer_that_waits_follows_its_copy_to_another_shard)
{
    enum { FLOWS = 12 };
    join(A, plain_nat());
    rig_use(B);
    rig.shards = 4;
    join(B, plain_nat());
    for (unsigned i = 0; i < FLOWS; i++) {
        rig_use(A);
        struct frame syn = TCP(CLIENT, SERVER, (uint16_t)(40000 + i), 80, .flags = SYN);
        uint16_t port = frame_parse(rig_pass(TDM_INSIDE, syn)).sport;
        rig_use(B);
        rig_input(TDM_OUTSIDE, TCP(SERVER, PUBLIC, 80, port, .flags = SYN | ACK, .ack = 1));
    }
    assert_int_equal(rig.output_count, 0);
    copy(A, B);
    rig_wait_ms(PATIENCE_MS);
    expect_only_passed(FLOWS);
}

TEST(a_translated_flow_is_of_no_use_to_a_chain_without_that_step)
{
    join(A, plain_nat());
    join(B, stateful_firewall());
    rig_use(A);
    rig_pass(TDM_INSIDE, UDP(CLIENT, SERVER, 5000, 53));
    copy(A, B);
    expect_count("copies.unusable", 1);
    expect_count("copies.held", 0);
}

/* For the tests that handle a shard's batches themselves. */
static void use_one_shard(void)
{
    for (unsigned member = A; member <= B; member++) {
        rig_use(member);
        rig.shards = 1;
    }
}

static bool give_bytes(const uint8_t *batch, size_t len)
{
    static uint8_t shards[TDM_COPY_BATCH_MAX];
    tdm_copying_assign(rig.chain, batch, len, shards);
    return tdm_copying_give(rig.chain->copying, batch, len, shards);
}

TEST(a_later_releases_items_are_skipped_and_another_format_is_refused)
{
    use_one_shard();
    join_two();
    open_by(A, 40000);
    uint8_t batch[4 * TDM_COPY_ITEM_MAX];
    size_t len = tdm_copying_take(rig.chain->copying, batch, sizeof batch / 2);
    size_t flow_at = tdm_copy_item_fits(batch, len);
    tdm_put16(batch + flow_at + 1, (uint16_t)(tdm_get16(batch + flow_at + 1) + 2));
    memcpy(batch + len, (uint8_t[]){0xff, 0xff, 200, 0, 1, 0xff}, 6);
    rig_use(B);
    batch[3]++;
    assert_false(give_bytes(batch, len + 6));
    batch[3]--;
    assert_false(give_bytes(batch + flow_at, len + 6 - flow_at));
    assert_false(give_bytes(batch, len));
    expect_count("copies.held", 0);
    assert_true(give_bytes(batch, len + 6));
    expect_count("copies.held", 1);

    json_t *reply = ask(B, "copies_give", json_pack("{ss}", "batch", "not base64!"));
    assert_true(json_is_true(json_object_get(reply, "refused")));
    json_decref(reply);
}

TEST(damaged_batches_harm_nothing)
{
    use_one_shard();
    join(A, mark("one", ""), plain_nat(), INSPECT(0));
    join(B, mark("one", ""), plain_nat(), INSPECT(0));
    rig_use(A);
    rig_block("192.0.2.1", 100);
    rig_pass(TDM_INSIDE, UDP(CLIENT, SERVER, 5000, 53));
    rig_age(31);
    rig_pass(TDM_INSIDE, TCP(CLIENT, SERVER, 5000, 80, .flags = SYN));
    rig_pass(TDM_INSIDE, TCP(CLIENT6, SERVER6, 5000, 80, .flags = SYN));
    uint8_t sound[4 * TDM_COPY_ITEM_MAX];
    uint32_t len = (uint32_t)tdm_copying_take(rig.chain->copying, sound, sizeof sound);
    rig_use(B);
    uint64_t seed = 1;
    for (unsigned round = 0; round < 30000; round++) {
        struct frame batch = frame_resize((struct frame){.data = sound, .len = len},
                                          round % 8 ? len : 1 + random_below(&seed, len));
        for (unsigned i = 0; i <= round % 4; i++)
            batch.data[random_below(&seed, batch.len)] ^= (uint8_t)(1 << random_below(&seed, 8));
        give_bytes(batch.data, batch.len);
        if (round % 100 == 0) {
            rig_age(20);
            json_decref(take_all(B));
        }
    }
    assert_true(rig_count("copies.received") > 30000);
    rig_age(7441);
    expect_count("copies.held", 0);
    expect_count("flows.translated", 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        MEMBERS_TEST(a_copy_is_no_traffic_and_no_news_and_keeps_its_id),
        MEMBERS_TEST(what_no_step_lets_through_is_not_copied),
        MEMBERS_TEST(a_copy_lives_as_long_as_its_flow_and_ends_with_it),
        MEMBERS_TEST(a_flow_that_two_members_share_still_times_out),
        MEMBERS_TEST(the_end_of_a_former_carriers_flow_ends_no_copy),
        MEMBERS_TEST(a_full_copy_has_the_flows_of_a_member_that_has_died),
        MEMBERS_TEST(a_blocked_flow_stays_blocked_whatever_comes_late),
        MEMBERS_TEST(only_an_answered_syn_frees_the_ports_of_a_blocked_connection),
        MEMBERS_TEST(late_news_of_an_earlier_connection_lifts_no_block),
        MEMBERS_TEST(a_restarted_member_learns_what_has_happened_to_its_saved_flows),
        MEMBERS_TEST(a_peer_may_have_other_marks_and_other_slots),
        MEMBERS_TEST(an_edit_reaches_copies_whatever_their_ids),
        MEMBERS_TEST(peers_may_have_any_number_of_shards),
        MEMBERS_TEST(copies_give_way_to_this_members_own_flows_and_never_the_other_way),
        MEMBERS_TEST(the_latest_order_about_an_address_holds),
        MEMBERS_TEST(an_overflow_is_counted_and_a_full_copy_cures_it),
        MEMBERS_TEST(a_standby_takes_over_ports_bindings_back_ends_and_neighbours),
        MEMBERS_TEST(it_does_so_from_a_full_copy_and_with_other_shards),
        MEMBERS_TEST(an_answer_that_waits_follows_its_copy_to_another_shard),
        MEMBERS_TEST(a_translated_flow_is_of_no_use_to_a_chain_without_that_step),
        MEMBERS_TEST(a_later_releases_items_are_skipped_and_another_format_is_refused),
        MEMBERS_TEST(damaged_batches_harm_nothing),
    };
    return cmocka_run_group_tests(tests, rig_setup, NULL);
}
