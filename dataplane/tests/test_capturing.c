/* What the front end sends to the recorder of the rolling capture. */
#include "chain/step.h"
#include "link/captured.h"
#include "support/download.h"
#include "support/gateway.h"

#define ALLOW_ALL rig_step("{'kind': 'firewall', 'allow': [true], 'entries': []}")
#define DENY_ALL rig_step("{'kind': 'firewall', 'allow': [false], 'entries': []}")
#define ONLY_PORT(port) "'match': ['1 3 6 * * * * " #port "']"

static struct {
    bool full;
    unsigned count;
    struct {
        struct tdm_captured about;
        struct frame frame;
    } packets[RIG_LOG_MAX];
    struct tdm_captured last_note;
} disk;

static bool record(__rte_unused void *context, const uint8_t *body, uint32_t len)
{
    if (disk.full)
        return false;
    struct tdm_captured about;
    uint32_t at = 0;
    for (const uint8_t *data; (data = tdm_captured_next(&about, body, len, &at));) {
        struct frame frame = {
            .data = (uint8_t *)data, .len = tdm_captured_len(about.len), .l3 = 14};
        if (!about.len) {
            disk.last_note = about;
            continue;
        }
        disk.packets[disk.count].about = about;
        disk.packets[disk.count++].frame = frame_resize(frame, frame.len);
    }
    assert_int_equal(at, len);
    return true;
}

static void capture(const char *settings)
{
    memset(&disk, 0, sizeof disk);
    rig.capture = settings;
    rig.recorder = record;
}

/* So many have been captured, all of one flow and with none absent. */
static void expect_one_flow(unsigned count)
{
    rig_wait_ms(20);
    assert_int_equal(disk.count, count);
    for (unsigned i = 0; i < count; i++) {
        assert_int_equal(disk.packets[i].about.flow_id, disk.packets[0].about.flow_id);
        assert_int_equal(disk.packets[i].about.number, i);
    }
    expect_count("capture.packets", count);
    expect_count("capture.missed", 0);
}

static void expect_reset(unsigned index, const char *from, const char *to)
{
    struct tdm_packet reset = frame_parse(disk.packets[index].frame);
    struct tdm_packet like = frame_parse(TCP(from, to, 1, 2));
    assert_true(disk.packets[index].about.flags & TDM_C_MADE);
    assert_true(tdm_packet_tcp_flags(&reset) & RST);
    assert_true(reset.flags & TDM_P_L4_SUM_OK);
    assert_memory_equal(tdm_packet_src(&reset), tdm_packet_src(&like), 8);
}

static void a_translated_flow_is_one_conversation(json_t *first, json_t *second)
{
    capture("");
    rig_start(first, second);
    rig_pass(TDM_INSIDE, TCP(OTHER, SERVER, 40000, 80, .flags = SYN)); /* takes the port */
    rig_wait_ms(20);
    disk.count = 0;

    struct frame syn = TCP(CLIENT, SERVER, 40000, 80, .flags = SYN);
    uint16_t port = frame_parse(rig_pass(TDM_INSIDE, syn)).sport;
    struct frame out = TCP(PUBLIC, SERVER, port, 80, .flags = SYN);
    assert_int_not_equal(port, 40000);
    rig_pass(TDM_OUTSIDE, TCP(SERVER, PUBLIC, 80, port, .flags = SYN | ACK));
    struct frame error = rig_pass(TDM_OUTSIDE, frame_error(ROUTER, PUBLIC, out));
    struct frame big = TCP(SERVER, PUBLIC, 80, port, .flags = ACK, .len = 100);
    rig_input(TDM_OUTSIDE, frame_fragment(big, 7, 64, 100)); /* before its head */
    rig_send(TDM_OUTSIDE, frame_fragment(big, 7, 0, 64));
    rig_send(TDM_OUTSIDE, TCP(SERVER, PUBLIC, 80, port, .flags = ACK, .text = "reset"));
    rig_wait_ms(20);

    assert_int_equal(disk.count, 8);
    assert_int_equal(disk.packets[7].about.number, 7);
    assert_frame_equal(disk.packets[0].frame, syn);
    assert_int_equal(disk.packets[0].about.flags, TDM_C_OUTBOUND);
    expect_packet(disk.packets[1].frame, TCP(SERVER, CLIENT, 80, 40000, .flags = SYN | ACK));
    assert_int_equal(disk.packets[1].about.flags, TDM_C_INBOUND | TDM_C_ANSWER);
    assert_memory_equal(disk.packets[2].frame.data + 14, error.data + 14, error.len - 14);
    big = TCP(SERVER, CLIENT, 80, 40000, .flags = ACK, .len = 100);
    expect_packet(disk.packets[3].frame, frame_fragment(big, 7, 0, 64));
    expect_packet(disk.packets[4].frame, frame_fragment(big, 7, 64, 100));
    expect_packet(disk.packets[5].frame,
                  TCP(SERVER, CLIENT, 80, 40000, .flags = ACK, .text = "reset"));
    bool server_first = disk.packets[6].about.flags & TDM_C_ANSWER;
    expect_reset(server_first ? 6 : 7, SERVER, CLIENT);
    expect_reset(server_first ? 7 : 6, CLIENT, SERVER);
}

