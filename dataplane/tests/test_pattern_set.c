/* A pattern set finds what Hyperscan finds when it is given the ranges itself, as Suricata does. */
#include "support/test.h"

#include <stdio.h>
#include <sys/param.h>

#include "match/database.h"
#include "match/pattern_set.h"
#include "match/window_cache.h"

enum { PATTERNS = 48, PATTERN_MAX = 80, STREAM = 6000, STREAMS = 3 };

struct world {
    uint64_t seed;
    uint8_t streams[STREAMS][STREAM];
    uint8_t bytes[PATTERNS][PATTERN_MAX];
    struct tdm_pattern patterns[PATTERNS];
    struct tdm_pattern_set *set;
    hs_database_t *stock;
    hs_scratch_t *scratch;
    unsigned found;
};

static uint32_t below(struct world *world, size_t limit)
{
    return random_below(&world->seed, limit);
}

/* Few bytes, with pairs that differ only in the bit of case, and stretches that repeat. */
static void make_stream(struct world *world, uint8_t *stream, uint32_t alphabet)
{
    static const uint8_t bytes[] = "a\0Ab @`B\xc1\xe1z[{Z";
    for (uint32_t i = 0; i < STREAM;) {
        uint32_t len = 1 + below(world, 200), back = i ? 1 + below(world, i) : 0;
        bool repeats = back && below(world, 3) == 0;
        for (; len && i < STREAM; len--, i++)
            stream[i] = repeats ? stream[i - back] : bytes[below(world, alphabet)];
    }
}

static struct tdm_pattern make_pattern(struct world *world, uint32_t id)
{
    static const uint32_t lengths[] = {3, 9, 9, 20, PATTERN_MAX}, spans[] = {1, 4, 70, 900};
    uint32_t len = 1 + below(world, lengths[below(world, COUNT(lengths))]);
    const uint8_t *source = &world->streams[below(world, STREAMS)][below(world, STREAM - len)];
    if (id && below(world, 4) == 0) { /* as another, or with its beginning */
        const struct tdm_literal *other = &world->patterns[below(world, id)].literal;
        source = other->bytes;
        len = below(world, 2) ? other->len : 1 + below(world, other->len);
    }
    struct tdm_pattern pattern = {
        {memcpy(world->bytes[id], source, len), len, below(world, 2)}, 0, UINT32_MAX, id};
    if (below(world, 3) == 0)
        pattern.min_start = below(world, spans[below(world, COUNT(spans))]);
    if (below(world, 2))
        pattern.max_end = pattern.min_start + len + below(world, spans[below(world, COUNT(spans))]);
    return pattern;
}

static void compile_stock(struct world *world)
{
    char expressions[PATTERNS][4 * PATTERN_MAX + 1];
    const char *texts[PATTERNS];
    unsigned flags[PATTERNS], ids[PATTERNS];
    hs_expr_ext_t ranges[PATTERNS];
    const hs_expr_ext_t *range_of[PATTERNS];
    for (unsigned i = 0; i < PATTERNS; i++) {
        const struct tdm_pattern *pattern = &world->patterns[i];
        for (size_t j = 0; j < pattern->literal.len; j++)
            snprintf(&expressions[i][4 * j], 5, "\\x%02x", pattern->literal.bytes[j]);
        texts[i] = expressions[i];
        flags[i] = HS_FLAG_SINGLEMATCH | (pattern->literal.caseless ? HS_FLAG_CASELESS : 0);
        ids[i] = i;
        ranges[i] =
            (hs_expr_ext_t){.flags = (pattern->min_start ? HS_EXT_FLAG_MIN_OFFSET : 0) |
                                     (pattern->max_end < UINT32_MAX ? HS_EXT_FLAG_MAX_OFFSET : 0),
                            .min_offset = pattern->min_start + pattern->literal.len,
                            .max_offset = pattern->max_end};
        range_of[i] = &ranges[i];
    }
    hs_compile_error_t *problem;
    assert_int_equal(hs_compile_ext_multi(texts, flags, ids, range_of, PATTERNS, HS_MODE_BLOCK,
                                          NULL, &world->stock, &problem),
                     HS_SUCCESS);
    assert_int_equal(hs_alloc_scratch(world->stock, &world->scratch), HS_SUCCESS);
}

