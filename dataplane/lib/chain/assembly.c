/* Makes a chain's steps from their configuration, at the start and at each edit. */
#include "chain/capturing.h"
#include "chain/channel.h"
#include "chain/event_log.h"
#include "chain/recovery.h"
#include "chain/shard_state.h"
#include "chain/sweep.h"
#include "chain/trace.h"
#include "match/acl.h"

/* Edits may add steps until each has only this fraction of the mbufs that it asks for. */
enum { SQUEEZE_MAX = 4 };

static struct tdm_step_registration *registrations;

/* One shard's part of an edit. The first stands for the whole. */
struct tdm_edit {
    struct tdm_chain *chain;
    struct tdm_edit *first, *next;
    json_t *config;
    /* The steps that the chain is to have. Those that stay as they are, are the chain's own. */
    struct tdm_step *steps[TDM_STEPS_MAX], *slots[TDM_STEPS_MAX];
    unsigned count;
    /* Those that are freed with the edit: the new ones, and after its commit the old ones. */
    struct tdm_step *unused[TDM_STEPS_MAX];
    unsigned unused_count;
    unsigned begun;                  /* of the new ones: how many have had their `init` */
    struct tdm_capturing *capturing; /* the new one, and then the old */
};

static const struct tdm_step_kind *kind_named(const char *name)
{
    for (const struct tdm_step_registration *each = registrations; each; each = each->next) {
        if (strcmp(each->kind->name, name) == 0)
            return each->kind;
    }
    return NULL;
}

void tdm_step_register(struct tdm_step_registration *registration)
{
    if (kind_named(registration->kind->name)) {
        fprintf(stderr, "error: two kinds of step are named %s\n", registration->kind->name);
        abort();
    }
    registration->next = registrations;
    registrations = registration;
}

const struct tdm_step_kind *tdm_step_kind_of(const json_t *step)
{
    const char *name = json_string_value(json_object_get(step, "kind"));
    return name ? kind_named(name) : NULL;
}

static unsigned mbufs_for_steps(const json_t *config)
{
    const json_t *steps = json_object_get(config, "steps");
    unsigned count = json_object_get(config, "capture") ? TDM_CAPTURING_MBUFS : 0;
    for (size_t i = 0; i < json_array_size(steps); i++) {
        const struct tdm_step_kind *kind = tdm_step_kind_of(json_array_get(steps, i));
        if (kind)
            count +=
                kind->mbufs_needed ? kind->mbufs_needed(json_array_get(steps, i)) : kind->mbufs;
    }
    return count;
}

unsigned tdm_chain_mbufs_needed(const json_t *config)
{
    return mbufs_for_steps(config) +
           (unsigned)json_integer_value(json_object_get(config, "spare_mbufs"));
}

uint16_t tdm_chain_mark(struct tdm_chain *chain, const char *name, struct tdm_error *error)
{
    if (!name || !*name || strlen(name) > TDM_MARK_NAME_MAX)
        return tdm_fail(error, "a mark's name is not valid");
    for (unsigned i = 0; i < TDM_MARKS_MAX; i++) {
        if (!chain->mark_names[i][0])
            memcpy(chain->mark_names[i], name, strlen(name) + 1);
        if (strcmp(chain->mark_names[i], name) == 0)
            return (uint16_t)(1u << i);
    }
    return tdm_fail(error, "more than %d marks have been named since the start", TDM_MARKS_MAX);
}

static json_int_t serial(const json_t *config)
{
    return json_integer_value(json_object_get(config, "serial"));
}

static bool compile_step(struct tdm_step *step, struct tdm_error *error)
{
    const json_t *match = json_object_get(step->config, "match");
    const json_t *groups = json_object_get(step->config, "match_groups");
    if (step->model)
        step->match = step->model->match;
    else if (match && !(step->match = tdm_acl_load_with_groups(match, groups, UINT32_MAX, error)))
        return false;
    return !step->kind->compile || step->kind->compile(step, step->config, error);
}

static bool init_step(struct tdm_step *step, struct tdm_error *error)
{
    const json_t *marks = json_object_get(step->config, "marks");
    for (size_t i = 0; i < json_array_size(marks); i++) {
        uint16_t bit =
            tdm_chain_mark(step->chain, json_string_value(json_array_get(marks, i)), error);
        if (!bit)
            return false;
        step->marks |= bit;
    }
    step->selective = step->match || step->marks;
    bool done = !step->kind->init || step->kind->init(step, step->config, error);
    step->replaced = NULL;
    return done;
}

static void clean_up_step(struct tdm_step *step)
{
    if (step->kind->cleanup)
        step->kind->cleanup(step);
}

