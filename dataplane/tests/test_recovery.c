/* What becomes of bindings, back ends, marks and blocks when a front end is killed. */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "chain/recovery.h"
#include "support/hosts.h"

#define PUBLIC "203.0.113.9"
#define VIRTUAL "203.0.113.80"
#define OTHER "10.0.0.2"
#define STRANGER "198.51.100.8"

enum { HEADER_BYTES = 4096, ENTRY_BYTES = 96, JOURNAL_BYTES = 1 << 20 };

static int journal = -1;
static size_t journal_bytes;
static int run = 1;

static json_t *nat(const char *more)
{
    return rig_with(rig_step("{'kind': 'nat', 'to': '" PUBLIC "', 'ports': [5000, 5000], "
                             "'sources': ['0.0.0.0/0']}"),
                    more);
}

static json_t *mark_all(void)
{
    return rig_step("{'kind': 'mark', 'name': 'all'}");
}

static json_t *outbound_only(void)
{
    return rig_step("{'kind': 'firewall', 'allow': [false, true], 'entries': [{'rule': 1, "
                    "'sides': 1, 'proto': -1, 'src': '0.0.0.0/0', 'dst': '0.0.0.0/0', "
                    "'sport': [0, 65535], 'dport': [0, 65535]}]}");
}

/* As a front end does. It may have the saved flows of an orderly stop, or else -1. */
static void open_journal(int saved_flows)
{
    json_t *config = rig_step("{'journal': '/proc/self/fd/%d', 'journal_bytes': %zu, 'run': %d}",
                              journal, journal_bytes, run);
    tdm_recovery_open(rig.chain, config);
    json_decref(config);
    if (saved_flows >= 0)
        assert_true(tdm_flows_restore(rig.chain, saved_flows));
    tdm_recovery_start(rig.chain);
}

static void new_journal(size_t bytes)
{
    if (journal >= 0)
        close(journal);
    journal = memfd_create("journal", 0);
    journal_bytes = bytes;
    open_journal(-1);
}

/* The next chain finds the file as it is now, whatever this one does on its way out. */
static void kill_chain(void)
{
    static uint8_t bytes[JOURNAL_BYTES];
    assert_int_equal(pread(journal, bytes, journal_bytes, 0), journal_bytes);
    rig_stop(NULL);
    assert_int_equal(pwrite(journal, bytes, journal_bytes, 0), journal_bytes);
}

/* The next one starts at this second of the first one's clock. */
#define CRASH(second, ...)                                                                         \
    do {                                                                                           \
        kill_chain();                                                                              \
        rig_start(__VA_ARGS__);                                                                    \
        rig_age((second)-1);                                                                       \
        open_journal(-1);                                                                          \
    } while (0)

static void open_connection(uint16_t port, uint16_t outside_port)
{
    rig_pass(TDM_INSIDE, TCP(CLIENT, SERVER, port, 80, .flags = SYN, .seq = 100));
    rig_pass(TDM_OUTSIDE,
             TCP(SERVER, PUBLIC, 80, outside_port, .flags = SYN | ACK, .seq = 500, .ack = 101));
    rig_pass(TDM_INSIDE, TCP(CLIENT, SERVER, port, 80, .flags = ACK, .seq = 101, .ack = 501));
}

static struct tdm_flow *only_flow(void)
{
    struct tdm_flow_table *table = rig.chain->tracker.flows;
    expect_count("flows.active", 1);
    uint32_t at = 0;
    while (!tdm_flow_table_at(table, at))
        at++;
    return tdm_flow_table_at(table, at);
}

