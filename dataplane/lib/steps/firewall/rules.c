#include "steps/firewall/rules.h"

#include "base/ring.h"

#define NONE UINT32_MAX

struct tdm_rule_id {
    json_int_t id;
    uint32_t rule;
};

static int compare(const void *first, const void *second)
{
    const struct tdm_rule_id *a = first, *b = second;
    return (a->id > b->id) - (a->id < b->id);
}

static bool read_actions(struct tdm_rules *rules, const json_t *config)
{
    const json_t *allow = json_object_get(config, "allow");
    const json_t *reject = json_object_get(config, "reject");
    for (size_t i = 0; i < rules->count; i++)
        rules->actions[i] = json_is_true(json_array_get(allow, i)) ? TDM_RULE_ALLOW : TDM_RULE_DENY;
    for (size_t i = 0; i < json_array_size(reject); i++) {
        size_t rule = (size_t)json_integer_value(json_array_get(reject, i));
        if (rule >= rules->count)
            return false;
        rules->actions[rule] = TDM_RULE_REJECT;
    }
    return true;
}

static bool read_logged(struct tdm_rules *rules, const json_t *logged)
{
    rules->logs_any = json_array_size(logged) > 0;
    for (size_t i = 0; i < json_array_size(logged); i++) {
        size_t rule = (size_t)json_integer_value(json_array_get(logged, i));
        if (rule == 0 || rule >= rules->count)
            return false;
        rules->logs[rule] = true;
    }
    return true;
}

static void read_ids(struct tdm_rules *rules, const json_t *ids, const struct tdm_rules *replaced)
{
    rules->id_count = json_array_size(ids) == rules->count ? rules->count : 0;
    for (uint32_t rule = 0; rule < rules->count; rule++) {
        rules->ids[rule] =
            (struct tdm_rule_id){json_integer_value(json_array_get(ids, rule)), rule};
        const struct tdm_rule_id *found = replaced && rules->id_count
                                              ? bsearch(&rules->ids[rule], replaced->ids,
                                                        replaced->id_count, sizeof *found, compare)
                                              : NULL;
        rules->earlier[rule] = found ? found->rule : NONE;
    }
    qsort(rules->ids, rules->id_count, sizeof *rules->ids, compare);
}

bool tdm_rules_compile(struct tdm_rules *rules, const json_t *config,
                       const struct tdm_rules *replaced, struct tdm_error *error)
{
    rules->count = json_array_size(json_object_get(config, "allow"));
    if (rules->count == 0)
        return tdm_fail(error, "the firewall has no default");
    rules->actions = calloc(rules->count, sizeof *rules->actions);
    rules->hits = tdm_alloc_apart(rules->count * sizeof *rules->hits);
    rules->ids = calloc(rules->count, sizeof *rules->ids);
    rules->earlier = calloc(rules->count, sizeof *rules->earlier);
    rules->logs = calloc(rules->count, sizeof *rules->logs);
    if (!rules->actions || !rules->logs || !rules->hits || !rules->ids || !rules->earlier)
        return tdm_fail(error, "out of memory");
    if (!read_actions(rules, config))
        return tdm_fail(error, "the firewall rejects by a rule that it does not have");
    if (!read_logged(rules, json_object_get(config, "logged")))
        return tdm_fail(error, "the firewall logs by a rule that it does not have");
    read_ids(rules, json_object_get(config, "ids"), replaced);
    rules->acl =
        tdm_acl_load_with_groups(json_object_get(config, "entries"),
                                 json_object_get(config, "rule_groups"), rules->count, error);
    return rules->acl != NULL;
}

bool tdm_rules_borrow(struct tdm_rules *rules, const struct tdm_rules *model,
                      struct tdm_error *error)
{
    *rules = *model;
    rules->borrowed = true;
    rules->hits = tdm_alloc_apart(rules->count * sizeof *rules->hits);
    return rules->hits || tdm_fail(error, "out of memory");
}

void tdm_rules_take_hits(struct tdm_rules *rules, const struct tdm_rules *replaced)
{
    for (size_t rule = 0; rule < rules->count; rule++) {
        if (rules->earlier[rule] != NONE)
            rules->hits[rule] = replaced->hits[rules->earlier[rule]];
    }
}

void tdm_rules_cleanup(struct tdm_rules *rules)
{
    free(rules->hits);
    if (rules->borrowed)
        return;
    tdm_acl_destroy(rules->acl);
    free(rules->actions);
    free(rules->logs);
    free(rules->ids);
    free(rules->earlier);
}
