/* A firewall's rules, with their hit counts. Nothing here touches the chain, so any thread may
 * build or free them. Rules are numbered from 1, and 0 is the default. */
#pragma once

#include "match/acl.h"

enum tdm_rule_action { TDM_RULE_DENY, TDM_RULE_ALLOW, TDM_RULE_REJECT };

struct tdm_rules {
    struct tdm_acl *acl;
    size_t count; /* with the default */
    enum tdm_rule_action *actions;
    uint64_t *hits;
    bool *logs, logs_any; /* whether a flow that the rule allows gets a record */

    struct tdm_rule_id *ids; /* sorted */
    size_t id_count;
    uint32_t *earlier; /* for each rule, its number among those that these replace, or none */
    bool borrowed;     /* all but `hits` */
};

/* `config` has "allow", with a truth value for each rule, and the "entries" of match/acl.h. It may
 * have the file of their "rule_groups", the numbers of those that "reject" and of those that are
 * "logged", and "ids", by which an edit knows each rule again. `replaced` may be NULL, or be in
 * use. */
bool tdm_rules_compile(struct tdm_rules *rules, const json_t *config,
                       const struct tdm_rules *replaced, struct tdm_error *error);

/* The same rules for another shard, with hit counts of their own. They work while `model` lasts. */
bool tdm_rules_borrow(struct tdm_rules *rules, const struct tdm_rules *model,
                      struct tdm_error *error);

/* Once `replaced` has made its last decision. */
void tdm_rules_take_hits(struct tdm_rules *rules, const struct tdm_rules *replaced);

/* Also after a failure. */
void tdm_rules_cleanup(struct tdm_rules *rules);