static void free_step(struct tdm_step *step)
{
    if (step->kind->discard)
        step->kind->discard(step);
    if (!step->model)
        tdm_acl_destroy(step->match);
    tdm_twins_shared_drop(step->kind, step->shared);
    json_decref(step->config);
    free(step);
}

static void destroy_step(struct tdm_step *step)
{
    clean_up_step(step);
    free_step(step);
}

static void destroy_leaving(struct tdm_chain *chain, unsigned slot)
{
    if (!chain->leaving[slot])
        return;
    destroy_step(chain->leaving[slot]);
    chain->leaving[slot] = NULL;
    chain->leaving_count--;
}

void tdm_chain_destroy_steps(struct tdm_chain *chain)
{
    for (unsigned i = 0; i < chain->step_count; i++)
        destroy_step(chain->steps[i]);
    for (unsigned slot = 0; slot < TDM_STEPS_MAX; slot++)
        destroy_leaving(chain, slot);
}

static void put_aside(struct tdm_edit *edit, struct tdm_step *step)
{
    clean_up_step(step);
    edit->unused[edit->unused_count++] = step;
}

static void retire_step(struct tdm_edit *edit, struct tdm_step *step)
{
    struct tdm_chain *chain = edit->chain;
    if (!step->kind->lingers) {
        put_aside(edit, step);
        return;
    }
    destroy_leaving(chain, step->slot);
    chain->leaving[step->slot] = step;
    chain->leaving_count++;
}

void tdm_chain_poll_leaving(struct tdm_chain *chain, uint64_t now_ns)
{
    for (unsigned slot = 0; slot < TDM_STEPS_MAX; slot++) {
        struct tdm_step *step = chain->leaving[slot];
        if (step && step->kind->load(step) == TDM_STEP_EMPTY)
            destroy_leaving(chain, slot);
        else if (step)
            step->kind->poll(step, now_ns);
    }
}

static bool share_with_twins(struct tdm_step *step, struct tdm_error *error)
{
    const struct tdm_step *sharer = step->model ? step->model : step->replaced;
    if (!step->kind->shared_size)
        return true;
    step->shared =
        sharer ? tdm_twins_shared_keep(sharer->shared) : tdm_twins_shared_create(step->kind);
    return step->shared || tdm_fail(error, "out of memory");
}

static bool draft_step(struct tdm_edit *edit, json_t *config, struct tdm_error *error)
{
    struct tdm_chain *chain = edit->chain;
    const struct tdm_step_kind *kind = tdm_step_kind_of(config);
    if (!kind)
        return tdm_fail(error, "step %u is of an unknown kind", edit->count + 1);
    if (edit->count == TDM_STEPS_MAX)
        return tdm_fail(error, "more than %d steps", TDM_STEPS_MAX);
    const json_t *given = json_object_get(config, "slot");
    unsigned slot = given ? (unsigned)json_integer_value(given) : edit->count;
    if (slot >= TDM_STEPS_MAX || edit->slots[slot])
        return tdm_fail(error, "step %u has no slot of its own", edit->count + 1);

    struct tdm_step *old = chain->slots[slot];
    const struct tdm_step *model = edit == edit->first ? NULL : edit->first->slots[slot];
    bool stays =
        model ? model == edit->first->chain->slots[slot] : old && json_equal(old->config, config);
    if (stays) {
        edit->slots[slot] = edit->steps[edit->count++] = old;
        return true;
    }
    struct tdm_step *step = tdm_alloc_apart(kind->size);
    if (!step)
        return tdm_fail(error, "out of memory");
    bool follows = old && old->kind == kind && serial(old->config) == serial(config);
    *step = (struct tdm_step){.kind = kind,
                              .chain = chain,
                              .index = edit->count,
                              .slot = slot,
                              .config = json_incref(config),
                              .previous = follows && kind->adopt ? old : NULL,
                              .replaced = follows ? old : NULL,
                              .model = model};
    edit->slots[slot] = edit->steps[edit->count++] = step;
    edit->unused[edit->unused_count++] = step;
    return share_with_twins(step, error) && compile_step(step, error);
}

/* Whether a host that routes can go on doing so. */
static bool same_outline(const struct tdm_chain *chain, const struct tdm_edit *edit)
{
    bool same = edit->count == chain->step_count;
    for (unsigned i = 0; same && i < edit->count; i++)
        same = edit->steps[i]->slot == chain->steps[i]->slot &&
               edit->steps[i]->kind == chain->steps[i]->kind;
    return same;
}