static struct tdm_pattern_set *compiled(const struct tdm_pattern *patterns, size_t count)
{
    struct tdm_pattern_set *set = tdm_pattern_set_create();
    struct tdm_error error;
    for (size_t i = 0; i < count; i++)
        assert_true(tdm_pattern_set_add(set, patterns[i]));
    assert_true(tdm_pattern_set_compile(set, NULL, &error));
    return set;
}

static void set_up(struct world *world, uint64_t seed)
{
    *world = (struct world){.seed = seed};
    uint32_t alphabet = 2 + below(world, 13);
    for (unsigned i = 0; i < STREAMS; i++)
        make_stream(world, world->streams[i], alphabet);
    for (uint32_t i = 0; i < PATTERNS; i++)
        world->patterns[i] = make_pattern(world, i);
    world->set = compiled(world->patterns, PATTERNS);
    compile_stock(world);
}

static void tear_down(struct world *world)
{
    tdm_pattern_set_destroy(world->set);
    hs_free_scratch(world->scratch);
    hs_free_database(world->stock);
}

static void mark(void *marks, uint32_t id)
{
    assert_false(*(uint64_t *)marks >> id & 1);
    *(uint64_t *)marks |= UINT64_C(1) << id;
}

static int mark_stock(unsigned id, unsigned long long from, unsigned long long to, unsigned flags,
                      void *marks)
{
    (void)from, (void)to, (void)flags;
    mark(marks, id);
    return 0;
}

/* On a copy of just the right size, so that the sanitizer sees a read past either end. */
static uint64_t search(struct tdm_pattern_set *set, struct tdm_buffer buffer)
{
    uint8_t *copy = malloc(MAX(buffer.len, 1));
    assert_non_null(copy);
    buffer.bytes = memcpy(copy, buffer.bytes, buffer.len);
    uint64_t marks = 0;
    assert_true(tdm_pattern_set_search(set, buffer, mark, &marks));
    free(copy);
    return marks;
}

static void compare(struct world *world, struct tdm_buffer buffer)
{
    uint64_t expected = 0;
    assert_int_equal(hs_scan(world->stock, (const char *)buffer.bytes, buffer.len, 0,
                             world->scratch, mark_stock, &expected),
                     HS_SUCCESS);
    assert_int_equal(search(world->set, buffer), expected);
    world->found += (unsigned)__builtin_popcountll(expected);
}

/* Segments of three streams that share two windows, each searched alone and then with what came
 * before it. The windows outlive their set, as at a reload. */
TEST(windows_agree_with_hyperscan_across_gaps_retransmissions_and_overlaps)
{
    static struct world world;
    struct tdm_window windows[2] = {0}, payload = {0};
    struct tdm_scan_totals before = tdm_scan_totals;
    unsigned found = 0;
    for (uint64_t seed = 1; seed <= 10; seed++) {
        set_up(&world, seed);
        uint32_t next[STREAMS] = {0}, stream = 0, reach = below(&world, 1500);
        for (unsigned step = 0; step < 600; step++) {
            if (below(&world, 8) == 0)
                stream = below(&world, STREAMS);
            uint8_t *bytes = world.streams[stream];
            uint32_t len = below(&world, below(&world, 2) ? 70 : 600), start = next[stream];
            if (below(&world, 8) == 0) /* a retransmission, or a gap */
                start = (start + STREAM - 400 + below(&world, 600)) % STREAM;
            if (start + len > STREAM)
                start = 0;
            next[stream] = start + len;
            compare(&world, (struct tdm_buffer){bytes + start, len, &payload, NULL});

            uint32_t first = start - MIN(start, reach), end = start + len;
            if (below(&world, 8) == 0) /* later segments came first */
                end += below(&world, MIN(STREAM - end, 300));
            if (below(&world, 8) == 0 && end > first) /* an overlap that differs */
                bytes[first + below(&world, end - first)] = bytes[below(&world, STREAM)];
            compare(&world, (struct tdm_buffer){bytes + first, end - first, &windows[stream % 2],
                                                below(&world, 4) ? &payload : NULL});
            compare(&world, (struct tdm_buffer){bytes + start, len, NULL, NULL});
        }
        found += world.found;
        tear_down(&world);
    }
    assert_true(found > 20000);
    assert_true(tdm_scan_totals.scanned - before.scanned <
                (tdm_scan_totals.given - before.given) * 3 / 4);
    tdm_window_clear(&windows[0]);
    tdm_window_clear(&windows[1]);
    tdm_window_clear(&payload);
}

