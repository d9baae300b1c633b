/* What a TCP connection meets as it changes path. */
#include "packet/checksum.h"
#include "packet/sack.h"
#include "support/download.h"

enum { NOP = 1, SACK = 5, TIMESTAMPS = 8, AUTHENTICATION = 29 };

static void start_download(void)
{
    offloader_start();
    rig_start(rig_step("{'kind': 'firewall', 'allow': [true], 'entries': []}"));
    open_download(CLIENT, SERVER, CLIENT, 0);
}

/* The client's acknowledgement, with these options: a multiple of four bytes. */
static struct frame ack_with(uint32_t ack, const uint8_t *options, uint32_t len)
{
    struct frame frame = TCP(CLIENT, SERVER, CLIENT_PORT, 443, .flags = ACK, .seq = CLIENT_SEQ,
                             .ack = ack, .bytes = options, .len = len);
    frame.data[frame.l4 + 12] = (uint8_t)((20 + len) / 4 << 4);
    struct tdm_packet packet = frame_parse(frame);
    tdm_checksum_fix(&packet);
    return frame;
}

/* Each block has one segment. A block at 0 is left out, with no change in length. */
static struct frame sack(uint32_t ack, uint32_t first, uint32_t second)
{
    uint8_t options[20];
    memset(options, NOP, sizeof options);
    const uint32_t starts[] = {first, second};
    uint8_t *block = options + 4;
    for (size_t i = 0; i < COUNT(starts); i++) {
        if (!starts[i])
            continue;
        tdm_put32(block, starts[i]);
        tdm_put32(block + 4, starts[i] + SEGMENT);
        block += 8;
        options[2] = SACK;
        options[3] = (uint8_t)(block - options - 2);
    }
    return ack_with(ack, options, sizeof options);
}

TEST(the_sender_hears_nothing_of_data_that_has_overtaken_the_front_ends)
{
    start_download();
    send_segments(LONG_ENOUGH);
    uint32_t acked = download.seq - 5 * SEGMENT, lost = acked + SEGMENT;
    uint32_t ahead = download.seq + 3 * SEGMENT;
    assert_frame_equal(rig_pass(TDM_INSIDE, sack(acked, ahead, 0)), sack(acked, 0, 0));
    assert_frame_equal(rig_pass(TDM_INSIDE, sack(acked, ahead, lost)), sack(acked, lost, 0));
    send_segments(3); /* they were queued when the route began */
    assert_frame_equal(rig_pass(TDM_INSIDE, sack(ahead, ahead, 0)), sack(ahead, 0, 0));
    assert_int_equal(offloader_count(), 1);

    expect_fate(TDM_INSIDE, sack(ahead + SEGMENT, ahead + 2 * SEGMENT, 0), "out");
    assert_int_equal(offloader_count(), 2);
}

TEST(a_gap_that_does_not_close_is_told)
{
    start_download();
    send_segments(LONG_ENOUGH);
    rig_wait_ms(50);
    expect_fate(TDM_INSIDE, sack(download.seq, download.seq + SEGMENT, 0), "out");
    assert_int_equal(offloader_count(), 2);
}

TEST(removing_blocks_keeps_any_header_sound)
{
    uint64_t seed = 1;
    unsigned changed = 0;
    for (unsigned round = 0; round < 3000; round++) {
        uint8_t options[40];
        random_fill(&seed, options, sizeof options);
        uint32_t before = random_below(&seed, 4), len = 2 + 8 * (1 + random_below(&seed, 3));
        if (round % 4) { /* or else it is all noise */
            memset(options, NOP, before);
            options[before] = SACK;
            options[before + 1] = (uint8_t)len;
            options[before + len] = round % 4 == 1 ? AUTHENTICATION : TIMESTAMPS;
            options[before + len + 1] = 10;
            options[before + len + 10] = 0;
        }
        struct frame original = ack_with(1, options, sizeof options);
        struct frame frame = frame_resize(original, original.len);
        struct tdm_packet packet = frame_parse(frame);
        tdm_sack_remove_from(&packet, random_next(&seed));
        assert_true(frame_parse(frame).flags & TDM_P_L4_SUM_OK);
        if (round % 4 == 1)
            assert_frame_equal(frame, original);
        if (round % 4)
            assert_memory_equal(frame.data + frame.l4 + 20 + before + len, options + before + len,
                                sizeof options - before - len);
        changed += memcmp(frame.data, original.data, frame.len) != 0;
    }
    assert_in_range(changed, 750, 1500);
}

