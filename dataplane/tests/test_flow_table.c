/* The flow table, against a plain array and at the edges of its timeouts and its capacity. */
#include "flow/flow_table.h"
#include "support/eal.h"
#include "support/test.h"

enum { KEYS = 200, FIRST_ID = 1000 };

static const uint32_t timeouts[TDM_FLOW_STATES] = {
    [TDM_FLOW_CLOSED] = 60,    [TDM_FLOW_UNANSWERED] = 30,    [TDM_FLOW_OPENING] = 60,
    [TDM_FLOW_ANSWERED] = 300, [TDM_FLOW_ESTABLISHED] = 7440,
};

/* By key. The ID is 0 where there is no flow. */
static struct entry {
    uint64_t id;
    uint32_t last_seen;
    enum tdm_flow_state state;
} model[KEYS];

static struct tdm_flow_table *table;
static uint64_t next_id;
static uint32_t now;
static unsigned ended_count, last_ended;

static struct tdm_flow_key key_of(unsigned index)
{
    return (struct tdm_flow_key){.port = {(uint16_t)index}};
}

static void ended(__attribute__((unused)) void *context, struct tdm_flow *flow,
                  const struct tdm_flow_key *key)
{
    last_ended = key->port[0];
    assert_int_equal(flow->id, model[last_ended].id);
    model[last_ended].id = 0;
    ended_count++;
}

static void start(uint32_t capacity)
{
    tdm_flow_table_destroy(table);
    memset(model, 0, sizeof model);
    now = ended_count = 0;
    next_id = FIRST_ID;
    table = tdm_flow_table_create(&(struct tdm_flow_table_config){
        .capacity = capacity, .first_id = FIRST_ID, .ended = ended});
    assert_non_null(table);
}

static struct tdm_flow *find(unsigned index)
{
    struct tdm_flow_key key = key_of(index);
    return tdm_flow_table_find(table, &key);
}

static struct tdm_flow *add(unsigned index, enum tdm_flow_state state)
{
    struct tdm_flow_key key = key_of(index);
    struct tdm_flow *flow = tdm_flow_table_add(table, &key, state, now);
    if (flow) {
        assert_int_equal(flow->id, next_id);
        model[index] = (struct entry){.id = next_id++, .last_seen = now, .state = state};
    }
    return flow;
}

static bool is_overdue(const struct entry *entry)
{
    return now - entry->last_seen > timeouts[entry->state];
}

/* The lowest gives way first. UINT64_MAX never does. */
static uint64_t rank(const struct entry *entry)
{
    if (is_overdue(entry))
        return 0;
    if (entry->state == TDM_FLOW_ESTABLISHED ||
        (entry->state == TDM_FLOW_ANSWERED && now - entry->last_seen < 30))
        return UINT64_MAX;
    return ((uint64_t)entry->state + 1) << 32 | entry->last_seen;
}

static void add_and_compare(unsigned index, enum tdm_flow_state state, uint32_t capacity)
{
    uint64_t lowest = UINT64_MAX;
    unsigned active = 0, ended_before = ended_count;
    for (const struct entry *entry = model; entry < model + KEYS; entry++) {
        active += entry->id != 0;
        if (entry->id && rank(entry) < lowest)
            lowest = rank(entry);
    }
    bool gives_way = active == capacity && lowest != UINT64_MAX;
    assert_int_equal(add(index, state) != NULL, active < capacity || gives_way);
    assert_int_equal(ended_count - ended_before, gives_way);
    if (gives_way)
        assert_int_equal(rank(&model[last_ended]), lowest);
}

static void expire_and_compare(unsigned limit)
{
    unsigned before = 0, after = 0;
    for (unsigned i = 0; i < KEYS; i++)
        before += model[i].id && is_overdue(&model[i]);
    unsigned count = tdm_flow_table_expire(table, now, limit);
    for (unsigned i = 0; i < KEYS; i++)
        after += model[i].id && is_overdue(&model[i]);
    assert_int_equal(count, before < limit ? before : limit);
    assert_int_equal(after, before - count);
}

static void compare_contents(uint64_t *seed, uint32_t capacity)
{
    struct tdm_flow_key keys[TDM_BURST];
    struct tdm_flow_ref found[TDM_BURST];
    unsigned count = 1 + random_below(seed, TDM_BURST);
    for (unsigned i = 0; i < count; i++)
        keys[i] = key_of(random_below(seed, KEYS));
    tdm_flow_table_find_burst(table, keys, count, found);
    for (unsigned i = 0; i < count; i++)
        assert_int_equal(found[i].id, model[keys[i].port[0]].id);

    unsigned walked = 0;
    for (uint32_t i = 0; i < capacity; i++) {
        const struct tdm_flow *flow = tdm_flow_table_at(table, i);
        if (!flow)
            continue;
        const struct entry *entry = &model[tdm_flow_table_key(table, flow)->port[0]];
        assert_int_equal(flow->id, entry->id);
        assert_int_equal(flow->state, entry->state);
        assert_int_equal(flow->last_seen, entry->last_seen);
        walked++;
    }
    assert_int_equal(walked, next_id - FIRST_ID - ended_count);
    assert_int_equal(walked, tdm_flow_table_stats(table)->active);
}

