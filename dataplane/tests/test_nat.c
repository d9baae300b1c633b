/* The nat step, by the requirements of RFC 4787, 5382 and 5508. */
#include "support/hosts.h"

#define PUBLIC "203.0.113.9"
#define GATEWAY "10.0.0.254"
#define OTHER "10.0.0.2"
#define STRANGER "198.51.100.8"
#define ROUTER "192.0.2.1"

#define FORWARD "'forwards': [{'proto': 6, 'port': 8080, 'address': '" OTHER "', 'to_port': 80}]"

static json_t *nat(const char *more)
{
    return rig_with(rig_step("{'kind': 'nat', 'to': '" PUBLIC "', 'ports': [1, 65535], "
                             "'sources': ['0.0.0.0/0']}"),
                    more);
}

static uint16_t port_for(const char *host, uint16_t port, const char *peer)
{
    return frame_parse(rig_pass(TDM_INSIDE, UDP(host, peer, port, 53))).sport;
}

TEST(a_connection_is_one_flow_and_the_engine_sees_inside_addresses)
{
    rig_start(INSPECT(), nat(""));
    struct frame syn = TCP(CLIENT, SERVER, 40000, 80, .flags = SYN);
    struct frame out = rig_pass(TDM_INSIDE, syn);
    expect_packet(out, TCP(PUBLIC, SERVER, 40000, 80, .flags = SYN));
    assert_true(frame_has_mac(out, 6, STEP_MAC, PUBLIC));
    struct frame in = rig_pass(TDM_OUTSIDE, TCP(SERVER, PUBLIC, 80, 40000, .flags = SYN | ACK));
    expect_packet(in, TCP(SERVER, CLIENT, 80, 40000, .flags = SYN | ACK));
    assert_memory_equal(in.data, syn.data + 6, 6);
    assert_frame_equal(rig.requests[0].frame, syn);
    assert_frame_equal(rig.requests[1].frame, in);
    assert_int_equal(rig.requests[0].header.flow_id, rig.requests[1].header.flow_id);
    expect_count("flows.created", 1);

    rig_send(TDM_OUTSIDE, TCP(SERVER, PUBLIC, 80, 40000, .flags = ACK, .text = "reset"));
    for (unsigned i = 2; i < 4; i++) {
        struct tdm_packet reset = frame_parse(rig.outputs[i].frame);
        assert_int_equal(tdm_get32(tdm_packet_src(&reset)),
                         rig.outputs[i].from == TDM_INSIDE ? 0xcb007109 : 0xc6336407);
        assert_true(reset.flags & TDM_P_L4_SUM_OK);
    }
}

TEST(what_is_not_ipv4_passes_and_what_cannot_be_translated_does_not)
{
    rig_start(nat("'sources': ['10.0.0.0/8']"));
    expect_fate(TDM_INSIDE, UDP(CLIENT6, SERVER6, 1, 2), "out");
    expect_fate(TDM_OUTSIDE, UDP(SERVER6, CLIENT6, 2, 1), "out");
    expect_fate(TDM_INSIDE, frame_arp(ARP_REQUEST, CLIENT, SERVER), "out");
    expect_fate(TDM_INSIDE, UDP("0.0.0.0", "255.255.255.255", 68, 67), "out");
    expect_fate(TDM_INSIDE, UDP(ROUTER, SERVER, 1, 2), "out");
    expect_fate(TDM_INSIDE, frame_build((struct spec){CLIENT, SERVER, .proto = 47}),
                "nat_untranslatable");
    expect_fate(TDM_INSIDE, frame_resize(UDP(CLIENT, SERVER, 1, 2), 36), "nat_untranslatable");
    expect_fate(TDM_OUTSIDE, UDP(SERVER, CLIENT, 1, 2), "nat_no_binding");
    expect_fate(TDM_OUTSIDE, TCP(SERVER, PUBLIC, 1, 2, .flags = SYN), "nat_no_binding");
    expect_count("flows.active", 3);
}

