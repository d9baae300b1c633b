/* Snort's search method on Hyperscan, against a naive search; and its cache. */
#include <ctype.h>
#include <glob.h>
#include <stdbool.h>
#include <stdio.h>
#include <unistd.h>

#include "pattern_search.h"
#include "support/test.h"

enum { PATTERNS_MAX = 400, PATTERN_MAX = 300, TEXT_MAX = 3000 };

static struct pattern {
    uint8_t bytes[PATTERN_MAX];
    int len;
    bool negated;
} patterns[PATTERNS_MAX];
static unsigned pattern_count, patterns_freed;

/* Stands for a rule tree, a list of negated patterns, or all that a search has reported. */
struct list {
    unsigned count;
    bool finished;
    const struct pattern *members[PATTERNS_MAX];
};

static int append(void *pattern, void **opaque)
{
    struct list *list = *opaque = *opaque ? *opaque : calloc(1, sizeof *list);
    assert_non_null(list);
    assert_false(list->finished);
    if (pattern)
        list->members[list->count++] = pattern;
    list->finished = !pattern;
    return 0;
}

static int build_tree(__attribute__((unused)) struct _SnortConfig *config, void *pattern,
                      void **tree)
{
    return append(pattern, tree);
}

static void free_pattern(__attribute__((unused)) void *pattern)
{
    patterns_freed++;
}

static void free_list(void **list)
{
    free(*list);
}

static struct tdm_search *build(void)
{
    struct tdm_search *search =
        tdm_search_create((struct tdm_search_owner){free_pattern, free_list, free_list});
    for (struct pattern *each = patterns; each < patterns + pattern_count; each++)
        assert_int_equal(tdm_search_add(search, each->bytes, each->len, each->negated, each), 0);
    assert_int_equal(tdm_search_count(search), pattern_count);
    assert_int_equal(tdm_search_prepare(search, NULL, build_tree, append), 0);
    return search;
}

static int collect(__attribute__((unused)) void *pattern, void *tree,
                   __attribute__((unused)) int index, void *context, void *negated)
{
    struct list *found = context;
    const struct list *lists[] = {negated, tree};
    assert_true(lists[1]->finished);
    for (size_t i = 0; i < COUNT(lists); i++) {
        for (unsigned j = 0; lists[i] && j < lists[i]->count; j++) {
            assert_int_equal(lists[i]->members[j]->negated, i == 0);
            found->members[found->count++] = lists[i]->members[j];
        }
    }
    return -1; /* as Snort does when a flowbit is unset: the search goes on */
}

static int first_end(const struct pattern *pattern, const uint8_t *text, int len)
{
    for (int start = 0; start + pattern->len <= len; start++) {
        int same = 0;
        while (same < pattern->len && toupper(text[start + same]) == toupper(pattern->bytes[same]))
            same++;
        if (same == pattern->len)
            return start + same;
    }
    return 0;
}

static unsigned expect_naive(struct tdm_search *search, const uint8_t *text, int len)
{
    struct list found = {0};
    assert_int_equal(tdm_search_run(search, text, len, collect, &found), 0);
    unsigned expected = 0;
    for (unsigned i = 0; i < pattern_count; i++)
        expected += first_end(&patterns[i], text, len) > 0;
    assert_int_equal(found.count, expected);
    /* Rising ranks also show that none came twice. */
    uint64_t last = 0;
    for (unsigned i = 0; i < found.count; i++) {
        const struct pattern *each = found.members[i];
        uint64_t end = (uint64_t)first_end(each, text, len);
        uint64_t rank = end << 48 | (uint64_t)each->len << 32 | (uint64_t)!each->negated << 16 |
                        (uint64_t)(each - patterns);
        assert_true(end > 0 && rank > last);
        last = rank;
    }
    return expected;
}

/* Small alphabets make patterns overlap. Their letters are those that a matcher might mistake. */
static void random_text(uint64_t *seed, uint8_t *to, int len, unsigned letters)
{
    static const uint8_t awkward[] = {'a', 0,   'A',  'z',  'Z',  '[', '{',
                                      '@', '`', 0xe1, 0xc1, '\\', '.'};
    for (int i = 0; i < len; i++)
        to[i] = letters ? awkward[random_below(seed, letters)] : (uint8_t)random_next(seed);
}

static void random_patterns(uint64_t *seed, unsigned count, unsigned longest, unsigned letters)
{
    pattern_count = count;
    for (struct pattern *each = patterns; each < patterns + count; each++) {
        each->len = 1 + (int)random_below(seed, longest);
        each->negated = random_below(seed, 8) == 0;
        random_text(seed, each->bytes, each->len, letters);
    }
}

