/* Traces of real packets, and rehearsals of described ones. */
#include "base/clock.h"
#include "chain/rehearsal.h"
#include "chain/trace.h"
#include "support/download.h"
#include "support/gateway.h"

#define ALLOW_ALL rig_step("{'kind': 'firewall', 'allow': [true], 'entries': []}")
#define NO_TELNET                                                                                  \
    rig_step("{'kind': 'firewall', 'allow': [true, false, false], 'reject': [2], "                 \
             "'entries': ['1 3 6 * * * * 23', '2 3 6 * * * * 25']}")
#define FROM_CLIENT ", 'match': ['1 3 6,17 * " CLIENT " * * *']"

static json_t *page;

/* A part of `page`, such as "packets.0.end", in JSON that has ' for ". */
static const char *part(const char *path)
{
    static char text[4096];
    char name[32];
    json_t *value = page;
    for (int len; sscanf(path, "%31[^.]%n", name, &len) == 1; path += len + (path[len] == '.'))
        value = json_is_array(value) ? json_array_get(value, strtoul(name, NULL, 10))
                                     : json_object_get(value, name);
    text[value ? json_dumpb(value, text, sizeof text - 1, JSON_ENCODE_ANY | JSON_SORT_KEYS) : 0] =
        0;
    for (char *quote; (quote = strchr(text, '"'));)
        *quote = '\'';
    return text;
}
#define expect(path, text) assert_string_equal(part(path), text)

static void take(json_t *reply, json_t *request)
{
    json_decref(page);
    json_decref(request);
    page = reply;
}

static void start(unsigned count, const char *more)
{
    json_t *request = rig_step("{'id': 7, 'count': %u, 'seconds': 5%s}", count, more);
    take(tdm_trace_start(rig.chain, request, TDM_SECOND), request);
}

static void read_page(const char *more)
{
    json_t *request = rig_step("{'id': 7%s}", more);
    take(tdm_trace_read(rig.chain, request, TDM_SECOND), request);
}

static void rehearse(enum tdm_side side, struct frame frame)
{
    char head[512] = "";
    for (size_t i = 0; i < RTE_MIN(frame.len, sizeof head / 2 - 1); i++)
        snprintf(head + 2 * i, 3, "%02x", frame.data[i]);
    json_t *request = json_pack("{ss ss si}", "side", side == TDM_INSIDE ? "inside" : "outside",
                                "head", head, "length", (int)frame.len);
    take(tdm_rehearse(rig.chain, request), request);
}

TEST(a_trace_follows_both_directions_through_a_translation)
{
    rig.lossless = true;
    rig_start(NO_TELNET, rig_step("{'kind': 'mark', 'name': 'web', 'match': ['1 3 6 * * * * 80']}"),
              INSPECT(), nat("'open': false"));
    start(4, FROM_CLIENT);
    rig_pass(TDM_INSIDE, UDP(OTHER, SERVER, 9, 53));
    rig_pass(TDM_INSIDE, TCP(CLIENT, SERVER, 5000, 80, .flags = SYN, .text = "match4"));
    rig_pass(TDM_OUTSIDE, TCP(SERVER, PUBLIC, 80, 5000, .flags = SYN | ACK));
    rig_send(TDM_INSIDE, TCP(CLIENT, SERVER, 5001, 23, .flags = SYN));
    rig_send(TDM_INSIDE, UDP(CLIENT, SERVER, 5002, 53, .text = "drop7"));
    rig_pass(TDM_INSIDE, UDP(CLIENT, SERVER, 5003, 53));
    read_page("");
    expect("state", "'count'");
    expect("packets.0.hops.0.rule", "'default'");
    expect("packets.0.hops.1.marks", "['web']");
    expect("packets.0.hops.2.notes",
           "{'cause': 'rule', 'handling': 'held', 'sids': [4], 'verdict': 'pass', 'worker': 1}");
    expect("packets.0.hops.3.translated.src_ip", "'" PUBLIC "'");
    expect("packets.0.end.side", "'outside'");
    expect("packets.1.flow.answer", "true");
    expect("packets.1.hops.0.step", "4");
    expect("packets.1.hops.0.translated.dest_ip", "'" CLIENT "'");
    expect("packets.1.hops.3.rule", "");
    expect("packets.2.hops.0.rule", "1");
    expect("packets.2.end.reason", "'firewall'");
    expect("packets.3.hops.1.skipped", "'match'");
    expect("packets.3.hops.2.rule", "7");
    expect("packets.3.end.step", "3");
    expect("packets.4", "");
    assert_null(rig.chain->trace);
}

TEST(a_packet_that_finds_its_workers_queue_full_ends_at_that_step)
{
    rig_start(ALLOW_ALL, INSPECT());
    rig.stalled = true;
    while (rig_count("dropped.ids_overload") == 0)
        rig_input(TDM_INSIDE, UDP(CLIENT, SERVER, 9, 53));
    start(1, "");
    rig_input(TDM_INSIDE, UDP(CLIENT, SERVER, 9, 53));
    read_page("");
    expect("packets.0.end.reason", "'ids_overload'");
    expect("packets.0.end.step", "2");
}