TEST(a_connection_closes_however_far_it_has_come_meanwhile)
{
    start_download();
    offload_download();
    carry_segments(300000);
    rig_pass(TDM_OUTSIDE, from_server(FIN | ACK, 0, NULL));
    assert_int_equal(offloader_count(), 2); /* the client may have more to say */
    rig_pass(TDM_INSIDE, from_client(FIN | ACK, download.seq));
    expect_flow("state", "closed");
    assert_int_equal(offloader_count(), 0);
}

TEST(a_forged_reset_and_syn_do_not_take_a_connections_place)
{
    start_download();
    offload_download();
    carry_segments(300000);
    rig_pass(TDM_OUTSIDE, TCP(SERVER, CLIENT, 443, CLIENT_PORT, .flags = RST, .seq = 77));
    assert_int_equal(offloader_count(), 0);
    rig_pass(TDM_OUTSIDE, TCP(SERVER, CLIENT, 443, CLIENT_PORT, .flags = SYN, .seq = 77));
    rig_pass(TDM_INSIDE, from_client(ACK, download.seq));
    send_segments(1);
    expect_flow("state", "established");
    expect_count("flows.created", 1);

    /* Now that both ends have been heard, a reset counts only in its place. */
    rig_pass(TDM_OUTSIDE, TCP(SERVER, CLIENT, 443, CLIENT_PORT, .flags = RST, .seq = 77));
    expect_flow("state", "established");
}

TEST(a_new_connection_on_the_same_ports_waits_until_the_routes_have_ended)
{
    offloader_start();
    rig_start(INSPECT());
    open_download(CLIENT, SERVER, CLIENT, 0);
    rig_pass(TDM_OUTSIDE, from_server(ACK, 0, "bypass"));
    offload_download();
    offloader.slow = true;
    unsigned passed = rig.output_count;
    expect_fate(TDM_INSIDE, TCP(CLIENT, SERVER, CLIENT_PORT, 443, .flags = SYN, .seq = 900),
                "kept");
    assert_int_equal(offloader_count(), 0);
    expect_fate(TDM_INSIDE, TCP(CLIENT, SERVER, CLIENT_PORT + 1, 443, .flags = SYN), "out");
    offloader.slow = false;
    rig_wait_ms(400);
    assert_int_equal(rig.output_count, passed + 2);
    rig_pass(TDM_OUTSIDE, TCP(SERVER, CLIENT, 443, CLIENT_PORT, .flags = SYN | ACK, .ack = 901));
    expect_fate(
        TDM_INSIDE,
        TCP(CLIENT, SERVER, CLIENT_PORT, 443, .flags = ACK, .seq = 901, .ack = 1, .text = "cause1"),
        "ids_rule");
}

TEST(orders_that_make_no_sense_are_refused)
{
    struct tdm_packet packet = frame_parse(UDP(CLIENT6, SERVER6, 1, 2, .vlan = {9}));
    struct tdm_order sound = {.route = 5, .action = TDM_ORDER_ADD, .serial = 77}, read;
    assert_true(tdm_route_headers_read(&sound.arriving, &packet));
    sound.arriving.ttl = 0;
    sound.leaving = sound.arriving;
    uint8_t bytes[TDM_ORDER_LEN];
    tdm_order_write(bytes, &sound);
    assert_true(tdm_order_read(&read, bytes));
    assert_true(read.route == 5 && read.serial == 77);
    assert_memory_equal(&read.leaving, &sound.leaving, sizeof read.leaving);

    struct tdm_order wrong[8] = {sound, sound, sound, sound, sound, sound, sound, sound};
    wrong[0].route = TDM_ROUTES_MAX;
    wrong[1].action = 9;
    wrong[2].leaving.ports[0][1]++;
    wrong[3].leaving.proto = IPPROTO_TCP;
    wrong[4].arriving.proto = wrong[4].leaving.proto = IPPROTO_ICMPV6;
    wrong[5].arriving.family = wrong[5].leaving.family = 4;
    wrong[6].leaving.tag[0] = 0x20;
    wrong[7].arriving.ttl = wrong[7].leaving.ttl = 3;
    for (size_t i = 0; i < COUNT(wrong); i++) {
        tdm_order_write(bytes, &wrong[i]);
        assert_false(tdm_order_read(&read, bytes));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(the_sender_hears_nothing_of_data_that_has_overtaken_the_front_ends),
        RIG_TEST(a_gap_that_does_not_close_is_told),
        cmocka_unit_test(removing_blocks_keeps_any_header_sound),
        RIG_TEST(a_connection_closes_however_far_it_has_come_meanwhile),
        RIG_TEST(a_forged_reset_and_syn_do_not_take_a_connections_place),
        RIG_TEST(a_new_connection_on_the_same_ports_waits_until_the_routes_have_ended),
        cmocka_unit_test(orders_that_make_no_sense_are_refused),
    };
    return cmocka_run_group_tests(tests, rig_setup, NULL);
}
