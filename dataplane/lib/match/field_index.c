#include "match/field_index.h"

#include <stdlib.h>
#include <string.h>

/* The first value in a range, or the first one past it. */
struct tdm_range_end {
    tdm_value at;
    uint32_t row;
    int change; /* in the number of the row's ranges that hold a value */
};

static bool add_end(struct tdm_field_index *index, struct tdm_range_end end)
{
    if (index->end_count == index->end_capacity) {
        size_t capacity = 2 * index->end_capacity + 16;
        struct tdm_range_end *ends = reallocarray(index->ends, capacity, sizeof *ends);
        if (!ends)
            return false;
        index->ends = ends;
        index->end_capacity = capacity;
    }
    index->ends[index->end_count++] = end;
    return true;
}

bool tdm_field_index_add(struct tdm_field_index *index, uint32_t row, tdm_value first,
                         tdm_value last)
{
    return add_end(index, (struct tdm_range_end){first, row, 1}) &&
           (last + 1 == 0 || add_end(index, (struct tdm_range_end){last + 1, row, -1}));
}

static int compare(const void *first, const void *second)
{
    const struct tdm_range_end *a = first, *b = second;
    return (a->at > b->at) - (a->at < b->at);
}

static bool allocate(struct tdm_field_index *index, bool wide)
{
    size_t intervals = 1;
    for (size_t i = 0; i < index->end_count; i++)
        intervals += index->ends[i].at != (i ? index->ends[i - 1].at : 0);
    size_t cells = intervals * index->block_count;
    size_t blocks = 1 + (cells < index->end_count ? cells : index->end_count);
    if (wide)
        index->wide_starts = calloc(intervals, sizeof *index->wide_starts);
    else
        index->starts = calloc(intervals, sizeof *index->starts);
    index->vectors = calloc(cells + 1, sizeof *index->vectors);
    index->blocks = aligned_alloc(_Alignof(struct tdm_block), blocks * sizeof *index->blocks);
    return (wide ? index->wide_starts != NULL : index->starts != NULL) && index->vectors &&
           index->blocks;
}

/* Returns its vector, which is that of the last one so far. */
static uint32_t *begin_interval(struct tdm_field_index *index, tdm_value start, bool wide)
{
    size_t interval = index->interval_count++;
    if (wide)
        index->wide_starts[interval] = start;
    else
        index->starts[interval] = (uint32_t)start;
    uint32_t *vector = index->vectors + interval * index->block_count;
    return memcpy(vector, vector - index->block_count, index->block_count * sizeof *vector);
}

/* `depths` is zeroed, and counts for each row its ranges that hold the value that is reached. */
static void fill(struct tdm_field_index *index, int *depths, bool wide)
{
    index->blocks[0] = (struct tdm_block){0};
    index->interval_count = 1;
    uint32_t *vector = index->vectors;
    uint32_t used = 1, first_unshared = 1;
    tdm_value start = 0;
    for (size_t i = 0; i < index->end_count; i++) {
        const struct tdm_range_end *end = &index->ends[i];
        if (!wide && end->at > UINT32_MAX)
            return;
        if (end->at != start) {
            start = end->at;
            vector = begin_interval(index, start, wide);
            first_unshared = used;
        }
        uint32_t *block = &vector[end->row / TDM_BLOCK_ROWS];
        if (*block < first_unshared) {
            index->blocks[used] = index->blocks[*block];
            *block = used++;
        }
        uint64_t *word = &index->blocks[*block].words[end->row % TDM_BLOCK_ROWS / 64];
        uint64_t bit = UINT64_C(1) << end->row % 64;
        depths[end->row] += end->change;
        *word = depths[end->row] > 0 ? *word | bit : *word & ~bit;
    }
}

bool tdm_field_index_seal(struct tdm_field_index *index, uint32_t row_count, bool wide)
{
    index->block_count = (row_count + TDM_BLOCK_ROWS - 1) / TDM_BLOCK_ROWS;
    if (index->end_count)
        qsort(index->ends, index->end_count, sizeof *index->ends, compare);
    int *depths = calloc((size_t)row_count + 1, sizeof *depths);
    bool done = depths && allocate(index, wide);
    if (done)
        fill(index, depths, wide);
    free(depths);
    free(index->ends);
    index->ends = NULL;
    return done;
}

void tdm_field_index_cleanup(struct tdm_field_index *index)
{
    free(index->starts);
    free(index->wide_starts);
    free(index->vectors);
    free(index->blocks);
    free(index->ends);
}
