/* The front end's `drop`, `firewall` and `nat` records. */
#include <sys/mman.h>
#include <unistd.h>

#include "chain/event_log.h"
#include "support/hosts.h"

#define PUBLIC "203.0.113.9"
#define ASK(port, words) UDP(CLIENT, SERVER, port, 53, .text = (words))

static int file;
static json_t *records;

static void keep_log(unsigned rate)
{
    static char path[32];
    file = memfd_create("events", 0);
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    rig.events = path;
    rig.drop_log_rate = rate;
}

static int stop(void **state)
{
    json_decref(records);
    records = NULL;
    close(file);
    return rig_stop(state);
}

static size_t read_written(void)
{
    json_decref(records);
    records = json_array();
    FILE *lines = fopen(rig.events, "re");
    assert_non_null(lines);
    char *line = NULL;
    for (size_t size = 0; getline(&line, &size, lines) > 0;) {
        json_t *record = json_loads(line, JSON_REJECT_DUPLICATES, NULL);
        json_array_append_new(records, record ? record : json_null());
    }
    free(line);
    fclose(lines);
    return json_array_size(records);
}

static size_t read_log(void)
{
    tdm_chain_flush_log(rig.chain);
    return read_written();
}

/* A null stands for a key that is absent. */
static bool holds(const json_t *value, json_t *wanted)
{
    if (!json_is_object(wanted))
        return json_is_null(wanted) ? !value : json_equal(value, wanted);
    for (void *at = json_object_iter(wanted); at; at = json_object_iter_next(wanted, at)) {
        if (!holds(json_object_get(value, json_object_iter_key(at)), json_object_iter_value(at)))
            return false;
    }
    return true;
}

/* How many records have these members, and how many packets those count. */
static unsigned count_records(const char *members, uint64_t *packets)
{
    json_t *wanted = rig_step("{%s}", members);
    unsigned count = 0;
    *packets = 0;
    for (size_t i = 0; i < json_array_size(records); i++) {
        const json_t *record = json_array_get(records, i);
        if (!holds(record, wanted))
            continue;
        count++;
        *packets += (uint64_t)json_integer_value(
            json_object_get(json_object_get(record, "drop"), "packets"));
    }
    json_decref(wanted);
    return count;
}

static void expect_records(const char *members, unsigned count, uint64_t packets)
{
    uint64_t found;
    if (count_records(members, &found) != count || found != packets)
        fail_msg("not %u with %s in %s", count, members, json_dumps(records, JSON_COMPACT));
}

static json_t *firewall(void)
{
    return rig_step("{'kind': 'firewall', 'allow': [false, false, true, true], 'logged': [2], "
                    "'entries': ['1 3 6 * * * * 23', '2 3 17 * * * * 53', '3 3 6 * * * * 80'], "
                    "'lines': ['default: deny', 'no \\'telnet\\'', 'dns', 'web']}");
}

static json_t *nat(bool logs)
{
    return rig_step("{'kind': 'nat', 'to': '" PUBLIC "', 'ports': [5000, 5000], "
                    "'sources': ['0.0.0.0/0'], 'log': %s}",
                    logs ? "true" : "false");
}

static void flood(unsigned flows, uint16_t to_port)
{
    for (unsigned port = 1; port <= flows; port++)
        rig_input(TDM_OUTSIDE, TCP(SERVER, CLIENT, (uint16_t)port, to_port, .flags = SYN));
}

TEST(refused_packets_are_gathered_by_their_addresses_and_name_the_rule)
{
    keep_log(10);
    rig_start(INSPECT(), firewall());
    for (unsigned i = 0; i < 3; i++) {
        expect_fate(TDM_INSIDE, TCP(CLIENT, SERVER, 9, 23, .flags = SYN, .vlan = {7}), "firewall");
        rig_age(1);
    }
    expect_fate(TDM_OUTSIDE, ICMP6(SERVER6, CLIENT6, 0, 128), "firewall");
    expect_fate(TDM_OUTSIDE, frame_of_type(0x88cc, 60), "firewall");
    assert_int_equal(read_log(), 3);
    expect_records("'timestamp': '1970-01-01T00:00:01.000000+0000', 'event_type': 'drop', "
                   "'src_ip': '" CLIENT "', 'src_port': 9, 'dest_port': 23, 'vlan': [7], "
                   "'drop': {'reason': 'firewall', 'step': 2, 'kind': 'firewall', 'rule': 1, "
                   "'line': 'no \\'telnet\\'', 'bytes': 174, 'from': 'inside', "
                   "'end': '1970-01-01T00:00:03.000000+0000'}",
                   1, 3);
    expect_records("'src_ip': '" SERVER6 "', 'proto': 'IPv6-ICMP', 'icmp_type': 128, "
                   "'src_port': null, 'drop': {'rule': 'default', 'line': 'default: deny'}",
                   1, 1);
    expect_records("'src_ip': null, 'flow_id': null, 'ether': {'ether_type': 35020}", 1, 1);
}

