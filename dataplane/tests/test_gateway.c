/* A nat step as a gateway: what crosses it, and its VLANs. */
#include "support/gateway.h"

#define SECOND "203.0.113.10"
#define GATEWAY "10.0.0.254"
#define FAR_GATEWAY "10.0.30.254"
#define FAR_HOST "10.0.30.3"

#define PLAIN "'gateway': '" GATEWAY "'"
#define SAFE PLAIN ", 'bridge_ipv6': false, 'bridge_others': false"
/* The first two have the same network. */
#define VLANS                                                                                      \
    "'vlans': [{'id': 10, 'gateway': '" GATEWAY "/24'}, {'id': 20, 'gateway': '" GATEWAY "/24'}, " \
    "{'id': 0, 'gateway': '" FAR_GATEWAY "/24'}]"

static struct frame routed(struct frame frame)
{
    return frame_to(frame, STEP_MAC, PUBLIC);
}

/* A copy with these bytes behind its MAC addresses. */
static struct frame behind(struct frame frame, const uint8_t *bytes, uint32_t len)
{
    struct frame longer = frame_resize(frame, frame.len + len);
    memcpy(longer.data + 12, bytes, len);
    memcpy(longer.data + 12 + len, frame.data + 12, frame.len - 12);
    longer.l3 += len;
    return longer;
}

static struct frame on_vlan(uint16_t vlan, struct frame frame)
{
    return vlan ? behind(frame, (uint8_t[]){0x81, 0, (uint8_t)(vlan >> 8), (uint8_t)vlan}, 4)
                : frame;
}

static struct frame in_snap(struct frame frame)
{
    return behind(frame, (uint8_t[]){0, 60, 0xaa, 0xaa, 3, 0, 0, 0}, 8);
}

static struct frame in_mpls(struct frame frame)
{
    struct frame wrapped = behind(frame, (uint8_t[]){0x88, 0x47, 0, 1}, 4);
    tdm_put16(wrapped.data + 16, 0x0140);
    return wrapped;
}

static void expect_on_vlan(struct frame actual, uint16_t vlan, struct frame expected)
{
    struct tdm_packet packet = frame_parse(actual);
    assert_int_equal(packet.vlan[0], vlan);
    assert_int_equal(packet.l3, vlan ? 18 : 14);
    expect_packet(actual, on_vlan(vlan, expected));
}

/* The chain has just asked for this host. Answers, and returns the packet that was waiting. */
static struct frame answer_arp(enum tdm_side side, uint16_t vlan, const char *host,
                               const char *asker)
{
    struct rig_output request = rig_last();
    struct tdm_packet asked = frame_parse(request.frame);
    assert_int_equal(request.from, !side);
    assert_int_equal(asked.ether_type, TDM_ETHER_ARP);
    assert_int_equal(asked.vlan[0], vlan);
    const uint8_t *model = frame_arp(ARP_REQUEST, asker, host).data + 14;
    assert_memory_equal(asked.data + asked.l3 + 14, model + 14, 4);
    assert_memory_equal(asked.data + asked.l3 + 24, model + 24, 4);
    rig_send(side, on_vlan(vlan, frame_arp(ARP_REPLY, host, asker)));
    assert_false(rig_last().made);
    return rig_last().frame;
}

static void find_router(uint16_t inside_vlan, uint16_t outside_vlan)
{
    rig_send(TDM_INSIDE, routed(UDP(CLIENT, SERVER, 999, 53, .vlan = {inside_vlan})));
    answer_arp(TDM_OUTSIDE, outside_vlan, ROUTER, PUBLIC);
}