TEST(an_endpoint_keeps_its_port_and_shares_it_with_nobody)
{
    rig_start(nat(""));
    assert_int_equal(port_for(CLIENT, 5001, SERVER), 5001);
    uint16_t other = port_for(OTHER, 5001, STRANGER);
    assert_true(other != 5001 && other >= 1024 && other % 2 == 1);
    assert_int_equal(port_for(OTHER, 5001, SERVER), other);
    assert_int_equal(port_for(CLIENT, 500, SERVER), 500);
    assert_in_range(port_for(OTHER, 500, SERVER), 1, 1023);
    expect_packet(rig_pass(TDM_OUTSIDE, UDP(SERVER, PUBLIC, 53, other)),
                  UDP(SERVER, OTHER, 53, 5001));
    expect_count("steps.0.bindings", 4);
}

TEST(only_addresses_that_were_sent_to_may_answer_unless_filtering_is_off)
{
    rig_start(nat(""));
    port_for(CLIENT, 5000, SERVER);
    rig_pass(TDM_OUTSIDE, UDP(SERVER, PUBLIC, 99, 5000));
    expect_fate(TDM_OUTSIDE, UDP(STRANGER, PUBLIC, 53, 5000), "nat_no_binding");
    expect_fate(TDM_OUTSIDE, UDP(SERVER, PUBLIC, 53, 5000, .vlan = {7}), "nat_no_binding");
    assert_null(rig_edit(nat("'open': true")));
    expect_packet(rig_pass(TDM_OUTSIDE, UDP(STRANGER, PUBLIC, 53, 5000)),
                  UDP(STRANGER, CLIENT, 53, 5000));
}

TEST(bindings_last_as_long_as_the_rfcs_ask)
{
    rig_start(nat(""));
    port_for(CLIENT, 5000, SERVER);
    port_for(CLIENT, 5002, SERVER);
    rig_pass(TDM_INSIDE, ICMP(CLIENT, SERVER, 0, 8, .seq = 7 << 16));
    rig_pass(TDM_INSIDE, TCP(CLIENT, SERVER, 1, 80, .flags = SYN));
    rig_pass(TDM_INSIDE, TCP(CLIENT, SERVER, 2, 80, .flags = SYN));
    rig_age(60);
    rig_pass(TDM_OUTSIDE, ICMP(SERVER, PUBLIC, 0, 0, .seq = 7 << 16));
    rig_age(180);
    rig_pass(TDM_OUTSIDE, TCP(SERVER, PUBLIC, 80, 1, .flags = SYN | ACK, .ack = 1));
    rig_pass(TDM_INSIDE, TCP(CLIENT, SERVER, 1, 80, .flags = ACK, .seq = 1, .ack = 1));
    rig_age(60);
    rig_pass(TDM_OUTSIDE, UDP(SERVER, PUBLIC, 53, 5000));
    expect_fate(TDM_OUTSIDE, TCP(SERVER, PUBLIC, 80, 2, .flags = SYN | ACK), "nat_no_binding");
    rig_age(1);
    expect_fate(TDM_OUTSIDE, UDP(SERVER, PUBLIC, 53, 5002), "nat_no_binding");
    rig_age(7440 - 61);
    rig_pass(TDM_OUTSIDE, TCP(SERVER, PUBLIC, 80, 1, .flags = ACK, .seq = 1, .ack = 1));
    rig_age(7441);
    rig_wait_ms(4000);
    rig_age(5);
    rig_wait_ms(4000);
    expect_count("steps.0.bindings", 0);
    expect_count("flows.translated", 0);
}

TEST(a_simultaneous_open_works)
{
    rig_start(nat(""));
    rig_pass(TDM_INSIDE, TCP(CLIENT, SERVER, 5000, 6000, .flags = SYN));
    expect_packet(rig_pass(TDM_OUTSIDE, TCP(SERVER, PUBLIC, 6000, 5000, .flags = SYN)),
                  TCP(SERVER, CLIENT, 6000, 5000, .flags = SYN));
}

