/* What becomes of flows when a chain is stopped in good order and started again. */
#include <sys/mman.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "chain/saved_flows.h"
#include "support/hosts.h"

#define PUBLIC "203.0.113.9"
#define VIRTUAL "203.0.113.80"
#define OTHER "10.0.0.2"

#define ASK(from, to, port, ...)                                                                   \
    TCP(from, to, port, 80, .flags = ACK, .seq = 101, .ack = 501, __VA_ARGS__)
#define REPLY(from, to, port, ...)                                                                 \
    TCP(from, to, 80, port, .flags = ACK, .seq = 501, .ack = 101, __VA_ARGS__)

static json_t *nat(const char *more)
{
    return rig_with(rig_step("{'kind': 'nat', 'to': '" PUBLIC "', 'ports': [5000, 5000], "
                             "'sources': ['0.0.0.0/0']}"),
                    more);
}

static json_t *balance(const char *backend)
{
    return rig_step("{'kind': 'balance', 'address': '" VIRTUAL "', 'port': 80, 'proto': 6, "
                    "'backends': [{'address': '%s', 'port': 80}], 'check': {'kind': 'none', "
                    "'port': 0, 'interval_ms': 100, 'fall': 2, 'rise': 2}}",
                    backend);
}

/* It allows only what is opened from inside to this port. */
static json_t *firewall(int port)
{
    json_t *step = rig_step("{'kind': 'firewall', 'allow': [false, true], 'entries': []}");
    for (unsigned v6 = 0; v6 < 2; v6++) {
        const char *any = v6 ? "::/0" : "0.0.0.0/0";
        json_array_append_new(json_object_get(step, "entries"),
                              rig_step("{'rule': 1, 'sides': 1, 'proto': -1, 'src': '%s', 'dst': "
                                       "'%s', 'sport': [0, 65535], 'dport': [%d, %d]}",
                                       any, any, port, port));
    }
    return step;
}

static void open_from(enum tdm_side side, const char *client, const char *server, uint16_t port,
                      uint16_t vlan)
{
    struct tdm_packet syn = frame_parse(
        rig_pass(side, TCP(client, server, port, 80, .flags = SYN, .seq = 100, .vlan = {vlan})));
    char from[INET6_ADDRSTRLEN], to[INET6_ADDRSTRLEN];
    inet_ntop(syn.family == 4 ? AF_INET : AF_INET6, tdm_packet_src(&syn), from, sizeof from);
    inet_ntop(syn.family == 4 ? AF_INET : AF_INET6, tdm_packet_dst(&syn), to, sizeof to);
    rig_pass(!side, TCP(to, from, syn.dport, syn.sport, .flags = SYN | ACK, .seq = 500, .ack = 101,
                        .vlan = {vlan}));
    rig_pass(side, ASK(client, server, port, .vlan = {vlan}));
}

/* Has the step with this address ask for the inside server's MAC address. */
static void find_other_from(const char *address)
{
    rig_send(TDM_OUTSIDE, TCP(SERVER, address, 1, 80, .flags = SYN, .seq = 100));
    rig_send(TDM_INSIDE, frame_arp(ARP_REPLY, OTHER, address));
}

static int stop(void)
{
    int file = memfd_create("flows", 0);
    assert_true(tdm_flows_save(rig.chain, file));
    rig_stop(NULL);
    return file;
}

static void restore(int file)
{
    assert_true(tdm_flows_restore(rig.chain, file));
    close(file);
}

#define RESTART(...)                                                                               \
    do {                                                                                           \
        int file_ = stop();                                                                        \
        rig_start(__VA_ARGS__);                                                                    \
        restore(file_);                                                                            \
    } while (0)

/* The segment goes no further, and its sender gets a reset that it will accept. */
static void expect_reset(enum tdm_side side, struct frame segment)
{
    unsigned before = rig.output_count;
    rig_send(side, segment);
    assert_int_equal(rig.output_count, before + 1);
    struct tdm_packet sent = frame_parse(segment), reset = frame_parse(rig_last().frame);
    assert_int_equal(rig_last().from, !side);
    assert_true(tdm_packet_tcp_flags(&reset) & RST);
    assert_true(reset.flags & TDM_P_L4_SUM_OK);
    assert_memory_equal(tdm_packet_dst(&reset), tdm_packet_src(&sent), 4);
    assert_memory_equal(tdm_packet_src(&reset), tdm_packet_dst(&sent), 4);
    assert_int_equal(reset.dport, sent.sport);
    assert_memory_equal(reset.data + reset.l4 + 4, sent.data + sent.l4 + 8, 4);
}