TEST(arp_and_ipv4_for_others_never_cross)
{
    rig_start(nat(PLAIN ", 'sources': ['10.0.0.0/25']"));
    struct frame poison = frame_arp(ARP_REPLY, GATEWAY, CLIENT);
    for (unsigned side = TDM_INSIDE; side <= TDM_OUTSIDE; side++) {
        expect_fate(side, poison, "gateway_arp");
        expect_fate(side, on_vlan(7, poison), "gateway_arp");
        expect_fate(side, in_snap(poison), "gateway_arp");
        expect_fate(side, on_vlan(1, on_vlan(2, on_vlan(3, on_vlan(4, poison)))),
                    "gateway_other_frame");
        expect_fate(side, UDP("10.0.0.200", "10.0.0.201", 67, 68), "gateway_not_addressed");
        expect_fate(side, in_snap(UDP(SERVER, CLIENT, 1, 2)), "gateway_other_frame");
        expect_fate(side, UDP("0.0.0.0", "255.255.255.255", 68, 67), "nat_untranslatable");
    }
    expect_fate(TDM_OUTSIDE, frame_arp(ARP_REQUEST, ROUTER, GATEWAY), "gateway_arp");
    expect_fate(TDM_INSIDE, UDP(CLIENT, SERVER, 1, 2), "gateway_not_addressed");
    expect_fate(TDM_OUTSIDE, UDP(SERVER, CLIENT, 1, 2), "nat_no_binding");
    expect_fate(TDM_OUTSIDE, routed(ICMP(ROUTER, "10.0.0.200", 1, 5)), "gateway_forged");
    expect_fate(TDM_OUTSIDE, routed(UDP(GATEWAY, "10.0.0.200", 67, 68)), "gateway_forged");
    assert_int_equal(rig.output_count, 0);
}

TEST(what_is_heard_on_one_link_says_nothing_of_the_other)
{
    rig_start(nat(PLAIN FORWARD("")));
    rig_send(TDM_OUTSIDE, routed(TCP(SERVER, PUBLIC, 5, 8080, .flags = SYN)));
    rig_send(TDM_OUTSIDE, frame_arp(ARP_REPLY, OTHER, GATEWAY));
    rig_send(TDM_OUTSIDE, frame_arp(ARP_REPLY, OTHER, PUBLIC));
    assert_true(frame_has_mac(answer_arp(TDM_INSIDE, 0, OTHER, GATEWAY), 0, HOST_MAC, OTHER));
    rig_send(TDM_INSIDE, routed(UDP(CLIENT, SERVER, 5, 53)));
    rig_send(TDM_INSIDE, frame_arp(ARP_REPLY, ROUTER, PUBLIC));
    assert_true(frame_has_mac(answer_arp(TDM_OUTSIDE, 0, ROUTER, PUBLIC), 0, HOST_MAC, ROUTER));
}

TEST(ipv6_and_other_frames_cross_only_if_they_are_bridged)
{
    struct frame advertisement = ICMP6("fe80::1", "ff02::1", 0, 134, .hop_limit = 255);
    struct frame others[] = {frame_of_type(39, 60), frame_of_type(TDM_ETHER_PPPOE_DISCOVERY, 60),
                             routed(in_mpls(UDP(CLIENT, SERVER, 1, 2))),
                             routed(in_mpls(UDP(SERVER, PUBLIC, 2, 1)))};
    assert_true(frame_parse(others[2]).flags & TDM_P_WRAPPED);
    const char *settings[] = {SAFE, PLAIN ", 'bridge_others': false",
                              PLAIN ", 'bridge_ipv6': false", PLAIN};
    rig_start(nat(SAFE));
    for (unsigned bridged = 0; bridged < COUNT(settings); bridged++) {
        assert_null(rig_edit(nat(settings[bridged])));
        for (unsigned side = TDM_INSIDE; side <= TDM_OUTSIDE; side++) {
            expect_fate(side, advertisement, bridged & 1 ? "out" : "gateway_ipv6");
            expect_fate(side, in_snap(advertisement), bridged & 1 ? "out" : "gateway_ipv6");
            for (size_t i = 0; i < COUNT(others); i++)
                expect_fate(side, others[i], bridged & 2 ? "out" : "gateway_other_frame");
        }
    }
    memcpy(advertisement.data + 6, others[2].data, 6);
    expect_fate(TDM_OUTSIDE, advertisement, "gateway_ipv6");
}