TEST(running_out_of_ports_is_counted_and_ends)
{
    rig_start(nat("'ports': [2000, 2002]"));
    unsigned seen = 0;
    for (uint16_t port = 1; port <= 3; port++)
        seen |= 1u << (port_for(CLIENT, (uint16_t)(2 * port), SERVER) - 2000);
    assert_int_equal(seen, 7);
    expect_fate(TDM_INSIDE, UDP(CLIENT, SERVER, 9, 53), "nat_ports_exhausted");
    expect_count("steps.0.ports_exhausted", 1);
    rig_pass(TDM_INSIDE, TCP(CLIENT, SERVER, 9, 80, .flags = SYN));
    rig_age(301);
    assert_in_range(port_for(CLIENT, 9, SERVER), 2000, 2002);
}

TEST(ping_and_errors_are_translated_both_ways)
{
    rig_start(nat("'ports': [2000, 2000]"));
    struct frame ping = ICMP(CLIENT, SERVER, 0, 8, .seq = 7 << 16 | 1, .len = 9);
    struct frame sent = ICMP(PUBLIC, SERVER, 0, 8, .seq = 2000 << 16 | 1, .len = 9);
    expect_packet(rig_pass(TDM_INSIDE, ping), sent);
    expect_packet(rig_pass(TDM_OUTSIDE, ICMP(SERVER, PUBLIC, 0, 0, .seq = 2000 << 16)),
                  ICMP(SERVER, CLIENT, 0, 0, .seq = 7 << 16));
    expect_fate(TDM_OUTSIDE, ICMP(SERVER, PUBLIC, 0, 8, .seq = 2000 << 16), "nat_no_binding");
    expect_packet(rig_pass(TDM_OUTSIDE, frame_error(ROUTER, PUBLIC, sent)),
                  frame_error(ROUTER, CLIENT, ping));

    struct frame query = UDP(CLIENT, SERVER, 5, 53, .len = 30);
    rig_pass(TDM_INSIDE, query);
    struct frame error = frame_error(ROUTER, PUBLIC, UDP(PUBLIC, SERVER, 2000, 53, .len = 30));
    expect_packet(rig_pass(TDM_OUTSIDE, error), frame_error(ROUTER, CLIENT, query));
    expect_packet(rig_pass(TDM_INSIDE, frame_error(GATEWAY, SERVER, UDP(SERVER, CLIENT, 53, 5))),
                  frame_error(PUBLIC, SERVER, UDP(SERVER, PUBLIC, 53, 2000)));
    expect_fate(TDM_OUTSIDE, frame_damage(error), "nat_untranslatable");
    struct frame bad_quote = UDP(PUBLIC, SERVER, 2000, 53);
    bad_quote.data[bad_quote.l3 + 10] ^= 1;
    expect_fate(TDM_OUTSIDE, frame_error(ROUTER, PUBLIC, bad_quote), "nat_untranslatable");
    expect_fate(TDM_OUTSIDE, frame_error(ROUTER, PUBLIC, UDP(PUBLIC, SERVER, 2001, 53)),
                "nat_no_binding");
    rig_pass(TDM_OUTSIDE, UDP(SERVER, PUBLIC, 53, 2000));
}

