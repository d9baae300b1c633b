/* Named groups of addresses or ports, as sorted ranges. Once loaded they are only read, by any
 * thread.
 *
 * appliance/chain/groups.py writes their file, which starts with their number in 4 bytes. Each has
 * a key of 8 bytes, the number of its narrow ranges and that of its wide ones in 4 bytes each, and
 * then the first and the last value of each range. A narrow value is a port or an IPv4 address in 4
 * bytes, and a wide one an IPv6 address. All are in network order. */
#pragma once

#include "base/error.h"
#include "match/field_index.h"

struct tdm_group {
    uint64_t key;
    uint32_t count, wide_count;
    uint32_t (*ranges)[2];
    tdm_value (*wide_ranges)[2];
};

struct tdm_groups {
    struct tdm_group *groups;
    size_t count;
};

/* Into a zeroed structure, which needs its cleanup also after a failure. */
bool tdm_groups_load(struct tdm_groups *groups, const char *path, struct tdm_error *error);
void tdm_groups_cleanup(struct tdm_groups *groups);

/* NULL if there is none with this key. */
const struct tdm_group *tdm_groups_find(const struct tdm_groups *groups, uint64_t key);

static inline bool tdm_group_holds(const struct tdm_group *group, uint32_t value)
{
    size_t at = 0;
    for (size_t left = group->count; left > 1; left -= left / 2)
        at = group->ranges[at + left / 2][0] <= value ? at + left / 2 : at;
    return group->count && group->ranges[at][0] <= value && value <= group->ranges[at][1];
}

static inline bool tdm_group_holds_wide(const struct tdm_group *group, tdm_value value)
{
    size_t at = 0;
    for (size_t left = group->wide_count; left > 1; left -= left / 2)
        at = group->wide_ranges[at + left / 2][0] <= value ? at + left / 2 : at;
    return group->wide_count && group->wide_ranges[at][0] <= value &&
           value <= group->wide_ranges[at][1];
}