TEST(wrapped_ip_is_never_rewritten)
{
    rig.lossless = true;
    rig_start(rig_with(balance("none", 0), "'beside': {'to': '" PUBLIC "'}"),
              nat("'exempt': ['" VIRTUAL "']"));
    rig_pass(TDM_OUTSIDE, TCP(SERVER, VIRTUAL, 5, 80, .flags = SYN));
    rig_pass(TDM_INSIDE, UDP(CLIENT, SERVER, 5, 53));
    expect_fate(TDM_OUTSIDE, in_mpls(TCP(SERVER, VIRTUAL, 5, 80, .flags = SYN)), "out");
    expect_fate(TDM_OUTSIDE, routed(in_mpls(UDP(SERVER, PUBLIC, 53, 5))), "out");
    expect_fate(TDM_INSIDE, routed(in_mpls(UDP(CLIENT, SERVER, 5, 53))), "out");
}

TEST(a_plain_gateway_keeps_tags)
{
    rig_start(nat(PLAIN));
    find_router(7, 7);
    expect_on_vlan(rig_pass(TDM_OUTSIDE, routed(UDP(SERVER, PUBLIC, 53, 999, .vlan = {7}))), 7,
                   UDP(SERVER, CLIENT, 53, 999, .hop_limit = 63));
}

TEST(vlans_share_the_outside_address_even_with_the_same_inside_one)
{
    for (uint16_t uplink = 0; uplink <= 100; uplink += 100) {
        rig_start(INSPECT(), rig_with(nat(VLANS), uplink ? "'outside_vlan': 100" : ""));
        find_router(10, uplink);
        const struct {
            uint16_t vlan;
            const char *host, *gateway;
        } links[] = {{10, CLIENT, GATEWAY}, {20, CLIENT, GATEWAY}, {0, FAR_HOST, FAR_GATEWAY}};
        uint16_t ports[3];
        for (size_t i = 0; i < COUNT(links); i++) {
            uint16_t vlan = links[i].vlan;
            rig_send(TDM_INSIDE,
                     on_vlan(vlan, frame_arp(ARP_REQUEST, links[i].host, links[i].gateway)));
            assert_true(rig_last().made && frame_parse(rig_last().frame).vlan[0] == vlan);
            struct frame out =
                rig_pass(TDM_INSIDE, routed(UDP(links[i].host, SERVER, 5000, 53, .vlan = {vlan})));
            ports[i] = frame_parse(out).sport;
            expect_on_vlan(out, uplink, UDP(PUBLIC, SERVER, ports[i], 53, .hop_limit = 63));
            assert_true(frame_has_mac(out, 0, HOST_MAC, ROUTER));
        }
        for (size_t i = 0; i < COUNT(links); i++) {
            struct frame in =
                rig_pass(TDM_OUTSIDE, routed(UDP(SERVER, PUBLIC, 53, ports[i], .vlan = {uplink})));
            expect_on_vlan(in, links[i].vlan,
                           UDP(SERVER, links[i].host, 53, 5000, .hop_limit = 63));
            assert_frame_equal(rig.requests[rig.request_count - 1].frame, in);
        }
        expect_count("flows.created", 4);
        expect_on_vlan(rig_pass(TDM_OUTSIDE, UDP(SERVER, PUBLIC, 54, ports[1], .vlan = {uplink})),
                       20, UDP(SERVER, CLIENT, 54, 5000, .hop_limit = 63));
        rig_stop(NULL);
    }
    rig_start(nat(VLANS));
    find_router(10, 0);
    expect_fate(TDM_INSIDE, routed(UDP(CLIENT, SERVER, 1, 2, .vlan = {11})),
                "gateway_unknown_vlan");
    expect_fate(TDM_INSIDE, routed(UDP(CLIENT, SERVER, 1, 2, .vlan = {10, 20})),
                "gateway_unknown_vlan");
    expect_fate(TDM_OUTSIDE, routed(UDP(SERVER, PUBLIC, 53, 999, .vlan = {10})),
                "gateway_unknown_vlan");
    expect_fate(TDM_OUTSIDE, on_vlan(10, frame_arp(ARP_REQUEST, ROUTER, PUBLIC)), "gateway_arp");
    expect_fate(TDM_INSIDE, frame_arp(ARP_REQUEST, CLIENT, GATEWAY), "gateway_arp");
    expect_fate(TDM_INSIDE, routed(UDP(CLIENT, FAR_HOST, 1, 2, .vlan = {10})),
                "gateway_between_vlans");
    expect_fate(TDM_OUTSIDE, routed(UDP(SERVER, PUBLIC, 53, 999, .len = TDM_FRAME_MAX - 42)),
                "too_long");
}