static void run_model(uint64_t seed, uint32_t capacity)
{
    start(capacity);
    for (unsigned round = 0; round < 40000; round++) {
        unsigned index = random_below(&seed, KEYS), choice = random_below(&seed, 100);
        enum tdm_flow_state state = random_below(&seed, TDM_FLOW_STATES);
        struct tdm_flow *flow = find(index);
        assert_int_equal(flow ? flow->id : 0, model[index].id);
        if (choice < 3) {
            now += random_below(&seed, round % 16 ? 10 : 5000);
        } else if (choice < 5) {
            expire_and_compare(random_below(&seed, 8));
        } else if (choice < 10) {
            compare_contents(&seed, capacity);
        } else if (!flow) {
            add_and_compare(index, state, capacity);
        } else if (choice < 20) {
            tdm_flow_table_remove(table, flow);
            assert_int_equal(model[index].id, 0);
        } else if (is_overdue(&model[index])) {
            assert_null(tdm_flow_table_check(table, flow, now));
        } else {
            assert_ptr_equal(tdm_flow_table_check(table, flow, now), flow);
            tdm_flow_table_touch(table, flow, state, now);
            model[index] = (struct entry){.id = flow->id, .last_seen = now, .state = state};
        }
    }
    const struct tdm_flow_table_stats *stats = tdm_flow_table_stats(table);
    assert_int_equal(stats->created, next_id - FIRST_ID);
    assert_true(stats->expired > 100 && stats->evicted > 100);
}

TEST(behaves_as_a_plain_array)
{
    run_model(1, 16);
    run_model(2, 64);
    run_model(3, 101);
}

TEST(a_flow_lasts_exactly_its_timeout_from_its_last_use)
{
    for (unsigned state = 0; state < TDM_FLOW_STATES; state++) {
        start(16);
        assert_int_equal(tdm_flow_state_timeout(state), timeouts[state]);
        tdm_flow_table_touch(table, add(0, TDM_FLOW_OPENING), state, 20);
        assert_int_equal(tdm_flow_table_expire(table, 20 + timeouts[state], 9), 0);
        assert_int_equal(tdm_flow_table_expire(table, 21 + timeouts[state], 9), 1);
        assert_null(find(0));
        assert_int_equal(tdm_flow_table_stats(table)->expired, 1);
    }
}

TEST(a_full_table_gives_up_its_least_valuable_flow)
{
    start(16);
    for (unsigned i = 0; i < 16; i++)
        add(i, i < TDM_FLOW_STATES ? TDM_FLOW_ESTABLISHED - i : TDM_FLOW_ESTABLISHED);
    for (unsigned victim = 4; victim >= 2; victim--) {
        assert_non_null(add(20 + victim, TDM_FLOW_ESTABLISHED));
        assert_int_equal(last_ended, victim);
    }
    now = 29;
    assert_null(add(30, TDM_FLOW_ESTABLISHED));
    now = 30;
    assert_non_null(add(30, TDM_FLOW_ESTABLISHED));
    assert_int_equal(last_ended, 1);
    now = 7440;
    assert_null(add(31, TDM_FLOW_OPENING));
    now = 7441;
    assert_non_null(add(31, TDM_FLOW_OPENING));

    const struct tdm_flow_table_stats *stats = tdm_flow_table_stats(table);
    assert_int_equal(stats->evicted, 4);
    assert_int_equal(stats->refused, 2);
    assert_int_equal(stats->expired, 1);
}

TEST(a_reused_entry_has_a_new_id_and_no_old_state)
{
    start(16);
    for (unsigned i = 0; i < 15; i++)
        add(i, TDM_FLOW_ESTABLISHED);
    struct tdm_flow *flow = add(15, TDM_FLOW_CLOSED);
    assert_non_null(flow);
    struct tdm_flow_ref old = {.flow = flow, .id = flow->id};
    memset(flow->step_state, 0xff, sizeof flow->step_state);
    assert_ptr_equal(tdm_flow_deref(old), flow);

    tdm_flow_table_remove(table, flow);
    assert_null(tdm_flow_deref(old));
    assert_ptr_equal(add(15, TDM_FLOW_CLOSED), flow);
    assert_null(tdm_flow_deref(old));
    assert_memory_equal(flow->step_state, (struct tdm_flow){0}.step_state, sizeof flow->step_state);
}

static int stop(__attribute__((unused)) void **state)
{
    tdm_flow_table_destroy(table);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(behaves_as_a_plain_array),
        cmocka_unit_test(a_flow_lasts_exactly_its_timeout_from_its_last_use),
        cmocka_unit_test(a_full_table_gives_up_its_least_valuable_flow),
        cmocka_unit_test(a_reused_entry_has_a_new_id_and_no_old_state),
    };
    return cmocka_run_group_tests(tests, eal_start, stop);
}
