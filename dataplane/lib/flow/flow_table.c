#include "flow/flow_table.h"

#include <stdio.h>

#include <rte_hash.h>
#include <rte_malloc.h>
#include <rte_prefetch.h>
#include <rte_random.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#define NONE UINT32_MAX

/* A packet meets a few flows for each step at most. Half are for those that it borrows. */
enum { VIEW_ENTRIES = 16 * TDM_STEPS_MAX };

/* The engines are given the same timeouts, in appliance/engines. */
static const struct {
    const char *name;
    uint32_t timeout;
    uint32_t evictable_after; /* idle seconds */
} states[TDM_FLOW_STATES] = {
    [TDM_FLOW_CLOSED] = {"closed", 60, 0},
    [TDM_FLOW_UNANSWERED] = {"unanswered", 30, 0},
    [TDM_FLOW_OPENING] = {"opening", 60, 0},
    [TDM_FLOW_ANSWERED] = {"answered", 300, 30},
    [TDM_FLOW_ESTABLISHED] = {"established", 7440 /* RFC 5382 */, NONE},
};

/* Each state has one timeout, so a list in order of last use is also in order of expiry. */
struct age_list {
    uint32_t oldest, newest;
};

struct tdm_flow_table {
    struct rte_hash *hash; /* a key's position is its flow's index */
    struct tdm_flow *flows;
    struct tdm_journal *journal;
    struct tdm_flow_table *original;           /* of a view, or NULL */
    struct age_list lists[2][TDM_FLOW_STATES]; /* of its own flows, and of copies */
    uint64_t next_id, id_step;
    /* Of a shared capacity: what it has taken, the least that it keeps, and how much it takes at
     * once, so that few new flows touch the budget's cache line. */
    uint32_t credit, reserve, portion;
    struct tdm_flow_table_config config;
    struct tdm_flow_table_stats stats;
    struct tdm_directory *directory; /* or NULL */
    unsigned shard;
};

/* Not the CRC that rte_hash defaults to: keys that collide under a CRC do so for every seed. */
static uint32_t hash_key(const void *key, __rte_unused uint32_t len, uint32_t seed)
{
    return (uint32_t)XXH3_64bits_withSeed(key, sizeof(struct tdm_flow_key), seed);
}

static int compare_keys(const void *a, const void *b, __rte_unused size_t len)
{
    return memcmp(a, b, sizeof(struct tdm_flow_key)) != 0;
}

static void join_budget(struct tdm_flow_table *table)
{
    enum { SLACK = 1024, PORTION_MAX = 64 };
    uint32_t share = table->config.capacity / table->config.sharers;
    table->id_step = table->config.sharers;
    table->stats.capacity = RTE_MIN(table->config.capacity, 2 * share + SLACK);
    table->portion = RTE_MIN(share / 256 + 1, (uint32_t)PORTION_MAX);
    table->credit = table->reserve = share / 4;
    table->config.budget->taken += table->reserve;
}

static uint32_t entries_used(const struct tdm_flow_table *table)
{
    return table->stats.active + table->stats.aliases;
}

static bool take_credit(struct tdm_flow_table *table)
{
    atomic_uint *budget = &table->config.budget->taken;
    uint32_t taken = *budget, portion;
    do {
        portion = RTE_MIN(table->portion, table->config.capacity - taken);
    } while (portion && !atomic_compare_exchange_weak(budget, &taken, taken + portion));
    table->credit += portion;
    return portion > 0;
}

/* It keeps room for one more flow, for which an old one may just have made way. */
static void return_credit(struct tdm_flow_table *table)
{
    if (table->credit > entries_used(table) + table->portion &&
        table->credit >= table->reserve + table->portion) {
        table->credit -= table->portion;
        table->config.budget->taken -= table->portion;
    }
}

static bool has_room(struct tdm_flow_table *table, unsigned entries)
{
    uint32_t needed = entries_used(table) + entries;
    if (needed > table->stats.capacity)
        return false;
    while (table->config.budget && needed > table->credit) {
        if (!take_credit(table))
            return false;
    }
    return true;
}

