/* SPDX-License-Identifier: GPL-2.0-only */
/* For str_search.c: Hyperscan in front of the searches that preprocessors make for their keywords.
 *
 * It finds where the first match can begin, and Snort's own automaton takes over there. So the
 * matches, and their order, are Snort's. */
#include "tandem_hooks.h"

#define TANDEM_KEYWORDS_MIN 64 /* bytes; the automaton is as quick on fewer */

struct tandem_shifted {
    tdm_found_fn *found;
    const char *text;
    int skipped;
};

static inline struct tdm_keywords *tandem_new_keywords(unsigned method)
{
    return method == MPSE_AC_BNFA && tandem_hooks->keywords_create ? tandem_hooks->keywords_create()
                                                                   : NULL;
}

static inline void tandem_add_keyword(t_search *search, const char *bytes, unsigned len)
{
    if (search && search->tandem_keywords)
        tandem_hooks->keywords_add(search->tandem_keywords, (const uint8_t *)bytes, len);
}

static inline void tandem_prepare_keywords(t_search *search)
{
    if (search && search->tandem_keywords)
        tandem_hooks->keywords_prepare(search->tandem_keywords);
}

static inline void tandem_free_keywords(t_search *search)
{
    if (search && search->tandem_keywords)
        tandem_hooks->keywords_destroy(search->tandem_keywords);
}

static inline int tandem_is_worth_skipping(const t_search *search, unsigned len, int confined)
{
    return search->tandem_keywords && !confined && len >= TANDEM_KEYWORDS_MIN && len <= INT32_MAX;
}

static int tandem_shift(void *keyword, void *tree, int index, void *context, void *negated)
{
    const struct tandem_shifted *caller = context;
    return caller->found(keyword, tree, caller->skipped + index, (void *)caller->text, negated);
}

static inline int tandem_find_keywords(t_search *search, const char *text, int len,
                                       tdm_found_fn *found)
{
    const uint8_t *bytes = (const uint8_t *)text;
    int state = 0, skipped = tandem_hooks->keywords_skip(search->tandem_keywords, bytes, len);
    struct tandem_shifted caller = {found, text, skipped};
    return mpseSearch(search->mpse, bytes + skipped, len - skipped, tandem_shift, &caller, &state);
}