TEST(errors_fragments_and_resets_change_their_tags_too)
{
    rig_start(INSPECT(), nat(VLANS));
    find_router(10, 0);
    struct frame query = UDP(CLIENT, SERVER, 6, 53, .len = 40, .hop_limit = 63);
    struct frame sent = UDP(PUBLIC, SERVER, 6, 53, .len = 40, .hop_limit = 63);
    struct frame whole = routed(UDP(CLIENT, SERVER, 6, 53, .len = 40, .vlan = {20}));
    expect_fate(TDM_INSIDE, frame_fragment(whole, 9, 24, 99), "kept");
    rig_send(TDM_INSIDE, frame_fragment(whole, 9, 0, 24));
    expect_on_vlan(rig_last().frame, 0, frame_fragment(sent, 9, 24, 99));
    uint32_t id = frame_parse(rig_last().frame).fragment_id;
    struct frame rival = routed(UDP(CLIENT, SERVER, 6, 53, .len = 40, .vlan = {10}));
    assert_int_not_equal(
        frame_parse(rig_pass(TDM_INSIDE, frame_fragment(rival, 9, 0, 24))).fragment_id, id);

    struct frame answer = UDP(SERVER, PUBLIC, 53, 6, .len = 40);
    expect_fate(TDM_OUTSIDE, frame_fragment(answer, 4, 24, 99), "kept");
    rig_send(TDM_OUTSIDE, frame_fragment(answer, 4, 0, 24));
    expect_on_vlan(
        rig_last().frame, 20,
        frame_fragment(UDP(SERVER, CLIENT, 53, 6, .len = 40, .hop_limit = 63), 4, 24, 99));

    struct tdm_packet error = frame_parse(rig_pass(TDM_OUTSIDE, frame_error(ROUTER, PUBLIC, sent)));
    assert_true(error.vlan[0] == 20 && (error.flags & TDM_P_L4_SUM_OK));
    assert_memory_equal(error.data + error.payload, query.data + query.l3, 28);
    struct frame refusal = frame_error(CLIENT, SERVER, UDP(SERVER, CLIENT, 53, 6));
    error = frame_parse(rig_pass(TDM_INSIDE, routed(on_vlan(20, refusal))));
    assert_true(error.l3 == 14 && (error.flags & TDM_P_L4_SUM_OK));
    assert_memory_equal(tdm_packet_src(&error), sent.data + sent.l3 + 12, 4);

    rig_send(TDM_INSIDE, routed(UDP(CLIENT, SERVER, 7, 53, .hop_limit = 1, .vlan = {20})));
    error = frame_parse(rig_last().frame);
    assert_true(error.dport == 11 && error.vlan[0] == 20 && tdm_packet_src(&error)[3] == 254);

    rig_pass(TDM_INSIDE, routed(TCP(CLIENT, SERVER, 4000, 80, .flags = SYN, .vlan = {20})));
    unsigned before = rig.output_count;
    rig_send(TDM_OUTSIDE, routed(TCP(SERVER, PUBLIC, 80, 4000, .flags = ACK, .text = "reset")));
    assert_int_equal(rig.output_count, before + 2);
    for (unsigned i = before; i < rig.output_count; i++) {
        struct tdm_packet reset = frame_parse(rig.outputs[i].frame);
        assert_true((tdm_packet_tcp_flags(&reset) & RST) && (reset.flags & TDM_P_L4_SUM_OK));
        assert_int_equal(reset.vlan[0], rig.outputs[i].from == TDM_INSIDE ? 0 : 20);
    }
}