struct tdm_flow_table *tdm_flow_table_create(const struct tdm_flow_table_config *config)
{
    struct tdm_flow_table *table = rte_zmalloc(NULL, sizeof *table, 0);
    if (!table)
        return NULL;
    table->config = *config;
    table->next_id = config->first_id;
    table->id_step = 1;
    table->stats.capacity = config->capacity;
    if (config->budget)
        join_budget(table);
    for (unsigned state = 0; state < TDM_FLOW_STATES; state++)
        table->lists[false][state] = table->lists[true][state] = (struct age_list){NONE, NONE};

    char name[RTE_HASH_NAMESIZE];
    snprintf(name, sizeof name, "f%p", (void *)table);
    table->hash = rte_hash_create(&(struct rte_hash_parameters){
        .name = name,
        .entries = table->stats.capacity,
        .key_len = sizeof(struct tdm_flow_key),
        .hash_func = hash_key,
        .hash_func_init_val = (uint32_t)rte_rand(),
        .socket_id = SOCKET_ID_ANY,
        .extra_flag = RTE_HASH_EXTRA_FLAGS_EXT_TABLE, /* every entry is usable */
    });
    table->flows = rte_calloc(NULL, table->stats.capacity, sizeof *table->flows, 0);
    table->journal = tdm_journal_create();
    if (!table->hash || !table->flows || !table->journal) {
        tdm_flow_table_destroy(table);
        return NULL;
    }
    rte_hash_set_cmp_func(table->hash, compare_keys);
    return table;
}

void tdm_flow_table_destroy(struct tdm_flow_table *table)
{
    if (!table)
        return;
    rte_hash_free(table->hash);
    rte_free(table->flows);
    tdm_journal_destroy(table->journal);
    rte_free(table);
}

static struct tdm_listing listing_of(const struct tdm_flow_table *table,
                                     const struct tdm_flow *flow)
{
    return (struct tdm_listing){table->shard, flow->state == TDM_FLOW_ESTABLISHED};
}

/* A key that cannot be listed is left to the rule that has brought its first packet here. */
static void list_keys(struct tdm_flow_table *table, const struct tdm_flow *flow)
{
    struct tdm_listing listing = listing_of(table, flow);
    bool swapped;
    tdm_directory_add(table->directory, tdm_flow_table_key(table, flow), listing);
    if (flow->alias_link)
        tdm_directory_add(table->directory, tdm_flow_table_alias_key(table, flow, &swapped),
                          listing);
}

void tdm_flow_table_publish(struct tdm_flow_table *table, struct tdm_directory *directory,
                            unsigned shard)
{
    table->directory = directory;
    table->shard = shard;
    for (uint32_t at = 0; at < table->stats.reach; at++) {
        if (table->flows[at].id)
            list_keys(table, &table->flows[at]);
    }
}

static void delete_key(struct tdm_flow_table *table, const struct tdm_flow_key *key)
{
    rte_hash_del_key(table->hash, key);
    if (table->directory)
        tdm_directory_remove(table->directory, key, table->shard);
}

static void unlink_flow(struct tdm_flow_table *table, const struct tdm_flow *flow)
{
    struct age_list *list = &table->lists[flow->copy][flow->state];
    *(flow->older == NONE ? &list->oldest : &table->flows[flow->older].newer) = flow->newer;
    *(flow->newer == NONE ? &list->newest : &table->flows[flow->newer].older) = flow->older;
}

static void link_flow(struct tdm_flow_table *table, struct tdm_flow *flow,
                      enum tdm_flow_state state, uint32_t now)
{
    struct age_list *list = &table->lists[flow->copy][state];
    uint32_t index = (uint32_t)(flow - table->flows);
    flow->state = (uint8_t)state;
    flow->last_seen = now;
    flow->older = list->newest;
    flow->newer = NONE;
    *(list->newest == NONE ? &list->oldest : &table->flows[list->newest].newer) = index;
    list->newest = index;
}

static struct tdm_flow *oldest(struct tdm_flow_table *table, bool copy, unsigned state)
{
    uint32_t index = table->lists[copy][state].oldest;
    return index == NONE ? NULL : &table->flows[index];
}

