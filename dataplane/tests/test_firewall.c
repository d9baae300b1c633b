/* The firewall step, in a chain. */
#include "support/rig.h"

enum { FROM_INSIDE = 1 << TDM_INSIDE, FROM_ANYWHERE = FROM_INSIDE | 1 << TDM_OUTSIDE };

/* A step with one rule, for both families, that does the opposite of the default. */
static json_t *firewall(bool default_allows, int sides, int proto, int low, int high)
{
    const char *everywhere[] = {"0.0.0.0/0", "::/0"};
    json_t *entries = json_array();
    for (size_t i = 0; i < COUNT(everywhere); i++)
        json_array_append_new(entries,
                              json_pack("{si si si ss ss s[ii] s[ii]}", "rule", 1, "sides", sides,
                                        "proto", proto, "src", everywhere[i], "dst", everywhere[i],
                                        "sport", 0, 65535, "dport", low, high));
    return json_pack("{ss s[bb] so}", "kind", "firewall", "allow", default_allows, !default_allows,
                     "entries", entries);
}

#define ONLY_OUTBOUND firewall(false, FROM_INSIDE, -1, 0, 65535)
#define NO_TELNET firewall(true, FROM_ANYWHERE, IPPROTO_TCP, 23, 23)

static const struct {
    const char *client, *server, *router;
} families[] = {{CLIENT, SERVER, "192.0.2.1"}, {CLIENT6, SERVER6, "2001:db8:9::1"}};

/* 120 bytes behind the IP header. */
static struct frame to_port(size_t family, uint16_t port)
{
    return TCP(families[family].client, families[family].server, 40000, port, .flags = SYN,
               .len = 100);
}

TEST(answers_come_in_only_while_their_flow_lasts)
{
    rig_start(ONLY_OUTBOUND);
    for (size_t i = 0; i < COUNT(families); i++) {
        const char *client = families[i].client, *server = families[i].server;
        struct frame answer = UDP(server, client, 53, 9);
        expect_fate(TDM_OUTSIDE, answer, "firewall");
        expect_fate(TDM_INSIDE, UDP(client, server, 9, 53), "out");
        expect_fate(TDM_OUTSIDE, answer, "out");
        expect_fate(TDM_OUTSIDE, UDP(server, client, 54, 9), "firewall");
        expect_fate(TDM_OUTSIDE, UDP(server, client, 53, 9, .vlan = {2}), "firewall");
        expect_fate(TDM_OUTSIDE, UDP(client, server, 9, 53), "firewall");
        rig_age(301);
        expect_fate(TDM_OUTSIDE, answer, "firewall");
    }
    expect_count("steps.0.rule_hits.0", 2);
    expect_count("steps.0.default_hits", 10);
    expect_count("flows.active", 0);
}

TEST(a_flow_lets_no_new_request_in)
{
    rig_start(ONLY_OUTBOUND);
    expect_fate(TDM_INSIDE, to_port(0, 80), "out");
    expect_fate(TDM_OUTSIDE, TCP(SERVER, CLIENT, 80, 40000, .flags = SYN), "firewall");
    expect_fate(TDM_OUTSIDE, TCP(SERVER, CLIENT, 80, 40000, .flags = SYN | ACK), "out");
    expect_fate(TDM_INSIDE, ICMP(CLIENT, SERVER, 0, 8), "out");
    expect_fate(TDM_OUTSIDE, ICMP(SERVER, CLIENT, 0, 8), "firewall");
    expect_fate(TDM_OUTSIDE, ICMP(SERVER, CLIENT, 0, 0), "out");
}

TEST(a_server_cannot_open_a_denied_connection_from_its_side)
{
    rig_start(NO_TELNET);
    expect_fate(TDM_OUTSIDE, TCP(SERVER, CLIENT, 23, 40000, .flags = SYN | ACK), "firewall");
    expect_fate(TDM_OUTSIDE, TCP(SERVER, CLIENT, 23, 40000, .flags = ACK), "firewall");
    expect_fate(TDM_INSIDE, to_port(0, 23), "firewall");
    expect_fate(TDM_OUTSIDE, TCP(SERVER, CLIENT, 22, 40000, .flags = ACK), "out");
    expect_count("steps.0.rule_hits.0", 3);
}

