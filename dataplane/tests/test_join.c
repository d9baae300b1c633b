/* The joiner: whatever it is given, cutting its frames up gives back exactly those segments. */
#include "packet/checksum.h"
#include "packet/join.h"
#include "packet/segment.h"
#include "support/frames.h"
#include "support/test.h"

enum { PSH = TDM_TCP_PSH, URG = 0x20, ECE = 0x40, CWR = 0x80, SEGMENTS_MAX = 64 };

static struct tdm_joiner joiner;

struct segments {
    struct iovec frames[SEGMENTS_MAX];
    unsigned count;
};

static struct spec download(bool v6, uint32_t len)
{
    return (struct spec){v6 ? SERVER6 : SERVER,
                         v6 ? CLIENT6 : CLIENT,
                         80,
                         2000,
                         IPPROTO_TCP,
                         ACK,
                         .seq = UINT32_MAX - 5000,
                         .ack = 77,
                         .len = len};
}

/* Its first `options_len` bytes of data become TCP options, and its IP IDs soon wrap. */
static struct frame offloaded(struct spec spec, unsigned options_len)
{
    spec.len += options_len;
    struct frame whole = frame_build(spec);
    whole.data[whole.l4 + 12] = (uint8_t)((5 + options_len / 4) << 4);
    if (!strchr(spec.src, ':'))
        tdm_put16(whole.data + whole.l3 + 4, UINT16_MAX - 2);
    return whole;
}

static struct segments cut_unannounced(struct frame whole, uint32_t step)
{
    struct tdm_packet packet;
    struct tdm_segmenter segmenter;
    struct segments segments = {0};
    tdm_segment_parse(&packet, whole.data, whole.len);
    assert_true(tdm_segment_start(&segmenter, &packet, step));
    while (tdm_segment_pending(&segmenter)) {
        uint8_t data[TDM_FRAME_MAX];
        struct frame segment = {.data = data, .len = tdm_segment_next(&segmenter, data)};
        assert_true(segments.count < SEGMENTS_MAX);
        segments.frames[segments.count++] =
            (struct iovec){frame_resize(segment, segment.len).data, segment.len};
    }
    return segments;
}

static struct segments cut(struct frame whole, uint32_t step)
{
    struct tdm_packet packet;
    tdm_segment_parse(&packet, whole.data, whole.len);
    tdm_join_allow(&joiner, &packet);
    return cut_unannounced(whole, step);
}

static struct frame frame_of(struct iovec frame)
{
    return (struct frame){.data = frame.iov_base, .len = (uint32_t)frame.iov_len};
}

static void mend_checksums(struct iovec frame)
{
    struct tdm_packet packet = frame_parse(frame_of(frame));
    tdm_checksum_fix(&packet);
}

/* A receiver may take the frame whole, or a NIC may cut it. Both must find what was sent. */
static void check_joined(struct tdm_joined *joined, const struct iovec *frames, unsigned count)
{
    static uint8_t data[UINT16_MAX];
    struct frame whole = {.data = data, .len = joined->payload};
    memcpy(data, joined->headers, joined->payload);
    for (unsigned i = 0; i < count; i++) {
        uint32_t len = (uint32_t)frames[i].iov_len - joined->payload;
        assert_non_null(frames[i].iov_base);
        assert_true(whole.len + len <= sizeof data);
        memcpy(data + whole.len, (uint8_t *)frames[i].iov_base + joined->payload, len);
        whole.len += len;
    }
    tdm_checksum_finish(data + joined->l4, whole.len - joined->l4, 16);
    struct tdm_packet packet = frame_parse(whole);
    assert_int_equal(packet.flags & (TDM_P_L4_SUM_OK | TDM_P_BAD_SUM), TDM_P_L4_SUM_OK);
    assert_int_equal(packet.end, whole.len);
    assert_int_equal(packet.family, joined->family);

    struct segments again = cut_unannounced(whole, joined->step);
    assert_int_equal(again.count, count);
    for (unsigned i = 0; i < count; i++)
        assert_frame_equal(frame_of(again.frames[i]), frame_of(frames[i]));
}