static struct tdm_pattern anywhere(const char *text, uint32_t id)
{
    return (struct tdm_pattern){
        {(const uint8_t *)text, (uint32_t)strlen(text), false}, 0, UINT32_MAX, id};
}

TEST(each_byte_of_a_stream_is_scanned_once_but_for_the_seams)
{
    enum { SEGMENT = 1000, SEGMENTS = 100, WINDOW = 16000, SEAMS = 2 * (sizeof "needle" - 2) };
    static uint8_t stream[SEGMENT * SEGMENTS];
    uint64_t seed = 1, before = tdm_scan_totals.scanned;
    random_fill(&seed, stream, sizeof stream);
    struct tdm_pattern needle = anywhere("needle", 0);
    uint32_t place = 30 * SEGMENT - 3;
    memcpy(stream + place, needle.literal.bytes, needle.literal.len);
    struct tdm_pattern_set *set = compiled(&needle, 1);
    struct tdm_window window = {0}, payload = {0};
    for (uint32_t end = SEGMENT; end <= sizeof stream; end += SEGMENT) {
        uint32_t first = end - MIN(end, WINDOW);
        assert_false(
            search(set, (struct tdm_buffer){stream + end - SEGMENT, SEGMENT, &payload, NULL}));
        assert_int_equal(
            search(set, (struct tdm_buffer){stream + first, end - first, &window, &payload}),
            first <= place && place + needle.literal.len <= end);
    }
    assert_int_equal(tdm_scan_totals.scanned - before,
                     sizeof stream + (size_t)(SEGMENTS - 1) * SEAMS);
    tdm_window_clear(&window);
    tdm_window_clear(&payload);
    tdm_pattern_set_destroy(set);
}

static void count(void *total, __attribute__((unused)) uint32_t id)
{
    ++*(unsigned *)total;
}

TEST(a_buffer_past_a_windows_limits_is_scanned_whole_each_time)
{
    enum { WORDS = TDM_WINDOW_HITS_MAX + 1, WORD = 6 };
    static char text[TDM_WINDOW_MAX + 1], words[WORDS][WORD + 1];
    struct tdm_pattern patterns[WORDS];
    for (uint32_t i = 0; i < WORDS; i++) {
        snprintf(words[i], sizeof *words, "<%04u>", i);
        patterns[i] = anywhere(words[i], i);
        memcpy(text + (size_t)i * WORD, words[i], WORD);
    }
    struct tdm_pattern_set *set = compiled(patterns, WORDS);
    const struct {
        uint32_t start, len, words, scans;
    } cases[] = {{WORD, TDM_WINDOW_MAX - WORD, WORDS - 1, 1}, {0, WORDS * WORD, WORDS, 2}};
    for (size_t i = 0; i < COUNT(cases); i++) {
        struct tdm_window window = {0};
        struct tdm_buffer buffer = {(uint8_t *)text + cases[i].start, cases[i].len, &window, NULL};
        uint64_t before = tdm_scan_totals.scanned;
        unsigned total = 0;
        for (unsigned turn = 0; turn < 2; turn++)
            assert_true(tdm_pattern_set_search(set, buffer, count, &total));
        assert_int_equal(total, 2 * cases[i].words);
        assert_int_equal(tdm_scan_totals.scanned - before, cases[i].scans * buffer.len);
        tdm_window_clear(&window);
    }
    struct tdm_window window = {0};
    memset(text, 0, sizeof text);
    assert_false(search(set, (struct tdm_buffer){(uint8_t *)text, sizeof text, &window, NULL}));
    assert_int_equal(window.size, 0);
    tdm_pattern_set_destroy(set);
}