/* An alias is an entry without an ID. It and its flow have each other's index, plus one. */
static struct tdm_flow *flow_at(struct tdm_flow_table *table, int32_t position)
{
    if (position < 0)
        return NULL;
    struct tdm_flow *entry = &table->flows[position];
    return entry->id ? entry : &table->flows[entry->alias_link - 1];
}

void tdm_flow_table_find_burst(struct tdm_flow_table *table, const struct tdm_flow_key *keys,
                               unsigned count, struct tdm_flow_ref *found)
{
    const void *pointers[TDM_BURST];
    int32_t positions[TDM_BURST];
    for (unsigned i = 0; i < count; i++)
        pointers[i] = &keys[i];
    rte_hash_lookup_bulk(table->hash, pointers, count, positions);
    for (unsigned i = 0; i < count; i++) {
        if (positions[i] >= 0) {
            rte_prefetch0(&table->flows[positions[i]]);
            rte_prefetch0(table->flows[positions[i]].step_state[TDM_STEPS_MAX - 1]);
        }
    }
    for (unsigned i = 0; i < count; i++) {
        struct tdm_flow *flow = flow_at(table, positions[i]);
        found[i] = (struct tdm_flow_ref){flow, flow ? flow->id : 0};
    }
}

/* Copies an entry of a view's original, which takes none of the room that the view has. */
static struct tdm_flow *copy_entry(struct tdm_flow_table *view, const struct tdm_flow *entry)
{
    int32_t position = rte_hash_add_key(view->hash, tdm_flow_table_key(view->original, entry));
    if (position < 0)
        return NULL;
    view->stats.capacity++;
    ++*(entry->id ? &view->stats.active : &view->stats.aliases);
    view->stats.copies += entry->copy;
    view->flows[position] = *entry;
    view->flows[position].journal_place = 0;
    view->flows[position].alias_link = 0;
    return &view->flows[position];
}

static struct tdm_flow *borrow(struct tdm_flow_table *view, const struct tdm_flow_key *key)
{
    struct tdm_flow_table *original = view->original;
    const struct tdm_flow *flow = flow_at(original, rte_hash_lookup(original->hash, key));
    bool replaced = flow && rte_hash_lookup(view->hash, tdm_flow_table_key(original, flow)) >= 0;
    struct tdm_flow *copy = flow && !replaced ? copy_entry(view, flow) : NULL;
    if (!copy)
        return NULL;
    link_flow(view, copy, flow->state, flow->last_seen);
    struct tdm_flow *alias =
        flow->alias_link ? copy_entry(view, &original->flows[flow->alias_link - 1]) : NULL;
    if (alias) {
        alias->alias_link = (uint32_t)(copy - view->flows) + 1;
        copy->alias_link = (uint32_t)(alias - view->flows) + 1;
    }
    return copy;
}

struct tdm_flow *tdm_flow_table_find(struct tdm_flow_table *table, const struct tdm_flow_key *key)
{
    struct tdm_flow *flow = flow_at(table, rte_hash_lookup(table->hash, key));
    return flow || !table->original ? flow : borrow(table, key);
}

struct tdm_flow_table *tdm_flow_table_create_view(struct tdm_flow_table *original, uint32_t now)
{
    struct tdm_flow_table *view = tdm_flow_table_create(
        &(struct tdm_flow_table_config){.capacity = VIEW_ENTRIES, .first_id = original->next_id});
    if (!view)
        return NULL;
    uint32_t room = has_room(original, 1) ? original->stats.capacity - entries_used(original) : 0;
    for (unsigned state = 0; state < TDM_FLOW_STATES; state++) {
        const struct tdm_flow *flow = oldest(original, false, state);
        if (original->stats.copies ||
            (flow && now - flow->last_seen >= states[state].evictable_after))
            room = VIEW_ENTRIES;
    }
    view->original = original;
    view->stats.capacity = RTE_MIN(room, (uint32_t)VIEW_ENTRIES / 2);
    return view;
}

struct tdm_flow *tdm_flow_table_check(struct tdm_flow_table *table, struct tdm_flow *flow,
                                      uint32_t now)
{
    if (!flow || now - flow->last_seen <= states[flow->state].timeout)
        return flow;
    table->stats.expired += !flow->copy;
    tdm_flow_table_remove(table, flow);
    return NULL;
}

