/* The firewall's `reject`, and its rules for VLANs and for frames that are not IP. */
#include "support/hosts.h"

#define PUBLIC "203.0.113.9"

static json_t *rejecting(void)
{
    return rig_step("{'kind': 'firewall', 'allow': [false], 'reject': [0], 'entries': []}");
}

/* What comes back for a frame, which must be all that leaves. */
static struct tdm_packet answer_to(enum tdm_side side, struct frame frame)
{
    unsigned before = rig.output_count;
    rig_input(side, frame);
    rig_settle();
    assert_int_equal(rig.output_count, before + 1);
    assert_int_equal(rig_last().from, !side);
    struct tdm_packet sent = frame_parse(frame), answer = frame_parse(rig_last().frame);
    assert_true(answer.flags & TDM_P_L4_SUM_OK);
    assert_int_equal(answer.vlan[0], sent.vlan[0]);
    size_t len = tdm_packet_address_len(&sent);
    assert_memory_equal(tdm_packet_dst(&answer), tdm_packet_src(&sent), len);
    assert_memory_equal(tdm_packet_src(&answer), tdm_packet_dst(&sent), len);
    return answer;
}

static void expect_reset(enum tdm_side side, struct frame syn)
{
    struct tdm_packet sent = frame_parse(syn), reset = answer_to(side, syn);
    assert_int_equal(tdm_packet_tcp_flags(&reset), RST | ACK);
    assert_int_equal(reset.sport, sent.dport);
    assert_int_equal(reset.dport, sent.sport);
}

static void expect_error(enum tdm_side side, struct frame frame, unsigned type, unsigned code)
{
    struct tdm_packet sent = frame_parse(frame), error = answer_to(side, frame), quote;
    assert_int_equal(error.dport, type);
    assert_int_equal(error.sport, code);
    assert_true(tdm_packet_parse_quote(&error, &quote));
    assert_int_equal(quote.sport, sent.sport);
    assert_int_equal(quote.dport, sent.dport);
    assert_memory_equal(tdm_packet_dst(&quote), tdm_packet_dst(&sent),
                        tdm_packet_address_len(&sent));
}

TEST(a_reject_answers_as_a_closed_port_does_and_leaves_no_flow)
{
    rig_start(rejecting());
    expect_reset(TDM_INSIDE, TCP(CLIENT, SERVER, 5, 80, .flags = SYN, .vlan = {7}));
    expect_reset(TDM_OUTSIDE, TCP(SERVER6, CLIENT6, 5, 80, .flags = SYN));
    expect_error(TDM_INSIDE, UDP(CLIENT, SERVER, 5, 53), 3, 3);
    expect_error(TDM_INSIDE, UDP(CLIENT6, SERVER6, 5, 53), 1, 4);
    expect_error(TDM_INSIDE, ICMP(CLIENT, SERVER, 0, 8), 3, 10);
    expect_count("dropped.firewall", 5);
    expect_count("steps.0.rejects_sent", 5);
    expect_count("flows.active", 0);
}

TEST(some_packets_get_no_answer)
{
    rig_start(rejecting());
    struct frame datagram = UDP(CLIENT, SERVER, 5, 53, .len = 40);
    struct frame broadcast = UDP(CLIENT, "10.0.0.255", 5, 53);
    memset(broadcast.data, 0xff, 6);
    const struct frame frames[] = {TCP(CLIENT, SERVER, 5, 80, .flags = RST),
                                   frame_error(SERVER, CLIENT, datagram),
                                   broadcast,
                                   UDP(CLIENT, "224.0.0.251", 5, 53),
                                   UDP(CLIENT6, "ff02::fb", 5, 53),
                                   UDP("0.0.0.0", SERVER, 68, 67),
                                   frame_damage(datagram),
                                   frame_of_type(0x88b5, 60)};
    for (size_t i = 0; i < COUNT(frames); i++)
        expect_fate(TDM_INSIDE, frames[i], "firewall");
    expect_count("packets_made", 0);
}

TEST(answers_are_limited_for_each_host_and_in_all)
{
    rig_start(rejecting());
    for (unsigned i = 0; i < 150; i++)
        rig_send(TDM_INSIDE, UDP(CLIENT, SERVER, 5, 53));
    expect_count("steps.0.rejects_sent", 100);
    expect_count("steps.0.rejects_limited", 50);
    for (unsigned i = 0; i < 1000; i++) {
        char host[INET_ADDRSTRLEN];
        snprintf(host, sizeof host, "10.1.%u.%u", i / 200, i % 200);
        rig_send(TDM_INSIDE, UDP(host, SERVER, 5, 53));
    }
    expect_count("steps.0.rejects_sent", 1000);
    rig_age(1);
    expect_error(TDM_INSIDE, UDP(CLIENT, SERVER, 5, 53), 3, 3);
    expect_count("flows.active", 0);
}

