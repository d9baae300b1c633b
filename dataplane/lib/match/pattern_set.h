/* Finds which of many patterns occur in a buffer, each within its own range.
 *
 * Hyperscan is given only literals, since ranges make it several times slower to compile and to
 * run. The ranges are checked on what it finds. Short patterns near a buffer's start, which would
 * be found all over it, are looked up in a table instead.
 *
 * Any thread may build a set. One thread searches. */
#pragma once

#include "match/scanner.h"

struct tdm_pattern {
    struct tdm_literal literal; /* of any length but 0 */
    uint32_t min_start;
    uint32_t max_end; /* UINT32_MAX for anywhere */
    uint32_t id;
};

struct tdm_pattern_set;

typedef void tdm_pattern_found_fn(void *context, uint32_t id);

/* NULL or false for want of memory. A pattern's bytes are copied. */
struct tdm_pattern_set *tdm_pattern_set_create(void);
bool tdm_pattern_set_add(struct tdm_pattern_set *set, struct tdm_pattern pattern);

/* Once all are added. `cache` is a folder of compiled databases, or NULL. The database does not
 * depend on the patterns' order, ranges or IDs, except for those in the table. */
bool tdm_pattern_set_compile(struct tdm_pattern_set *set, const char *cache,
                             struct tdm_error *error);
void tdm_pattern_set_destroy(struct tdm_pattern_set *set);

/* Reports each pattern that occurs, once, in no order. False if Hyperscan fails. */
bool tdm_pattern_set_search(struct tdm_pattern_set *set, struct tdm_buffer buffer,
                            tdm_pattern_found_fn *found, void *context);