TEST(a_report_waits_for_the_verdict_on_a_copy)
{
    rig_start(INSPECT(.ids = true));
    start(2, "");
    rig_input(TDM_INSIDE, UDP(CLIENT, SERVER, 1, 2, .text = "bypass"));
    read_page("");
    expect("packets", "[]");
    rig_settle();
    rig_pass(TDM_INSIDE, UDP(CLIENT, SERVER, 1, 2));
    read_page("");
    expect("packets.0.hops.0.notes.handling", "'copied'");
    expect("packets.0.hops.0.notes.verdict", "'bypass'");
    expect("packets.1.hops.0.notes", "{'handling': 'bypassed'}");
}

TEST(there_is_one_trace_which_its_time_an_edit_or_neglect_ends)
{
    rig_start(ALLOW_ALL);
    start(TDM_TRACE_PACKETS_MAX + 1, "");
    expect("refused", "'invalid'");
    start(1, ", 'match': ['nonsense']");
    expect("refused", "'invalid'");
    start(5, "");
    start(5, "");
    expect("refused", "'busy'");
    rig_pass(TDM_INSIDE, UDP(CLIENT, SERVER, 1, 2));
    assert_null(rig_edit(NO_TELNET));
    read_page("");
    expect("state", "'edited'");
    expect("packets", "[]");
    start(5, "");
    rig_wait_ms(6000);
    read_page("");
    expect("state", "'timeout'");
    start(5, "");
    rig_wait_ms(1000 * TDM_TRACE_LEASE_SECONDS);
    assert_null(rig.chain->trace);
    read_page("");
    expect("state", "'gone'");
}

TEST(a_packet_of_an_earlier_trace_is_not_taken_for_one_of_the_next)
{
    rig_start(INSPECT());
    start(1, "");
    rig_input(TDM_INSIDE, UDP(CLIENT, SERVER, 1, 2, .text = "drop"));
    read_page(", 'stop': true");
    expect("packets.0.end", "");
    expect("more", "false");
    rig_age(1);
    rig_block(OTHER, 9);
    start(1, "");
    rig_input(TDM_INSIDE, UDP(OTHER, SERVER, 1, 2));
    rig_settle();
    read_page("");
    expect("packets.0.end.reason", "'address_blocked'");
    expect("packets.0.end.step", "null");
}

TEST(an_offloaded_flow_comes_back_for_as_long_as_it_is_wanted)
{
    offloader_start();
    rig_start(ALLOW_ALL);
    open_download(CLIENT, SERVER, CLIENT, 0);
    offload_download();
    rehearse(TDM_INSIDE, from_client(ACK, download.seq));
    expect("packet.flow.offloaded", "'kernel'");
    start(1, ", 'match': ['1 3 17 * * * * *']");
    rig_settle();
    assert_int_equal(offloader_count(), 2);
    read_page(", 'stop': true");

    start(2 * LONG_ENOUGH + 1, FROM_CLIENT);
    rig_settle();
    assert_int_equal(offloader_count(), 0);
    expect_never_offloaded();
    read_page("");
    expect("flows_taken_back", "1");
    expect("packets.0.flow.offloaded", "'kernel'");
    offload_download();
}

static json_t *everything(void)
{
    return json_pack("[oooii]", tdm_chain_report(rig.chain), tdm_chain_report_flows(rig.chain, 0),
                     tdm_chain_report_blocks(rig.chain, 0), rig.output_count, rig.request_count);
}

/* Rehearses a packet, which must change nothing, and then sends it, which must end alike. */
static void expect_foreseen(enum tdm_side side, struct frame frame)
{
    static const char *const parts[] = {"end.side",          "end.reason",        "end.step",
                                        "flow.new",          "flow.state",        "hops.0.rule",
                                        "hops.0.translated", "hops.1.translated", "hops.1.rule",
                                        "hops.2.translated", "hops.3.translated"};
    char path[64], foreseen[COUNT(parts)][512];
    json_t *before = everything();
    rehearse(side, frame);
    rig_settle();
    json_t *after = everything();
    assert_true(json_equal(before, after));
    json_decref(before);
    json_decref(after);
    for (size_t i = 0; i < COUNT(parts); i++) {
        snprintf(path, sizeof path, "packet.%s", parts[i]);
        snprintf(foreseen[i], sizeof foreseen[i], "%.500s", part(path));
    }
    start(1, "");
    rig_send(side, frame);
    read_page("");
    expect("more", "false");
    for (size_t i = 0; i < COUNT(parts); i++) {
        snprintf(path, sizeof path, "packets.0.%s", parts[i]);
        expect(path, foreseen[i]);
    }
}

