#include "match/head_table.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum { PLACES = 64, WORD = sizeof(uint64_t), CASE_BIT = 0x20 };

/* A pattern at one place. It occurs if the word there equals `value` in the bits of `mask`. */
struct entry {
    uint64_t value, mask;
    uint32_t pattern;
    uint8_t first_byte, place, end;
};

struct tdm_head_table {
    /* For each first byte: a bit for each place that has entries, and the first such bucket. */
    uint64_t places[256];
    uint16_t first_bucket[256];
    uint32_t *buckets; /* the index of each one's first entry, and then the number of entries */
    struct entry *entries;
    uint32_t reach; /* no entry has this place or a later one */

    const struct tdm_pattern *patterns;
    uint64_t searches;
    uint64_t *found_in; /* the search that last found each pattern */
};

static uint32_t max_start(const struct tdm_pattern *pattern)
{
    return pattern->max_end - pattern->literal.len;
}

bool tdm_head_table_takes(const struct tdm_pattern *pattern)
{
    return pattern->literal.len <= WORD && max_start(pattern) < PLACES;
}

static uint8_t ignored_bit(struct tdm_literal literal, uint32_t offset)
{
    bool is_letter = (uint8_t)((literal.bytes[offset] | CASE_BIT) - 'a') < 26;
    return literal.caseless && is_letter ? CASE_BIT : 0;
}

/* Writes a pattern's entries, which are two for each place if its first byte has two cases. */
static struct entry *add_entries(struct entry *to, const struct tdm_pattern *patterns,
                                 uint32_t index)
{
    struct tdm_literal literal = patterns[index].literal;
    struct entry entry = {.pattern = index, .first_byte = literal.bytes[0]};
    for (uint32_t i = 0; i < literal.len; i++) {
        uint64_t mask = (uint8_t)~ignored_bit(literal, i);
        entry.mask |= mask << 8 * i;
        entry.value |= (literal.bytes[i] & mask) << 8 * i;
    }
    for (uint32_t place = patterns[index].min_start; place <= max_start(&patterns[index]);
         place++) {
        entry.place = (uint8_t)place;
        entry.end = (uint8_t)(place + literal.len);
        *to++ = entry;
        if (ignored_bit(literal, 0)) {
            entry.first_byte ^= CASE_BIT;
            *to++ = entry;
        }
    }
    return to;
}

static int bucket_order(const void *first, const void *second)
{
    const struct entry *a = first, *b = second;
    return a->first_byte != b->first_byte ? a->first_byte - b->first_byte : a->place - b->place;
}

static void make_buckets(struct tdm_head_table *table, uint32_t entry_count)
{
    qsort(table->entries, entry_count, sizeof *table->entries, bucket_order);
    uint16_t bucket = 0;
    for (uint32_t i = 0; i < entry_count; i++) {
        const struct entry *entry = &table->entries[i];
        if (i > 0 && bucket_order(entry - 1, entry) == 0)
            continue;
        if (!table->places[entry->first_byte])
            table->first_bucket[entry->first_byte] = bucket;
        table->places[entry->first_byte] |= UINT64_C(1) << entry->place;
        table->reach = MAX(table->reach, entry->place + 1u);
        table->buckets[bucket++] = i;
    }
    table->buckets[bucket] = entry_count;
}

struct tdm_head_table *tdm_head_table_create(const struct tdm_pattern *patterns, uint32_t count)
{
    size_t room = 1;
    for (uint32_t i = 0; i < count; i++)
        room += (size_t)2 * (max_start(&patterns[i]) - patterns[i].min_start + 1);
    struct tdm_head_table *table = malloc(sizeof *table);
    if (!table)
        return NULL;
    *table = (struct tdm_head_table){.buckets = calloc(room, sizeof *table->buckets),
                                     .entries = calloc(room, sizeof *table->entries),
                                     .patterns = patterns,
                                     .found_in = calloc(count + 1, sizeof *table->found_in)};
    if (!table->buckets || !table->entries || !table->found_in) {
        tdm_head_table_destroy(table);
        return NULL;
    }
    struct entry *end = table->entries;
    for (uint32_t i = 0; i < count; i++)
        end = add_entries(end, patterns, i);
    make_buckets(table, (uint32_t)(end - table->entries));
    return table;
}

void tdm_head_table_destroy(struct tdm_head_table *table)
{
    if (!table)
        return;
    free(table->buckets);
    free(table->entries);
    free(table->found_in);
    free(table);
}

void tdm_head_table_search(struct tdm_head_table *table, const uint8_t *data, uint32_t len,
                           tdm_pattern_found_fn *found, void *context)
{
    uint8_t padded[PLACES + WORD] = {0};
    if (len < table->reach + WORD)
        data = memcpy(padded, data, len);
    table->searches++;
    for (uint32_t place = 0; place < MIN(len, table->reach); place++) {
        uint64_t places = table->places[data[place]], bit = UINT64_C(1) << place;
        if (!(places & bit))
            continue;
        const uint32_t *bucket = &table->buckets[table->first_bucket[data[place]] +
                                                 __builtin_popcountll(places & (bit - 1))];
        uint64_t word;
        memcpy(&word, data + place, sizeof word);
        for (uint32_t i = bucket[0]; i < bucket[1]; i++) {
            const struct entry *entry = &table->entries[i];
            if ((le64toh(word) & entry->mask) == entry->value && entry->end <= len &&
                table->found_in[entry->pattern] != table->searches) {
                table->found_in[entry->pattern] = table->searches;
                found(context, table->patterns[entry->pattern].id);
            }
        }
    }
}