TEST(a_long_download_goes_on_where_the_server_speaks_first)
{
    enum { FAR_ON = 1 << 30 };
    rig_start(outbound_only(), nat(""));
    new_journal(JOURNAL_BYTES);
    open_connection(1, 5000);
    rig_age(5000);
    rig_pass(TDM_INSIDE, TCP(CLIENT, SERVER, 1, 80, .flags = ACK, .seq = 101, .ack = 501));
    rig_age(5000);
    uint64_t id = only_flow()->id;
    CRASH(10003, outbound_only(), nat(""));
    CRASH(10005, outbound_only(), nat(""));
    assert_int_equal(only_flow()->id, id);
    expect_packet(rig_pass(TDM_OUTSIDE, TCP(SERVER, PUBLIC, 80, 5000, .flags = FIN | ACK,
                                            .seq = FAR_ON, .ack = 101)),
                  TCP(SERVER, CLIENT, 80, 1, .flags = FIN | ACK, .seq = FAR_ON, .ack = 101));
    assert_int_equal(only_flow()->state, TDM_FLOW_ESTABLISHED);
    rig_pass(TDM_INSIDE,
             TCP(CLIENT, SERVER, 1, 80, .flags = FIN | ACK, .seq = 101, .ack = FAR_ON + 1));
    assert_int_equal(only_flow()->state, TDM_FLOW_CLOSED);
    assert_int_equal(only_flow()->tcp.acknowledged[1], FAR_ON + 1);
    rig_age(61);
    expect_count("flows.journal_entries", 0);
    CRASH(10070, outbound_only(), nat(""));
    expect_count("flows.created", 0);
}

TEST(a_connection_whose_syn_has_just_left_is_opened)
{
    rig_start(outbound_only(), INSPECT(), nat(""));
    new_journal(JOURNAL_BYTES);
    rig_pass(TDM_INSIDE, TCP(CLIENT, SERVER, 1, 80, .flags = SYN, .seq = 100));
    CRASH(2, outbound_only(), INSPECT(), nat(""));
    rig_pass(TDM_OUTSIDE,
             TCP(SERVER, PUBLIC, 80, 5000, .flags = SYN | ACK, .seq = 500, .ack = 101));
    rig_pass(TDM_INSIDE, TCP(CLIENT, SERVER, 1, 80, .flags = ACK, .seq = 101, .ack = 501));
    assert_int_equal(only_flow()->state, TDM_FLOW_ESTABLISHED);
    CRASH(7450, outbound_only(), INSPECT(), nat(""));
    expect_count("flows.created", 0);
}

TEST(a_blocked_connection_stays_blocked_and_none_is_vouched_for_without_a_checkpoint)
{
    char path[] = P_tmpdir "/tandem-checkpoint-XXXXXX";
    close(mkstemp(path));
    rig.checkpoint = path;
    rig_start(INSPECT(), nat(""));
    new_journal(JOURNAL_BYTES);
    open_connection(1, 5000);
    struct frame ask =
        TCP(CLIENT, SERVER, 1, 80, .flags = ACK, .seq = 101, .ack = 501, .text = "block");
    struct frame reply =
        TCP(SERVER, PUBLIC, 80, 5000, .flags = ACK, .seq = 501, .ack = 101, .text = "a");
    expect_fate(TDM_INSIDE, ask, "ids_rule");
    kill_chain();
    rig.checkpoint = path;
    rig_start(INSPECT(), nat(""));
    unlink(path);
    open_journal(-1);
    expect_fate(TDM_OUTSIDE, reply, "flow_blocked");
    CRASH(2, INSPECT(), nat(""));
    rig_send(TDM_OUTSIDE, reply);
    assert_false(rig.requests[rig.request_count - 1].header.flags & TDM_H_RESUMED);
}

TEST(marks_are_kept_by_name_from_the_packet_that_set_them)
{
    rig_start(mark_all(), rig_with(INSPECT(), "'on_match': [{'sids': [3, 3], 'mark': 'bulk'}]"));
    new_journal(JOURNAL_BYTES);
    rig_pass(TDM_INSIDE, UDP(CLIENT6, SERVER6, 1, 53, .text = "match3"));
    rig_pass(TDM_INSIDE, UDP(CLIENT6, SERVER6, 2, 53));
    expect_count("flows.journal_entries", 2);
    for (uint32_t second = 2; second < 4; second++) {
        CRASH(second, rig_step("{'kind': 'mirror', 'marks': ['bulk']}"));
        rig_pass(TDM_OUTSIDE, UDP(SERVER6, CLIENT6, 53, 2));
        assert_int_equal(rig.tapped_count, 0);
        rig_pass(TDM_OUTSIDE, UDP(SERVER6, CLIENT6, 53, 1));
        assert_int_equal(rig.tapped_count, 1);
    }
}