static bool draft_steps(struct tdm_edit *edit, const json_t *config, struct tdm_error *error)
{
    const struct tdm_chain *chain = edit->chain;
    const json_t *steps = json_object_get(config, "steps");
    if (mbufs_for_steps(config) > SQUEEZE_MAX * chain->mbufs)
        return tdm_fail(error, "the front end has too few packet buffers for these steps");
    for (size_t i = 0; i < json_array_size(steps); i++) {
        if (!draft_step(edit, json_array_get(steps, i), error))
            return false;
    }
    for (unsigned i = 0; chain->running && i < chain->step_count; i++) {
        struct tdm_step *step = chain->steps[i];
        if (step->kind->needs_routing &&
            (edit->slots[step->slot] != step || !same_outline(chain, edit)))
            return tdm_fail(error, "a chain with a %s step must keep its list of steps",
                            step->kind->name);
    }
    return true;
}

/* Takes out of every flow what the steps that are going have left in it. */
static void forget_in_flows(struct tdm_chain *chain, struct tdm_step *const *going, unsigned count,
                            uint8_t changed_slots)
{
    struct tdm_flow_table *table = chain->tracker.flows;
    for (uint32_t at = 0; changed_slots && at < tdm_flow_table_stats(table)->reach; at++) {
        struct tdm_flow *flow = tdm_flow_table_at(table, at);
        if (!flow)
            continue;
        flow->decided &= (uint8_t)~changed_slots;
        for (unsigned i = 0; i < count && flow->id; i++) {
            uint64_t state;
            memcpy(&state, tdm_step_state(going[i], flow), sizeof state);
            if (state && going[i]->kind->translates)
                tdm_flow_table_remove(table, flow);
            else if (state && going[i]->kind->flow_ended)
                going[i]->kind->flow_ended(going[i], flow, tdm_flow_table_key(table, flow));
            memset(tdm_step_state(going[i], flow), 0, sizeof state);
        }
    }
}

/* Whether the flows can be cleared by and by. The steps that go must need no word of them, and
 * until then no step of another kind may find their state in its slot. */
static bool can_sweep_later(const struct tdm_edit *edit, struct tdm_step *const *going,
                            unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        const struct tdm_step_kind *kind = going[i]->kind;
        const struct tdm_step *next = edit->slots[going[i]->slot];
        if (kind->translates || kind->flow_ended || (next && next->kind != kind))
            return false;
    }
    return true;
}

/* Puts each changed step in its predecessor's place. Returns a bit for each one's slot. */
static uint8_t hand_over(struct tdm_edit *edit)
{
    struct tdm_chain *chain = edit->chain;
    uint8_t slots = 0;
    for (unsigned i = 0; i < edit->count; i++) {
        struct tdm_step *step = edit->steps[i], *old = step->previous;
        if (!old)
            continue;
        step->index = old->index;
        chain->steps[old->index] = chain->slots[old->slot] = step;
        step->kind->adopt(step);
        tdm_chain_run_kept(chain);
        step->previous = NULL;
        put_aside(edit, old);
        slots |= (uint8_t)(1u << step->slot);
    }
    return slots;
}

static void swap_steps(struct tdm_edit *edit)
{
    struct tdm_chain *chain = edit->chain;
    bool rewired = chain->running && !same_outline(chain, edit);
    uint8_t changed_slots = hand_over(edit), emptied_slots = 0;
    struct tdm_step *going[TDM_STEPS_MAX];
    unsigned count = 0;
    for (unsigned i = 0; i < chain->step_count; i++) {
        if (edit->slots[chain->steps[i]->slot] != chain->steps[i]) {
            going[count++] = chain->steps[i];
            emptied_slots |= (uint8_t)(1u << chain->steps[i]->slot);
        }
    }
    changed_slots |= emptied_slots;
    /* What one step lets go of, the next may keep. */
    for (unsigned round = 0; round <= count; round++) {
        for (unsigned i = 0; i < count; i++) {
            if (going[i]->kind->release)
                going[i]->kind->release(going[i]);
            tdm_chain_run_kept(chain);
        }
    }
    if (changed_slots && can_sweep_later(edit, going, count))
        tdm_sweep_start(chain, changed_slots, emptied_slots);
    else
        forget_in_flows(chain, going, count, changed_slots);
    while (count)
        retire_step(edit, going[--count]);

    memcpy(chain->steps, edit->steps, sizeof chain->steps);
    memcpy(chain->slots, edit->slots, sizeof chain->slots);
    chain->step_count = edit->count;
    chain->screens = false;
    for (unsigned i = 0; i < chain->step_count; i++) {
        chain->steps[i]->index = i;
        chain->screens |= chain->steps[i]->kind->claim != NULL;
        if (chain->steps[i]->kind->receive) /* answers on its paths are now its own */
            destroy_leaving(chain, chain->steps[i]->slot);
    }
    if (rewired)
        chain->host.route = NULL;
}