/* Returns in how many frames the segments would leave. */
static unsigned join_all(const struct segments *segments)
{
    unsigned sends = 0;
    for (unsigned at = 0, run; at < segments->count; at += run, sends++) {
        struct tdm_joined joined;
        run = tdm_join(&joiner, &joined, segments->frames + at, segments->count - at);
        assert_in_range(run, 1, segments->count - at);
        if (run > 1)
            check_joined(&joined, segments->frames + at, run);
    }
    return sends;
}

static struct segments random_segments(uint64_t *seed)
{
    uint32_t step = 250 + random_below(seed, 1300);
    uint32_t len =
        random_below(seed, 4) ? step + 1 + random_below(seed, (size_t)12 * step) : 3 * step;
    struct spec spec = download(random_below(seed, 2), len);
    spec.ack = random_next(seed);
    spec.flags |= (uint8_t)(random_next(seed) & (PSH | ECE));
    for (unsigned tags = random_below(seed, TDM_VLANS_MAX + 1); tags--;)
        spec.vlan[tags] = (uint16_t)(1 + random_below(seed, 4000));
    return cut(offloaded(spec, 4 * random_below(seed, 11)), step);
}

TEST(what_was_cut_becomes_one_frame_again)
{
    uint64_t seed = 1;
    for (unsigned round = 0; round < 300; round++) {
        struct segments segments = random_segments(&seed);
        assert_int_equal(join_all(&segments), 1);
    }
}

static void disturb(struct segments *segments, uint64_t *seed)
{
    unsigned index = random_below(seed, segments->count);
    struct iovec *frame = &segments->frames[index];
    struct iovec *other = &segments->frames[random_below(seed, segments->count)];
    struct iovec was = *frame;
    uint8_t *data = frame->iov_base, bit = (uint8_t)(1 << random_below(seed, 8));
    switch (random_below(seed, 6)) {
    case 0: /* a step has dropped it */
        memmove(frame, frame + 1, (segments->count - index - 1) * sizeof *frame);
        segments->count -= segments->count > 1;
        break;
    case 1:
        *frame = *other;
        *other = was;
        break;
    case 2:
        *frame = *other;
        break;
    case 3: /* padded or cut short */
        frame->iov_len = 1 + random_below(seed, was.iov_len + 8);
        frame->iov_base = frame_resize(frame_of(was), (uint32_t)frame->iov_len).data;
        break;
    case 4:
        data[random_below(seed, was.iov_len)] ^= bit;
        break;
    default: /* another header, with right checksums */
        data[random_below(seed, was.iov_len < 100 ? was.iov_len : 100)] ^= bit;
        mend_checksums(was);
    }
}

TEST(no_disturbance_is_lost_in_a_joined_frame)
{
    uint64_t seed = 2;
    unsigned frames = 0, sends = 0;
    for (unsigned round = 0; round < 2000; round++) {
        struct segments segments = random_segments(&seed);
        for (unsigned times = 1 + random_below(&seed, 2); times--;)
            disturb(&segments, &seed);
        frames += segments.count;
        sends += join_all(&segments);
    }
    assert_in_range(sends, 2 * 2000, frames * 2 / 3);
}

TEST(a_segment_with_any_bit_of_its_headers_changed_goes_alone)
{
    for (unsigned v6 = 0; v6 < 2; v6++) {
        struct spec spec = download(v6, 1500);
        spec.vlan[0] = 5;
        struct frame whole = offloaded(spec, 12);
        struct segments segments = cut(whole, 300);
        uint8_t *data = segments.frames[2].iov_base, before[400];
        memcpy(before, data, segments.frames[2].iov_len);
        for (unsigned bit = 0; bit < 8 * (whole.payload + 12); bit++) {
            data[bit / 8] ^= (uint8_t)(1 << bit % 8);
            assert_int_equal(join_all(&segments), 3);
            mend_checksums(segments.frames[2]);
            bool restored = memcmp(before, data, segments.frames[2].iov_len) == 0;
            bool pushes = data[whole.l4 + 13] & PSH; /* and so ends a run */
            assert_int_equal(join_all(&segments), restored ? 1 : pushes ? 2 : 3);
            memcpy(data, before, segments.frames[2].iov_len);
        }
    }
}