static bool evict_oldest(struct tdm_flow_table *table, bool copy, enum tdm_flow_state state,
                         uint32_t now)
{
    struct tdm_flow *flow = oldest(table, copy, state);
    if (!flow || (!copy && now - flow->last_seen < states[state].evictable_after))
        return false;
    table->stats.evicted += !copy;
    table->stats.copies_evicted += copy && state >= TDM_FLOW_ANSWERED;
    tdm_flow_table_remove(table, flow);
    return true;
}

/* A flood of flows that get no answer pushes out no copy of one that is under way. */
static bool evict(struct tdm_flow_table *table, uint32_t now)
{
    for (unsigned state = 0; state < TDM_FLOW_ANSWERED; state++) {
        if (evict_oldest(table, true, state, now) || evict_oldest(table, false, state, now))
            return true;
    }
    return evict_oldest(table, true, TDM_FLOW_ANSWERED, now) ||
           evict_oldest(table, true, TDM_FLOW_ESTABLISHED, now) ||
           evict_oldest(table, false, TDM_FLOW_ANSWERED, now);
}

bool tdm_flow_table_make_room_for_copy(struct tdm_flow_table *table, unsigned entries, uint32_t now)
{
    while (!has_room(table, entries)) {
        if (!evict_oldest(table, true, TDM_FLOW_CLOSED, now) &&
            !evict_oldest(table, false, TDM_FLOW_CLOSED, now) &&
            !evict_oldest(table, true, TDM_FLOW_UNANSWERED, now) &&
            !evict_oldest(table, true, TDM_FLOW_OPENING, now))
            return false;
    }
    return true;
}

void tdm_flow_table_set_copy(struct tdm_flow_table *table, struct tdm_flow *flow, bool copy,
                             uint32_t now)
{
    if (flow->copy == copy)
        return;
    unlink_flow(table, flow);
    flow->copy = copy;
    link_flow(table, flow, flow->state, now);
    table->stats.copies = copy ? table->stats.copies + 1 : table->stats.copies - 1;
}

void tdm_flow_table_take_as_copy(struct tdm_flow_table *table, struct tdm_flow *flow, uint64_t id)
{
    tdm_flow_table_set_copy(table, flow, true, flow->last_seen);
    flow->id = id;
    flow->foreign_id = true;
    table->stats.created--;
}

static struct tdm_flow *new_entry(struct tdm_flow_table *table, const struct tdm_flow_key *key,
                                  uint32_t now)
{
    bool room = has_room(table, 1) || tdm_flow_table_expire(table, now, 1) || evict(table, now);
    int32_t position = room ? rte_hash_add_key(table->hash, key) : -1;
    if (position < 0) {
        table->stats.refused++;
        return NULL;
    }
    table->stats.reach = RTE_MAX(table->stats.reach, (uint32_t)position + 1);
    return &table->flows[position];
}

static void remove_alias(struct tdm_flow_table *table, struct tdm_flow *flow)
{
    struct tdm_flow_key key = *tdm_flow_table_key(table, &table->flows[flow->alias_link - 1]);
    delete_key(table, &key);
    table->stats.aliases--;
    flow->alias_link = 0;
}

bool tdm_flow_table_alias(struct tdm_flow_table *table, struct tdm_flow *flow,
                          const struct tdm_flow_key *key, bool swapped, uint32_t now)
{
    struct tdm_flow *other = tdm_flow_table_find(table, key);
    if (other == flow)
        return true;
    if (other && other->state == TDM_FLOW_ESTABLISHED)
        return false;
    if (other)
        tdm_flow_table_remove(table, other);
    if (flow->alias_link)
        remove_alias(table, flow);
    struct tdm_flow *alias = new_entry(table, key, now);
    /* The flow itself may have given way. */
    if (alias &&
        (!flow->id || (table->directory &&
                       !tdm_directory_take(table->directory, key, listing_of(table, flow))))) {
        rte_hash_del_key(table->hash, key);
        alias = NULL;
    }
    if (!alias)
        return false;
    *alias =
        (struct tdm_flow){.alias_link = (uint32_t)(flow - table->flows) + 1, .initiator = swapped};
    flow->alias_link = (uint32_t)(alias - table->flows) + 1;
    table->stats.aliases++;
    return true;
}

