/* SPDX-License-Identifier: GPL-2.0-only */
/* For sp_pcre.c: Hyperscan in front of PCRE. */
#include "tandem_hooks.h"

/* A negated option tells "no match" from "PCRE gave up", and an anchored one is quick already.
 * The flags that are left out here only ever make an expression match less. */
static inline void tandem_prefilter(PcreData *option, const char *expression, int flags)
{
    char letters[5];
    unsigned long found = 0;
    if (!tandem_hooks->prefilter_for || (option->options & SNORT_PCRE_INVERT) ||
        pcre_fullinfo(option->re, NULL, PCRE_INFO_OPTIONS, &found) != 0 || (found & PCRE_ANCHORED))
        return;
    snprintf(letters, sizeof letters, "%s%s%s%s", flags & PCRE_CASELESS ? "i" : "",
             flags & PCRE_MULTILINE ? "m" : "", flags & PCRE_DOTALL ? "s" : "",
             flags & PCRE_EXTENDED ? "x" : "");
    option->prefilter = tandem_hooks->prefilter_for(expression, letters);
}

static inline int tandem_excludes(const PcreData *option, const char *data, int len)
{
    return option->prefilter && tandem_hooks->prefilter_excludes(option->prefilter, data, len);
}