TEST(a_bad_checksum_is_never_mended)
{
    const unsigned sends[] = {2, 3, 3, 2};
    for (unsigned round = 0; round < 2 * COUNT(sends); round++) {
        struct segments segments = cut(offloaded(download(round & 1, 4000), 0), 1000);
        struct iovec *frame = &segments.frames[round / 2];
        frame->iov_base = frame_damage(frame_of(*frame)).data;
        assert_int_equal(join_all(&segments), sends[round / 2]);
    }
}

static unsigned sends_for(struct spec spec, uint32_t step)
{
    struct segments segments = cut(frame_build(spec), step);
    return join_all(&segments);
}

TEST(segments_with_other_flags_go_alone)
{
    const struct {
        uint8_t flags;
        unsigned sends;
    } cases[] = {{ACK | CWR, 2}, {ACK | FIN, 2}, {ACK | URG, 4},
                 {ACK | SYN, 4}, {ACK | RST, 4}, {0, 4}};
    for (unsigned i = 0; i < COUNT(cases); i++) {
        struct spec spec = download(false, 4000);
        spec.flags = cases[i].flags;
        assert_int_equal(sends_for(spec, 1000), cases[i].sends);
    }
}

TEST(what_a_nic_may_not_be_able_to_cut_goes_alone)
{
    static const uint8_t no_operations[4] = {1, 1, 1, 1};
    struct spec udp = download(false, 4000), with_options = udp, tagged = udp;
    udp.proto = IPPROTO_UDP;
    assert_int_equal(sends_for(udp, 1000), 4);
    with_options.options = no_operations;
    with_options.options_len = sizeof no_operations;
    assert_int_equal(sends_for(with_options, 1000), 4);

    tagged.vlan[0] = 5;
    struct frame whole = frame_build(tagged);
    tdm_put16(whole.data + 12, TDM_ETHER_QINQ_OLD);
    struct segments segments = cut(whole, 1000);
    assert_int_equal(join_all(&segments), 4);
}

TEST(a_joined_frame_stays_under_64_kb)
{
    for (unsigned v6 = 0; v6 < 2; v6++) {
        struct frame whole = offloaded(download(v6, 100000), 0);
        tdm_put16(whole.data + whole.l3 + (v6 ? 4 : 2), 0);
        struct segments segments = cut(whole, 8950);
        assert_int_equal(join_all(&segments), 2);
    }
}

TEST(segments_that_arrived_one_by_one_leave_so)
{
    memset(&joiner, 0, sizeof joiner);
    struct spec spec = download(false, 4000);
    spec.ack = 0;
    struct segments segments = cut_unannounced(frame_build(spec), 1000);
    assert_int_equal(join_all(&segments), 4);

    spec.dst = "192.0.2.1"; /* as a NAT would have had it */
    cut(frame_build(spec), 1000);
    assert_int_equal(join_all(&segments), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_was_cut_becomes_one_frame_again),
        cmocka_unit_test(no_disturbance_is_lost_in_a_joined_frame),
        cmocka_unit_test(a_segment_with_any_bit_of_its_headers_changed_goes_alone),
        cmocka_unit_test(a_bad_checksum_is_never_mended),
        cmocka_unit_test(segments_with_other_flags_go_alone),
        cmocka_unit_test(what_a_nic_may_not_be_able_to_cut_goes_alone),
        cmocka_unit_test(a_joined_frame_stays_under_64_kb),
        cmocka_unit_test(segments_that_arrived_one_by_one_leave_so),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
