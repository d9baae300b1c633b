/* How much of a buffer a preprocessor's search may pass over, against a naive search. */
#include <ctype.h>

#include "keywords.h"
#include "support/test.h"

enum { KEYWORDS_MAX = 60, KEYWORD_MAX = 16, TEXT_MAX = 2000 };

static uint8_t words[KEYWORDS_MAX][KEYWORD_MAX];
static unsigned lengths[KEYWORDS_MAX];

static void random_text(uint64_t *seed, uint8_t *to, unsigned len, unsigned letters)
{
    static const uint8_t awkward[] = {'s', 'S', '<', 0, '\r', 'z', 'Z', '{', '[', 0xf3, 0xd3};
    for (unsigned i = 0; i < len; i++)
        to[i] = awkward[random_below(seed, letters)];
}

/* 0 if there is no keyword. */
static unsigned first_end(unsigned count, const uint8_t *text, unsigned len)
{
    for (unsigned end = 1; end <= len; end++) {
        for (unsigned i = 0; i < count; i++) {
            unsigned left = lengths[i];
            while (left && lengths[i] <= end &&
                   toupper(words[i][left - 1]) == toupper(text[end - lengths[i] + left - 1]))
                left--;
            if (!left)
                return end;
        }
    }
    return 0;
}

TEST(it_skips_to_where_the_first_match_can_begin)
{
    static const unsigned counts[] = {1, 3, KEYWORDS_MAX};
    uint64_t seed = 1;
    unsigned late = 0, none = 0;
    for (unsigned round = 0; round < 60; round++) {
        unsigned count = counts[round % 3], letters = 3 + random_below(&seed, 9), longest = 0;
        struct tdm_keywords *keywords = tdm_keywords_create();
        for (unsigned i = 0; i < count; i++) {
            lengths[i] = 1 + round % 5 + random_below(&seed, KEYWORD_MAX - 4);
            longest = lengths[i] > longest ? lengths[i] : longest;
            random_text(&seed, words[i], lengths[i], letters);
            tdm_keywords_add(keywords, words[i], lengths[i]);
        }
        tdm_keywords_prepare(keywords);
        for (unsigned i = 0; i < 30; i++) {
            unsigned len = KEYWORD_MAX + random_below(&seed, TEXT_MAX);
            uint8_t *text = malloc(len);
            assert_non_null(text);
            random_text(&seed, text, len, letters);
            if (i % 2)
                memcpy(text + len - lengths[0], words[0], lengths[0]);
            unsigned end = first_end(count, text, len);
            unsigned expected = !end ? len : end > longest ? end - longest : 0;
            assert_int_equal(tdm_keywords_skip(keywords, text, (int)len), expected);
            late += end > longest;
            none += !end;
            free(text);
        }
        tdm_keywords_destroy(keywords);
    }
    assert_true(late > 500 && none > 100);
}

TEST(it_skips_nothing_unless_it_knows_every_keyword)
{
    const uint8_t *text = (const uint8_t *)"....two";
    struct tdm_keywords *keywords = tdm_keywords_create();
    tdm_keywords_add(keywords, (const uint8_t *)"one", 3);
    assert_int_equal(tdm_keywords_skip(keywords, text, 7), 0);
    tdm_keywords_prepare(keywords);
    assert_int_equal(tdm_keywords_skip(keywords, text, 7), 7);
    tdm_keywords_add(keywords, (const uint8_t *)"TWO", 3);
    assert_int_equal(tdm_keywords_skip(keywords, text, 7), 0);
    tdm_keywords_prepare(keywords);
    assert_int_equal(tdm_keywords_skip(keywords, text, 7), 4);
    for (unsigned i = 0; i < 1000; i++)
        tdm_keywords_add(keywords, (const uint8_t *)"one", 3);
    tdm_keywords_prepare(keywords);
    assert_int_equal(tdm_keywords_skip(keywords, text, 7), 0);
    tdm_keywords_destroy(keywords);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_skips_to_where_the_first_match_can_begin),
        cmocka_unit_test(it_skips_nothing_unless_it_knows_every_keyword),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