TEST(a_busy_flow_keeps_its_window_while_others_fill_the_memory)
{
    enum { LEN = 40000, FLOWS = 4 * TDM_WINDOWS_MEMORY / LEN };
    static uint8_t body[LEN], busy, flows[FLOWS];
    static struct tdm_window *windows[FLOWS];
    struct tdm_pattern needle = anywhere("needle", 0);
    struct tdm_pattern_set *set = compiled(&needle, 1);
    uint64_t before = tdm_scan_totals.scanned;
    unsigned losses = 0;
    for (size_t i = 0; i < FLOWS; i++) {
        struct tdm_window *window = tdm_window_for(&busy, set);
        losses += window->size == 0;
        search(set, (struct tdm_buffer){body, LEN, window, NULL});
        windows[i] = tdm_window_for(&flows[i], set);
        search(set, (struct tdm_buffer){body, LEN, windows[i], NULL});
    }
    assert_in_range(losses, 1, FLOWS / 200);
    assert_int_equal(tdm_scan_totals.scanned - before, (uint64_t)(FLOWS + losses) * LEN);

    tdm_window_for(&busy, set);
    size_t size = 0;
    for (size_t i = 0; i < FLOWS; i++) {
        size += windows[i]->size;
        tdm_window_clear(windows[i]); /* so that one that was given out twice counts once */
    }
    assert_in_range(size, TDM_WINDOWS_MEMORY - 4 * LEN, TDM_WINDOWS_MEMORY);
    tdm_pattern_set_destroy(set);
}

TEST(a_set_may_be_empty_or_have_only_what_fits_nowhere)
{
    struct tdm_pattern cramped = anywhere("abc", 0);
    cramped.max_end = 2;
    for (size_t patterns = 0; patterns < 2; patterns++) {
        struct tdm_pattern_set *set = compiled(&cramped, patterns);
        assert_false(search(set, (struct tdm_buffer){(const uint8_t *)"abc", 3, NULL, NULL}));
        tdm_pattern_set_destroy(set);
    }
}

TEST(a_database_in_use_is_not_compiled_again)
{
    struct tdm_patterns same = {.texts = (const char *const[]){"one", "two"}, .count = 2};
    struct tdm_patterns fewer = {.texts = same.texts, .count = 1};
    struct tdm_database first, second, other;
    struct tdm_error error;
    assert_true(tdm_database_compile(&first, &same, &error) && !first.from_cache);
    assert_true(tdm_database_compile(&second, &same, &error) && second.from_cache);
    assert_true(tdm_database_compile(&other, &fewer, &error) && !other.from_cache);
    tdm_database_cleanup(&first);
    uint64_t marks = 0;
    assert_int_equal(tdm_database_scan(&second, "two", 3, mark_stock, &marks), HS_SUCCESS);
    assert_int_equal(marks, 1 << 1);
    tdm_database_cleanup(&second);
    tdm_database_cleanup(&other);
    assert_true(tdm_database_compile(&first, &same, &error) && !first.from_cache);
    tdm_database_cleanup(&first);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(windows_agree_with_hyperscan_across_gaps_retransmissions_and_overlaps),
        cmocka_unit_test(each_byte_of_a_stream_is_scanned_once_but_for_the_seams),
        cmocka_unit_test(a_buffer_past_a_windows_limits_is_scanned_whole_each_time),
        cmocka_unit_test(a_busy_flow_keeps_its_window_while_others_fill_the_memory),
        cmocka_unit_test(a_set_may_be_empty_or_have_only_what_fits_nowhere),
        cmocka_unit_test(a_database_in_use_is_not_compiled_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