/* As the switch hands over a frame that is for another VM: see chain/local.h. */
static void expect_local_delivery(struct frame frame)
{
    rig.chain->shares_uplink = true;
    struct frame flagged = frame_resize(frame, frame.len);
    flagged.data[6] |= 1;
    assert_frame_equal(rig_pass(TDM_INSIDE, flagged), frame);
}

static json_t *outbound_dns_only(void)
{
    return rig_step("{'kind': 'firewall', 'allow': [false, true], "
                    "'entries': ['1 1 17 * * * * 53']}");
}

TEST(a_vm_goes_on_answering_a_flow_that_was_marked_before_its_first_answer)
{
    rig_start(mark_all(), outbound_dns_only());
    new_journal(JOURNAL_BYTES);
    expect_local_delivery(UDP(CLIENT, OTHER, 9, 53));
    expect_local_delivery(UDP(OTHER, CLIENT, 53, 9));
    CRASH(2, mark_all(), outbound_dns_only());
    expect_local_delivery(UDP(OTHER, CLIENT, 53, 9));
    assert_int_equal(only_flow()->state, TDM_FLOW_ANSWERED);
}

static json_t *balance(const char *backends)
{
    return rig_step("{'kind': 'balance', 'address': '" VIRTUAL "', 'port': 80, 'proto': 6, "
                    "'backends': [%s], 'check': {'kind': 'none', 'port': 0, 'interval_ms': 100, "
                    "'fall': 2, 'rise': 2}}",
                    backends);
}

TEST(a_connection_keeps_a_back_end_that_it_would_not_get_now)
{
    rig_start(balance("{'address': '" OTHER "', 'port': 80}"));
    new_journal(JOURNAL_BYTES);
    rig_send(TDM_OUTSIDE, TCP(SERVER, VIRTUAL, 1, 80, .flags = SYN));
    rig_send(TDM_INSIDE, frame_arp(ARP_REPLY, OTHER, VIRTUAL));
    CRASH(2, balance("{'address': '" OTHER "', 'port': 80, 'drain': true}, "
                     "{'address': '" CLIENT "', 'port': 80}"));
    expect_count("steps.0.backends.0.active", 1);
    expect_packet(rig_pass(TDM_INSIDE, TCP(OTHER, SERVER, 80, 1, .flags = SYN | ACK)),
                  TCP(VIRTUAL, SERVER, 80, 1, .flags = SYN | ACK));
}

TEST(a_binding_that_no_flow_uses_lasts_its_time_through_either_kind_of_stop)
{
    const char *vlans = "'vlans': [{'id': 10, 'gateway': '10.0.0.254/24'}]";
    for (unsigned orderly = 0; orderly < 2; orderly++) {
        rig.lossless = true;
        rig_start(nat(vlans));
        new_journal(JOURNAL_BYTES);
        rig_pass(TDM_INSIDE, UDP(CLIENT, SERVER, 9, 53, .vlan = {10}));
        rig_age(100);
        expect_count("flows.active", 0);
        int saved = orderly ? memfd_create("flows", 0) : -1;
        assert_true(!orderly || tdm_flows_save(rig.chain, saved));
        kill_chain();
        rig_start(nat(vlans));
        rig_age(150);
        open_journal(saved);
        if (orderly)
            close(saved);
        CRASH(200, nat(vlans));
        expect_fate(TDM_OUTSIDE, UDP(STRANGER, PUBLIC, 53, 5000), "nat_no_binding");
        expect_packet(rig_pass(TDM_OUTSIDE, UDP(SERVER, PUBLIC, 53, 5000)),
                      UDP(SERVER, CLIENT, 53, 9, .vlan = {10}, .hop_limit = 63));
        assert_int_equal(frame_parse(rig_last().frame).vlan[0], 10);
        rig_age(102);
        expect_fate(TDM_OUTSIDE, UDP(SERVER, PUBLIC, 53, 5000), "nat_no_binding");
        expect_count("flows.journal_entries", 0);
        rig_stop(NULL);
    }
    rig_start(nat(""));
    new_journal(JOURNAL_BYTES);
    rig_pass(TDM_INSIDE, UDP(CLIENT, SERVER, 9, 53));
    rig_age(100);
    rig_pass(TDM_INSIDE, TCP(CLIENT, SERVER, 9, 80, .flags = SYN));
    expect_count("flows.journal_entries", 2);
    assert_null(rig_edit(outbound_only()));
    rig_wait_ms(100);
    expect_count("flows.journal_entries", 0);
}

