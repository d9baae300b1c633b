/* The balance step: who gets a connection, health checks and draining. */
#include "steps/balance/backends.h"
#include "support/hosts.h"

#define VIRTUAL "203.0.113.80"
#define BACKEND(n, more) "{'address': '10.0.0." #n "', 'port': 8000" more "}"
#define TWO BACKEND(1, "") "," BACKEND(2, "")

static json_t *balance(int proto, const char *check, const char *backends)
{
    return rig_step("{'kind': 'balance', 'address': '" VIRTUAL "', 'port': 80, 'proto': %d, "
                    "'backends': [%s], 'check': {'kind': '%s', 'port': 0, 'interval_ms': 100, "
                    "'fall': 2, 'rise': 2}}",
                    proto, backends, check);
}

/* The last byte of the address to which a client's packet goes. */
static unsigned backend_for(uint16_t port, uint8_t flags)
{
    struct frame out = rig_pass(TDM_OUTSIDE, TCP(SERVER, VIRTUAL, port, 80, .flags = flags));
    return out.data[14 + 19];
}

static void pick_all(const char *list, uint8_t picks[static 20000], unsigned shares[static 5])
{
    struct tdm_backends backends;
    json_t *config = balance(6, "none", list);
    assert_true(tdm_backends_init(&backends, NULL, config));
    json_decref(config);
    for (uint16_t i = 0; i < 20000; i++) {
        struct tdm_endpoint client = {0xc6336400 + i % 7u, i};
        shares[picks[i] = (uint8_t)tdm_backends_pick(&backends, client)->at.address]++;
    }
}

TEST(shares_follow_the_weights_and_only_a_removed_backends_clients_move)
{
    rig_start(balance(6, "none", TWO));
    static uint8_t before[20000], after[20000];
    unsigned shares[5] = {0}, later[5] = {0};
    pick_all(TWO "," BACKEND(3, ", 'weight': 2") "," BACKEND(4, ", 'weight': 4"), before, shares);
    for (unsigned n = 1, expected[] = {0, 2500, 2500, 5000, 10000}; n <= 4; n++)
        assert_in_range(shares[n], expected[n] * 94 / 100, expected[n] * 106 / 100);
    pick_all(BACKEND(4, ", 'weight': 4") "," TWO, after, later);
    for (unsigned i = 0; i < COUNT(before); i++)
        assert_true(before[i] == 3 || after[i] == before[i]);
}

TEST(packets_errors_and_fragments_are_translated_both_ways)
{
    rig.lossless = true;
    rig_start(INSPECT(), balance(17, "ping", BACKEND(1, "")));
    struct frame query = UDP(SERVER, VIRTUAL, 5, 80, .len = 40);
    struct frame delivered = UDP(SERVER, CLIENT, 5, 8000, .len = 40);
    expect_fate(TDM_OUTSIDE, frame_fragment(query, 1, 24, 99), "kept");
    rig_send(TDM_OUTSIDE, frame_fragment(query, 1, 0, 24));
    expect_packet(rig.outputs[0].frame, frame_fragment(delivered, 1, 0, 24));
    expect_packet(rig.outputs[1].frame, frame_fragment(delivered, 1, 24, 99));
    expect_packet(rig_pass(TDM_INSIDE, UDP(CLIENT, SERVER, 8000, 5)), UDP(VIRTUAL, SERVER, 80, 5));
    expect_packet(rig_pass(TDM_INSIDE, frame_error(CLIENT, SERVER, delivered)),
                  frame_error(VIRTUAL, SERVER, query));
    expect_packet(rig_pass(TDM_OUTSIDE, frame_error(SERVER, VIRTUAL, UDP(VIRTUAL, SERVER, 80, 5))),
                  frame_error(SERVER, CLIENT, UDP(CLIENT, SERVER, 8000, 5)));
    expect_count("flows.created", 1);
    expect_fate(TDM_OUTSIDE, delivered, "address_clash");
    expect_fate(TDM_OUTSIDE, UDP(SERVER, CLIENT, 6, 8000), "out");
    expect_fate(TDM_OUTSIDE, UDP(SERVER, VIRTUAL, 5, 81), "out");
}

