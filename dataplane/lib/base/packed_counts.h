/* A long list of counts in a report. The packet loop only copies it, and another thread can then
 * make the JSON array. */
#pragma once

#include <jansson.h>
#include <stdint.h>
#include <string.h>

static inline json_t *tdm_counts_pack(const uint64_t *counts, size_t count)
{
    return json_pack("{so}", "packed_counts",
                     json_stringn_nocheck((const char *)counts, count * sizeof *counts));
}

/* NULL for any other value. */
static inline const json_t *tdm_counts_bytes(const json_t *value)
{
    const json_t *bytes = json_object_get(value, "packed_counts");
    return json_is_string(bytes) ? bytes : NULL;
}

static inline size_t tdm_counts_size(const json_t *value)
{
    return json_string_length(tdm_counts_bytes(value)) / sizeof(uint64_t);
}

/* Adds each of another list's counts to its own, if the two are as long. */
static inline void tdm_counts_add(json_t *packed, const json_t *other)
{
    size_t size = tdm_counts_size(packed);
    char *bytes = (char *)json_string_value(tdm_counts_bytes(packed));
    const char *others = json_string_value(tdm_counts_bytes(other));
    if (size != tdm_counts_size(other))
        return;
    for (size_t at = 0; at < size * sizeof(uint64_t); at += sizeof(uint64_t)) {
        uint64_t count, more;
        memcpy(&count, bytes + at, sizeof count);
        memcpy(&more, others + at, sizeof more);
        count += more;
        memcpy(bytes + at, &count, sizeof count);
    }
}

/* A new reference. */
static inline json_t *tdm_counts_unpack(const json_t *packed)
{
    const char *bytes = json_string_value(tdm_counts_bytes(packed));
    json_t *array = json_array();
    for (size_t i = 0, size = tdm_counts_size(packed); i < size; i++) {
        uint64_t count;
        memcpy(&count, bytes + i * sizeof count, sizeof count);
        json_array_append_new(array, json_integer((json_int_t)count));
    }
    return array;
}
