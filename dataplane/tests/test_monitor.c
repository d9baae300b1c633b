/* The monitor step, with support/probe.c and the examples. The probe writes states as numbers: 2
 * SYN-SENT, 3 SYN-RECEIVED, 4 ESTABLISHED, 5 and 6 FIN-WAIT, 7 CLOSE-WAIT, 8 CLOSING, 9 LAST-ACK,
 * 10 TIME-WAIT, 0 CLOSED. */
#include "support/rig.h"

#define PROBE "tests/probe.so"

static json_t *monitor(const char *module, const char *more)
{
    return rig_with(rig_step("{'kind': 'monitor', 'module': '%s', 'workers': 1, 'window': 64, "
                             "'timeout_ms': 500, 'stream_bytes': 4096, 'memory_bytes': 100000}",
                             module),
                    more);
}

/* Sequence numbers count from each end's SYN, and the client's wrap. */
static void say(char end, uint8_t flags, uint32_t seq, uint32_t ack, const char *text)
{
    const uint32_t client = UINT32_MAX - 2, server = 7000;
    struct frame frame = end == 'c' ? TCP(CLIENT, SERVER, 5, 80, .flags = flags,
                                          .seq = client + seq, .ack = server + ack, .text = text)
                                    : TCP(SERVER, CLIENT, 80, 5, .flags = flags,
                                          .seq = server + seq, .ack = client + ack, .text = text);
    expect_fate(end == 's', frame, "out");
}

static void shake_hands(void)
{
    say('c', SYN, 0, 0, "");
    say('s', SYN | ACK, 0, 1, "");
    say('c', ACK, 1, 1, "");
}

/* What has been logged since the last call, with | for each newline. */
static const char *logged(void)
{
    static char text[4096];
    size_t len = 0;
    rig_wait_ms(30);
    for (unsigned i = 0; i < rig.request_count; i++) {
        struct frame lines = rig.requests[i].frame;
        for (uint32_t at = 0; at < lines.len && len + 1 < sizeof text; at++)
            text[len++] = (char)(lines.data[at] == '\n' ? '|' : lines.data[at]);
    }
    text[len] = 0;
    rig.request_count = 0;
    return text;
}

TEST(a_connection_raises_its_events_in_order)
{
    rig_start(monitor(PROBE, ""));
    shake_hands();
    assert_string_equal(logged(), "start 80|c2|s3|c4|s4|");
    say('c', ACK, 4, 1, "def");
    say('c', ACK, 1, 1, "abc");
    say('c', ACK, 5, 1, "efg");
    say('s', ACK, 1, 8, "xyz");
    assert_string_equal(logged(), "c@0-0:abc|c@3-0:def|c again 2|c@6-0:g|s@0-0:xyz|");
    say('c', FIN | ACK, 8, 4, "");
    say('c', FIN | ACK, 8, 4, "");
    say('s', ACK, 4, 9, "");
    say('s', FIN | ACK, 4, 9, "");
    say('c', ACK, 9, 5, "");
    say('c', ACK, 9, 5, "");
    assert_string_equal(logged(), "c5|s7|c again 0|c6|s9|c10|s0|end 30|");
    expect_count("steps.0.memory", 0);
}

TEST(both_ends_may_open_and_close_at_once)
{
    rig_start(monitor(PROBE, ""));
    say('c', SYN, 0, 0, "");
    say('s', SYN, 0, 0, "");
    say('c', SYN | ACK, 0, 1, "");
    say('s', SYN | ACK, 0, 1, "");
    assert_string_equal(logged(), "start 80|c2|s3|c3|c again 0|s4|s again 0|c4|");
    say('c', FIN | ACK, 1, 1, "");
    say('s', FIN | ACK, 1, 1, "");
    say('s', ACK, 2, 2, "");
    assert_string_equal(logged(), "c5|s7|s9|c8|c10|");
}

TEST(a_hole_is_given_up_when_it_is_acknowledged_or_at_the_end)
{
    rig_start(monitor(PROBE, ""));
    shake_hands();
    logged();
    say('c', ACK, 3, 1, "cd");
    say('c', ACK, 7, 1, "gh");
    say('s', ACK, 1, 5, "");
    say('s', RST, 1 << 20, 0, "");
    assert_string_equal(logged(), "c@2-2:cd|");
    say('s', RST, 1, 0, "");
    say('c', ACK, 9, 1, "ij");
    assert_string_equal(logged(), "s0|c0|");
    say('s', RST, 1, 0, "");
    rig_age(61);
    assert_string_equal(logged(), "c@6-2:gh|c@8-0:ij|end 21|");
    expect_count("steps.0.bytes_missing", 4);
}

TEST(one_side_can_be_switched_off)
{
    rig_start(monitor(PROBE, "'options': {'ignore': '1'}"));
    shake_hands();
    logged();
    say('c', ACK, 6, 1, "held");
    say('c', ACK, 1, 1, "quiet");
    say('s', ACK, 1, 1, "loud");
    say('c', FIN | ACK, 10, 5, "more");
    assert_string_equal(logged(), "c@0-0:quiet|s@0-0:loud|c5|s7|");
}