static bool was_picked_up(void)
{
    return rig.requests[rig.request_count - 1].header.flags & TDM_H_RESUMED;
}

TEST(connections_are_picked_up_by_other_steps_unless_they_were_blocked)
{
    rig_start(INSPECT());
    open_from(TDM_INSIDE, CLIENT, SERVER, 1, 0);
    open_from(TDM_INSIDE, CLIENT6, SERVER6, 1, 7);
    open_from(TDM_INSIDE, CLIENT, SERVER, 2, 0);
    expect_fate(TDM_INSIDE, ASK(CLIENT, SERVER, 2, .text = "block"), "ids_rule");
    open_from(TDM_INSIDE, OTHER, SERVER, 3000, 0);
    rig_block(OTHER, 60);
    RESTART(INSPECT()); /* connections that stay idle outlast the next one too */
    RESTART(firewall(80), INSPECT(.workers = 2));
    expect_count("flows.active", 3);

    expect_fate(TDM_OUTSIDE, REPLY(SERVER, CLIENT, 1, .text = "a"), "out");
    assert_true(was_picked_up());
    assert_int_equal(frame_parse(rig.requests[rig.request_count - 2].frame).dport, 80);
    expect_fate(TDM_OUTSIDE, REPLY(SERVER6, CLIENT6, 1, .vlan = {7}), "out");
    assert_true(was_picked_up());
    expect_fate(TDM_OUTSIDE, REPLY(SERVER6, CLIENT6, 1, .vlan = {8}), "firewall");
    expect_fate(TDM_INSIDE, ASK(CLIENT, SERVER, 1, .text = "drop"), "ids_rule");
    expect_fate(TDM_INSIDE, ASK(CLIENT, SERVER, 2, .text = "a"), "flow_blocked");
    rig_send(TDM_INSIDE, ASK(OTHER, SERVER, 3000, .text = "a"));
    assert_false(was_picked_up());
}

TEST(only_a_whole_new_handshake_frees_a_blocked_connections_ports)
{
    rig_start(INSPECT());
    open_from(TDM_INSIDE, CLIENT, SERVER, 1, 0);
    expect_fate(TDM_INSIDE, ASK(CLIENT, SERVER, 1, .text = "block"), "ids_rule");
    RESTART(INSPECT());
    rig_send(TDM_INSIDE, TCP(CLIENT, SERVER, 1, 80, .flags = RST, .seq = 106));
    rig_send(TDM_INSIDE, TCP(CLIENT, SERVER, 1, 80, .flags = SYN, .seq = 9000));
    expect_fate(TDM_INSIDE, ASK(CLIENT, SERVER, 1, .text = "a"), "flow_blocked");
    open_from(TDM_INSIDE, CLIENT, SERVER, 1, 0);
    expect_fate(TDM_INSIDE, ASK(CLIENT, SERVER, 1, .text = "a"), "out");
}

TEST(a_new_firewall_resets_what_it_denies_even_behind_a_nat)
{
    rig_start(nat(""));
    open_from(TDM_INSIDE, CLIENT, SERVER, 1, 0);
    RESTART(nat(""), firewall(443));
    expect_reset(TDM_INSIDE, ASK(CLIENT, SERVER, 1, .text = "a"));
    expect_reset(TDM_OUTSIDE, REPLY(SERVER, PUBLIC, 5000, .text = "a"));
    expect_count("dropped.firewall", 2);
}

TEST(bindings_come_back_with_their_flows)
{
    rig_start(nat(""));
    open_from(TDM_INSIDE, CLIENT, SERVER, 1, 7);
    rig_pass(TDM_INSIDE, UDP(OTHER, SERVER, 9, 53));
    RESTART(INSPECT(), nat("'ports': [1, 65535]"));
    expect_packet(rig_pass(TDM_OUTSIDE, REPLY(SERVER, PUBLIC, 5000, .vlan = {7})),
                  REPLY(SERVER, CLIENT, 1, .vlan = {7}));
    expect_packet(rig_pass(TDM_INSIDE, ASK(CLIENT, SERVER, 1, .vlan = {7})),
                  ASK(PUBLIC, SERVER, 5000, .vlan = {7}));
    expect_packet(rig_pass(TDM_OUTSIDE, UDP(SERVER, PUBLIC, 54, 5000)), UDP(SERVER, OTHER, 54, 9));
    rig_age(7441);
    rig_wait_ms(3000);
    expect_count("steps.1.bindings", 0);
}

