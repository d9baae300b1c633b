/* The search for one pattern, against a comparison at every place. */
#include <ctype.h>
#include <stdbool.h>

#include "match/substring.h"
#include "support/test.h"

static const uint8_t *find_plainly(const uint8_t *data, size_t len, const uint8_t *pattern,
                                   size_t pattern_len, bool caseless)
{
    for (size_t place = 0; place + pattern_len <= len; place++) {
        size_t i = 0;
        while (i < pattern_len && (caseless ? tolower(data[place + i]) == tolower(pattern[i])
                                            : data[place + i] == pattern[i]))
            i++;
        if (i == pattern_len)
            return data + place;
    }
    return NULL;
}

/* On copies of the exact size, so that ASan sees a read outside either. Returns how many of the
 * two searches found it. */
static unsigned compare(const uint8_t *bytes, size_t len, const uint8_t *wanted, size_t pattern_len)
{
    uint8_t *data = malloc(len ? len : 1), *pattern = malloc(pattern_len ? pattern_len : 1);
    assert_true(data && pattern);
    memcpy(data, bytes, len);
    memcpy(pattern, wanted, pattern_len);
    const uint8_t *exact = tdm_substring_find(data, len, pattern, pattern_len);
    const uint8_t *caseless = tdm_substring_find_caseless(data, len, pattern, pattern_len);
    assert_ptr_equal(exact, find_plainly(data, len, pattern, pattern_len, false));
    assert_ptr_equal(caseless, find_plainly(data, len, pattern, pattern_len, true));
    unsigned found = (exact != NULL) + (caseless != NULL);
    free(data);
    free(pattern);
    return found;
}

TEST(it_finds_the_first_occurrence)
{
    static const uint8_t alphabet[] = {'a', 'A', 0, 'z', 'Z', ' ', '@', '`', '[', '{', 0xc1, 0xe1};
    uint64_t seed = 16;
    unsigned outcomes[3] = {0};
    for (unsigned round = 0; round < 60000; round++) {
        uint8_t data[200], pattern[40];
        size_t len = random_below(&seed, sizeof data), letters = 2 + round % (sizeof alphabet - 1);
        size_t pattern_len = random_below(&seed, round % 2 ? 6 : sizeof pattern);
        for (size_t i = 0; i < len; i++)
            data[i] = alphabet[random_below(&seed, letters)];
        for (size_t i = 0; i < pattern_len; i++)
            pattern[i] = alphabet[random_below(&seed, letters)];
        if (pattern_len && pattern_len <= len && random_below(&seed, 2)) {
            memcpy(pattern, data + random_below(&seed, len - pattern_len + 1), pattern_len);
            pattern[random_below(&seed, pattern_len)] ^= random_below(&seed, 2) ? 0x20 : 0;
        }
        outcomes[compare(data, len, pattern, pattern_len)]++;
    }
    assert_true(outcomes[0] > 5000 && outcomes[1] > 5000 && outcomes[2] > 5000);
}

TEST(only_the_letters_of_ascii_have_a_case)
{
    for (unsigned pair = 0; pair < 256 * 256; pair++) {
        uint8_t data[40], pattern = (uint8_t)pair;
        memset(data, (int)(pair >> 8), sizeof data);
        compare(data, (size_t[]){3, 20, 40}[pair % 3], &pattern, 1);
    }
}

/* Such data almost matches everywhere, which is what the two-way search is there for. */
TEST(it_finds_repetitive_patterns_in_repetitive_data)
{
    uint64_t seed = 17;
    unsigned outcomes[3] = {0};
    for (unsigned round = 0; round < 6000; round++) {
        uint8_t data[900], pattern[120];
        size_t period = 1 + random_below(&seed, 7), pattern_len = 20 + random_below(&seed, 100);
        for (size_t i = 0; i < sizeof data; i++)
            data[i] = i < period ? (uint8_t)('a' + random_below(&seed, 3)) : data[i - period];
        memcpy(pattern, data, pattern_len);
        for (unsigned flaws = random_below(&seed, 3); flaws; flaws--)
            pattern[random_below(&seed, pattern_len)] = (uint8_t)('a' + random_below(&seed, 3));
        for (size_t i = 0; i < sizeof data; i += 1 + random_below(&seed, 2 * pattern_len))
            data[i] = (uint8_t) "abcA"[random_below(&seed, 4)];
        uint8_t *planted = data + random_below(&seed, sizeof data - pattern_len + 1);
        if (round % 3)
            memcpy(planted, pattern, pattern_len);
        planted[pattern_len / 2] ^= round % 2 ? 0x20 : 0;
        outcomes[compare(data, sizeof data, pattern, pattern_len)]++;
    }
    assert_true(outcomes[0] > 500 && outcomes[1] > 500 && outcomes[2] > 500);
}

/* A quadratic search would compare 10^12 bytes here. */
TEST(hostile_data_does_not_make_it_quadratic)
{
    enum { LEN = 1 << 22, PATTERN_LEN = 1 << 20 };
    static uint8_t data[LEN], pattern[PATTERN_LEN];
    for (size_t i = 0; i < LEN; i++)
        data[i] = pattern[i % PATTERN_LEN] = (uint8_t)('a' + i % 2);
    pattern[PATTERN_LEN - 2] = data[LEN - 2] = 'c';
    assert_ptr_equal(tdm_substring_find(data, LEN, pattern, PATTERN_LEN), data + LEN - PATTERN_LEN);
    assert_null(tdm_substring_find_caseless(data, LEN - 1, pattern, PATTERN_LEN));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_finds_the_first_occurrence),
        cmocka_unit_test(only_the_letters_of_ascii_have_a_case),
        cmocka_unit_test(it_finds_repetitive_patterns_in_repetitive_data),
        cmocka_unit_test(hostile_data_does_not_make_it_quadratic),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
