/* Two prefixes are either nested or apart. So once they are sorted, all that hold an address are
 * the last one that starts at or before it, or lie around that one. */
#include "match/prefix_index.h"

#include <endian.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

__extension__ typedef unsigned __int128 number;

#define NONE UINT32_MAX

struct entry {
    number first;
    uint32_t value;
    uint32_t around; /* the nearest earlier entry that holds this one */
    uint8_t len;
};

struct tdm_prefix_index {
    struct entry *entries;
    uint32_t count, capacity;
};

static number number_of(const uint8_t address[16])
{
    uint64_t halves[2];
    memcpy(halves, address, sizeof halves);
    return (number)be64toh(halves[0]) << 64 | be64toh(halves[1]);
}

static number cut(number address, unsigned len)
{
    return len ? address >> (128 - len) << (128 - len) : 0;
}

static bool holds(const struct entry *entry, number address)
{
    return cut(address, entry->len) == entry->first;
}

struct tdm_prefix_index *tdm_prefix_index_create(void)
{
    return calloc(1, sizeof(struct tdm_prefix_index));
}

void tdm_prefix_index_destroy(struct tdm_prefix_index *index)
{
    if (index)
        free(index->entries);
    free(index);
}

int tdm_prefix_index_add(struct tdm_prefix_index *index, const uint8_t address[16], unsigned len,
                         uint32_t value)
{
    if (len > 128 || index->count > NONE / 4)
        return -1;
    if (index->count == index->capacity) {
        uint32_t capacity = 2 * index->capacity + 16;
        struct entry *entries = reallocarray(index->entries, capacity, sizeof *entries);
        if (!entries)
            return -1;
        index->entries = entries;
        index->capacity = capacity;
    }
    index->entries[index->count++] =
        (struct entry){cut(number_of(address), len), value, NONE, (uint8_t)len};
    return 0;
}

static int compare(const void *first, const void *second)
{
    const struct entry *a = first, *b = second;
    return a->first != b->first ? (a->first > b->first ? 1 : -1) : a->len - b->len;
}

void tdm_prefix_index_seal(struct tdm_prefix_index *index)
{
    struct entry *entries = index->entries;
    uint32_t sorted = 1;
    while (sorted < index->count && compare(&entries[sorted - 1], &entries[sorted]) <= 0)
        sorted++;
    if (sorted < index->count)
        qsort(entries, index->count, sizeof *entries, compare);
    for (uint32_t i = 1; i < index->count; i++) {
        uint32_t around = i - 1;
        while (around != NONE && !holds(&entries[around], entries[i].first))
            around = entries[around].around;
        entries[i].around = around;
    }
}

unsigned tdm_prefix_index_find(const struct tdm_prefix_index *index, const uint8_t address[16],
                               tdm_prefix_found_fn *found, void *context)
{
    const struct entry *entries = index->entries;
    number wanted = number_of(address);
    uint32_t at = index->count ? 0 : NONE;
    for (uint32_t left = index->count; left > 1; left -= left / 2)
        at += entries[at + left / 2].first <= wanted ? left / 2 : 0;
    unsigned count = 0;
    for (; at != NONE; at = entries[at].around) {
        if (!holds(&entries[at], wanted))
            continue;
        count++;
        if (found)
            found(context, entries[at].value);
    }
    return count;
}
