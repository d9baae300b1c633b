#include "chain/merging.h"

#include "base/packed_counts.h"
#include "chain/step.h"

static const char *const common_to_chain[] = {
    "addresses_blocked", "steps_leaving", "flows.max", "offload.max", "event_log.drop_rate", NULL};

/* When a worker dies, each shard's channel to it fails. */
static const char *const common_to_steps[] = {"workers.failures", NULL};

/* Where a value is in the chain's report or in a step's. Lists add nothing to the path. */
struct place {
    const char *const *common[2];
    const struct place *parent;
    const char *key; /* NULL at the top */
};

/* Whether the first `len` bytes of `path` name the place. */
static bool is_at(const struct place *place, const char *path, size_t len)
{
    size_t own = strlen(place->key);
    if (own > len || memcmp(path + len - own, place->key, own) != 0)
        return false;
    if (!place->parent->key)
        return own == len;
    return own < len && path[len - own - 1] == '.' && is_at(place->parent, path, len - own - 1);
}

static bool is_common(const struct place *place)
{
    for (unsigned i = 0; i < RTE_DIM(place->common); i++) {
        for (const char *const *path = place->common[i]; path && *path; path++) {
            if (is_at(place, *path, strlen(*path)))
                return true;
        }
    }
    return false;
}

static json_t *merge_counts(json_int_t one, json_int_t other, const struct place *place)
{
    return json_integer(is_common(place) ? RTE_MAX(one, other)
                                         : (json_int_t)((uint64_t)one + (uint64_t)other));
}

static json_t *merge(json_t *total, json_t *part, const struct place *place);

static void merge_members(json_t *total, json_t *part, const struct place *place)
{
    for (void *each = json_object_iter(part); each; each = json_object_iter_next(part, each)) {
        struct place member = {
            {place->common[0], place->common[1]}, place, json_object_iter_key(each)};
        json_object_set_new(
            total, member.key,
            merge(json_object_get(total, member.key), json_object_iter_value(each), &member));
    }
}

/* A new reference. Objects and lists are changed in place. */
static json_t *merge(json_t *total, json_t *part, const struct place *place)
{
    if (!total || json_is_null(total))
        return json_incref(part);
    if (json_is_integer(total) && json_is_integer(part))
        return merge_counts(json_integer_value(total), json_integer_value(part), place);
    if (json_is_boolean(total) && json_is_boolean(part))
        return json_boolean(strcmp(place->key, "up") == 0
                                ? json_is_true(total) && json_is_true(part)
                                : json_is_true(total) || json_is_true(part));
    if (tdm_counts_bytes(total))
        tdm_counts_add(total, part);
    else if (json_is_object(total))
        merge_members(total, part, place);
    for (size_t i = 0; i < RTE_MIN(json_array_size(total), json_array_size(part)); i++)
        json_array_set_new(total, i,
                           merge(json_array_get(total, i), json_array_get(part, i), place));
    return json_incref(total);
}

static void merge_steps(json_t *total, json_t *part)
{
    for (size_t i = 0; i < json_array_size(total); i++) {
        json_t *step = json_array_get(total, i), *twin = json_array_get(part, i);
        const struct tdm_step_kind *kind = tdm_step_kind_of(step);
        if (kind && kind == tdm_step_kind_of(twin))
            merge_members(step, twin,
                          &(struct place){.common = {common_to_steps, kind->common_counts}});
    }
}

json_t *tdm_snapshots_merge(json_t *snapshots)
{
    json_t *total = json_incref(json_array_get(snapshots, 0));
    for (size_t i = 1; i < json_array_size(snapshots); i++) {
        json_t *part = json_array_get(snapshots, i);
        json_array_extend(json_object_get(total, "shards"), json_object_get(part, "shards"));
        json_object_del(part, "shards");
        merge_steps(json_object_get(total, "steps"), json_object_get(part, "steps"));
        json_object_del(part, "steps");
        merge_members(total, part, &(struct place){.common = {common_to_chain}});
    }
    json_decref(snapshots);
    return total;
}
