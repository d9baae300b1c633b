#include "match/group.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Far above what the controller writes. */
enum { RANGES_MAX = 1 << 22 };

static bool read_number(FILE *file, size_t len, tdm_value *number)
{
    uint8_t bytes[sizeof *number];
    if (fread(bytes, 1, len, file) != len)
        return false;
    *number = 0;
    for (size_t i = 0; i < len; i++)
        *number = *number << 8 | bytes[i];
    return true;
}

/* `range` holds the one before it, unless this `is_first`. */
static bool read_range(FILE *file, size_t len, bool is_first, tdm_value range[2])
{
    tdm_value reached = range[1];
    return read_number(file, len, &range[0]) && read_number(file, len, &range[1]) &&
           range[0] <= range[1] && (is_first || range[0] > reached);
}

static bool read_group(struct tdm_group *group, FILE *file)
{
    tdm_value key, count, wide_count, range[2] = {0};
    if (!read_number(file, sizeof group->key, &key) || !read_number(file, 4, &count) ||
        !read_number(file, 4, &wide_count) || count + wide_count > RANGES_MAX)
        return false;
    *group = (struct tdm_group){
        .key = (uint64_t)key,
        .count = (uint32_t)count,
        .wide_count = (uint32_t)wide_count,
        .ranges = calloc((size_t)count + 1, sizeof *group->ranges),
        .wide_ranges = calloc((size_t)wide_count + 1, sizeof *group->wide_ranges),
    };
    if (!group->ranges || !group->wide_ranges)
        return false;
    for (uint32_t i = 0; i < group->count; i++) {
        if (!read_range(file, sizeof(uint32_t), i == 0, range))
            return false;
        group->ranges[i][0] = (uint32_t)range[0];
        group->ranges[i][1] = (uint32_t)range[1];
    }
    for (uint32_t i = 0; i < group->wide_count; i++) {
        if (!read_range(file, sizeof(tdm_value), i == 0, range))
            return false;
        memcpy(group->wide_ranges[i], range, sizeof range);
    }
    return true;
}

static bool read_groups(struct tdm_groups *groups, FILE *file)
{
    tdm_value count;
    if (!read_number(file, 4, &count) || count > RANGES_MAX ||
        !(groups->groups = calloc((size_t)count + 1, sizeof *groups->groups)))
        return false;
    while (groups->count < count) {
        if (!read_group(&groups->groups[groups->count++], file))
            return false;
    }
    return fgetc(file) == EOF;
}

bool tdm_groups_load(struct tdm_groups *groups, const char *path, struct tdm_error *error)
{
    FILE *file = fopen(path, "rbe");
    if (!file)
        return tdm_fail(error, "%s: %s", path, strerror(errno));
    bool valid = read_groups(groups, file);
    fclose(file);
    return valid || tdm_fail(error, "%s is damaged, or there is no memory for it", path);
}

void tdm_groups_cleanup(struct tdm_groups *groups)
{
    for (size_t i = 0; i < groups->count; i++) {
        free(groups->groups[i].ranges);
        free(groups->groups[i].wide_ranges);
    }
    free(groups->groups);
}

const struct tdm_group *tdm_groups_find(const struct tdm_groups *groups, uint64_t key)
{
    for (size_t i = 0; i < groups->count; i++) {
        if (groups->groups[i].key == key)
            return &groups->groups[i];
    }
    return NULL;
}
