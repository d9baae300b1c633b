/* The bookmarks in a list of segments, against walks from its head. */
#include <stdbool.h>

#include "support/test.h"

/* What the hooks use of Snort's types. */
typedef struct segment {
    struct segment *prev, *next;
    uint32_t seq;
    uint16_t size;
    uint8_t buffered;
} StreamSegment;

typedef struct {
    StreamSegment *head, *tail, *tandem_run_end, *tandem_unflushed;
} StreamTracker;

#include "glue/tandem_segments.h"

struct tdm_snort_hooks *tandem_hooks = &(struct tdm_snort_hooks){.uses_bookmarks = true};

static void append(StreamTracker *stream, uint32_t seq, uint16_t size)
{
    StreamSegment *new = malloc(sizeof *new);
    assert_non_null(new);
    *new = (StreamSegment){.prev = stream->tail, .seq = seq, .size = size};
    *(stream->tail ? &stream->tail->next : &stream->head) = new;
    stream->tail = new;
}

static void erase(StreamTracker *stream, StreamSegment *segment)
{
    tandem_before_deleting(stream, segment);
    *(segment == stream->head ? &stream->head : &segment->prev->next) = segment->next;
    *(segment->next ? &segment->next->prev : &stream->tail) = segment->prev;
    free(segment);
}

struct run {
    StreamSegment *end, *unflushed; /* the latter is not the end */
    unsigned steps;
};

static struct run walk(struct run run)
{
    for (; run.end->next && run.end->next->seq - run.end->seq == run.end->size; run.steps++) {
        run.unflushed = run.unflushed || run.end->buffered ? run.unflushed : run.end;
        run.end = run.end->next;
    }
    return run;
}

static void change(uint64_t *seed, StreamTracker *stream, uint32_t *next_seq)
{
    StreamSegment *some = stream->head;
    for (unsigned hops = random_below(seed, 4) ? 0 : random_below(seed, 30); some && hops--;)
        some = some->next;
    unsigned kind = some ? random_below(seed, 8) : 0;
    if (kind < 3) {
        *next_seq += random_below(seed, 60) == 0; /* a gap */
        append(stream, *next_seq, (uint16_t)(1 + random_below(seed, 1400)));
        *next_seq += stream->tail->size;
    } else if (kind < 5) {
        while (some->buffered && some->next)
            some = some->next;
        some->buffered = true;
    } else if (kind == 5 && some->size > 1) {
        tandem_before_trimming(stream, some);
        some->seq++;
        some->size--;
    } else if (!some->prev || random_below(seed, 8) == 0) {
        erase(stream, some);
    }
}

static void expect_same_skip(const StreamTracker *stream, struct run run, uint32_t parsed)
{
    StreamSegment *first = run.unflushed ? run.unflushed : run.end, *expected = first, *at = first;
    uint32_t bytes = 0;
    for (; expected != run.end && tandem_ends_by(expected, parsed); expected = expected->next)
        bytes += expected->size;
    assert_int_equal(tandem_skip_parsed(stream, &at, parsed), bytes);
    assert_ptr_equal(at, expected);
}

TEST(walks_end_where_they_would_from_the_head)
{
    uint64_t seed = 1, steps = 0, steps_from_head = 0;
    for (unsigned round = 0; round < 200; round++) {
        StreamTracker stream = {0};
        uint32_t next_seq = 0u - random_below(&seed, 100000); /* so it wraps */
        for (unsigned i = 0; i < 600; i++) {
            change(&seed, &stream, &next_seq);
            if (!stream.head || random_below(&seed, 3) == 0)
                continue;
            struct run expected = walk((struct run){.end = stream.head});
            struct run run = {.end = stream.head};
            tandem_resume_walk(&stream, &run.end, &run.unflushed);
            run = walk(run);
            assert_ptr_equal(run.end, expected.end);
            assert_ptr_equal(run.unflushed, expected.unflushed);
            tandem_set_bookmarks(&stream, run.end, run.unflushed);
            expect_same_skip(&stream, run, run.end->seq + 2000 - random_below(&seed, 10000));
            steps += run.steps;
            steps_from_head += expected.steps;
        }
        while (stream.head)
            erase(&stream, stream.head);
    }
    assert_true(steps * 5 < steps_from_head);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(walks_end_where_they_would_from_the_head)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