const struct tdm_flow_key *tdm_flow_table_alias_key(const struct tdm_flow_table *table,
                                                    const struct tdm_flow *flow, bool *swapped)
{
    const struct tdm_flow *alias = &table->flows[flow->alias_link - 1];
    *swapped = alias->initiator;
    return tdm_flow_table_key(table, alias);
}

struct tdm_flow *tdm_flow_table_add(struct tdm_flow_table *table, const struct tdm_flow_key *key,
                                    enum tdm_flow_state state, uint32_t now)
{
    struct tdm_flow *flow = new_entry(table, key, now);
    if (!flow)
        return NULL;
    *flow = (struct tdm_flow){.id = table->next_id, .first_seen = now};
    table->next_id += table->id_step;
    link_flow(table, flow, state, now);
    table->stats.active++;
    table->stats.created++;
    if (table->directory)
        list_keys(table, flow);
    return flow;
}

void tdm_flow_table_touch(struct tdm_flow_table *table, struct tdm_flow *flow,
                          enum tdm_flow_state state, uint32_t now)
{
    if (flow->last_seen == now && flow->state == state)
        return;
    if (flow->state != state && flow->journal_place)
        tdm_journal_set_state(table->journal, flow->journal_place, (uint8_t)state);
    bool was_established = flow->state == TDM_FLOW_ESTABLISHED;
    unlink_flow(table, flow);
    link_flow(table, flow, state, now);
    if (table->directory && was_established != (state == TDM_FLOW_ESTABLISHED))
        list_keys(table, flow);
}

void tdm_flow_table_remove(struct tdm_flow_table *table, struct tdm_flow *flow)
{
    struct tdm_flow_key key = *tdm_flow_table_key(table, flow);
    if (table->config.ended)
        table->config.ended(table->config.context, flow, &key);
    delete_key(table, &key);
    if (flow->alias_link)
        remove_alias(table, flow);
    if (flow->journal_place)
        tdm_journal_erase(table->journal, flow->journal_place);
    unlink_flow(table, flow);
    flow->id = 0;
    table->stats.active--;
    table->stats.copies -= flow->copy;
    if (table->config.budget)
        return_credit(table);
}

static unsigned expire(struct tdm_flow_table *table, bool copies, uint32_t now, unsigned limit)
{
    unsigned ended = 0;
    for (unsigned state = 0; state < TDM_FLOW_STATES; state++) {
        while (ended < limit && oldest(table, copies, state) &&
               !tdm_flow_table_check(table, oldest(table, copies, state), now))
            ended++;
    }
    return ended;
}

unsigned tdm_flow_table_expire(struct tdm_flow_table *table, uint32_t now, unsigned limit)
{
    unsigned ended = expire(table, false, now, limit);
    return table->stats.copies ? ended + expire(table, true, now, limit - ended) : ended;
}

struct tdm_flow *tdm_flow_table_at(struct tdm_flow_table *table, uint32_t index)
{
    return table->flows[index].id ? &table->flows[index] : NULL;
}

uint32_t tdm_flow_table_index(const struct tdm_flow_table *table, const struct tdm_flow *flow)
{
    return (uint32_t)(flow - table->flows);
}

const struct tdm_flow_key *tdm_flow_table_key(const struct tdm_flow_table *table,
                                              const struct tdm_flow *flow)
{
    void *key = NULL;
    rte_hash_get_key_with_position(table->hash, (int32_t)(flow - table->flows), &key);
    return key;
}

uint64_t tdm_flow_table_next_id(const struct tdm_flow_table *table)
{
    return table->next_id;
}

struct tdm_journal *tdm_flow_table_journal(const struct tdm_flow_table *table)
{
    return table->journal;
}

const struct tdm_flow_table_stats *tdm_flow_table_stats(const struct tdm_flow_table *table)
{
    return &table->stats;
}

const char *tdm_flow_state_name(enum tdm_flow_state state)
{
    return states[state].name;
}

uint32_t tdm_flow_state_timeout(enum tdm_flow_state state)
{
    return states[state].timeout;
}