TEST(checksums_equal_those_of_a_packet_that_was_built_so)
{
    rig_start(nat("'ports': [2000, 2000]"));
    rig_pass(TDM_INSIDE, TCP(CLIENT, SERVER, 77, 53, .flags = SYN));
    uint64_t seed = 1;
    for (unsigned i = 0; i < 3000; i++) {
        uint8_t bytes[40];
        random_fill(&seed, bytes, sizeof bytes);
        struct spec spec = {CLIENT,
                            SERVER,
                            77,
                            53,
                            i % 2 ? IPPROTO_UDP : IPPROTO_TCP,
                            ACK,
                            .bytes = bytes,
                            .len = random_below(&seed, sizeof bytes)};
        struct frame out = rig_pass(TDM_INSIDE, frame_build(spec));
        spec.src = PUBLIC;
        spec.sport = 2000;
        expect_packet(out, frame_build(spec));
    }
    struct frame bare = UDP(CLIENT, SERVER, 77, 53);
    tdm_put16(bare.data + bare.l4 + 6, 0);
    assert_int_equal(tdm_get16(rig_pass(TDM_INSIDE, bare).data + bare.l4 + 6), 0);
    struct frame damaged = frame_damage(UDP(CLIENT, SERVER, 77, 53, .len = 5));
    assert_true(frame_parse(rig_pass(TDM_INSIDE, damaged)).flags & TDM_P_BAD_SUM);
}

TEST(fragments_are_translated_in_any_order_and_never_mixed)
{
    rig_start(nat("'ports': [2000, 2001]"));
    struct frame whole = UDP(CLIENT, SERVER, 6, 53, .len = 40);
    struct frame sent = UDP(PUBLIC, SERVER, 2000, 53, .len = 40);
    expect_fate(TDM_INSIDE, frame_fragment(whole, 9, 24, 99), "kept");
    rig_send(TDM_INSIDE, frame_fragment(whole, 9, 0, 24));
    expect_packet(rig.outputs[0].frame, frame_fragment(sent, 9, 0, 24));
    expect_packet(rig.outputs[1].frame, frame_fragment(sent, 9, 24, 99));
    uint32_t id = frame_parse(rig.outputs[0].frame).fragment_id;
    assert_int_equal(frame_parse(rig.outputs[1].frame).fragment_id, id);
    struct frame rival = frame_fragment(UDP(OTHER, SERVER, 6, 53, .len = 40), 9, 0, 24);
    assert_int_not_equal(frame_parse(rig_pass(TDM_INSIDE, rival)).fragment_id, id);

    struct frame answer = UDP(SERVER, PUBLIC, 53, 2000, .len = 40);
    struct frame delivered = UDP(SERVER, CLIENT, 53, 6, .len = 40);
    expect_fate(TDM_OUTSIDE, frame_fragment(answer, 4, 24, 99), "kept");
    rig_send(TDM_OUTSIDE, frame_fragment(answer, 4, 0, 24));
    expect_packet(rig.outputs[3].frame, frame_fragment(delivered, 4, 0, 24));
    expect_packet(rig.outputs[4].frame, frame_fragment(delivered, 4, 24, 99));
    expect_fate(TDM_OUTSIDE, frame_fragment(answer, 5, 24, 99), "kept");
    rig_age(3);
    rig_settle();
    expect_count("dropped.fragment_orphan", 1);
}

TEST(a_forward_asks_for_its_server_and_outlasts_edits)
{
    rig_start(nat(FORWARD));
    rig_send(TDM_OUTSIDE, frame_arp(ARP_REQUEST, SERVER, PUBLIC));
    assert_true(frame_is_arp(rig_last().frame, ARP_REPLY, PUBLIC, SERVER));
    assert_true(frame_has_mac(rig_last().frame, 22, STEP_MAC, PUBLIC));
    assert_int_equal(rig_last().from, TDM_INSIDE);

    rig_send(TDM_OUTSIDE, TCP(SERVER, PUBLIC, 5, 8080, .flags = SYN));
    assert_true(frame_is_arp(rig_last().frame, ARP_REQUEST, PUBLIC, OTHER));
    rig_send(TDM_INSIDE, frame_arp(ARP_REPLY, OTHER, PUBLIC));
    expect_packet(rig_last().frame, TCP(SERVER, OTHER, 5, 80, .flags = SYN));
    assert_true(frame_has_mac(rig_last().frame, 0, HOST_MAC, OTHER));
    assert_null(rig_edit(nat(FORWARD ", 'open': true")));
    expect_packet(rig_pass(TDM_INSIDE, TCP(OTHER, SERVER, 80, 5, .flags = SYN | ACK)),
                  TCP(PUBLIC, SERVER, 8080, 5, .flags = SYN | ACK));
    assert_int_not_equal(
        frame_parse(rig_pass(TDM_INSIDE, TCP(CLIENT, SERVER, 8080, 1, .flags = SYN))).sport, 8080);
    assert_null(rig_edit(nat("")));
    expect_fate(TDM_OUTSIDE, TCP(SERVER, PUBLIC, 5, 8080, .flags = ACK), "nat_no_binding");
    expect_count("steps.0.bindings", 1);
}