TEST(a_connection_that_has_lost_its_binding_is_reset)
{
    const char *changes[] = {"'to': '203.0.113.10', 'ports': [1, 65535]", "'ports': [1, 100]"};
    for (size_t i = 0; i < COUNT(changes); i++) {
        rig_start(nat(""));
        open_from(TDM_INSIDE, CLIENT, SERVER, 1, 0);
        RESTART(nat(changes[i]));
        expect_reset(TDM_INSIDE, ASK(CLIENT, SERVER, 1, .text = "a"));
        expect_reset(TDM_INSIDE, ASK(CLIENT, SERVER, 1, .text = "a"));
        open_from(TDM_INSIDE, CLIENT, SERVER, 1, 0);
        rig_stop(NULL);
    }
    rig_start(nat("")); /* as after a crash */
    expect_reset(TDM_INSIDE, ASK(CLIENT, SERVER, 1, .text = "a"));
    expect_fate(TDM_OUTSIDE, REPLY(SERVER, PUBLIC, 5000, .text = "a"), "nat_no_binding");
    rig_pass(TDM_INSIDE, ASK(CLIENT, SERVER, 5000, .text = "it can keep its port"));
}

TEST(a_forwards_connections_last_as_long_as_the_forward)
{
    const char *forward =
        "'forwards': [{'proto': 6, 'port': 80, 'address': '" OTHER "', 'to_port': 80}], "
        "'ports': [1, 65535]";
    rig_start(nat(forward));
    find_other_from(PUBLIC);
    open_from(TDM_OUTSIDE, SERVER, PUBLIC, 1, 0);
    RESTART(nat(forward));
    expect_packet(rig_pass(TDM_INSIDE, REPLY(OTHER, SERVER, 1, .text = "a")),
                  REPLY(PUBLIC, SERVER, 1, .text = "a"));
    RESTART(nat("'ports': [1, 65535]"));
    expect_fate(TDM_OUTSIDE, ASK(SERVER, PUBLIC, 1, .text = "a"), "nat_no_binding");
    expect_reset(TDM_INSIDE, REPLY(OTHER, SERVER, 1, .text = "a"));
}

TEST(a_connection_keeps_its_back_end_or_is_reset)
{
    rig_start(balance(OTHER));
    find_other_from(VIRTUAL);
    open_from(TDM_OUTSIDE, SERVER, VIRTUAL, 1, 0);
    RESTART(balance(OTHER));
    expect_count("steps.0.backends.0.active", 1);
    expect_packet(rig_pass(TDM_INSIDE, REPLY(OTHER, SERVER, 1, .text = "a")),
                  REPLY(VIRTUAL, SERVER, 1, .text = "a"));
    RESTART(balance(CLIENT));
    expect_reset(TDM_OUTSIDE, ASK(SERVER, VIRTUAL, 1, .text = "a"));
}

TEST(marks_are_kept_by_name)
{
    rig_start(rig_step("{'kind': 'mark', 'name': 'kept'}"));
    open_from(TDM_INSIDE, CLIENT, SERVER, 1, 0);
    RESTART(rig_with(firewall(80), "'marks': ['new']"), rig_with(INSPECT(), "'marks': ['kept']"));
    expect_fate(TDM_INSIDE, ASK(CLIENT, SERVER, 1, .text = "drop"), "ids_rule");
    expect_count("steps.0.rule_hits.0", 0);
}

TEST(a_full_table_comes_back_and_the_time_between_counts_as_idle)
{
    rig_start(firewall(80));
    for (unsigned port = 1; port <= RIG_FLOWS; port++) {
        open_from(TDM_INSIDE, CLIENT, SERVER, (uint16_t)port, 0);
        rig_age(1);
    }
    rig_pass(TDM_INSIDE, ASK(CLIENT, SERVER, 1, .text = "the oldest is now the newest"));
    int file = stop();
    rig_start(firewall(80));
    rig_age(RIG_FLOWS);
    restore(dup(file));
    expect_count("flows.active", RIG_FLOWS);
    rig_age(7440 - 9);
    expect_count("flows.active", 10);
    rig_stop(NULL);
    rig_start(firewall(80));
    rig_age(RIG_FLOWS + 7440);
    restore(file);
    expect_count("flows.created", 1);
}

static bool restores(const uint8_t *bytes, size_t len)
{
    int file = memfd_create("flows", 0);
    assert_int_equal(write(file, bytes, len), len);
    bool sound = tdm_flows_restore(rig.chain, file);
    close(file);
    return sound;
}

