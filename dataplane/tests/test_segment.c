/* The segmenter: each segment equals the frame that a sender without offload would have built. */
#include "packet/segment.h"
#include "support/frames.h"
#include "support/test.h"

enum { CWR = 0x80, LAST_ONLY = TDM_TCP_FIN | TDM_TCP_PSH };

static void expect_segments(struct spec spec, struct frame whole, uint32_t step)
{
    struct tdm_packet packet;
    struct tdm_segmenter segmenter;
    tdm_segment_parse(&packet, whole.data, whole.len);
    assert_true(tdm_segment_start(&segmenter, &packet, step));
    for (uint32_t at = 0; at < spec.len; at += step) {
        struct spec part = spec;
        part.bytes = whole.data + whole.payload + at;
        part.len = spec.len - at < step ? spec.len - at : step;
        part.seq += at;
        part.flags &= (uint8_t) ~((at ? CWR : 0) | (at + step < spec.len ? LAST_ONLY : 0));
        struct frame expected = frame_build(part);
        if (packet.family == 4) /* sets the ID */
            expected = frame_fragment(expected, (uint16_t)(at / step), 0, UINT32_MAX);

        uint8_t data[TDM_FRAME_MAX];
        assert_true(tdm_segment_pending(&segmenter));
        struct frame segment = {.data = data, .len = tdm_segment_next(&segmenter, data)};
        assert_frame_equal(segment, expected);
    }
    assert_false(tdm_segment_pending(&segmenter));
}

TEST(cuts_as_a_sender_would)
{
    uint64_t seed = 3;
    for (unsigned round = 0; round < 200; round++) {
        struct spec spec = {round & 1 ? CLIENT : CLIENT6,
                            round & 1 ? SERVER : SERVER6,
                            1,
                            2,
                            round & 2 ? IPPROTO_TCP : IPPROTO_UDP,
                            CWR | LAST_ONLY | TDM_TCP_ACK,
                            .seq = UINT32_MAX - 5000,
                            .vlan = {round & 4}};
        uint32_t step = 100 + random_below(&seed, 3000);
        spec.len = round & 8 ? 3 * step : 1 + random_below(&seed, 20000);
        expect_segments(spec, frame_build(spec), step);
    }
}

TEST(takes_a_zero_ip_length_from_the_frame)
{
    for (unsigned round = 0; round < 4; round++) {
        bool v4 = round & 1;
        struct spec spec = {v4 ? CLIENT : CLIENT6, v4 ? SERVER : SERVER6,           1, 2,
                            IPPROTO_TCP,           .len = round & 2 ? 100000 : 5000};
        struct frame whole = frame_build(spec);
        tdm_put16(whole.data + whole.l3 + (v4 ? 2 : 4), 0);
        expect_segments(spec, whole, 1400);
    }
}

static bool starts(struct frame frame, uint32_t step)
{
    struct tdm_packet packet = frame_parse(frame);
    return tdm_segment_start(&(struct tdm_segmenter){0}, &packet, step);
}

TEST(refuses_what_it_cannot_cut)
{
    struct frame whole = TCP(CLIENT, SERVER, 1, 2, .len = 20000);
    assert_true(starts(whole, TDM_FRAME_MAX - whole.payload));
    assert_false(starts(whole, TDM_FRAME_MAX - whole.payload + 1));
    assert_false(starts(whole, UINT32_MAX));
    assert_false(starts(whole, 0));
    assert_false(starts(frame_resize(whole, 19000), 1000));
    assert_false(starts(frame_fragment(whole, 1, 0, 8000), 1000));
    assert_false(starts(frame_fragment(whole, 1, 8000, 8000), 1000));
    assert_false(starts(TCP(CLIENT, SERVER, 1, 2), 1000));
    assert_false(starts(ICMP(CLIENT, SERVER, 0, 8, .len = 3000), 1000));
    assert_false(tdm_segment_pending(&(struct tdm_segmenter){0}));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cuts_as_a_sender_would),
        cmocka_unit_test(takes_a_zero_ip_length_from_the_frame),
        cmocka_unit_test(refuses_what_it_cannot_cut),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