TEST(a_hairpin_comes_back_from_the_outside_address_through_the_inner_steps)
{
    rig.lossless = true;
    rig_start(INSPECT(), nat(FORWARD));
    expect_packet(rig_pass(TDM_INSIDE, TCP(CLIENT, PUBLIC, 5000, 8080, .flags = SYN)),
                  TCP(PUBLIC, OTHER, 5000, 80, .flags = SYN));
    assert_int_equal(rig_last().from, TDM_OUTSIDE);
    expect_packet(rig_pass(TDM_INSIDE, TCP(OTHER, PUBLIC, 80, 5000, .flags = SYN | ACK)),
                  TCP(PUBLIC, CLIENT, 8080, 5000, .flags = SYN | ACK));
    expect_count("steps.0.inspected", 4);
    expect_count("flows.created", 2);
    struct frame error = frame_error(OTHER, PUBLIC, TCP(PUBLIC, OTHER, 5000, 80, .flags = SYN));
    expect_packet(rig_pass(TDM_INSIDE, error),
                  frame_error(PUBLIC, CLIENT, TCP(CLIENT, PUBLIC, 5000, 8080, .flags = SYN)));
    expect_fate(TDM_INSIDE, TCP(CLIENT, PUBLIC, 5000, 81, .flags = SYN), "nat_no_binding");
}

TEST(with_a_gateway_it_is_a_router)
{
    rig_start(nat("'gateway': '" GATEWAY "', 'via': '" ROUTER "'"));
    rig_send(TDM_INSIDE, frame_arp(ARP_REQUEST, CLIENT, GATEWAY));
    assert_true(frame_is_arp(rig_last().frame, ARP_REPLY, GATEWAY, CLIENT));
    rig_send(TDM_INSIDE, ICMP(CLIENT, GATEWAY, 0, 8, .len = 9));
    assert_int_equal(frame_parse(rig_last().frame).dport, 0);

    struct frame dying = frame_to(UDP(CLIENT, SERVER, 5, 53, .hop_limit = 1), STEP_MAC, PUBLIC);
    rig_send(TDM_INSIDE, dying);
    struct tdm_packet error = frame_parse(rig_last().frame);
    assert_true(error.dport == 11 && (error.flags & TDM_P_L4_SUM_OK));
    assert_memory_equal(error.data + error.payload, dying.data + dying.l3, 28);
    expect_count("dropped.ttl_expired", 1);

    struct frame query = frame_to(UDP(CLIENT, SERVER, 5, 53), STEP_MAC, PUBLIC);
    rig_send(TDM_INSIDE, query);
    assert_true(frame_is_arp(rig_last().frame, ARP_REQUEST, PUBLIC, ROUTER));
    rig_age(3);
    rig_settle();
    expect_count("dropped.no_neighbour", 1);
    rig_send(TDM_OUTSIDE, frame_arp(ARP_REPLY, ROUTER, PUBLIC));
    struct frame out = rig_pass(TDM_INSIDE, query);
    expect_packet(out, UDP(PUBLIC, SERVER, 5, 53, .hop_limit = 63));
    assert_true(frame_has_mac(out, 0, HOST_MAC, ROUTER));
    expect_packet(rig_pass(TDM_OUTSIDE, UDP(SERVER, PUBLIC, 53, 5)),
                  UDP(SERVER, CLIENT, 53, 5, .hop_limit = 63));

    assert_null(
        rig_edit(nat("'gateway': '" GATEWAY "', 'via': '" ROUTER "', 'exempt': ['" CLIENT "']")));
    out = rig_pass(TDM_INSIDE, frame_to(UDP(CLIENT, SERVER, 6, 53), STEP_MAC, PUBLIC));
    expect_packet(out, UDP(CLIENT, SERVER, 6, 53, .hop_limit = 63));
    assert_true(frame_has_mac(out, 0, HOST_MAC, ROUTER));
}