static bool draft_shard(struct tdm_edit *edit, struct tdm_error *error)
{
    const json_t *capture = json_object_get(edit->config, "capture");
    return draft_steps(edit, edit->config, error) &&
           (!capture || (edit->capturing = tdm_capturing_create(edit->chain, capture, error)));
}

struct tdm_edit *tdm_edit_prepare(struct tdm_chain *chain, const json_t *config,
                                  struct tdm_error *error)
{
    struct tdm_edit *first = NULL, **link = &first;
    for (unsigned shard = 0; shard < chain->shard_count; shard++) {
        struct tdm_edit *edit = *link = calloc(1, sizeof *edit);
        if (edit) {
            edit->chain = tdm_shard_chain(chain, shard);
            edit->first = first;
            edit->config = json_incref((json_t *)config);
            link = &edit->next;
        }
        if (!(edit ? draft_shard(edit, error) : tdm_fail(error, "out of memory"))) {
            tdm_edit_destroy(first);
            return NULL;
        }
    }
    return first;
}

/* What one shard does of a commit. */
struct commit {
    struct tdm_edit *edit;
    struct tdm_error *error;
    bool failed;
};

static json_t *init_new_steps(struct tdm_chain *chain, void *argument)
{
    struct commit *commit = argument;
    struct tdm_edit *edit = commit->edit;
    tdm_sweep_finish(chain);
    if (edit != edit->first) /* a mark has the same bit in all, also after an edit that failed */
        memcpy(chain->mark_names, edit->first->chain->mark_names, sizeof chain->mark_names);
    while (edit->begun < edit->unused_count && !commit->failed)
        commit->failed = !init_step(edit->unused[edit->begun++], commit->error);
    return NULL;
}

static json_t *give_up(__rte_unused struct tdm_chain *chain, void *argument)
{
    const struct tdm_edit *edit = ((struct commit *)argument)->edit;
    for (unsigned i = 0; i < edit->begun; i++)
        clean_up_step(edit->unused[i]);
    return NULL;
}

static json_t *apply(struct tdm_chain *chain, void *argument)
{
    struct tdm_edit *edit = ((struct commit *)argument)->edit;
    edit->unused_count = 0;
    if (chain->trace)
        tdm_trace_edited(chain);
    swap_steps(edit);
    edit->capturing = tdm_capturing_apply(chain, edit->capturing);
    tdm_chain_recall_flows(chain);
    tdm_recovery_note_mark_names(chain);
    if (chain->event_log)
        tdm_event_log_configure(chain->event_log, edit->config);
    chain->shares_uplink = json_is_true(json_object_get(edit->config, "shares_uplink"));
    unsigned wanted = RTE_MAX(mbufs_for_steps(edit->config), 1u);
    chain->credit = tdm_channel_credit(edit->config);
    chain->queue_limit =
        wanted > chain->mbufs ? TDM_QUEUE_MAX * chain->mbufs / wanted : TDM_QUEUE_MAX;
    return NULL;
}

static void call_each(struct tdm_edit *first, tdm_shard_fn *run, struct commit *commit)
{
    for (commit->edit = first; commit->edit; commit->edit = commit->edit->next)
        tdm_shard_call(first->chain, commit->edit->chain->shard_index, run, commit);
}

bool tdm_edit_commit(struct tdm_edit *edit, struct tdm_error *error)
{
    struct commit commit = {.error = error};
    tdm_shards_hold(edit->chain);
    call_each(edit, init_new_steps, &commit);
    call_each(edit, commit.failed ? give_up : apply, &commit);
    tdm_shards_release(edit->chain);
    return !commit.failed;
}

void tdm_edit_destroy(struct tdm_edit *edit)
{
    for (struct tdm_edit *next; edit; edit = next) {
        next = edit->next;
        for (unsigned i = 0; i < edit->unused_count; i++)
            free_step(edit->unused[i]);
        tdm_capturing_destroy(edit->capturing);
        json_decref(edit->config);
        free(edit);
    }
}

static json_t *finish_sweep(struct tdm_chain *chain, __rte_unused void *argument)
{
    tdm_sweep_finish(chain);
    return NULL;
}

bool tdm_chain_edit(struct tdm_chain *chain, const json_t *config, struct tdm_error *error)
{
    struct tdm_edit *edit = tdm_edit_prepare(chain, config, error);
    if (!edit)
        return false;
    bool done = tdm_edit_commit(edit, error);
    tdm_edit_destroy(edit);
    json_decref(tdm_shards_gather(chain, finish_sweep, NULL));
    return done;
}
