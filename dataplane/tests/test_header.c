/* The chain header and its bodies. Other programs read these bytes, so they are spelled out. */
#include "link/header.h"
#include "support/frames.h"
#include "support/test.h"

static const struct tdm_header sample = {
    .path = 0x000203,
    .index = TDM_INDEX_REQUEST,
    .kind = TDM_KIND_FRAME,
    .flags = TDM_H_OUTSIDE | TDM_H_PLAIN | TDM_H_L4_SUM_OK,
    .seq = 0x01020304,
    .flow_id = 0x1112131415161718,
    .time_ns = 0x2122232425262728,
    .l3 = 14,
    .l4 = 34,
    .payload = 54,
    .worker = 3,
    .mark = 0x31323334,
};

// clang-format off
static const uint8_t golden[TDM_HEADER_LEN] = {
    0x02, 0x54, 0x44, 0x4d, 0x00, 0x01, 0x02, 0x54, 0x44, 0x4d, 0x00, 0x02, 0x89, 0x4f,
    0x0f, 0xcc, 0x02, 0x03, 0x00, 0x02, 0x03, 0xff, /* NSH */
    0xff, 0xf6, 0x01, 0x24,                         /* its one context header */
    0x01, 0x01, 0x00, 0x15, 0x01, 0x02, 0x03, 0x04, /* version, kind, flags, number */
    0x11, 0x12, 0x13, 0x14, 0x15, 0x16, 0x17, 0x18, /* flow */
    0x21, 0x22, 0x23, 0x24, 0x25, 0x26, 0x27, 0x28, /* time */
    0x00, 0x0e, 0x00, 0x22, 0x00, 0x36, 0x03, 0x00, /* offsets, worker */
    0x31, 0x32, 0x33, 0x34,                         /* mark */
};
// clang-format on

static struct frame message(struct tdm_header header, uint32_t body_len)
{
    struct frame frame = frame_of_type(0, TDM_HEADER_LEN + body_len);
    tdm_header_write(frame.data, &header);
    memset(frame.data + TDM_HEADER_LEN, (uint8_t)header.seq, body_len);
    return frame;
}

static bool valid(struct frame frame)
{
    return tdm_header_read(&(struct tdm_header){0}, frame.data, frame.len);
}

TEST(writes_and_reads_the_golden_bytes)
{
    struct frame frame = message(sample, 54);
    assert_memory_equal(frame.data, golden, sizeof golden);
    struct tdm_header header;
    assert_true(tdm_header_read(&header, frame.data, frame.len));
    assert_frame_equal(message(header, 54), frame);
    assert_int_equal(tdm_header_side(&header), TDM_OUTSIDE);
    assert_int_equal(tdm_header_path(1, 3), sample.path);
    assert_int_equal(message((struct tdm_header){.kind = TDM_KIND_HEARTBEAT}, 0).data[17], 0xfe);
}

TEST(refuses_what_is_not_our_header)
{
    static const uint8_t identifying[] = {12, 13, 22, 23, 24, 25, 26};
    for (size_t i = 0; i < COUNT(identifying); i++) {
        struct frame frame = message(sample, 54);
        frame.data[identifying[i]] ^= 2;
        assert_false(valid(frame));
    }
    for (uint32_t len = 0; len < TDM_HEADER_LEN + 54; len++)
        assert_false(valid(frame_resize(message(sample, 54), len)));
}

TEST(a_body_must_suit_its_kind)
{
    static const struct {
        uint8_t kind;
        uint32_t good, bad;
    } cases[] = {
        {TDM_KIND_FRAME, 14, 13},      {TDM_KIND_FRAME, 9216, 9217}, {TDM_KIND_EXTRA, 14, 0},
        {TDM_KIND_REPLACEMENT, 14, 0}, {TDM_KIND_VERDICTS, 8, 7},    {TDM_KIND_FLOW_END, 104, 53},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        assert_true(valid(message((struct tdm_header){.kind = cases[i].kind}, cases[i].good)));
        assert_false(valid(message((struct tdm_header){.kind = cases[i].kind}, cases[i].bad)));
    }
}

TEST(offsets_must_lie_inside_the_frame_vouched_or_not)
{
    static const uint16_t wrong[][3] = {
        {13, 34, 54}, {14, 33, 54}, {14, 47, 54}, {14, 34, 55}, {0, 0, 60000}};
    for (size_t i = 0; i < 2 * COUNT(wrong); i++) {
        const uint16_t *at = wrong[i / 2];
        struct tdm_header header = {.kind = TDM_KIND_FRAME,
                                    .flags = i % 2 ? TDM_H_PLAIN : 0,
                                    .l3 = at[0],
                                    .l4 = at[1],
                                    .payload = at[2]};
        assert_false(valid(message(header, 54)));
    }
    assert_false(
        valid(message((struct tdm_header){.kind = TDM_KIND_FRAME, .flags = TDM_H_PLAIN}, 54)));
}

static struct tdm_message bundle_of(struct frame body)
{
    return (struct tdm_message){{.path = sample.path, .index = sample.index}, body.data, body.len};
}