TEST(a_binding_outlasts_a_flow_that_timed_out_while_there_was_no_front_end)
{
    rig_start(nat(""));
    new_journal(JOURNAL_BYTES);
    rig_pass(TDM_INSIDE, UDP(CLIENT, SERVER, 9, 53));
    CRASH(100, nat(""));
    expect_packet(rig_pass(TDM_OUTSIDE, UDP(SERVER, PUBLIC, 53, 5000)), UDP(SERVER, CLIENT, 53, 9));
    expect_count("flows.expired", 1);
}

TEST(blocks_are_as_they_were_at_the_crash_and_keep_their_ends)
{
    rig_start(mark_all());
    new_journal(JOURNAL_BYTES);
    rig_block(SERVER, 5000);
    rig_block(SERVER, 100);
    rig_block(SERVER6, 50);
    rig_block(STRANGER, 5000);
    rig_block(STRANGER, 0);
    expect_count("flows.journal_entries", 2);
    CRASH(40, mark_all());
    expect_fate(TDM_INSIDE, UDP(CLIENT, SERVER, 1, 2), "address_blocked");
    expect_fate(TDM_INSIDE, UDP(CLIENT6, SERVER6, 1, 2), "address_blocked");
    expect_fate(TDM_INSIDE, UDP(CLIENT, STRANGER, 1, 2), "out");
    CRASH(99, mark_all());
    expect_count("addresses_blocked", 1);
    expect_fate(TDM_INSIDE, UDP(CLIENT, SERVER, 1, 2), "address_blocked");
    rig_age(3);
    expect_count("addresses_blocked", 0);
    expect_count("flows.journal_entries", 0);
}

TEST(a_block_outlasts_a_front_end_that_saves_its_flows_but_not_the_chains_run)
{
    rig_start(mark_all());
    new_journal(JOURNAL_BYTES);
    rig_block(SERVER, 5000);
    rig_pass(TDM_INSIDE, UDP(CLIENT, STRANGER, 1, 2));
    int saved_flows = memfd_create("flows", 0);
    assert_true(tdm_flows_save(rig.chain, saved_flows));
    kill_chain();
    rig_start(mark_all());
    open_journal(saved_flows);
    close(saved_flows);
    expect_count("flows.created", 1);
    expect_fate(TDM_INSIDE, UDP(CLIENT, SERVER, 1, 2), "address_blocked");
    run++;
    CRASH(2, mark_all());
    expect_count("flows.created", 1);
    expect_fate(TDM_INSIDE, UDP(CLIENT, SERVER, 1, 2), "out");
}

