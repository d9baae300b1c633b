/* Reassembly against a model: an array in which the first copy of each byte stays. */
#include <stdbool.h>

#include "steps/monitor/stream.h"
#include "support/test.h"

enum { SIZE = 6000, SEGMENT_MAX = 300, UNSEEN = -1 };

static struct run {
    int model[SIZE];  /* each byte's first copy */
    int output[SIZE]; /* what was delivered */
    uint64_t next, missing, repeated, shown;
} run;

static void deliver(void *context, uint64_t offset, const uint8_t *data, uint32_t len,
                    uint64_t missing)
{
    (void)context;
    assert_true(len > 0 && offset == run.next + missing && offset + len <= SIZE);
    for (uint32_t i = 0; i < len; i++)
        run.output[offset + i] = data[i];
    run.next = offset + len;
    run.missing += missing;
}

static void repeat(void *context, uint64_t offset, const uint8_t *data, uint32_t len,
                   const uint8_t *earlier)
{
    (void)context, (void)data;
    run.repeated += len;
    for (uint32_t i = 0; earlier && i < len; i++, run.shown++)
        assert_int_equal(earlier[i], run.model[offset + i]);
}

/* How far the model has got: it passes over a hole that lies wholly below `acked`. */
static uint64_t model_next(uint64_t next, uint64_t acked)
{
    for (uint64_t at = next; at < SIZE; at++) {
        if (run.model[at] != UNSEEN && (at == next || at <= acked))
            next = at + 1;
    }
    return next;
}

/* Segments wander forward with loss, reordering and overlap, each with content of its own. */
static void play(uint64_t seed, struct tdm_streams all, bool acks)
{
    bool roomy = all.stream_max == SIZE_MAX && all.total_max == SIZE_MAX;
    struct tdm_stream stream = {0};
    uint32_t origin = seed % 2 ? UINT32_MAX - random_below(&seed, SIZE) : random_next(&seed);
    run = (struct run){0};
    for (unsigned i = 0; i < SIZE; i++)
        run.model[i] = run.output[i] = UNSEEN;
    tdm_stream_start(&stream, origin);
    uint64_t next = 0, acked = 0, repeated = 0;
    for (int base = 0; base < SIZE; base += (int)random_below(&seed, 150)) {
        int start = base + (int)random_below(&seed, 900) - 600;
        int len = 1 + (int)random_below(&seed, SEGMENT_MAX);
        len = start + len > SIZE ? SIZE - start : len;
        uint8_t data[SEGMENT_MAX];
        if (len <= 0 || random_below(&seed, 10) == 0)
            continue;
        random_fill(&seed, data, (size_t)len);
        for (int at = start < 0 ? 0 : start; at < start + len; at++) {
            if (run.model[at] == UNSEEN && (uint64_t)at >= (roomy ? next : run.next))
                run.model[at] = data[at - start];
            else
                repeated++;
        }
        tdm_stream_add(&stream, &all, NULL, origin + (uint32_t)start, data, (uint32_t)len);
        next = model_next(next, acked);
        if (acks && base > 700 && random_below(&seed, 4) == 0) {
            uint32_t ack = (uint32_t)base - random_below(&seed, 700);
            tdm_stream_ack(&stream, &all, NULL, origin + ack);
            next = model_next(next, acked = ack > acked ? ack : acked);
        }
        assert_true(roomy ? run.next == next : run.next >= next);
        assert_true(stream.held <= all.stream_max && all.total <= all.total_max);
    }
    tdm_stream_flush(&stream, &all, NULL);
    assert_memory_equal(run.output, run.model, sizeof run.model);
    assert_int_equal(run.repeated, repeated);
    if (roomy && all.remembers && !acks)
        assert_int_equal(run.shown, repeated);
    assert_int_equal(all.missing, run.missing);
    assert_int_equal(all.overflows > 0, !roomy);
    tdm_stream_clear(&stream, &all);
    assert_int_equal(all.total, 0);
}

static struct tdm_streams limits(size_t stream_max, size_t total_max, bool remembers)
{
    return (struct tdm_streams){stream_max, total_max, .remembers = remembers, .deliver = deliver,
                                .repeat = repeat};
}

TEST(it_agrees_with_the_model_after_every_segment)
{
    for (uint64_t seed = 0; seed < 800; seed++)
        play(seed, limits(SIZE_MAX, SIZE_MAX, seed & 2), seed & 4);
}

TEST(short_of_memory_it_gives_up_holes_and_loses_no_byte_that_it_took)
{
    for (uint64_t seed = 0; seed < 400; seed++) {
        size_t most = seed % 3 * 260;
        play(seed, limits(seed & 8 ? most : SIZE_MAX, seed & 8 ? SIZE_MAX : most, seed & 2),
             seed & 4);
    }
}

static void count(void *context, uint64_t offset, const uint8_t *data, uint32_t len,
                  uint64_t missing)
{
    (void)data;
    assert_true(offset == *(uint64_t *)context && !missing);
    *(uint64_t *)context += len;
}

TEST(a_stream_may_be_longer_than_the_sequence_space_and_ignores_what_is_far_outside_it)
{
    static const uint8_t data[1 << 16];
    struct tdm_streams all = {SIZE_MAX, SIZE_MAX, .deliver = count};
    struct tdm_stream stream = {0};
    uint64_t delivered = 0, total = UINT64_C(5) << 30;
    for (uint64_t sent = 0; sent < total; sent += sizeof data) {
        tdm_stream_add(&stream, &all, &delivered, (uint32_t)sent + 77, data, sizeof data);
        tdm_stream_add(&stream, &all, &delivered, (uint32_t)sent + (1u << 30), data, 1);
    }
    assert_true(delivered == total && all.total == 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_agrees_with_the_model_after_every_segment),
        cmocka_unit_test(short_of_memory_it_gives_up_holes_and_loses_no_byte_that_it_took),
        cmocka_unit_test(
            a_stream_may_be_longer_than_the_sequence_space_and_ignores_what_is_far_outside_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
