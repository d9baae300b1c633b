/* SPDX-License-Identifier: GPL-2.0-only */
#include "literals.h"

#include <stdlib.h>
#include <sys/param.h>

struct scan {
    bool *is_hit;
    struct tdm_first_hit *hits;
    unsigned count;
    uint32_t origin; /* where in the buffer Hyperscan began */
};

uint64_t tdm_literals_bytes_read;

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
    for (unsigned i = 0; i < count; i++)
        literals->longest = MAX(literals->longest, (uint32_t)lengths[i]);
    return tdm_database_compile(&literals->database, &patterns, error);
}

void tdm_literals_cleanup(struct tdm_literals *literals)
{
    tdm_database_cleanup(&literals->database);
    free(literals->is_hit);
    literals->is_hit = NULL;
}

/* Hits come almost in order, so each moves back a few places at most. */
static void note(struct scan *scan, uint32_t literal, uint32_t end)
{
    if (scan->is_hit[literal])
        return;
    scan->is_hit[literal] = true;
    struct tdm_first_hit *place = &scan->hits[scan->count++];
    for (; place > scan->hits &&
           (place[-1].end > end || (place[-1].end == end && place[-1].literal > literal));
         place--)
        *place = place[-1];
    *place = (struct tdm_first_hit){end, literal};
}

static int on_match(unsigned id, __attribute__((unused)) unsigned long long from,
                    unsigned long long end, __attribute__((unused)) unsigned flags, void *context)
{
    struct scan *scan = context;
    note(scan, id, scan->origin + (uint32_t)end);
    return 0;
}

/* Notes the hits that lie neither wholly before `from` nor wholly behind `to`. */
static void scan_between(struct tdm_literals *literals, struct scan *scan, const uint8_t *data,
                         uint32_t len, uint32_t from, uint32_t to)
{
    uint32_t margin = literals->longest - 1;
    uint32_t start = from - MIN(from, margin), end = to + MIN(len - to, margin);
    if (from == len || to == 0)
        return;
    scan->origin = start;
    tdm_literals_bytes_read += end - start;
    if (tdm_database_scan(&literals->database, data + start, end - start, on_match, scan) !=
        HS_SUCCESS)
        tdm_search_give_up("Hyperscan cannot scan");
}

unsigned tdm_literals_scan(struct tdm_literals *literals, const uint8_t *data, uint32_t len,
                           const struct tdm_scanned_part *parts, unsigned part_count,
                           struct tdm_first_hit *hits)
{
    struct scan scan = {.is_hit = literals->is_hit, .hits = hits};
    uint32_t done = 0; /* from left to right, so a literal's first hit is the one that is kept */
    for (unsigned i = 0; i < part_count; i++) {
        const struct tdm_kept_scan *kept = parts[i].scan;
        scan_between(literals, &scan, data, len, done, parts[i].start);
        for (unsigned j = 0; j < kept->count; j++)
            note(&scan, kept->hits[j].literal, parts[i].start + kept->hits[j].end);
        done = parts[i].start + parts[i].len;
    }
    scan_between(literals, &scan, data, len, done, len);
    for (unsigned i = 0; i < scan.count; i++)
        literals->is_hit[hits[i].literal] = false;
    return scan.count;
}