TEST(a_flow_keeps_its_id)
{
    rig_start(INSPECT(), nat(""));
    open_from(TDM_INSIDE, CLIENT, SERVER, 1, 0);
    uint64_t id = tdm_flow_table_at(rig.chain->tracker.flows, 0)->id;
    int file = stop();
    rig_start(INSPECT(), nat(""));
    assert_true(tdm_flows_restore(rig.chain, file));
    close(file);
    rig_pass(TDM_OUTSIDE, REPLY(SERVER, PUBLIC, 5000, .text = "a"));
    assert_int_equal(tdm_flow_table_at(rig.chain->tracker.flows, 0)->id, id);
}

TEST(a_file_of_the_first_version_is_read)
{
    static const char hex[] = /* an entry, two keys and a translation */
        "65000000f501000065000000f5010000640000000000000044030301"
        "0100500000000000000006000a000001c6336407"
        "500088130000000000000600c6336407cb007109"
        "097100cb0100000a881301000200000000010101";
    enum { FLOWS_AT = 536, FLOWS_LEN = sizeof hex / 2 };
    uint8_t bytes[FLOWS_AT + FLOWS_LEN + sizeof(uint64_t)] = "TDMFLOWS\1";
    for (size_t i = 0; i < FLOWS_LEN; i++)
        bytes[FLOWS_AT + i] = (uint8_t)strtoul((char[]){hex[2 * i], hex[2 * i + 1], 0}, NULL, 16);
    memcpy(bytes + FLOWS_AT + FLOWS_LEN, &(uint64_t){XXH3_64bits(bytes, FLOWS_AT + FLOWS_LEN)},
           sizeof(uint64_t));
    rig_start(nat(""));
    assert_true(restores(bytes, sizeof bytes));
    expect_packet(rig_pass(TDM_OUTSIDE, REPLY(SERVER, PUBLIC, 5000, .text = "a")),
                  REPLY(SERVER, CLIENT, 1, .text = "a"));
}

TEST(a_damaged_file_is_ignored_and_a_forged_one_does_no_harm)
{
    enum { VERSION_AT = 8, FLOWS_AT = 536 };
    rig_start(INSPECT(), nat(""));
    open_from(TDM_INSIDE, CLIENT, SERVER, 1, 0);
    open_from(TDM_INSIDE, CLIENT6, SERVER6, 1, 0);
    uint8_t bytes[1024];
    int file = stop();
    size_t len = (size_t)pread(file, bytes, sizeof bytes, 0), body = len - sizeof(uint64_t);
    close(file);
    rig_start(INSPECT(), balance(OTHER), nat(""));
    for (size_t at = 1; at < len; at++) {
        bytes[at] ^= 1;
        assert_false(restores(bytes, len));
        bytes[at] ^= 1;
        assert_false(restores(bytes, at));
    }
    bytes[VERSION_AT]++;
    memcpy(bytes + body, &(uint64_t){XXH3_64bits(bytes, body)}, sizeof(uint64_t));
    assert_false(restores(bytes, len));
    bytes[VERSION_AT]--;
    expect_count("flows.created", 0);

    for (size_t bit = (size_t)FLOWS_AT * 8; bit < body * 8; bit++) {
        bytes[bit / 8] ^= (uint8_t)(1 << bit % 8);
        memcpy(bytes + body, &(uint64_t){XXH3_64bits(bytes, body)}, sizeof(uint64_t));
        restores(bytes, len);
        bytes[bit / 8] ^= (uint8_t)(1 << bit % 8);
        rig_input(TDM_OUTSIDE, REPLY(SERVER, PUBLIC, 5000, .text = "a"));
        rig_settle();
        rig_age(8000);
    }
    expect_count("flows.active", 0);
    expect_count("flows.translated", 0);
    open_from(TDM_INSIDE, OTHER, SERVER, 2, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(connections_are_picked_up_by_other_steps_unless_they_were_blocked),
        RIG_TEST(only_a_whole_new_handshake_frees_a_blocked_connections_ports),
        RIG_TEST(a_new_firewall_resets_what_it_denies_even_behind_a_nat),
        RIG_TEST(bindings_come_back_with_their_flows),
        RIG_TEST(a_connection_that_has_lost_its_binding_is_reset),
        RIG_TEST(a_forwards_connections_last_as_long_as_the_forward),
        RIG_TEST(a_connection_keeps_its_back_end_or_is_reset),
        RIG_TEST(marks_are_kept_by_name),
        RIG_TEST(a_full_table_comes_back_and_the_time_between_counts_as_idle),
        RIG_TEST(a_flow_keeps_its_id),
        RIG_TEST(a_file_of_the_first_version_is_read),
        RIG_TEST(a_damaged_file_is_ignored_and_a_forged_one_does_no_harm),
    };
    return cmocka_run_group_tests(tests, rig_setup, NULL);
}
