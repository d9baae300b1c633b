/* SPDX-License-Identifier: GPL-2.0-only */
#include "pattern_search.h"

#include <stdlib.h>
#include <string.h>

#include "match/database.h"

struct pattern {
    char *folded;
    size_t len;
    unsigned position; /* among those added */
    bool negated;
    void *snorts;
};

struct group {
    const struct pattern *first;
    void *tree, *negated;
    bool hit; /* in this run */
};

struct hit {
    uint32_t end;
    uint32_t group; /* groups are sorted by length */
};

struct tdm_search {
    struct tdm_search_owner owner;
    struct pattern *patterns;
    unsigned count, capacity;
    struct group *groups;
    unsigned group_count;
    struct hit *hits;
    unsigned hit_count;
    struct tdm_database database;
};

struct tdm_search_totals tdm_search_totals;

struct tdm_search *tdm_search_create(struct tdm_search_owner owner)
{
    struct tdm_search *search = calloc(1, sizeof *search);
    if (search)
        search->owner = owner;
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
    tdm_database_cleanup(&search->database);
    free(search->patterns);
    free(search->groups);
    free(search->hits);
    free(search);
}

int tdm_search_count(const struct tdm_search *search)
{
    return (int)search->count;
}

/* Snort ignores what tdm_search_add() returns, and a search that went on without a pattern would
 * miss alerts. */
static _Noreturn void give_up(const char *reason)
{
    fprintf(stderr, "ERROR: Tandem's search: %s\n", reason);
    abort();
}

static void *resized(void *memory, size_t count, size_t size)
{
    memory = reallocarray(memory, count + 1, size);
    if (!memory)
        give_up("out of memory");
    return memory;
}

int tdm_search_add(struct tdm_search *search, const uint8_t *bytes, int len, int negated,
                   void *pattern)
{
    if (len < 1)
        give_up("an empty pattern");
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
        struct group *group = &search->groups[search->group_count++];
        *group = (struct group){.first = &search->patterns[i]};
        for (; i < search->count && compare_text(group->first, &search->patterns[i]) == 0; i++) {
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
        texts[i] = search->groups[i].first->folded;
        lengths[i] = search->groups[i].first->len;
    }
    struct tdm_error error;
    struct tdm_patterns literals = {texts, lengths, search->group_count,
                                    HS_FLAG_CASELESS | HS_FLAG_SINGLEMATCH,
                                    getenv("TANDEM_HYPERSCAN_CACHE")};
    bool compiled = tdm_database_compile(&search->database, &literals, &error);
    free(texts);
    free(lengths);
    if (!compiled) {
        fprintf(stderr, "ERROR: Tandem's search: %s\n", error.text);
        return 1;
    }
    ++*(search->database.from_cache ? &tdm_search_totals.cached : &tdm_search_totals.compiled);
    return 0;
}

/* Hyperscan reports matches almost in order, so each moves back a few places at most. */
static int note(unsigned id, __attribute__((unused)) unsigned long long from,
                unsigned long long end, __attribute__((unused)) unsigned flags, void *context)
{
    struct tdm_search *search = context;
    if (search->groups[id].hit)
        return 0;
    search->groups[id].hit = true;
    struct hit *place = &search->hits[search->hit_count++];
    for (; place > search->hits &&
           (place[-1].end > end || (place[-1].end == end && place[-1].group > id));
         place--)
        *place = place[-1];
    *place = (struct hit){(uint32_t)end, id};
    return 0;
}

int tdm_search_run(struct tdm_search *search, const uint8_t *data, int len, tdm_found_fn *found,
                   void *context)
{
    if (len < 1 || search->group_count == 0)
        return 0;
    search->hit_count = 0;
    if (tdm_database_scan(&search->database, data, (uint32_t)len, note, search) != HS_SUCCESS)
        give_up("Hyperscan cannot scan");
    bool stopped = false;
    for (unsigned i = 0; i < search->hit_count; i++) {
        struct group *group = &search->groups[search->hits[i].group];
        group->hit = false;
        stopped =
            stopped || found(group->first->snorts, group->tree, 0, context, group->negated) > 0;
    }
    return stopped;
}