TEST(with_the_engine_inside_a_nat)
{
    a_translated_flow_is_one_conversation(INSPECT(), nat(""));
}

TEST(with_the_engine_outside_a_nat)
{
    a_translated_flow_is_one_conversation(nat(""), INSPECT());
}

TEST(a_forwarded_connection_is_as_its_client_sees_it)
{
    capture("");
    rig_start(nat("'open': false" FORWARD("")));
    rig_send(TDM_INSIDE, frame_arp(ARP_REQUEST, OTHER, PUBLIC));
    rig_send(TDM_OUTSIDE, TCP(SERVER, PUBLIC, 5000, 8080, .flags = SYN));
    rig_send(TDM_INSIDE, frame_arp(ARP_REPLY, OTHER, PUBLIC));
    rig_pass(TDM_INSIDE, TCP(OTHER, SERVER, 80, 5000, .flags = SYN | ACK));
    expect_one_flow(2);
    expect_packet(disk.packets[1].frame, TCP(PUBLIC, SERVER, 8080, 5000, .flags = SYN | ACK));
}

TEST(a_hairpin_is_two_connections_and_each_has_both_directions)
{
    capture("");
    rig_start(nat("'open': false" FORWARD("")));
    rig_send(TDM_INSIDE, TCP(CLIENT, PUBLIC, 5000, 8080, .flags = SYN));
    rig_send(TDM_INSIDE, frame_arp(ARP_REPLY, OTHER, PUBLIC));
    rig_pass(TDM_INSIDE, TCP(OTHER, PUBLIC, 80, 5000, .flags = SYN | ACK));
    rig_wait_ms(20);
    assert_int_equal(disk.count, 4);
    expect_packet(disk.packets[1].frame, TCP(PUBLIC, OTHER, 5000, 80, .flags = SYN));
    expect_packet(disk.packets[3].frame, TCP(PUBLIC, CLIENT, 8080, 5000, .flags = SYN | ACK));
    assert_int_equal(disk.packets[0].about.flow_id, disk.packets[3].about.flow_id);
    assert_int_equal(disk.packets[1].about.flow_id, disk.packets[2].about.flow_id);
}

TEST(packets_are_captured_whatever_drops_them)
{
    capture("");
    rig_start(INSPECT());
    open_download(CLIENT6, SERVER6, CLIENT6, 7);
    expect_fate(TDM_OUTSIDE, from_server(ACK, 0, "block"), "ids_rule");
    expect_fate(TDM_INSIDE, from_client(ACK, download.seq), "flow_blocked");
    rig_block(SERVER6, 60);
    struct frame last = from_server(ACK, 10, NULL);
    expect_fate(TDM_OUTSIDE, last, "address_blocked");
    expect_one_flow(6);
    assert_frame_equal(disk.packets[5].frame, last);
}

TEST(each_refused_packet_is_a_connection_of_its_own)
{
    capture("");
    rig_start(DENY_ALL);
    rig_send(TDM_INSIDE, UDP(CLIENT, SERVER, 1, 2));
    rig_send(TDM_INSIDE, UDP(CLIENT, SERVER, 1, 2));
    rig_wait_ms(20);
    assert_int_equal(disk.count, 2);
    assert_int_not_equal(disk.packets[0].about.flow_id, disk.packets[1].about.flow_id);
    assert_int_equal(disk.packets[1].about.number, 0);
}

TEST(the_longest_frames_lose_their_last_bytes)
{
    capture("");
    rig_start(nat(""));
    rig_pass(TDM_INSIDE, UDP(CLIENT, SERVER, 1000, 2));
    rig_pass(TDM_OUTSIDE, UDP(SERVER, PUBLIC, 2, 1000, .len = TDM_FRAME_MAX - 42));
    expect_one_flow(2);
    assert_int_equal(disk.packets[1].about.len, TDM_FRAME_MAX);
    struct frame whole = UDP(SERVER, CLIENT, 2, 1000, .len = TDM_FRAME_MAX - 42);
    assert_memory_equal(disk.packets[1].frame.data + 26, whole.data + 26, TDM_CAPTURED_MAX - 26);
}

TEST(a_span_port_has_no_directions)
{
    capture("");
    rig.one_armed = true;
    rig_start(INSPECT(.ids = true));
    rig_send(TDM_INSIDE, TCP(CLIENT, SERVER, 1, 2, .flags = SYN));
    rig_send(TDM_INSIDE, TCP(SERVER, CLIENT, 2, 1, .flags = SYN | ACK));
    expect_one_flow(2);
    assert_int_equal(disk.packets[0].about.flags, 0);
    assert_int_equal(disk.packets[1].about.flags, TDM_C_ANSWER);
}