TEST(the_file_grows_only_with_the_flows_that_are_open_at_once_and_a_full_one_says_so)
{
    rig_start(nat("'ports': [1, 65535]"));
    new_journal(JOURNAL_BYTES);
    for (uint16_t port = 1; port < 3000; port++) {
        rig_input(TDM_INSIDE, TCP(CLIENT, SERVER, port, 80, .flags = SYN));
        rig_input(TDM_INSIDE, TCP(CLIENT, SERVER, port, 80, .flags = RST, .seq = 1));
    }
    struct stat about;
    assert_int_equal(fstat(journal, &about), 0);
    assert_in_range(about.st_blocks * 512, ENTRY_BYTES * RIG_FLOWS / 2, 1 << 16);
    expect_count("flows.journal_refused", 0);
    rig_stop(NULL);

    rig_start(mark_all(), nat("'ports': [1, 65535]"));
    new_journal(HEADER_BYTES + 2 * ENTRY_BYTES);
    for (uint16_t port = 1; port <= 3; port++)
        rig_pass(TDM_INSIDE, UDP(CLIENT, SERVER, port, 53));
    assert_true(rig_count("flows.journal_refused") > 0);
    CRASH(2, nat("'ports': [1, 65535]"));
    expect_count("flows.translated", 2);
}

TEST(a_forged_journal_does_no_harm)
{
    enum { ENTRIES = 64, BYTES = HEADER_BYTES + ENTRIES * ENTRY_BYTES, REACH_AT = 8 };
    rig_start(nat(""));
    new_journal(BYTES);
    rig_pass(TDM_INSIDE, UDP(CLIENT, SERVER, 9, 53));
    rig_age(40);
    open_connection(1, 5000);
    uint8_t model[BYTES], bytes[BYTES];
    assert_int_equal(pread(journal, model, BYTES, 0), BYTES);
    uint64_t seed = 4, restored = 0;
    for (unsigned round = 0; round < 12; round++) {
        rig_stop(NULL);
        memcpy(bytes, model, BYTES);
        memset(bytes + REACH_AT, 0xff, sizeof(uint32_t));
        for (uint8_t *entry = bytes + HEADER_BYTES; entry < bytes + BYTES; entry += ENTRY_BYTES) {
            memcpy(entry, model + HEADER_BYTES + (size_t)ENTRY_BYTES * random_below(&seed, 3),
                   ENTRY_BYTES);
            for (unsigned i = 0; i <= round; i++)
                entry[random_below(&seed, ENTRY_BYTES)] = (uint8_t)random_below(&seed, 256);
        }
        assert_int_equal(pwrite(journal, bytes, BYTES, 0), BYTES);
        rig_start(outbound_only(), balance("{'address': '" OTHER "', 'port': 80}"), nat(""));
        open_journal(-1);
        restored += rig_count("flows.active");
        rig_send(TDM_OUTSIDE, TCP(SERVER, PUBLIC, 80, 5000, .flags = ACK));
        rig_send(TDM_OUTSIDE, UDP(SERVER, PUBLIC, 53, 5000));
        rig_age(8000);
        expect_count("flows.active", 0);
        expect_count("flows.translated", 0);
    }
    assert_true(restored > 12);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_long_download_goes_on_where_the_server_speaks_first),
        RIG_TEST(a_connection_whose_syn_has_just_left_is_opened),
        RIG_TEST(a_blocked_connection_stays_blocked_and_none_is_vouched_for_without_a_checkpoint),
        RIG_TEST(marks_are_kept_by_name_from_the_packet_that_set_them),
        RIG_TEST(a_vm_goes_on_answering_a_flow_that_was_marked_before_its_first_answer),
        RIG_TEST(a_connection_keeps_a_back_end_that_it_would_not_get_now),
        RIG_TEST(a_binding_that_no_flow_uses_lasts_its_time_through_either_kind_of_stop),
        RIG_TEST(a_binding_outlasts_a_flow_that_timed_out_while_there_was_no_front_end),
        RIG_TEST(blocks_are_as_they_were_at_the_crash_and_keep_their_ends),
        RIG_TEST(a_block_outlasts_a_front_end_that_saves_its_flows_but_not_the_chains_run),
        RIG_TEST(the_file_grows_only_with_the_flows_that_are_open_at_once_and_a_full_one_says_so),
        RIG_TEST(a_forged_journal_does_no_harm),
    };
    return cmocka_run_group_tests(tests, rig_setup, NULL);
}
