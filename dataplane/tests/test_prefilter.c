/* The pcre prefilter never excludes what the PCRE that Snort uses would match. */
#include <pcre.h>
#include <stdbool.h>
#include <stdio.h>

#include "compiler.h"
#include "prefilter.h"
#include "support/test.h"

static struct tdm_prefilter *earned(const char *expression, const char *flags)
{
    static const char filler[TDM_PREFILTER_EARNED];
    struct tdm_prefilter *prefilter = tdm_prefilter_for(expression, flags);
    tdm_prefilter_excludes(prefilter, filler, sizeof filler);
    tdm_compiler_wait();
    return prefilter;
}

TEST(it_starts_only_once_it_is_worth_compiling)
{
    char text[TDM_PREFILTER_MIN] = "NEEDLE";
    struct tdm_prefilter *prefilter = tdm_prefilter_for("ne+dle", "");
    assert_false(tdm_prefilter_excludes(prefilter, text, sizeof text));
    assert_ptr_equal(earned("ne+dle", ""), prefilter);
    assert_true(tdm_prefilter_excludes(prefilter, text, sizeof text));
    assert_false(tdm_prefilter_excludes(prefilter, text, sizeof text - 1));
    assert_false(tdm_prefilter_excludes(earned("ne+dle", "i"), text, sizeof text));
}

TEST(what_hyperscan_refuses_excludes_nothing)
{
    char text[TDM_PREFILTER_MIN] = "";
    assert_false(tdm_prefilter_excludes(earned("a\\Kb", ""), text, sizeof text));
    assert_false(tdm_prefilter_excludes(earned("x*", ""), text, sizeof text));
}

static void random_expression(uint64_t *seed, char *to, size_t size)
{
    static const char *const atoms[] = {"a",      "b",     "C",    "ab",     ".",      "\\d",
                                        "\\s",    "\\w",   "[^a]", "\\x00",  "\\n",    "(a|bC)",
                                        "(?:1a)", "\\xe1", "\\W",  "[b-c1]", "(b)\\1", "\\ "};
    static const char *const repeats[] = {"", "", "", "+", "*", "?", "{2}", "{1,3}", "+?", "++"};
    static const char *const assertions[] = {"^", "$", "\\b", "(?=a)", "(?!b)", "(?<=C)", "(?<!1)"};
    size_t used = 0;
    for (unsigned parts = 3 + random_below(seed, 4); parts; parts--) {
        bool asserts = random_below(seed, 6) == 0;
        used += (size_t)snprintf(to + used, size - used, "%s%s%s",
                                 asserts ? assertions[random_below(seed, COUNT(assertions))] : "",
                                 atoms[random_below(seed, COUNT(atoms))],
                                 repeats[random_below(seed, COUNT(repeats))]);
    }
}

TEST(it_agrees_with_pcre_on_random_expressions)
{
    static const char letters[] = "abcABC1 \n\v\0\xe1\xc1";
    static const char *const flags[] = {"", "i", "m", "s", "x", "ims"};
    static const int options[] = {
        0,           PCRE_CASELESS, PCRE_MULTILINE,
        PCRE_DOTALL, PCRE_EXTENDED, PCRE_CASELESS | PCRE_MULTILINE | PCRE_DOTALL};
    uint64_t seed = 2;
    unsigned excluded = 0, matched = 0;
    for (unsigned round = 0; round < 600; round++) {
        char expression[256];
        const char *error;
        int at, found[30];
        random_expression(&seed, expression, sizeof expression);
        pcre *compiled = pcre_compile(expression, options[round % 6], &error, &at, NULL);
        assert_non_null(compiled);
        struct tdm_prefilter *prefilter = earned(expression, flags[round % 6]);
        for (unsigned i = 0; i < 60; i++) {
            char text[TDM_PREFILTER_MIN + 20];
            for (size_t j = 0; j < sizeof text; j++)
                text[j] = letters[random_below(&seed, sizeof letters - 1)];
            int start = (int)random_below(&seed, 2) * 7;
            bool matches = pcre_exec(compiled, NULL, text, sizeof text, start, 0, found, 30) >= 0;
            bool excludes = tdm_prefilter_excludes(prefilter, text, sizeof text);
            if (matches && excludes)
                fail_msg("/%s/%s excluded a match", expression, flags[round % 6]);
            excluded += excludes;
            matched += matches;
        }
        pcre_free(compiled);
    }
    assert_true(excluded > 5000 && matched > 5000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_starts_only_once_it_is_worth_compiling),
        cmocka_unit_test(what_hyperscan_refuses_excludes_nothing),
        cmocka_unit_test(it_agrees_with_pcre_on_random_expressions),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
