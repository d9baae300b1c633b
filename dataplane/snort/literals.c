/* SPDX-License-Identifier: GPL-2.0-only */
#include "literals.h"

#include <stdlib.h>

struct scan {
    bool *is_hit;
    struct tdm_first_hit *hits;
    unsigned count;
};

_Noreturn void tdm_search_give_up(const char *reason)
{
    fprintf(stderr, "ERROR: Tandem's search: %s\n", reason);
    abort();
}

bool tdm_literals_compile(struct tdm_literals *literals, const char *const *texts,
                          const size_t *lengths, unsigned count, const char *cache,
                          struct tdm_error *error)
{
    struct tdm_patterns patterns = {texts, lengths, count, HS_FLAG_CASELESS | HS_FLAG_SINGLEMATCH,
                                    cache};
    *literals = (struct tdm_literals){.is_hit = calloc(count, sizeof *literals->is_hit)};
    if (!literals->is_hit)
        return tdm_fail(error, "out of memory");
    return tdm_database_compile(&literals->database, &patterns, error);
}

void tdm_literals_cleanup(struct tdm_literals *literals)
{
    tdm_database_cleanup(&literals->database);
    free(literals->is_hit);
    literals->is_hit = NULL;
}

/* Hyperscan reports matches almost in order, so each moves back a few places at most. */
static int note(unsigned id, __attribute__((unused)) unsigned long long from,
                unsigned long long end, __attribute__((unused)) unsigned flags, void *context)
{
    struct scan *scan = context;
    if (scan->is_hit[id])
        return 0;
    scan->is_hit[id] = true;
    struct tdm_first_hit *place = &scan->hits[scan->count++];
    for (; place > scan->hits &&
           (place[-1].end > end || (place[-1].end == end && place[-1].literal > id));
         place--)
        *place = place[-1];
    *place = (struct tdm_first_hit){(uint32_t)end, id};
    return 0;
}

unsigned tdm_literals_scan(struct tdm_literals *literals, const uint8_t *data, uint32_t len,
                           struct tdm_first_hit *hits)
{
    struct scan scan = {literals->is_hit, hits, 0};
    if (tdm_database_scan(&literals->database, data, len, note, &scan) != HS_SUCCESS)
        tdm_search_give_up("Hyperscan cannot scan");
    for (unsigned i = 0; i < scan.count; i++)
        literals->is_hit[hits[i].literal] = false;
    return scan.count;
}
