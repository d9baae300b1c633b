/* SPDX-License-Identifier: GPL-2.0-only */
#include "pattern_search.h"

#include <stdlib.h>
#include <string.h>

#include "literals.h"

struct pattern {
    char *folded;
    size_t len;
    unsigned position; /* among those added */
    bool negated;
    void *snorts;
};

struct tdm_search {
    uint32_t serial;
    struct tdm_search_owner owner;
    struct pattern *patterns;
    unsigned count, capacity;
    struct tdm_search_group *groups;
    unsigned group_count;
    struct tdm_literals literals; /* one for each group */
    struct tdm_first_hit *hits;
};

struct tdm_search_totals tdm_search_totals;

struct tdm_search *tdm_search_create(struct tdm_search_owner owner)
{
    struct tdm_search *search = calloc(1, sizeof *search);
    if (search)
        *search =
            (struct tdm_search){.serial = (uint32_t)++tdm_search_totals.created, .owner = owner};
    return search;
}

void tdm_search_destroy(struct tdm_search *search)
{
    for (unsigned i = 0; i < search->group_count; i++) {
        if (search->groups[i].tree)
            search->owner.free_tree(&search->groups[i].tree);
        if (search->groups[i].negated)
            search->owner.free_negated(&search->groups[i].negated);
    }
    for (unsigned i = 0; i < search->count; i++) {
        search->owner.free_pattern(search->patterns[i].snorts);
        free(search->patterns[i].folded);
    }
    tdm_literals_cleanup(&search->literals);
    free(search->patterns);
    free(search->groups);
    free(search->hits);
    free(search);
    tdm_search_totals.destroyed++;
}

int tdm_search_count(const struct tdm_search *search)
{
    return (int)search->count;
}

struct tdm_search_groups tdm_search_groups(const struct tdm_search *search)
{
    return (struct tdm_search_groups){search->groups, search->group_count};
}

uint32_t tdm_search_serial(const struct tdm_search *search)
{
    return search->serial;
}

/* Snort ignores what tdm_search_add() returns. */
static void *resized(void *memory, size_t count, size_t size)
{
    memory = reallocarray(memory, count + 1, size);
    if (!memory)
        tdm_search_give_up("out of memory");
    return memory;
}

int tdm_search_add(struct tdm_search *search, const uint8_t *bytes, int len, int negated,
                   void *pattern)
{
    if (len < 1)
        tdm_search_give_up("an empty pattern");
    if (search->count == search->capacity) {
        search->capacity = 2 * search->capacity + 16;
        search->patterns = resized(search->patterns, search->capacity, sizeof *search->patterns);
    }
    char *folded = resized(NULL, (size_t)len, 1);
    for (int i = 0; i < len; i++)
        folded[i] = (char)(bytes[i] >= 'a' && bytes[i] <= 'z' ? bytes[i] - 'a' + 'A' : bytes[i]);
    folded[len] = 0;
    search->patterns[search->count] =
        (struct pattern){folded, (size_t)len, search->count, negated, pattern};
    search->count++;
    return 0;
}

static int compare_text(const struct pattern *a, const struct pattern *b)
{
    return a->len != b->len ? (a->len > b->len ? 1 : -1) : memcmp(a->folded, b->folded, a->len);
}

static int compare_patterns(const void *first, const void *second)
{
    const struct pattern *a = first, *b = second;
    int order = compare_text(a, b);
    return order ? order : (a->position > b->position) - (a->position < b->position);
}

static void make_groups(struct tdm_search *search, struct _SnortConfig *config,
                        tdm_build_tree_fn *build_tree, tdm_negate_fn *negate)
{
    qsort(search->patterns, search->count, sizeof *search->patterns, compare_patterns);
    search->groups = resized(NULL, search->count, sizeof *search->groups);
    for (unsigned i = 0; i < search->count;) {
        const struct pattern *first = &search->patterns[i];
        struct tdm_search_group *group = &search->groups[search->group_count++];
        *group = (struct tdm_search_group){
            .text = first->folded, .len = first->len, .pattern = first->snorts};
        for (; i < search->count && compare_text(first, &search->patterns[i]) == 0; i++) {
            if (search->patterns[i].negated)
                negate(search->patterns[i].snorts, &group->negated);
            else
                build_tree(config, search->patterns[i].snorts, &group->tree);
        }
        build_tree(config, NULL, &group->tree); /* finishes it */
    }
}

int tdm_search_prepare(struct tdm_search *search, struct _SnortConfig *config,
                       tdm_build_tree_fn *build_tree, tdm_negate_fn *negate)
{
    if (search->count == 0)
        return 0;
    make_groups(search, config, build_tree, negate);
    search->hits = resized(NULL, search->group_count, sizeof *search->hits);
    const char **texts = resized(NULL, search->group_count, sizeof *texts);
    size_t *lengths = resized(NULL, search->group_count, sizeof *lengths);
    for (unsigned i = 0; i < search->group_count; i++) {
        texts[i] = search->groups[i].text;
        lengths[i] = search->groups[i].len;
    }
    struct tdm_error error;
    bool compiled = tdm_literals_compile(&search->literals, texts, lengths, search->group_count,
                                         getenv("TANDEM_HYPERSCAN_CACHE"), &error);
    free(texts);
    free(lengths);
    if (!compiled) {
        fprintf(stderr, "ERROR: Tandem's search: %s\n", error.text);
        return 1;
    }
    ++*(search->literals.database.from_cache ? &tdm_search_totals.cached
                                             : &tdm_search_totals.compiled);
    return 0;
}

bool tdm_search_report(const struct tdm_search *search, unsigned group, tdm_found_fn *found,
                       void *context)
{
    const struct tdm_search_group *hit = &search->groups[group];
    return found(hit->pattern, hit->tree, 0, context, hit->negated) > 0;
}

int tdm_search_run(struct tdm_search *search, const uint8_t *data, int len, tdm_found_fn *found,
                   void *context)
{
    if (len < 1 || search->group_count == 0)
        return 0;
    unsigned count =
        tdm_literals_scan(&search->literals, data, (uint32_t)len, NULL, 0, search->hits);
    for (unsigned i = 0; i < count; i++) {
        if (tdm_search_report(search, search->hits[i].literal, found, context))
            return 1;
    }
    return 0;
}