TEST(a_full_table_leaves_no_alias_behind)
{
    rig_start(nat(""));
    for (uint16_t port = 2000; port < (uint16_t)(2000 + 3 * RIG_FLOWS); port++) {
        assert_int_equal(port_for(CLIENT, port, SERVER), port);
        assert_int_equal(rig_count("flows.active"), rig_count("flows.translated"));
    }
    expect_count("flows.active", RIG_FLOWS / 2);
    rig_pass(TDM_OUTSIDE, UDP(SERVER, PUBLIC, 53, 2000));
}

TEST(damaged_frames_are_all_accounted_for)
{
    rig.lossless = true;
    rig_start(INSPECT(), nat(FORWARD ", 'gateway': '" GATEWAY "'"));
    struct frame whole = UDP(CLIENT, PUBLIC, 5, 5, .len = 40);
    struct frame models[] = {UDP(CLIENT, SERVER, 5, 53),
                             TCP(SERVER, PUBLIC, 5, 8080, .flags = SYN),
                             frame_error(ROUTER, PUBLIC, UDP(PUBLIC, SERVER, 5, 53)),
                             frame_fragment(whole, 1, 0, 24),
                             frame_fragment(whole, 1, 24, 99),
                             ICMP(CLIENT, GATEWAY, 0, 8),
                             frame_arp(ARP_REQUEST, CLIENT, PUBLIC)};
    uint64_t seed = 2;
    for (unsigned i = 0; i < 10000; i++) {
        struct frame model = models[random_below(&seed, COUNT(models))];
        struct frame frame = frame_resize(model, model.len - (i % 3 ? 0 : random_below(&seed, 20)));
        frame.data[random_below(&seed, frame.len)] ^= (uint8_t)(1u << random_below(&seed, 9));
        rig_input(random_below(&seed, 2), frame);
        rig_age(i % 100 == 0);
        rig_turn();
    }
    rig_settle();
    assert_true(rig_count("steps.1.hairpinned") > 100 && rig_count("steps.1.inbound") > 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_connection_is_one_flow_and_the_engine_sees_inside_addresses),
        RIG_TEST(what_is_not_ipv4_passes_and_what_cannot_be_translated_does_not),
        RIG_TEST(an_endpoint_keeps_its_port_and_shares_it_with_nobody),
        RIG_TEST(only_addresses_that_were_sent_to_may_answer_unless_filtering_is_off),
        RIG_TEST(bindings_last_as_long_as_the_rfcs_ask),
        RIG_TEST(a_simultaneous_open_works),
        RIG_TEST(running_out_of_ports_is_counted_and_ends),
        RIG_TEST(ping_and_errors_are_translated_both_ways),
        RIG_TEST(checksums_equal_those_of_a_packet_that_was_built_so),
        RIG_TEST(fragments_are_translated_in_any_order_and_never_mixed),
        RIG_TEST(a_forward_asks_for_its_server_and_outlasts_edits),
        RIG_TEST(a_hairpin_comes_back_from_the_outside_address_through_the_inner_steps),
        RIG_TEST(with_a_gateway_it_is_a_router),
        RIG_TEST(a_full_table_leaves_no_alias_behind),
        RIG_TEST(damaged_frames_are_all_accounted_for),
    };
    return cmocka_run_group_tests(tests, rig_setup, NULL);
}
