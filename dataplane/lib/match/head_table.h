/* Short patterns that must begin in a buffer's first bytes, by their place and their first byte. */
#pragma once

#include "match/pattern_set.h"

struct tdm_head_table;

bool tdm_head_table_takes(const struct tdm_pattern *pattern);

/* NULL for want of memory. The patterns must outlive the table, and each must fit in its range. */
struct tdm_head_table *tdm_head_table_create(const struct tdm_pattern *patterns, uint32_t count);
void tdm_head_table_destroy(struct tdm_head_table *table);

/* Reports each pattern that occurs, once. */
void tdm_head_table_search(struct tdm_head_table *table, const uint8_t *data, uint32_t len,
                           tdm_pattern_found_fn *found, void *context);