TEST(a_forward_leads_to_its_vlan_from_outside_and_from_another)
{
    rig_start(INSPECT(), nat(VLANS FORWARD(", 'vlan': 20")));
    find_router(10, 0);
    rig_send(TDM_OUTSIDE, routed(TCP(SERVER, PUBLIC, 5, 8080, .flags = SYN)));
    expect_on_vlan(answer_arp(TDM_INSIDE, 20, OTHER, GATEWAY), 20,
                   TCP(SERVER, OTHER, 5, 80, .flags = SYN, .hop_limit = 63));
    expect_on_vlan(
        rig_pass(TDM_INSIDE, routed(TCP(OTHER, SERVER, 80, 5, .flags = SYN | ACK, .vlan = {20}))),
        0, TCP(PUBLIC, SERVER, 8080, 5, .flags = SYN | ACK, .hop_limit = 63));
    struct frame namesake = routed(TCP(OTHER, SERVER, 80, 5, .flags = SYN, .vlan = {10}));
    assert_int_not_equal(frame_parse(rig_pass(TDM_INSIDE, namesake)).sport, 8080);

    expect_on_vlan(rig_pass(TDM_INSIDE, routed(TCP(FAR_HOST, PUBLIC, 5000, 8080, .flags = SYN))),
                   20, TCP(PUBLIC, OTHER, 5000, 80, .flags = SYN, .hop_limit = 63));
    struct frame accepted =
        routed(TCP(OTHER, PUBLIC, 80, 5000, .flags = SYN | ACK, .ack = 1, .vlan = {20}));
    expect_on_vlan(
        rig_pass(TDM_INSIDE, accepted), 0,
        TCP(PUBLIC, FAR_HOST, 8080, 5000, .flags = SYN | ACK, .ack = 1, .hop_limit = 63));
    rig_pass(TDM_INSIDE,
             routed(TCP(FAR_HOST, PUBLIC, 5000, 8080, .flags = ACK, .seq = 1, .ack = 1)));
    expect_fate(TDM_INSIDE, routed(UDP(FAR_HOST, PUBLIC, 1, 999)), "nat_no_binding");
    rig_age(1000);
    rig_pass(TDM_INSIDE,
             routed(TCP(OTHER, PUBLIC, 80, 5000, .flags = ACK, .seq = 1, .ack = 1, .vlan = {20})));
}

TEST(what_is_not_translated_is_routed_between_the_tags)
{
    rig_start(nat(VLANS ", 'sources': ['10.0.30.0/24']"));
    rig_send(TDM_INSIDE, routed(UDP(CLIENT, SERVER, 5, 53, .vlan = {10})));
    expect_on_vlan(answer_arp(TDM_OUTSIDE, 0, ROUTER, PUBLIC), 0,
                   UDP(CLIENT, SERVER, 5, 53, .hop_limit = 63));
    rig_send(TDM_OUTSIDE, routed(UDP(SERVER, CLIENT, 53, 5)));
    expect_on_vlan(answer_arp(TDM_INSIDE, 10, CLIENT, GATEWAY), 10,
                   UDP(SERVER, CLIENT, 53, 5, .hop_limit = 63));
    expect_count("flows.created", 1);
    expect_fate(TDM_INSIDE, routed(UDP(CLIENT, FAR_HOST, 5, 53, .vlan = {10})),
                "gateway_between_vlans");
    expect_fate(TDM_OUTSIDE, routed(UDP(SERVER, "10.9.9.9", 53, 5)), "gateway_unknown_vlan");
}