TEST(a_bundle_gives_back_what_fitted)
{
    struct frame body = frame_of_type(0, TDM_FRAME_MAX);
    struct frame parts[TDM_FRAME_MAX / 54];
    struct tdm_header header = sample;
    uint32_t used = 0;
    for (header.seq = 0;; header.seq++) {
        parts[header.seq] = message(header, 54 + header.seq);
        if (!tdm_bundle_add(body.data, &used, parts[header.seq].data, parts[header.seq].len))
            break;
    }
    assert_in_range(used, TDM_FRAME_MAX - parts[header.seq].len, TDM_FRAME_MAX);

    struct tdm_message part, bundle = bundle_of(frame_resize(body, used));
    for (uint32_t i = 0; i < header.seq; i++) {
        assert_true(tdm_bundle_take(&bundle, &part));
        assert_frame_equal(message(part.header, part.len), parts[i]);
        assert_memory_equal(part.body, parts[i].data + TDM_HEADER_LEN, part.len);
    }
    assert_false(tdm_bundle_take(&bundle, &part));
    assert_int_equal(bundle.len, 0);
}

static struct frame bundled(struct frame part, unsigned copies)
{
    struct frame body = frame_of_type(0, TDM_FRAME_MAX);
    uint32_t used = 0;
    while (copies--)
        assert_true(tdm_bundle_add(body.data, &used, part.data, part.len));
    return frame_resize(body, used);
}

TEST(a_cut_or_nested_bundle_leaves_a_rest)
{
    struct frame body = bundled(message(sample, 54), 1);
    struct tdm_message part, bundle;
    for (uint32_t len = 1; len < body.len; len++) {
        bundle = bundle_of(frame_resize(body, len));
        assert_false(tdm_bundle_take(&bundle, &part));
        assert_int_equal(bundle.len, len);
    }
    bundle = bundle_of(bundled(message((struct tdm_header){.kind = TDM_KIND_BUNDLE}, 0), 1));
    assert_false(tdm_bundle_take(&bundle, &part));
    assert_true(bundle.len);
}

TEST(no_mutation_leads_outside_a_bundle)
{
    struct frame original = bundled(message(sample, 54), 3);
    uint64_t seed = 4;
    for (unsigned round = 0; round < 20000; round++) {
        struct frame body = frame_resize(original, original.len);
        for (unsigned edit = 0; edit < 4; edit++)
            random_fill(&seed, body.data + random_below(&seed, body.len), 1);
        for (struct tdm_message part, bundle = bundle_of(body); tdm_bundle_take(&bundle, &part);) {
            assert_true(part.body + part.len <= body.data + body.len);
            assert_true(part.header.kind != TDM_KIND_FRAME || part.header.payload <= part.len);
        }
    }
}

TEST(an_unknown_verdict_is_a_drop)
{
    uint8_t bytes[TDM_VERDICT_LEN];
    tdm_verdict_write(bytes, (struct tdm_verdict){TDM_BLOCK, TDM_CAUSE_RULE, 600});
    assert_memory_equal(bytes, ((uint8_t[]){4, 1, 0x02, 0x58}), sizeof bytes);
    assert_int_equal(tdm_verdict_read(bytes).hold, 600);

    struct tdm_verdict verdict = tdm_verdict_read((uint8_t[]){TDM_ACTIONS, TDM_CAUSES, 0, 0});
    assert_int_equal(verdict.action, TDM_DROP);
    assert_int_equal(verdict.cause, TDM_CAUSE_OTHER);
}

TEST(a_flow_end_has_golden_bytes_too)
{
    const struct tdm_flow_end end = {
        0x0102, {{{10, 0, 0, 1}, {10, 0, 0, 2}}, {80, 443}, {7, 8, 9}, IPPROTO_TCP, TDM_KEY_IPV6}};
    const uint8_t expected[TDM_FLOW_END_LEN] = {
        [6] = 1, 2, 10, 0, 0, 1, [24] = 10, 0, 0, 2, [40] = 0, 80, 1, 187, 0, 7, 0, 8, 0, 9, 6, 1};
    uint8_t bytes[TDM_FLOW_END_LEN];
    tdm_flow_end_write(bytes, &end);
    assert_memory_equal(bytes, expected, sizeof bytes);
    struct tdm_flow_end read;
    tdm_flow_end_read(&read, bytes);
    assert_int_equal(read.flow_id, end.flow_id);
    assert_memory_equal(&read.key, &end.key, sizeof end.key);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(writes_and_reads_the_golden_bytes),
        cmocka_unit_test(refuses_what_is_not_our_header),
        cmocka_unit_test(a_body_must_suit_its_kind),
        cmocka_unit_test(offsets_must_lie_inside_the_frame_vouched_or_not),
        cmocka_unit_test(a_bundle_gives_back_what_fitted),
        cmocka_unit_test(a_cut_or_nested_bundle_leaves_a_rest),
        cmocka_unit_test(no_mutation_leads_outside_a_bundle),
        cmocka_unit_test(an_unknown_verdict_is_a_drop),
        cmocka_unit_test(a_flow_end_has_golden_bytes_too),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
