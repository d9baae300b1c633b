/* Checksums that the front end does not verify: the switch's own, and those of unread flows. */
#include "packet/seal.h"
#include "support/rig.h"

#define SECRET "000102030405060708090a0b0c0d0eff"
#define ASK(...) TCP(CLIENT, SERVER, 40000, 443, __VA_ARGS__)
#define REPLY(...) TCP(SERVER, CLIENT, 443, 40000, __VA_ARGS__)
#define DATA ASK(.flags = ACK, .seq = 101, .ack = 501, .len = 1000)

static struct frame with_trailer(struct frame frame, const uint8_t *bytes, uint32_t len)
{
    struct frame longer = frame_resize(frame, frame.len + len);
    memcpy(longer.data + frame.len, bytes, len);
    return longer;
}

static bool is_taken_as_sealed(const struct tdm_seal *seal, struct frame frame)
{
    struct tdm_packet packet;
    tdm_packet_parse(&packet, frame.data, frame.len);
    bool sealed = tdm_seal_remove(seal, &packet);
    assert_int_equal(packet.len, sealed ? frame.len - TDM_SEAL_LEN : frame.len);
    assert_int_equal(!!(packet.flags & TDM_P_L4_SUM_OK), sealed);
    return sealed;
}

TEST(a_sealed_packet_becomes_what_verifying_would_have_made_it)
{
    struct tdm_seal seal = tdm_seal_parse(SECRET);
    assert_memory_equal(seal.secret, "\0\1\2\3\4\5\6\7\10\11\12\13\14\15\16\377", TDM_SEAL_LEN);
    struct frame frames[] = {DATA,
                             UDP(CLIENT6, SERVER6, 1, 2, .len = TDM_LONG_PAYLOAD, .vlan = {5})};
    for (unsigned i = 0; i < COUNT(frames); i++) {
        struct frame sealed = with_trailer(frames[i], seal.secret, TDM_SEAL_LEN);
        struct tdm_packet packet, verified = frame_parse(frames[i]);
        tdm_packet_parse(&packet, sealed.data, sealed.len);
        assert_true(tdm_seal_remove(&seal, &packet));
        assert_int_equal(packet.flags, verified.flags);
        assert_int_equal(packet.len, verified.len);
        assert_frame_equal(sealed, frame_resize(frames[i], sealed.len)); /* the secret has gone */
    }
}

TEST(only_the_whole_secret_is_a_seal)
{
    struct tdm_seal seal = tdm_seal_parse(SECRET);
    assert_false(is_taken_as_sealed(&seal, DATA));
    assert_false(is_taken_as_sealed(&seal, with_trailer(DATA, seal.secret, TDM_SEAL_LEN - 1)));
    for (unsigned bit = 0; bit < 8 * TDM_SEAL_LEN; bit++) {
        struct tdm_seal guess = seal;
        guess.secret[bit / 8] ^= (uint8_t)(1 << bit % 8);
        assert_false(is_taken_as_sealed(&seal, with_trailer(DATA, guess.secret, TDM_SEAL_LEN)));
    }
}

TEST(without_a_secret_nothing_is_sealed)
{
    const char *texts[] = {NULL, "", "00", (SECRET "00"), "000102030405060708090a0b0c0d0eg0"};
    for (unsigned i = 0; i < COUNT(texts); i++) {
        struct tdm_seal seal = tdm_seal_parse(texts[i]);
        assert_false(is_taken_as_sealed(&seal, with_trailer(DATA, seal.secret, TDM_SEAL_LEN)));
    }
}

static void open_connection(json_t *step, const char *first_words)
{
    rig.skips_checksums = true;
    rig_start(step);
    expect_fate(TDM_INSIDE, ASK(.flags = SYN, .seq = 100), "out");
    expect_fate(TDM_OUTSIDE, REPLY(.flags = SYN | ACK, .seq = 500, .ack = 101), "out");
    expect_fate(TDM_INSIDE, ASK(.flags = ACK, .seq = 101, .ack = 501, .text = first_words), "out");
}

TEST(an_inspected_flow_has_its_checksums_verified)
{
    open_connection(INSPECT(), "hello");
    expect_fate(TDM_INSIDE, DATA, "out");
    assert_true(rig.requests[rig.request_count - 1].header.flags & TDM_H_L4_SUM_OK);
    expect_fate(TDM_INSIDE, frame_damage(DATA), "bad_checksum");
    expect_count("bad_checksums", 1);
    expect_count("checksums_skipped", 0);
}

TEST(an_unread_flows_long_packets_pass_as_they_are)
{
    open_connection(INSPECT(), "bypass");
    expect_fate(TDM_INSIDE, DATA, "out");
    expect_fate(TDM_INSIDE, frame_damage(DATA), "out");
    expect_count("checksums_skipped", 2);
    expect_count("bad_checksums", 0);
}

TEST(what_could_end_an_unread_flow_is_still_verified)
{
    open_connection(INSPECT(), "bypass");
    const uint8_t flags[] = {SYN, FIN | ACK, RST};
    for (unsigned i = 0; i < COUNT(flags); i++)
        expect_fate(TDM_INSIDE, frame_damage(ASK(.flags = flags[i], .seq = 107, .len = 1000)),
                    "bad_checksum");
    struct frame bad_header = DATA;
    bad_header.data[bad_header.l3 + 8] ^= 1;
    expect_fate(TDM_INSIDE, bad_header, "bad_checksum");
    expect_count("bad_checksums", COUNT(flags) + 1);
}

TEST(a_packet_that_brings_its_flow_back_to_the_engine_is_verified)
{
    open_connection(INSPECT(), "bypass");
    rig_age(RIG_HOLD + 1);
    expect_fate(TDM_INSIDE, frame_damage(DATA), "bad_checksum");
    expect_count("bad_checksums", 1);
    expect_count("checksums_skipped", 0);
}

TEST(a_step_that_does_not_offload_has_every_checksum_verified)
{
    open_connection(rig_with(INSPECT(), "'offload': false"), "bypass");
    expect_fate(TDM_INSIDE, frame_damage(DATA), "bad_checksum");
}

TEST(a_damaged_packet_does_not_answer_a_flow)
{
    rig.skips_checksums = true;
    rig_start(INSPECT());
    expect_fate(TDM_INSIDE, UDP(CLIENT, SERVER, 1, 2, .len = 1000), "out");
    expect_fate(TDM_OUTSIDE, frame_damage(UDP(SERVER, CLIENT, 2, 1, .len = 1000)), "bad_checksum");
    rig_age(31); /* an answered one would last 300 s */
    expect_count("flows.active", 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sealed_packet_becomes_what_verifying_would_have_made_it),
        cmocka_unit_test(only_the_whole_secret_is_a_seal),
        cmocka_unit_test(without_a_secret_nothing_is_sealed),
        RIG_TEST(an_inspected_flow_has_its_checksums_verified),
        RIG_TEST(an_unread_flows_long_packets_pass_as_they_are),
        RIG_TEST(what_could_end_an_unread_flow_is_still_verified),
        RIG_TEST(a_packet_that_brings_its_flow_back_to_the_engine_is_verified),
        RIG_TEST(a_step_that_does_not_offload_has_every_checksum_verified),
        RIG_TEST(a_damaged_packet_does_not_answer_a_flow),
    };
    return cmocka_run_group_tests(tests, rig_setup, NULL);
}