TEST(a_draining_backend_keeps_its_connections_and_a_removed_one_resets_them)
{
    rig.lossless = true;
    rig_start(balance(6, "none", TWO));
    unsigned picks[40], on_first = 0;
    for (uint16_t port = 0; port < 40; port++)
        on_first += (picks[port] = backend_for(port + 1, SYN)) == 1;
    assert_in_range(on_first, 10, 30);
    assert_null(rig_edit(balance(6, "none", BACKEND(2, "") "," BACKEND(1, ", 'drain': true"))));
    for (uint16_t port = 0; port < 40; port++) {
        assert_int_equal(backend_for(port + 1, ACK), picks[port]);
        assert_int_equal(backend_for(port + 100, SYN), 2);
    }
    expect_count("steps.0.backends.1.active", on_first);

    assert_null(rig_edit(balance(6, "none", BACKEND(2, ""))));
    for (uint16_t port = 0; port < 40; port++) {
        rig_send(TDM_OUTSIDE, TCP(SERVER, VIRTUAL, port + 1, 80, .flags = ACK));
        struct tdm_packet out = frame_parse(rig_last().frame);
        assert_int_equal(!!(tdm_packet_tcp_flags(&out) & RST), picks[port] == 1);
    }
    expect_count("dropped.balance_backend_gone", on_first);
    rig_age(61);
    expect_count("steps.0.backends.0.active", 0);
}

/* Plays the back ends for a time: each of `listening` accepts, and the others refuse. */
static void serve_checks(unsigned ms, unsigned listening)
{
    static unsigned seen;
    for (unsigned waited = 0; waited < ms; waited += 10) {
        rig_wait_ms(10);
        for (; seen < rig.output_count; seen++) {
            struct rig_output output = rig.outputs[seen];
            struct tdm_packet probe = frame_parse(output.frame);
            for (unsigned n = 1; n <= 2 && output.made && output.from == TDM_OUTSIDE; n++) {
                const char *host = n == 1 ? "10.0.0.1" : "10.0.0.2";
                if (frame_is_arp(output.frame, ARP_REQUEST, VIRTUAL, host))
                    rig_send(TDM_INSIDE, frame_arp(ARP_REPLY, host, VIRTUAL));
                if (tdm_packet_tcp_flags(&probe) == SYN && tdm_packet_dst(&probe)[3] == n)
                    rig_send(TDM_INSIDE, TCP(host, VIRTUAL, 8000, probe.sport,
                                             .flags = ACK | (listening & n ? SYN : RST),
                                             .ack = tdm_get32(probe.data + probe.l4 + 4) + 1));
            }
        }
    }
}

TEST(checks_take_a_backend_out_and_bring_it_back_and_no_step_sees_them)
{
    rig_start(INSPECT(), balance(6, "tcp", TWO));
    serve_checks(500, 3);
    expect_count("steps.0.inspected", 0);
    expect_count("flows.created", 0);
    uint16_t port = 1;
    while (backend_for(port, SYN) != 1)
        port++;
    assert_true(frame_has_mac(rig_last().frame, 0, HOST_MAC, "10.0.0.1"));

    serve_checks(300, 2);
    expect_count("steps.1.backends.0.up", false);
    expect_count("steps.1.backends.1.up", true);
    assert_int_equal(backend_for(port, ACK), 1);
    expect_fate(TDM_OUTSIDE, TCP(SERVER, VIRTUAL, port, 80, .flags = SYN), "balance_backend_gone");
    assert_int_equal(backend_for(port, SYN), 2);

    serve_checks(300, 3);
    expect_count("steps.1.backends.0.up", true);
    rig_wait_ms(400);
    rig_send(TDM_OUTSIDE, TCP(SERVER, VIRTUAL, 999, 80, .flags = SYN));
    expect_count("dropped.balance_no_backend", 1);
    expect_count("steps.1.backends.0.failures", 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(shares_follow_the_weights_and_only_a_removed_backends_clients_move),
        RIG_TEST(packets_errors_and_fragments_are_translated_both_ways),
        RIG_TEST(a_draining_backend_keeps_its_connections_and_a_removed_one_resets_them),
        RIG_TEST(checks_take_a_backend_out_and_bring_it_back_and_no_step_sees_them),
    };
    return cmocka_run_group_tests(tests, rig_setup, NULL);
}