TEST(a_flow_that_is_switched_off_still_ends_and_each_step_has_its_own_variables)
{
    rig_start(monitor(PROBE, "'options': {'ignore': '3'}"));
    assert_null(rig_edit(monitor(PROBE, "'options': {'ignore': '3'}"),
                         monitor(PROBE, "'marks': ['never']")));
    say('c', ACK, 1, 1, "quiet");
    say('s', FIN | ACK, 1, 1, "loud");
    rig_age(7441);
    assert_string_equal(logged(), "start 80|c@0-0:quiet|end 4|");
}

TEST(flows_past_the_memory_limit_pass_unwatched)
{
    rig_start(monitor(PROBE, "'memory_bytes': 4000"));
    for (uint16_t port = 1; port <= 100; port++)
        expect_fate(TDM_INSIDE, UDP(CLIENT, SERVER, port, 53), "out");
    assert_in_range(rig_count("steps.0.memory"), 3000, 4000);
    assert_int_equal(rig_count("steps.0.flows") + rig_count("steps.0.flows_refused"), 100);
}

TEST(a_module_that_cannot_run_says_why)
{
    rig_start(monitor(PROBE, ""));
    assert_string_equal(rig_edit(monitor(PROBE, "'serial': 1, 'options': {'refuse': 'no key'}")),
                        "the monitor does not start: no key");
    assert_non_null(strstr(rig_edit(monitor(PROBE, "'serial': 1, 'options': {'misuse': ''}")),
                           "a counter's name"));
    assert_string_equal(rig_edit(monitor("build.ninja", "'serial': 1")),
                        "the monitor does not load: invalid ELF header");
    assert_non_null(strstr(rig_edit(monitor("absent", "'serial': 1")), "cannot be read"));
}

TEST(a_removed_monitor_stays_until_its_recorder_has_the_last_lines_or_has_died)
{
    for (unsigned dies = 0; dies < 2; dies++) {
        if (dies)
            assert_null(rig_edit(monitor(PROBE, "'serial': 1")));
        else
            rig_start(monitor(PROBE, ""));
        expect_fate(TDM_INSIDE, UDP(CLIENT, SERVER, 5, 53), "out");
        assert_string_equal(logged(), "start 53|");
        rig.stalled = true;
        assert_null(rig_edit(NULL));
        rig_wait_ms(RIG_TIMEOUT_MS / 2);
        expect_count("steps_leaving", 1);
        rig.stalled = dies;
        rig_wait_ms(RIG_TIMEOUT_MS);
        expect_count("steps_leaving", 0);
        assert_int_equal(strncmp(logged(), "end ", 4) != 0, dies);
        expect_count("bad_messages", 0);
    }
    rig.stalled = false;
}

TEST(the_examples_do_what_they_say)
{
    rig_start(monitor("monitors/syn-retransmissions.so", ""),
              monitor("monitors/changed-retransmissions.so", ""),
              monitor("monitors/flow-log.so", ""));
    say('c', SYN, 0, 0, "");
    say('c', SYN, 0, 0, "");
    shake_hands();
    expect_count("steps.0.counters.syn_retransmissions", 2);
    expect_count("steps.0.counters.connections", 1);

    say('c', ACK, 1, 1, "GET /index");
    say('c', ACK, 1, 1, "GET /index");
    assert_string_equal(logged(), "");
    say('c', ACK, 6, 1, "admin");
    assert_non_null(strstr(logged(), "\"retransmission_differs\",\"offset\":5,\"length\":5}}|"));

    say('s', RST, 1, 0, "");
    rig_age(61);
    json_t *record = json_loads(logged(), JSON_DISABLE_EOF_CHECK, NULL);
    json_t *expected = rig_step(
        "{'timestamp': '1970-01-01T00:01:02.000000+0000', 'event_type': 'flow', 'proto': 'TCP', "
        "'src_ip': '" CLIENT "', 'dest_ip': '" SERVER "', 'src_port': 5, 'dest_port': 80, "
        "'community_id': '1:Pxxyy0ZoEXW1qkRwZKv9APyALEo=', "
        "'flow': {'pkts_toserver': 7, 'pkts_toclient': 2, 'bytes_toserver': 403, "
        "'bytes_toclient': 108, 'start': '1970-01-01T00:00:01.000000+0000', "
        "'end': '1970-01-01T00:00:01.000000+0000', 'age': 0, 'state': 'closed'}}");
    assert_int_equal(json_object_del(record, "flow_id"), 0);
    assert_true(json_equal(record, expected));
    json_decref(record);
    json_decref(expected);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_connection_raises_its_events_in_order),
        RIG_TEST(both_ends_may_open_and_close_at_once),
        RIG_TEST(a_hole_is_given_up_when_it_is_acknowledged_or_at_the_end),
        RIG_TEST(one_side_can_be_switched_off),
        RIG_TEST(a_flow_that_is_switched_off_still_ends_and_each_step_has_its_own_variables),
        RIG_TEST(flows_past_the_memory_limit_pass_unwatched),
        RIG_TEST(a_module_that_cannot_run_says_why),
        RIG_TEST(a_removed_monitor_stays_until_its_recorder_has_the_last_lines_or_has_died),
        RIG_TEST(the_examples_do_what_they_say),
    };
    return cmocka_run_group_tests(tests, rig_setup, NULL);
}
