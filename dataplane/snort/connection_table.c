/* SPDX-License-Identifier: GPL-2.0-only */
#include "connection_table.h"

#include <stdlib.h>
#include <sys/random.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

/* A connection may be in either of two sets, and a new one joins the emptier. */
enum { WAYS = 4, CHOICES = 2 };

bool tdm_connection_table_init(struct tdm_connection_table *table, uint32_t capacity)
{
    table->sets = capacity / (WAYS / 2) + 1;
    table->entries = calloc((size_t)table->sets * WAYS, sizeof *table->entries);
    return table->entries && getrandom(&table->seed, sizeof table->seed, GRND_INSECURE) > 0;
}

void tdm_connection_table_free(struct tdm_connection_table *table)
{
    free(table->entries);
}

static bool is_live(const struct tdm_connection *entry, uint32_t now)
{
    return entry->state != TDM_CONNECTION_UNKNOWN &&
           (int32_t)(now - entry->seen) <= TDM_CONNECTION_TIMEOUT;
}

/* One that has its own address space would be lost to Snort without its entry. */
static uint64_t worth(const struct tdm_connection *entry, uint32_t now)
{
    if (!is_live(entry, now))
        return 0;
    return (uint64_t)(entry->space != 0) << 40 | (uint64_t)entry->state << 32 | entry->seen;
}

struct tdm_connection *tdm_connection_table_find(struct tdm_connection_table *table,
                                                 const struct tdm_flow_key *key, uint32_t now,
                                                 bool create)
{
    XXH128_hash_t hash = XXH3_128bits_withSeed(key, sizeof *key, table->seed);
    uint32_t tag = (uint32_t)hash.high64;
    uint32_t choices[CHOICES] = {(uint32_t)hash.low64, (uint32_t)(hash.low64 >> 32)};
    struct tdm_connection *least[CHOICES];
    unsigned open[CHOICES] = {0};
    for (unsigned i = 0; i < CHOICES; i++) {
        struct tdm_connection *set =
            table->entries + ((uint64_t)choices[i] * table->sets >> 32) * WAYS;
        least[i] = set;
        for (struct tdm_connection *entry = set; entry < set + WAYS; entry++) {
            if (entry->tag == tag && is_live(entry, now)) {
                entry->seen = now;
                return entry;
            }
            open[i] += is_live(entry, now) && entry->state >= TDM_CONNECTION_OPENING;
            if (worth(entry, now) < worth(least[i], now))
                least[i] = entry;
        }
    }
    if (!create)
        return NULL;
    bool second =
        open[0] == open[1] ? worth(least[1], now) < worth(least[0], now) : open[1] < open[0];
    *least[second] = (struct tdm_connection){.tag = tag, .seen = now};
    return least[second];
}