TEST(a_balancer_beside_a_gateway_looks_only_inside)
{
    for (uint16_t vlan = 0; vlan <= 20; vlan += 20) {
        rig_start(INSPECT(), balance("none", vlan),
                  rig_with(nat(vlan ? VLANS : SAFE), "'exempt': ['" VIRTUAL "']"));
        find_router(vlan, 0);
        rig_send(TDM_OUTSIDE,
                 frame_to(TCP(SERVER, VIRTUAL, 5, 80, .flags = SYN), STEP_MAC, VIRTUAL));
        struct frame in = answer_arp(TDM_INSIDE, vlan, OTHER, VIRTUAL);
        expect_on_vlan(in, vlan, TCP(SERVER, OTHER, 5, 81, .flags = SYN));
        assert_true(frame_has_mac(in, 6, STEP_MAC, PUBLIC));
        expect_on_vlan(rig_pass(TDM_INSIDE, routed(TCP(OTHER, SERVER, 81, 5, .flags = SYN | ACK,
                                                       .vlan = {vlan}))),
                       0, TCP(VIRTUAL, SERVER, 80, 5, .flags = SYN | ACK, .hop_limit = 63));
        unsigned before = rig.output_count;
        rig_send(TDM_OUTSIDE, TCP(SERVER, VIRTUAL, 5, 80, .flags = ACK, .text = "reset"));
        assert_int_equal(rig.output_count, before + 2);
        expect_fate(TDM_OUTSIDE, UDP(SERVER, VIRTUAL, 5, 80), "balance_no_backend");
        expect_fate(TDM_OUTSIDE, frame_to(UDP(SERVER, CLIENT, 5, 80), STEP_MAC, VIRTUAL),
                    "nat_no_binding");
        expect_fate(TDM_INSIDE, TCP(CLIENT, VIRTUAL, 5, 80, .flags = SYN, .vlan = {vlan}),
                    "no_neighbour");
        rig_stop(NULL);
    }
    rig_start(balance("tcp", 0), nat(SAFE ", 'exempt': ['" VIRTUAL "']"));
    rig_send(TDM_OUTSIDE, frame_arp(ARP_REPLY, OTHER, VIRTUAL));
    rig_wait_ms(400);
    expect_count("steps.0.backends.0.up", false);
    for (unsigned i = 0; i < rig.output_count; i++)
        assert_int_equal(rig.outputs[i].from, TDM_OUTSIDE);
}

