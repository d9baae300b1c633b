/* For one field of a packet: which rows of a table hold a given value, as a vector of bits. The
 * rows that fit a whole packet are the AND of its fields' vectors (Lakshman and Stiliadis, 1998).
 *
 * The ends of the ranges cut the field into intervals. A vector is stored in blocks, and an
 * interval shares each block that is the same as in the interval before. So n ranges in b blocks
 * take at most (2n + 2) * (80 + 4b) bytes and O(n * (b + log n)) time, however they overlap. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { TDM_BLOCK_WORDS = 8, TDM_BLOCK_ROWS = 64 * TDM_BLOCK_WORDS };

__extension__ typedef unsigned __int128 tdm_value;

struct tdm_block {
    _Alignas(64) uint64_t words[TDM_BLOCK_WORDS];
};

/* Zero it, add the ranges, and seal it. After that any number of threads may search it. */
struct tdm_field_index {
    uint32_t interval_count, block_count;
    uint32_t *starts;       /* of the intervals, in order from 0 */
    tdm_value *wide_starts; /* in place of those, for a field of over 32 bits */
    uint32_t *vectors;      /* for each interval, block_count indexes into `blocks` */
    struct tdm_block *blocks;

    struct tdm_range_end *ends; /* until it is sealed */
    size_t end_count, end_capacity;
};

/* These two are false if memory runs out. A row may have many ranges, and those may overlap. */
bool tdm_field_index_add(struct tdm_field_index *index, uint32_t row, tdm_value first,
                         tdm_value last);
bool tdm_field_index_seal(struct tdm_field_index *index, uint32_t row_count, bool wide);

void tdm_field_index_cleanup(struct tdm_field_index *index);

/* The vector for a value: block_count indexes into `blocks`. */
static inline const uint32_t *tdm_field_index_find(const struct tdm_field_index *index,
                                                   uint32_t value)
{
    size_t at = 0;
    for (size_t left = index->interval_count; left > 1; left -= left / 2)
        at = index->starts[at + left / 2] <= value ? at + left / 2 : at;
    return index->vectors + at * index->block_count;
}

static inline const uint32_t *tdm_field_index_find_wide(const struct tdm_field_index *index,
                                                        tdm_value value)
{
    size_t at = 0;
    for (size_t left = index->interval_count; left > 1; left -= left / 2)
        at = index->wide_starts[at + left / 2] <= value ? at + left / 2 : at;
    return index->vectors + at * index->block_count;
}