TEST(a_blocked_flows_later_packets_name_the_rule_that_blocked_it)
{
    keep_log(10);
    rig_start(firewall(), INSPECT());
    rig_pass(TDM_INSIDE, ASK(1, "hello"));
    expect_fate(TDM_INSIDE, ASK(1, "block7"), "ids_rule");
    expect_fate(TDM_INSIDE, ASK(1, "more"), "flow_blocked");
    expect_fate(TDM_OUTSIDE, UDP(SERVER, CLIENT, 53, 1), "flow_blocked");
    expect_fate(TDM_INSIDE, ASK(2, "block"), "ids_rule");
    expect_fate(TDM_INSIDE, ASK(2, "more"), "flow_blocked");
    read_log();
    expect_records("'drop': {'reason': 'ids_rule', 'step': 2, 'rule': 7, 'line': null}", 1, 1);
    expect_records("'drop': {'reason': 'flow_blocked', 'kind': 'inspect', 'rule': 7}", 1, 2);
    /* Not the firewall's rule, which allowed it. */
    expect_records("'src_port': 2, 'event_type': 'drop', 'drop': {'rule': null}", 2, 2);
}

TEST(a_drop_before_or_after_the_steps_names_none)
{
    keep_log(10);
    rig_start(firewall());
    expect_fate(TDM_INSIDE, frame_resize(ASK(1, "x"), 9), "too_short");
    rig.output_full = true;
    expect_fate(TDM_INSIDE, ASK(1, "x"), "output_full");
    rig_block(CLIENT, 5);
    expect_fate(TDM_INSIDE, ASK(1, "x"), "address_blocked");
    read_log();
    expect_records("'event_type': 'drop', 'drop': {'step': null, 'rule': null}", 3, 3);
    expect_records("'flow_id': null, 'drop': {'reason': 'address_blocked'}", 0, 0);
}

TEST(a_flood_is_counted_and_hides_no_other_reason_or_rule)
{
    keep_log(10);
    rig_start(firewall());
    flood(1000, 22);
    flood(2, 23);
    flood(1, 22);
    expect_fate(TDM_INSIDE, frame_resize(ASK(1, "x"), 30), "firewall_malformed");
    read_log();
    expect_records("'drop': {'rule': 'default', 'left_out': null}", 10, 11);
    expect_records("'src_ip': null, 'drop': {'rule': 'default', 'left_out': true}", 1, 990);
    expect_records("'dest_port': 23", 2, 2);
    expect_records("'drop': {'reason': 'firewall_malformed', 'left_out': null}", 1, 1);
    expect_count("event_log.drops_left_out", 990);
    expect_count("event_log.records", 14);
}

TEST(drops_by_more_rules_than_it_tells_apart_still_add_up)
{
    enum { RULES = 300, EACH = 6 };
    json_t *step = rig_step("{'kind': 'firewall', 'allow': [true], 'entries': []}");
    for (unsigned rule = 1; rule <= RULES; rule++) {
        json_array_append_new(json_object_get(step, "allow"), json_false());
        json_array_append_new(json_object_get(step, "entries"),
                              json_sprintf("%u 3 6 * * * * %u", rule, rule));
    }
    keep_log(1);
    rig_start(step);
    for (unsigned rule = 1; rule <= RULES; rule++)
        flood(EACH, (uint16_t)rule);
    assert_true(read_log() <= 325); /* 64 rules and the bare reason: 4 records each, and a count */
    uint64_t packets;
    count_records("'drop': {'reason': 'firewall'}", &packets);
    assert_int_equal(packets, RULES * EACH);
}

TEST(records_are_written_after_a_second_and_the_rate_then_starts_afresh)
{
    keep_log(5);
    rig_start(firewall());
    flood(6, 22);
    rig_wait_ms(900);
    assert_int_equal(read_written(), 0);
    rig_wait_ms(200);
    flood(5, 22);
    assert_int_equal(read_log(), 11);
    expect_records("'drop': {'left_out': true}", 1, 1);
}

TEST(an_edit_turns_it_off_and_a_waiting_record_keeps_its_line)
{
    keep_log(5);
    rig_start(firewall());
    flood(1, 23);
    rig.drop_log_rate = 0;
    assert_null(rig_edit(rig_step("{'kind': 'firewall', 'allow': [false], 'entries': []}")));
    flood(3, 22);
    assert_int_equal(read_log(), 1);
    expect_records("'drop': {'line': 'no \\'telnet\\''}", 1, 1);
}