TEST(a_flow_is_offloaded_only_beyond_its_limit)
{
    offloader_start();
    capture("");
    rig_start(ALLOW_ALL);
    open_download(CLIENT, SERVER, CLIENT, 0);
    expect_never_offloaded();
    expect_one_flow(3 + 2 * LONG_ENOUGH);

    rig.capture = "'connection_kb': 100";
    assert_null(rig_edit(ALLOW_ALL));
    offload_download();
    expect_one_flow(3 + 2 * LONG_ENOUGH);
    assert_int_equal(disk.last_note.flags, TDM_C_LIMIT);
    expect_count("capture.connections_cut", 1);
}

TEST(an_edit_takes_a_flow_back_to_capture_it_and_lets_it_go_again)
{
    offloader_start();
    capture(NULL);
    rig_start(ALLOW_ALL);
    open_download(CLIENT, SERVER, CLIENT, 0);
    offload_download();

    rig.capture = ONLY_PORT(443);
    assert_null(rig_edit(ALLOW_ALL));
    rig_wait_ms(200);
    expect_never_offloaded();
    expect_one_flow(2 * LONG_ENOUGH);
    assert_true(disk.packets[0].about.flags & TDM_C_LATE);

    rig.capture = ONLY_PORT(80);
    assert_null(rig_edit(ALLOW_ALL));
    offload_download();
    expect_one_flow(2 * LONG_ENOUGH);
    assert_true(disk.last_note.flags & TDM_C_UNMATCHED);

    rig_pass(TDM_INSIDE, TCP(CLIENT, SERVER, 1, 80, .flags = SYN));
    rig.capture = NULL;
    assert_null(rig_edit(ALLOW_ALL));
    assert_int_equal(disk.count, 2 * LONG_ENOUGH + 1);
    assert_null(rig.chain->capturing);
}

TEST(what_the_disk_refuses_is_counted_and_told_later)
{
    capture("");
    rig_start(ALLOW_ALL);
    open_download(CLIENT, SERVER, CLIENT, 0);
    expect_one_flow(3);
    disk.full = true;
    send_segments(5);
    rig_wait_ms(600);
    expect_count("capture.missed", 5);
    disk.full = false;
    rig_wait_ms(300);
    assert_int_equal(disk.last_note.number, 8);
    assert_int_equal(disk.last_note.missed, 5);
}

TEST(no_packet_waits_for_a_recorder_that_hangs)
{
    enum { KEPT = 14336 * 7 / 8 + 256, SENT = KEPT + 100 }; /* of one long flow */
    capture("");
    rig_start(ALLOW_ALL);
    open_download(CLIENT, SERVER, CLIENT, 0);
    rig.stalled = true;
    struct frame segment = from_server(ACK, SEGMENT, NULL);
    for (unsigned i = 0; i < SENT; i++) {
        rig_input(TDM_OUTSIDE, segment);
        assert_int_equal(rig.output_count, 4 + i);
    }
    assert_false(tdm_chain_busy(rig.chain));
    uint64_t missed = rig_count("capture.missed");
    assert_in_range(missed, 1, 100);
    rig.stalled = false;
    rig_wait_ms(300);
    expect_count("capture.packets", 3 + SENT - missed);
    assert_int_equal(disk.last_note.missed, missed);
    for (unsigned i = 0; i < disk.count; i++)
        assert_int_equal(disk.packets[i].about.number, i);
}

TEST(a_long_flow_leaves_room_for_short_ones_while_the_recorder_lags)
{
    enum { MORE_THAN_ALL_THE_ROOM = 16000 };
    capture("");
    rig_start(ALLOW_ALL);
    rig.stalled = rig.output_full = true;
    struct frame jumbo = UDP(CLIENT, SERVER, 1, 9, .len = 9000);
    for (unsigned i = 0; i < MORE_THAN_ALL_THE_ROOM; i++)
        rig_input(TDM_INSIDE, jumbo);
    uint64_t missed = rig_count("capture.missed");
    assert_true(missed > 0);
    for (unsigned i = 0; i < 10; i++)
        rig_input(TDM_INSIDE, UDP(CLIENT, SERVER, 2, 9, .len = 9000));
    expect_count("capture.missed", missed);
    disk.full = true;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_long_flow_leaves_room_for_short_ones_while_the_recorder_lags),
        RIG_TEST(with_the_engine_inside_a_nat),
        RIG_TEST(with_the_engine_outside_a_nat),
        RIG_TEST(a_forwarded_connection_is_as_its_client_sees_it),
        RIG_TEST(a_hairpin_is_two_connections_and_each_has_both_directions),
        RIG_TEST(packets_are_captured_whatever_drops_them),
        RIG_TEST(each_refused_packet_is_a_connection_of_its_own),
        RIG_TEST(the_longest_frames_lose_their_last_bytes),
        RIG_TEST(a_span_port_has_no_directions),
        RIG_TEST(a_flow_is_offloaded_only_beyond_its_limit),
        RIG_TEST(an_edit_takes_a_flow_back_to_capture_it_and_lets_it_go_again),
        RIG_TEST(what_the_disk_refuses_is_counted_and_told_later),
        RIG_TEST(no_packet_waits_for_a_recorder_that_hangs),
    };
    return cmocka_run_group_tests(tests, rig_setup, NULL);
}
