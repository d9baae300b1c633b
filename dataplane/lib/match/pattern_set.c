#include "match/pattern_set.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "match/head_table.h"

struct tdm_pattern_set {
    /* Once compiled: those that the scanner looks for, by their keys, and then the table's. */
    struct tdm_pattern *patterns;
    uint32_t count, capacity;

    struct tdm_literal *keys;
    uint32_t *first_pattern; /* of each key, and then the number of patterns that have one */
    uint32_t reach;          /* the greatest max_end among those */
    struct tdm_scanner *scanner;
    struct tdm_head_table *table;
};

struct tdm_pattern_set *tdm_pattern_set_create(void)
{
    return calloc(1, sizeof(struct tdm_pattern_set));
}

bool tdm_pattern_set_add(struct tdm_pattern_set *set, struct tdm_pattern pattern)
{
    if ((uint64_t)pattern.min_start + pattern.literal.len > pattern.max_end)
        return true; /* it occurs nowhere */
    if (set->count == set->capacity) {
        uint32_t capacity = 2 * set->capacity + 16;
        struct tdm_pattern *patterns = reallocarray(set->patterns, capacity, sizeof *patterns);
        if (!patterns)
            return false;
        set->patterns = patterns;
        set->capacity = capacity;
    }
    uint8_t *copy = malloc(pattern.literal.len);
    if (!copy)
        return false;
    pattern.literal.bytes = memcpy(copy, pattern.literal.bytes, pattern.literal.len);
    set->patterns[set->count++] = pattern;
    return true;
}

/* What the scanner looks for: the pattern, or the beginning of a long one. */
static struct tdm_literal key_of(const struct tdm_pattern *pattern)
{
    struct tdm_literal key = pattern->literal;
    key.len = MIN(key.len, TDM_LITERAL_MAX);
    return key;
}

static int key_order(const void *first, const void *second)
{
    int order = tdm_head_table_takes(first) - tdm_head_table_takes(second);
    struct tdm_literal a = key_of(first), b = key_of(second);
    if (order == 0)
        order = a.len != b.len ? (int)a.len - (int)b.len : a.caseless - b.caseless;
    return order ? order : memcmp(a.bytes, b.bytes, a.len);
}

bool tdm_pattern_set_compile(struct tdm_pattern_set *set, const char *cache,
                             struct tdm_error *error)
{
    if (set->count == 0)
        return true;
    qsort(set->patterns, set->count, sizeof *set->patterns, key_order);
    set->keys = calloc(set->count, sizeof *set->keys);
    set->first_pattern = calloc(set->count + 1, sizeof *set->first_pattern);
    if (!set->keys || !set->first_pattern)
        return tdm_fail(error, "out of memory");
    uint32_t keys = 0, keyed = 0;
    for (; keyed < set->count && !tdm_head_table_takes(&set->patterns[keyed]); keyed++) {
        const struct tdm_pattern *pattern = &set->patterns[keyed];
        if (keyed == 0 || key_order(pattern - 1, pattern) != 0) {
            set->keys[keys] = key_of(pattern);
            set->first_pattern[keys++] = keyed;
        }
        set->reach = MAX(set->reach, pattern->max_end);
    }
    set->first_pattern[keys] = keyed;
    if (keyed < set->count) {
        set->table = tdm_head_table_create(set->patterns + keyed, set->count - keyed);
        if (!set->table)
            return tdm_fail(error, "out of memory");
    }
    if (keys > 0)
        set->scanner = tdm_scanner_create(set->keys, keys, cache, error);
    return keys == 0 || set->scanner;
}

void tdm_pattern_set_destroy(struct tdm_pattern_set *set)
{
    tdm_scanner_destroy(set->scanner);
    tdm_head_table_destroy(set->table);
    for (uint32_t i = 0; i < set->count; i++)
        free((void *)set->patterns[i].literal.bytes);
    free(set->patterns);
    free(set->keys);
    free(set->first_pattern);
    free(set);
}

/* For a pattern whose key first occurs at `key_start`. */
static bool occurs(const struct tdm_pattern *pattern, struct tdm_buffer buffer, uint32_t key_start)
{
    uint32_t start = MAX(pattern->min_start, key_start), end = MIN(pattern->max_end, buffer.len);
    if (start > end || pattern->literal.len > end - start)
        return false;
    return (start == key_start && pattern->literal.len <= TDM_LITERAL_MAX) ||
           tdm_literal_find(pattern->literal, buffer.bytes + start, end - start);
}

bool tdm_pattern_set_search(struct tdm_pattern_set *set, struct tdm_buffer buffer,
                            tdm_pattern_found_fn *found, void *context)
{
    if (set->table)
        tdm_head_table_search(set->table, buffer.bytes, buffer.len, found, context);
    if (!set->scanner)
        return true;
    buffer.len = MIN(buffer.len, set->reach);
    uint32_t count;
    const struct tdm_hit *hits = tdm_scanner_scan(set->scanner, buffer, &count);
    for (uint32_t i = 0; i < count; i++) {
        const uint32_t *first = &set->first_pattern[hits[i].literal];
        for (uint32_t j = first[0]; j < first[1]; j++) {
            if (occurs(&set->patterns[j], buffer, hits[i].start))
                found(context, set->patterns[j].id);
        }
    }
    return hits != NULL;
}