TEST(each_packet_of_a_burst_gets_its_own_decision)
{
    rig_start(NO_TELNET);
    struct frame more = TCP(CLIENT, SERVER, 40000, 80, .flags = ACK);
    struct frame burst[] = {to_port(0, 80), to_port(0, 23), more,           to_port(1, 23),
                            to_port(0, 23), more,           to_port(1, 24), to_port(1, 23)};
    rig_input_burst(TDM_INSIDE, burst, COUNT(burst));
    expect_order(0, 2, 5, 6);
    expect_count("flows.active", 2);
}

TEST(errors_come_in_only_about_an_admitted_flow)
{
    rig_start(ONLY_OUTBOUND);
    for (size_t i = 0; i < COUNT(families); i++) {
        struct frame sent = to_port(i, 80);
        struct frame error = frame_error(families[i].router, families[i].client, sent);
        expect_fate(TDM_OUTSIDE, error, "firewall");
        expect_fate(TDM_INSIDE, sent, "out");
        expect_fate(TDM_OUTSIDE, error, "out");
        expect_fate(TDM_OUTSIDE,
                    frame_error(families[i].router, i ? "2001:db8:1::2" : "10.0.0.2", sent),
                    "firewall");
    }
}

TEST(a_default_of_deny_leaves_only_address_resolution)
{
    rig_start(ONLY_OUTBOUND);
    expect_fate(TDM_OUTSIDE, frame_of_type(TDM_ETHER_ARP, 42), "out");
    expect_fate(TDM_OUTSIDE, ICMP6(SERVER6, CLIENT6, 0, 135, .hop_limit = 255), "out");
    expect_fate(TDM_OUTSIDE, ICMP6(SERVER6, CLIENT6, 0, 136), "firewall");
    expect_fate(TDM_OUTSIDE, ICMP6(SERVER6, CLIENT6, 0, 134, .hop_limit = 255), "firewall");
    expect_fate(TDM_INSIDE, frame_of_type(TDM_ETHER_NSH, 60), "firewall");
}

TEST(no_wrapping_hides_a_port)
{
    static const uint8_t padding[8] = {IPPROTO_TCP}, no_ops[4] = {1, 1, 1, 1};
    rig_start(NO_TELNET);
    expect_fate(TDM_INSIDE, TCP(CLIENT, SERVER, 99, 23, .options = no_ops, 4), "firewall");
    expect_fate(TDM_INSIDE, TCP(CLIENT6, SERVER6, 99, 23, .options = padding, 8, IPPROTO_DSTOPTS),
                "firewall");
    expect_fate(TDM_INSIDE, TCP(CLIENT, SERVER, 99, 23, .vlan = {1, 2, 3}), "firewall");
    expect_fate(TDM_INSIDE, TCP(CLIENT, SERVER, 99, 23, .vlan = {1, 2, 3, 4}),
                "firewall_malformed");
}

TEST(fragments_share_the_fate_of_their_head)
{
    rig_start(NO_TELNET);
    for (size_t i = 0; i < COUNT(families); i++) {
        struct frame allowed = to_port(i, 80), denied = to_port(i, 23);
        struct frame tail = frame_fragment(allowed, 1, 24, 999);
        expect_fate(TDM_INSIDE, frame_fragment(allowed, 1, 0, 24), "out");
        expect_fate(TDM_INSIDE, tail, "out");
        expect_fate(TDM_OUTSIDE, tail, "firewall");
        expect_fate(TDM_INSIDE, frame_fragment(denied, 1, 16, 999), "fragment_overlap");

        /* A second head with the same ID takes back what the first allowed. */
        expect_fate(TDM_INSIDE, frame_fragment(denied, 1, 0, 24), "firewall");
        expect_fate(TDM_INSIDE, tail, "firewall");

        /* A head too short for its TCP header. */
        expect_fate(TDM_INSIDE, frame_fragment(allowed, 2, 0, 8), "firewall_malformed");
        expect_fate(TDM_INSIDE, frame_fragment(allowed, 2, 8, 999), "firewall");
    }
}