TEST(packets_that_end_as_they_should_are_only_counted_and_seldom)
{
    keep_log(5);
    rig_start(rig_step("{'kind': 'divert'}"));
    for (unsigned second = 0; second < 5; second++) {
        flood(20, 22);
        rig_wait_ms(1100);
    }
    assert_int_equal(read_log(), 2);
    expect_records("'src_ip': null, 'drop': {'reason': 'diverted', 'step': 1}", 2, 100);
    expect_count("event_log.drops_left_out", 0);
}

TEST(a_rule_logs_each_flow_that_it_allows_once_with_both_sides_of_a_nat)
{
    keep_log(0);
    rig.lossless = true;
    rig_start(firewall(), nat(true));
    rig_pass(TDM_INSIDE, ASK(1, "one"));
    rig_pass(TDM_INSIDE, ASK(1, "two"));
    assert_null(rig_edit(rig_with(firewall(), "'ids': []"), nat(true)));
    rig_pass(TDM_INSIDE, ASK(1, "three"));
    rig_pass(TDM_INSIDE, TCP(CLIENT, SERVER, 2, 80, .flags = SYN));
    assert_int_equal(read_log(), 3);
    expect_records("'src_ip': '" CLIENT "', 'nat': {'src_ip': '" PUBLIC "', 'src_port': 5000}, "
                   "'firewall': {'action': 'allow', 'step': 1, 'rule': 2, 'line': 'dns'}",
                   1, 0);
    expect_records("'event_type': 'nat', 'src_ip': '" CLIENT "', 'dest_ip': '" SERVER "', "
                   "'nat': {'src_ip': '" PUBLIC "', 'dest_ip': '" SERVER "', 'step': 2}",
                   2, 0);
}

TEST(a_translated_flows_drops_have_the_other_sides_addresses)
{
    keep_log(0);
    rig.lossless = true;
    rig_start(nat(false), INSPECT());
    expect_fate(TDM_INSIDE, ASK(1, "block3"), "ids_rule");
    expect_fate(TDM_OUTSIDE, UDP(SERVER, PUBLIC, 53, 5000), "flow_blocked");
    assert_int_equal(read_log(), 2);
    expect_records("'src_ip': '" PUBLIC "', 'nat': {'src_ip': '" CLIENT "', 'src_port': 1}", 1, 1);
    expect_records("'dest_port': 5000, 'nat': {'dest_ip': '" CLIENT "', 'src_port': 53}", 1, 1);
}

TEST(flows_past_their_own_rate_are_counted_and_take_no_room_from_drops)
{
    keep_log(1);
    rig_start(firewall());
    for (unsigned port = 1; port <= TDM_FLOW_LOG_RATE + 3; port++)
        rig_input(TDM_INSIDE, ASK((uint16_t)port, ""));
    flood(1, 23);
    assert_int_equal(read_log(), TDM_FLOW_LOG_RATE + 1);
    expect_count("event_log.flows_left_out", 3);
}

TEST(records_that_a_full_disk_refuses_are_counted)
{
    keep_log(5);
    rig.events = "/dev/full";
    rig_start(firewall());
    flood(2, 22);
    tdm_chain_flush_log(rig.chain);
    expect_count("event_log.records_lost", 2);
    expect_count("event_log.records", 0);
}

TEST(half_a_line_from_a_crash_spoils_no_record)
{
    keep_log(5);
    assert_int_equal(write(file, "{\"time", 6), 6);
    rig_start(firewall());
    flood(1, 22);
    assert_int_equal(read_log(), 2);
    expect_records("'event_type': 'drop'", 1, 1);
}

#define LOG_TEST(test) cmocka_unit_test_teardown(test, stop)

int main(void)
{
    const struct CMUnitTest tests[] = {
        LOG_TEST(refused_packets_are_gathered_by_their_addresses_and_name_the_rule),
        LOG_TEST(a_blocked_flows_later_packets_name_the_rule_that_blocked_it),
        LOG_TEST(a_drop_before_or_after_the_steps_names_none),
        LOG_TEST(a_flood_is_counted_and_hides_no_other_reason_or_rule),
        LOG_TEST(drops_by_more_rules_than_it_tells_apart_still_add_up),
        LOG_TEST(records_are_written_after_a_second_and_the_rate_then_starts_afresh),
        LOG_TEST(an_edit_turns_it_off_and_a_waiting_record_keeps_its_line),
        LOG_TEST(packets_that_end_as_they_should_are_only_counted_and_seldom),
        LOG_TEST(a_rule_logs_each_flow_that_it_allows_once_with_both_sides_of_a_nat),
        LOG_TEST(a_translated_flows_drops_have_the_other_sides_addresses),
        LOG_TEST(flows_past_their_own_rate_are_counted_and_take_no_room_from_drops),
        LOG_TEST(records_that_a_full_disk_refuses_are_counted),
        LOG_TEST(half_a_line_from_a_crash_spoils_no_record),
    };
    return cmocka_run_group_tests(tests, rig_setup, NULL);
}
