/* SPDX-License-Identifier: GPL-2.0-only */
/* Snort's multi-pattern search, on Hyperscan.
 *
 * It picks the rules that Snort's Aho-Corasick methods pick, in their order. Case is always
 * ignored, since Snort relies on that for `fast_pattern:only` and checks the others itself. Equal
 * patterns share a rule tree. Each tree is reported once, by where its pattern first ends, and the
 * shorter first where two end together. Searches may be built on any thread; one thread runs them.
 */
#pragma once

#include <stdbool.h>

#include "glue/tandem_hooks.h"

struct tdm_search *tdm_search_create(struct tdm_search_owner owner);
int tdm_search_add(struct tdm_search *search, const uint8_t *bytes, int len, int negated,
                   void *pattern);
int tdm_search_prepare(struct tdm_search *search, struct _SnortConfig *config,
                       tdm_build_tree_fn *build_tree, tdm_negate_fn *negate);
/* Stops, and returns 1, when `found` returns more than 0. */
int tdm_search_run(struct tdm_search *search, const uint8_t *data, int len, tdm_found_fn *found,
                   void *context);
int tdm_search_count(const struct tdm_search *search);
void tdm_search_destroy(struct tdm_search *search);

/* Patterns that are equal but for their case. */
struct tdm_search_group {
    const char *text;
    size_t len;
    void *pattern, *tree, *negated; /* Snort's */
};

/* Of a search that is prepared, shortest first. */
struct tdm_search_groups {
    const struct tdm_search_group *all;
    unsigned count;
};
struct tdm_search_groups tdm_search_groups(const struct tdm_search *search);
/* Tells `found` of one group. True if the search is to stop. */
bool tdm_search_report(const struct tdm_search *search, unsigned group, tdm_found_fn *found,
                       void *context);
/* No other search has had it, and it is not 0. */
uint32_t tdm_search_serial(const struct tdm_search *search);

/* Of all searches so far. */
struct tdm_search_totals {
    _Atomic uint64_t created, destroyed, compiled, cached;
};
extern struct tdm_search_totals tdm_search_totals;