TEST(two_gateways_leave_each_other_their_frames)
{
    const char *links[][2] = {{PLAIN ", 'sources': ['10.0.0.0/24']",
                               "'gateway': '" FAR_GATEWAY "', 'sources': ['10.0.30.0/24']"},
                              {"'vlans': [{'id': 10, 'gateway': '" GATEWAY "/24'}]",
                               "'vlans': [{'id': 30, 'gateway': '" FAR_GATEWAY "/24'}]"}};
    for (uint16_t tags = 0; tags < 2; tags++) {
        rig_start(
            rig_with(nat(links[tags][0]), "'exempt': ['" SECOND "'], 'routers': ['" SECOND "']"),
            rig_with(nat(links[tags][1]),
                     "'to': '" SECOND "', 'exempt': ['" PUBLIC "'], 'routers': ['" PUBLIC "']"));
        find_router(10 * tags, 0);
        struct frame query = UDP(FAR_HOST, SERVER, 5, 53, .vlan = {30 * tags});
        expect_on_vlan(rig_pass(TDM_INSIDE, frame_to(query, STEP_MAC, SECOND)), 0,
                       UDP(SECOND, SERVER, 5, 53, .hop_limit = 63));
        expect_on_vlan(
            rig_pass(TDM_OUTSIDE, frame_to(UDP(SERVER, SECOND, 53, 5), STEP_MAC, SECOND)),
            30 * tags, UDP(SERVER, FAR_HOST, 53, 5, .hop_limit = 63));
        expect_on_vlan(rig_pass(TDM_OUTSIDE, routed(UDP(SERVER, PUBLIC, 53, 999))), 10 * tags,
                       UDP(SERVER, CLIENT, 53, 999, .hop_limit = 63));
        expect_fate(TDM_INSIDE, query, "gateway_not_addressed");
        expect_fate(TDM_OUTSIDE, routed(UDP(SERVER, CLIENT, 53, 6)), "nat_no_binding");
        expect_fate(TDM_OUTSIDE, routed(UDP(SERVER, FAR_HOST, 53, 6)), "nat_no_binding");
        rig_stop(NULL);
    }
    rig_start(nat(PLAIN));
}

TEST(damaged_tagged_frames_are_all_accounted_for)
{
    rig.lossless = true;
    rig_start(INSPECT(), balance("none", 20),
              nat(VLANS FORWARD(", 'vlan': 20") ", 'outside_vlan': 10, 'exempt': ['" VIRTUAL "']"));
    struct frame whole = routed(UDP(CLIENT, SERVER, 5, 5, .len = 40, .vlan = {10}));
    struct frame models[] = {whole,
                             routed(UDP(FAR_HOST, SERVER, 5, 53)),
                             TCP(SERVER, PUBLIC, 5, 8080, .flags = SYN, .vlan = {10}),
                             TCP(SERVER, VIRTUAL, 5, 80, .flags = SYN, .vlan = {10}),
                             on_vlan(10, frame_error(ROUTER, PUBLIC, UDP(PUBLIC, SERVER, 5, 53))),
                             frame_fragment(whole, 1, 0, 24),
                             frame_fragment(whole, 1, 24, 99),
                             in_snap(frame_arp(ARP_REQUEST, CLIENT, GATEWAY))};
    uint64_t seed = 3;
    for (unsigned i = 0; i < 4000; i++) {
        struct frame model = models[random_below(&seed, COUNT(models))];
        struct frame frame = frame_resize(model, model.len - (i % 3 ? 0 : random_below(&seed, 30)));
        frame.data[random_below(&seed, frame.len)] ^= (uint8_t)(1u << random_below(&seed, 12));
        rig_input(random_below(&seed, 2), frame);
        rig_age(i % 100 == 0);
        rig_turn();
    }
    rig_settle();
    assert_true(rig_count("steps.2.outbound") > 20 && rig_count("steps.2.inbound") > 20);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(arp_and_ipv4_for_others_never_cross),
        RIG_TEST(what_is_heard_on_one_link_says_nothing_of_the_other),
        RIG_TEST(ipv6_and_other_frames_cross_only_if_they_are_bridged),
        RIG_TEST(wrapped_ip_is_never_rewritten),
        RIG_TEST(a_plain_gateway_keeps_tags),
        RIG_TEST(vlans_share_the_outside_address_even_with_the_same_inside_one),
        RIG_TEST(errors_fragments_and_resets_change_their_tags_too),
        RIG_TEST(a_forward_leads_to_its_vlan_from_outside_and_from_another),
        RIG_TEST(what_is_not_translated_is_routed_between_the_tags),
        RIG_TEST(a_balancer_beside_a_gateway_looks_only_inside),
        RIG_TEST(two_gateways_leave_each_other_their_frames),
        RIG_TEST(damaged_tagged_frames_are_all_accounted_for),
    };
    return cmocka_run_group_tests(tests, rig_setup, NULL);
}