static json_t *nat(void)
{
    return rig_step("{'kind': 'nat', 'to': '" PUBLIC "', 'ports': [2000, 2999], 'sources': "
                    "['10.0.0.0/8'], 'forwards': [{'proto': 6, 'port': 8080, 'address': '" CLIENT
                    "', 'to_port': 80}, {'proto': 17, 'port': 8080, 'address': '" CLIENT
                    "', 'to_port': 80}]}");
}

TEST(an_answer_from_beyond_a_nat_is_translated_back)
{
    rig.lossless = true; /* so that no neighbour need be asked for */
    rig_start(nat(), rejecting());
    expect_reset(TDM_INSIDE, TCP(CLIENT, SERVER, 5, 80, .flags = SYN));
    expect_error(TDM_INSIDE, UDP(CLIENT, SERVER, 5, 53), 3, 3);
    expect_count("flows.active", 0);
}

TEST(so_is_one_from_behind_a_forward)
{
    rig.lossless = true;
    rig_start(rejecting(), nat());
    expect_reset(TDM_OUTSIDE, TCP(SERVER, PUBLIC, 5, 8080, .flags = SYN));
    expect_error(TDM_OUTSIDE, UDP(SERVER, PUBLIC, 5, 8080), 3, 3);
    expect_count("flows.active", 0);
}

TEST(a_rule_sees_the_outermost_vlan)
{
    rig_start(rig_step("{'kind': 'firewall', 'allow': [false, true], "
                       "'entries': ['1 3 0-511 0,10-11 * * * *']}"));
    expect_fate(TDM_INSIDE, UDP(CLIENT, SERVER, 5, 53), "out");
    expect_fate(TDM_INSIDE, UDP(CLIENT, SERVER, 5, 53, .vlan = {11, 12}), "out");
    expect_fate(TDM_INSIDE, UDP(CLIENT, SERVER, 5, 53, .vlan = {12, 11}), "firewall");
    expect_fate(TDM_INSIDE, frame_of_type(0x88b5, 60), "firewall");
}

TEST(rules_can_name_frames_that_are_not_ip)
{
    struct frame discovery = frame_of_type(TDM_ETHER_PPPOE_DISCOVERY, 60);
    rig_start(rig_step("{'kind': 'firewall', 'allow': [false, true], "
                       "'entries': ['1 1 512 * * * * *']}"));
    expect_fate(TDM_INSIDE, discovery, "out");
    expect_fate(TDM_OUTSIDE, discovery, "firewall");
    expect_fate(TDM_INSIDE, frame_of_type(0x88b5, 60), "firewall");
    expect_count("steps.0.rule_hits.0", 1);

    assert_null(rig_edit(rig_step("{'kind': 'firewall', 'allow': [true, false], "
                                  "'entries': ['1 3 513 * * * * *']}")));
    expect_fate(TDM_INSIDE, frame_of_type(0x88b5, 60), "firewall");
    expect_fate(TDM_INSIDE, discovery, "out");
    expect_fate(TDM_INSIDE, frame_arp(ARP_REQUEST, CLIENT, SERVER), "out");
    expect_count("steps.0.rule_hits.0", 1);
}

TEST(neighbour_discovery_passes_only_on_the_link_itself)
{
    rig_start(rig_step("{'kind': 'firewall', 'allow': [false], 'entries': []}"));
    struct frame bare = ICMP6(CLIENT6, SERVER6, 0, 135, .hop_limit = 255, .len = 16);
    expect_fate(TDM_OUTSIDE, bare, "out");
    const uint8_t label[] = {0x88, 0x47, 0x00, 0x06, 0x51, 0x40};
    struct frame wrapped = frame_resize(bare, bare.len + 4);
    memcpy(wrapped.data + 12, label, sizeof label);
    memcpy(wrapped.data + 18, bare.data + 14, bare.len - 14);
    rig_age(301);
    expect_fate(TDM_OUTSIDE, wrapped, "firewall");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_reject_answers_as_a_closed_port_does_and_leaves_no_flow),
        RIG_TEST(some_packets_get_no_answer),
        RIG_TEST(answers_are_limited_for_each_host_and_in_all),
        RIG_TEST(an_answer_from_beyond_a_nat_is_translated_back),
        RIG_TEST(so_is_one_from_behind_a_forward),
        RIG_TEST(a_rule_sees_the_outermost_vlan),
        RIG_TEST(rules_can_name_frames_that_are_not_ip),
        RIG_TEST(neighbour_discovery_passes_only_on_the_link_itself),
    };
    return cmocka_run_group_tests(tests, rig_setup, NULL);
}