TEST(early_fragments_wait_for_their_head)
{
    rig_start(NO_TELNET);
    struct frame allowed = to_port(0, 80), denied = to_port(1, 23);
    expect_fate(TDM_INSIDE, frame_fragment(allowed, 1, 24, 999), "kept");
    expect_fate(TDM_INSIDE, frame_fragment(allowed, 1, 8, 999), "kept");
    expect_fate(TDM_INSIDE, frame_fragment(denied, 1, 24, 999), "kept");
    rig_send(TDM_INSIDE, frame_fragment(allowed, 1, 0, 24));
    expect_count("steps.0.fragments_waiting", 1);
    rig_send(TDM_INSIDE, frame_fragment(denied, 1, 0, 24));
    expect_order(3, 0);
    expect_count("dropped.fragment_overlap", 1);
    expect_count("dropped.firewall", 2);
}

TEST(an_early_fragment_waits_for_a_head_that_is_being_inspected)
{
    rig_start(INSPECT(), NO_TELNET);
    rig_input(TDM_INSIDE, frame_fragment(to_port(0, 80), 1, 24, 999));
    rig_input(TDM_INSIDE, frame_fragment(to_port(0, 80), 1, 0, 24));
    rig_settle();
    expect_order(1, 0);
}

TEST(orphans_are_bounded_in_number_and_in_time)
{
    rig_start(NO_TELNET);
    for (uint16_t id = 0; id < 300; id++)
        rig_input(TDM_INSIDE, frame_fragment(to_port(0, 80), id, 24, 999));
    rig_age(2);
    rig_settle();
    expect_count("steps.0.fragments_waiting", 256);
    rig_age(1);
    rig_settle();
    expect_count("dropped.fragment_orphan", 300);

    expect_fate(TDM_INSIDE, frame_fragment(to_port(0, 80), 1, 24, 999), "kept");
    tdm_chain_finish(rig.chain);
    expect_count("dropped.fragment_orphan", 301);
}

TEST(a_full_table_refuses_new_flows_and_keeps_the_old)
{
    rig_start(ONLY_OUTBOUND);
    for (unsigned port = 0; port < RIG_FLOWS; port++) {
        rig_input(TDM_INSIDE, UDP(CLIENT, SERVER, port, 53));
        rig_input(TDM_OUTSIDE, UDP(SERVER, CLIENT, 53, port));
    }
    expect_fate(TDM_INSIDE, UDP(CLIENT, SERVER, 9999, 53), "flow_table_full");
    expect_fate(TDM_OUTSIDE, UDP(SERVER, CLIENT, 53, 9999), "firewall");
    expect_fate(TDM_OUTSIDE, UDP(SERVER, CLIENT, 53, 0), "out");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(answers_come_in_only_while_their_flow_lasts),
        RIG_TEST(a_flow_lets_no_new_request_in),
        RIG_TEST(a_server_cannot_open_a_denied_connection_from_its_side),
        RIG_TEST(each_packet_of_a_burst_gets_its_own_decision),
        RIG_TEST(errors_come_in_only_about_an_admitted_flow),
        RIG_TEST(a_default_of_deny_leaves_only_address_resolution),
        RIG_TEST(no_wrapping_hides_a_port),
        RIG_TEST(fragments_share_the_fate_of_their_head),
        RIG_TEST(early_fragments_wait_for_their_head),
        RIG_TEST(an_early_fragment_waits_for_a_head_that_is_being_inspected),
        RIG_TEST(orphans_are_bounded_in_number_and_in_time),
        RIG_TEST(a_full_table_refuses_new_flows_and_keeps_the_old),
    };
    return cmocka_run_group_tests(tests, rig_setup, NULL);
}
