/* Checksums, against the byte-at-a-time sum with which the test frames are built. */
#include "packet/checksum.h"
#include "support/frames.h"
#include "support/test.h"

enum { SUMS = TDM_P_L3_SUM_OK | TDM_P_L4_SUM_OK | TDM_P_BAD_SUM };

static unsigned sums(struct frame frame)
{
    return frame_parse(frame).flags & SUMS;
}

static void fix(struct frame frame)
{
    struct tdm_packet packet = frame_parse(frame);
    tdm_checksum_fix(&packet);
    assert_false(packet.flags & TDM_P_BAD_SUM);
}

TEST(the_naive_sum_gives_the_example_of_rfc_1071)
{
    assert_int_equal(naive_sum(0, (uint8_t[]){0, 1, 0xf2, 3, 0xf4, 0xf5, 0xf6, 0xf7}, 8), 0xddf2);
}

TEST(agrees_with_the_naive_sum)
{
    static const struct spec kinds[] = {
        {CLIENT, SERVER, 1, 2, .proto = IPPROTO_TCP},
        {CLIENT, SERVER, 1, 2, .proto = IPPROTO_UDP},
        {CLIENT, SERVER, 0, 8, .proto = IPPROTO_ICMP},
        {CLIENT6, SERVER6, 1, 2, .proto = IPPROTO_TCP},
        {CLIENT6, SERVER6, 1, 2, .proto = IPPROTO_UDP},
        {CLIENT6, SERVER6, 0, 128, .proto = IPPROTO_ICMPV6},
    };
    uint64_t seed = 2;
    for (uint32_t round = 0; round < 1800; round++) {
        uint8_t payload[9000];
        struct spec spec = kinds[round % COUNT(kinds)];
        spec.bytes = payload;
        spec.len = 1 + (round < 600 ? round / 6 : random_below(&seed, sizeof payload));
        memset(payload, 0xff, spec.len); /* the most carries */
        if (round % 5)
            random_fill(&seed, payload, spec.len);
        unsigned network = round % COUNT(kinds) < 3 ? TDM_P_L3_SUM_OK : 0;
        struct frame frame = frame_build(spec);
        assert_int_equal(sums(frame), network | TDM_P_L4_SUM_OK);

        payload[random_below(&seed, spec.len)] ^= (uint8_t)(1u << round % 8);
        memcpy(frame.data + frame.payload, payload, spec.len);
        assert_int_equal(sums(frame), network | TDM_P_BAD_SUM);
        fix(frame);
        assert_frame_equal(frame, frame_build(spec));
    }
}

TEST(the_ipv4_header_has_its_own)
{
    struct frame frame = TCP(CLIENT, SERVER, 1, 2, .options = (uint8_t[]){1, 1, 1, 0}, 4);
    frame.data[frame.l4 - 1] = 1;
    assert_int_equal(sums(frame), TDM_P_BAD_SUM | TDM_P_L4_SUM_OK);
    fix(frame);
    assert_int_equal(naive_sum(0, frame.data + frame.l3, 24), 0xffff);
}

TEST(padding_is_left_out)
{
    struct frame frame = frame_damage(frame_resize(TCP(CLIENT, SERVER, 1, 2, .len = 1), 60));
    assert_int_equal(sums(frame), TDM_P_L3_SUM_OK | TDM_P_L4_SUM_OK);
}

TEST(what_cannot_be_verified_is_neither_good_nor_bad)
{
    struct frame whole = UDP(CLIENT6, SERVER6, 1, 2, .len = 40);
    assert_int_equal(sums(frame_fragment(whole, 1, 0, 16)), 0);
    assert_int_equal(sums(frame_fragment(whole, 1, 16, 99)), 0);
    assert_int_equal(sums(frame_resize(whole, whole.len - 1)), 0);
    const uint8_t routing[8] = {IPPROTO_TCP, 0, 0, 1};
    assert_int_equal(sums(TCP(CLIENT6, SERVER6, 1, 2, .options = routing, 8, IPPROTO_ROUTING)), 0);
}

TEST(zero_means_none_in_udp)
{
    struct frame frame = UDP(CLIENT, SERVER, 1, 2, .bytes = (uint8_t[]){0, 0}, 2);
    uint8_t *field = frame.data + frame.l4 + 6;
    memcpy(frame.data + frame.payload, field, 2); /* now the right checksum is zero */
    fix(frame);
    assert_int_equal(tdm_get16(field), 0xffff);

    tdm_put16(field, 0);
    assert_int_equal(sums(frame), TDM_P_L3_SUM_OK);
    fix(frame);
    assert_int_equal(tdm_get16(field), 0);
}

TEST(finishes_an_offloaded_checksum)
{
    struct frame right = TCP(CLIENT, SERVER, 1, 2, .len = 101);
    struct frame frame = frame_resize(right, right.len);
    uint32_t len = frame.len - frame.l4;
    tdm_put16(frame.data + frame.l4 + 16, naive_sum(IPPROTO_TCP + len, frame.data + 26, 8));
    tdm_checksum_finish(frame.data + frame.l4, len, 16);
    assert_frame_equal(frame, right);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_naive_sum_gives_the_example_of_rfc_1071),
        cmocka_unit_test(agrees_with_the_naive_sum),
        cmocka_unit_test(the_ipv4_header_has_its_own),
        cmocka_unit_test(padding_is_left_out),
        cmocka_unit_test(what_cannot_be_verified_is_neither_good_nor_bad),
        cmocka_unit_test(zero_means_none_in_udp),
        cmocka_unit_test(finishes_an_offloaded_checksum),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