TEST(it_finds_what_a_naive_search_does_in_that_order)
{
    static const unsigned counts[] = {1, 2, 9, 60, PATTERNS_MAX},
                          longest[] = {2, 8, 40, PATTERN_MAX};
    static const unsigned alphabets[] = {2, 5, 13, 0};
    uint64_t seed = 1;
    unsigned matches = 0;
    for (unsigned round = 0; round < 160; round++) {
        unsigned letters = alphabets[round / 20 % 4];
        random_patterns(&seed, counts[round % 5], longest[round / 5 % 4], letters);
        struct tdm_search *search = build();
        for (unsigned i = 0; i < 20; i++) {
            int len = (int)random_below(&seed, i % 2 ? 40 : TEXT_MAX);
            uint8_t *text = malloc((size_t)len + 1);
            assert_non_null(text);
            random_text(&seed, text, len, letters);
            for (unsigned planted = 0; planted < 4; planted++) {
                const struct pattern *each = &patterns[random_below(&seed, pattern_count)];
                int room = len - each->len;
                int at =
                    planted < 2 ? (int)planted * room : (int)random_below(&seed, abs(room) + 1u);
                for (int j = 0; room >= 0 && j < each->len; j++)
                    text[at + j] =
                        (uint8_t)(random_below(&seed, 2) ? tolower : toupper)(each->bytes[j]);
            }
            matches += expect_naive(search, text, len);
            free(text);
        }
        patterns_freed = 0;
        tdm_search_destroy(search);
        assert_int_equal(patterns_freed, pattern_count);
    }
    assert_true(matches > 50000);
}

static int stop_at_once(__attribute__((unused)) void *pattern, __attribute__((unused)) void *tree,
                        __attribute__((unused)) int index, void *calls,
                        __attribute__((unused)) void *negated)
{
    return ++*(int *)calls;
}

static void two_patterns(const char *first, const char *second)
{
    pattern_count = 0;
    for (const char *const *text = (const char *const[]){first, second, NULL}; *text; text++) {
        patterns[pattern_count] = (struct pattern){.len = (int)strlen(*text)};
        memcpy(patterns[pattern_count++].bytes, *text, strlen(*text));
    }
}

TEST(a_search_that_was_stopped_starts_afresh)
{
    two_patterns("one", "two");
    struct tdm_search *search = build();
    int calls = 0;
    assert_int_equal(tdm_search_run(search, (const uint8_t *)"one two", 7, stop_at_once, &calls),
                     1);
    assert_int_equal(calls, 1);
    assert_int_equal(expect_naive(search, (const uint8_t *)"two one", 7), 2);
    tdm_search_destroy(search);
}

static bool comes_from_cache(const char *first, const char *second)
{
    uint64_t before = tdm_search_totals.cached;
    two_patterns(first, second);
    struct tdm_search *search = build();
    assert_int_equal(expect_naive(search, (const uint8_t *)"abcde", 5), 2);
    tdm_search_destroy(search);
    return tdm_search_totals.cached > before;
}

TEST(the_cache_serves_only_the_same_patterns_and_only_whole)
{
    char folder[] = "/tmp/tandem-XXXXXX", every[64];
    assert_non_null(mkdtemp(folder));
    setenv("TANDEM_HYPERSCAN_CACHE", folder, 1);
    assert_false(comes_from_cache("a", "bcde"));
    assert_true(comes_from_cache("BCDE", "a"));
    assert_false(comes_from_cache("ab", "cde"));

    glob_t files;
    snprintf(every, sizeof every, "%s/*", folder);
    assert_int_equal(glob(every, 0, NULL, &files), 0);
    assert_int_equal(files.gl_pathc, 2);
    assert_int_equal(truncate(files.gl_pathv[0], 100), 0);
    FILE *file = fopen(files.gl_pathv[1], "r+");
    assert_non_null(file);
    fseek(file, 300, SEEK_SET);
    fputs("damage", file);
    fclose(file);
    assert_false(comes_from_cache("a", "bcde") || comes_from_cache("ab", "cde"));
    assert_true(comes_from_cache("a", "bcde") && comes_from_cache("ab", "cde"));

    assert_int_equal(unlink(files.gl_pathv[0]) | unlink(files.gl_pathv[1]) | rmdir(folder), 0);
    globfree(&files);
    assert_false(comes_from_cache("a", "bcde")); /* and works without its folder */
    unsetenv("TANDEM_HYPERSCAN_CACHE");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_finds_what_a_naive_search_does_in_that_order),
        cmocka_unit_test(a_search_that_was_stopped_starts_afresh),
        cmocka_unit_test(the_cache_serves_only_the_same_patterns_and_only_whole),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