TEST(a_rehearsal_foresees_each_packet_and_changes_nothing)
{
    rig_start(NO_TELNET, INSPECT(), balance("none", 0),
              nat("'open': false, 'exempt': ['" VIRTUAL "']" FORWARD("")));
    rig_send(TDM_OUTSIDE, TCP(SERVER, PUBLIC, 9, 8080, .flags = SYN));
    rig_send(TDM_INSIDE, frame_arp(ARP_REPLY, OTHER, PUBLIC));
    rig_send(TDM_INSIDE, UDP(CLIENT, SERVER, 77, 53, .text = "block7"));
    const struct {
        enum tdm_side side;
        struct frame frame;
    } ways[] = {
        {TDM_INSIDE, TCP(CLIENT, SERVER, 5000, 80, .flags = SYN)},
        {TDM_OUTSIDE, TCP(SERVER, PUBLIC, 80, 5000, .flags = SYN | ACK, .ack = 1)},
        {TDM_INSIDE, TCP(CLIENT, SERVER, 5000, 80, .flags = ACK, .seq = 1, .ack = 1)},
        {TDM_INSIDE, TCP(CLIENT, SERVER, 5000, 80, .flags = RST, .seq = 1)},
        {TDM_INSIDE, TCP(CLIENT, SERVER, 5001, 23, .flags = SYN)},
        {TDM_INSIDE, TCP(CLIENT, SERVER, 5002, 25, .flags = SYN)},
        {TDM_INSIDE, UDP(CLIENT, SERVER, 77, 53)},
        {TDM_INSIDE, UDP(CLIENT, SERVER, 6000, 53)},
        {TDM_OUTSIDE, UDP(SERVER, PUBLIC, 53, 6000)},
        {TDM_OUTSIDE, UDP(ROUTER, PUBLIC, 53, 6000)},
        {TDM_OUTSIDE, TCP(SERVER, PUBLIC, 5, 8080, .flags = SYN)},
        {TDM_INSIDE, TCP(CLIENT, PUBLIC, 6, 8080, .flags = SYN)},
        {TDM_OUTSIDE, TCP(SERVER, VIRTUAL, 7, 80, .flags = SYN)},
        {TDM_INSIDE, TCP(OTHER, SERVER, 81, 7, .flags = SYN | ACK, .ack = 1)},
        {TDM_INSIDE, ICMP(CLIENT, PUBLIC, 0, 8)},
        {TDM_INSIDE, UDP(CLIENT6, SERVER6, 1, 2)},
    };
    uint64_t seed = 1;
    for (unsigned round = 0; round < 400; round++) {
        size_t way = round < COUNT(ways) ? round : random_below(&seed, COUNT(ways));
        if (round % 50 == 49)
            rig_block(OTHER, round % 100 == 49 ? 60 : 0);
        expect_foreseen(ways[way].side, ways[way].frame);
    }
}

TEST(a_rehearsal_knows_of_a_full_table_and_of_silent_neighbours)
{
    rig.max_flows = 16;
    rig_start(ALLOW_ALL, nat("'open': false" FORWARD("")));
    struct frame visit = TCP(SERVER, PUBLIC, 5, 8080, .flags = SYN);
    rehearse(TDM_OUTSIDE, visit);
    expect("packet.hops.0.notes", "{'asks_for': '" OTHER "'}");
    expect("packet.end.side", "'inside'");
    rig_send(TDM_OUTSIDE, visit);
    for (unsigned second = 0; second < 4; second++) {
        rig_age(1);
        rig_settle();
    }
    rehearse(TDM_OUTSIDE, visit);
    expect("packet.end.reason", "'no_neighbour'");
    rig_age(100);
    for (uint16_t port = 1; port <= 16; port++) {
        rig_pass(TDM_INSIDE, UDP(CLIENT6, SERVER6, port, 53));
        rig_pass(TDM_OUTSIDE, UDP(SERVER6, CLIENT6, 53, port));
    }
    expect_foreseen(TDM_INSIDE, UDP(CLIENT6, SERVER6, 17, 53));
    expect("packets.0.end.reason", "'flow_table_full'");
    expect_foreseen(TDM_INSIDE, UDP(CLIENT6, SERVER6, 16, 53));
    rehearse(TDM_INSIDE, frame_fragment(UDP(CLIENT, SERVER, 1, 2, .len = 99), 1, 0, 24));
    expect("refused", "'invalid'");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_trace_follows_both_directions_through_a_translation),
        RIG_TEST(a_packet_that_finds_its_workers_queue_full_ends_at_that_step),
        RIG_TEST(a_report_waits_for_the_verdict_on_a_copy),
        RIG_TEST(there_is_one_trace_which_its_time_an_edit_or_neglect_ends),
        RIG_TEST(a_packet_of_an_earlier_trace_is_not_taken_for_one_of_the_next),
        RIG_TEST(an_offloaded_flow_comes_back_for_as_long_as_it_is_wanted),
        RIG_TEST(a_rehearsal_foresees_each_packet_and_changes_nothing),
        RIG_TEST(a_rehearsal_knows_of_a_full_table_and_of_silent_neighbours),
    };
    return cmocka_run_group_tests(tests, rig_setup, NULL);
}
