/* The shards as a group: what they share, and the first one's calls to the others. */
#include "base/clock.h"
#include "chain/shard_state.h"
#include "link/sleeper.h"

/* How long the first shard waits for the others before it looks for packets again. */
enum { PATIENCE_NS = 100000 };

/* Before the watchdog ends the front end, its log names the shard that hangs. */
enum { WARNING_SECONDS = 5 };

struct tdm_shared {
    struct tdm_shared *next;
    const void *key;
    void (*discard)(void *shared);
    atomic_uint users; /* of what twins share */
    _Alignas(TDM_APART) char bytes[];
};

struct tdm_shards *tdm_shards_alloc(unsigned count)
{
    struct tdm_shards *shards = tdm_alloc_apart(sizeof *shards + count * sizeof *shards->each);
    if (!shards)
        return NULL;
    shards->count = count;
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&shards->changed, &attributes);
    pthread_condattr_destroy(&attributes);
    pthread_mutex_init(&shards->lock, NULL);
    if (tdm_handoff_init(shards) &&
        (count == 1 || (shards->datagrams = tdm_datagram_owners_create())))
        return shards;
    tdm_shards_free(shards);
    return NULL;
}

void tdm_shards_free(struct tdm_shards *shards)
{
    for (struct tdm_shared *each = shards->shared, *next; each; each = next) {
        next = each->next;
        if (each->discard)
            each->discard(each->bytes);
        free(each);
    }
    tdm_handoff_cleanup(shards);
    free(shards->datagrams);
    pthread_cond_destroy(&shards->changed);
    pthread_mutex_destroy(&shards->lock);
    free(shards);
}

struct tdm_chain *tdm_shard_chain(const struct tdm_chain *chain, unsigned index)
{
    return chain->shards->each[index].chain;
}

void *tdm_shards_shared(struct tdm_chain *chain, const void *key, size_t size,
                        void (*discard)(void *shared))
{
    struct tdm_shards *shards = chain->shards;
    pthread_mutex_lock(&shards->lock);
    struct tdm_shared *found = shards->shared;
    while (found && found->key != key)
        found = found->next;
    if (!found && (found = tdm_alloc_apart(sizeof *found + size))) {
        found->next = shards->shared;
        found->key = key;
        found->discard = discard;
        shards->shared = found;
    }
    pthread_mutex_unlock(&shards->lock);
    return found ? found->bytes : NULL;
}

static struct tdm_shared *holder_of(void *bytes)
{
    return (struct tdm_shared *)((char *)bytes - offsetof(struct tdm_shared, bytes));
}

void *tdm_twins_shared_create(const struct tdm_step_kind *kind)
{
    struct tdm_shared *shared = tdm_alloc_apart(sizeof *shared + kind->shared_size);
    return shared ? tdm_twins_shared_keep(shared->bytes) : NULL;
}

void *tdm_twins_shared_keep(void *shared)
{
    if (shared)
        holder_of(shared)->users++;
    return shared;
}

void tdm_twins_shared_drop(const struct tdm_step_kind *kind, void *shared)
{
    if (!shared || --holder_of(shared)->users > 0)
        return;
    if (kind->discard_shared)
        kind->discard_shared(shared);
    free(holder_of(shared));
}

void tdm_shards_use_threads(struct tdm_chain *first, bool (*meanwhile)(void *context),
                            void *context)
{
    first->shards->meanwhile = meanwhile;
    first->shards->context = context;
}

bool tdm_shard_serve(struct tdm_chain *chain)
{
    struct tdm_shards *shards = chain->shards;
    struct tdm_shard *self = tdm_shard_state(chain);
    if (!atomic_load_explicit(&self->called, memory_order_relaxed))
        return false;
    pthread_mutex_lock(&shards->lock);
    while (self->called || shards->holding) {
        if (!self->called) {
            pthread_cond_wait(&shards->changed, &shards->lock);
            continue;
        }
        pthread_mutex_unlock(&shards->lock);
        self->result = shards->run(chain, shards->argument);
        pthread_mutex_lock(&shards->lock);
        self->called = false;
        pthread_cond_broadcast(&shards->changed);
    }
    pthread_mutex_unlock(&shards->lock);
    return true;
}

/* Starts `run` on the shards from `begin` to before `end`, which do not include the first. */
static void ask(struct tdm_shards *shards, unsigned begin, unsigned end, tdm_shard_fn *run,
                void *argument)
{
    if (!shards->meanwhile) {
        for (unsigned i = begin; i < end; i++)
            shards->each[i].result = run(shards->each[i].chain, argument);
        return;
    }
    pthread_mutex_lock(&shards->lock);
    shards->run = run;
    shards->argument = argument;
    for (unsigned i = begin; i < end; i++)
        shards->each[i].called = true;
    pthread_cond_broadcast(&shards->changed);
    pthread_mutex_unlock(&shards->lock);
    for (unsigned i = begin; i < end; i++) {
        if (shards->each[i].sleeper)
            tdm_sleeper_wake(shards->each[i].sleeper);
    }
}

static json_t *await_result(struct tdm_shards *shards, unsigned index)
{
    struct tdm_shard *shard = &shards->each[index];
    uint64_t warn_at_ns = tdm_clock_ns(CLOCK_MONOTONIC) + WARNING_SECONDS * TDM_SECOND;
    while (shard->called) {
        if (tdm_clock_ns(CLOCK_MONOTONIC) >= warn_at_ns) {
            fprintf(stderr, "warning: shard %u has not answered for %d s\n", index,
                    WARNING_SECONDS);
            warn_at_ns = UINT64_MAX;
        }
        if (!shards->holding && shards->meanwhile(shards->context))
            continue;
        uint64_t until_ns = tdm_clock_ns(CLOCK_MONOTONIC) + PATIENCE_NS;
        struct timespec until = {(time_t)(until_ns / TDM_SECOND), (long)(until_ns % TDM_SECOND)};
        pthread_mutex_lock(&shards->lock);
        if (shard->called)
            pthread_cond_timedwait(&shards->changed, &shards->lock, &until);
        pthread_mutex_unlock(&shards->lock);
    }
    return shard->result;
}

json_t *tdm_shard_call(struct tdm_chain *first, unsigned shard, tdm_shard_fn *run, void *argument)
{
    if (shard == 0)
        return run(first, argument);
    ask(first->shards, shard, shard + 1, run, argument);
    return await_result(first->shards, shard);
}

json_t *tdm_shards_gather(struct tdm_chain *first, tdm_shard_fn *run, void *argument)
{
    ask(first->shards, 1, first->shard_count, run, argument);
    json_t *results = json_array();
    for (unsigned i = 0; i < first->shard_count; i++) {
        json_t *result = i ? await_result(first->shards, i) : run(first, argument);
        json_array_append_new(results, result ? result : json_null());
    }
    return results;
}

static void set_holding(struct tdm_shards *shards, bool holding)
{
    pthread_mutex_lock(&shards->lock);
    shards->holding = holding;
    pthread_cond_broadcast(&shards->changed);
    pthread_mutex_unlock(&shards->lock);
}

static json_t *exchange(struct tdm_chain *chain, __rte_unused void *argument)
{
    tdm_shard_exchange(chain);
    return NULL;
}

static bool any_has_mail(const struct tdm_shards *shards)
{
    bool found = false;
    for (unsigned i = 0; i < shards->count; i++)
        found |= tdm_shard_has_mail(shards->each[i].chain);
    return found;
}

void tdm_shards_hold(struct tdm_chain *first)
{
    set_holding(first->shards, true);
    do {
        json_decref(tdm_shards_gather(first, exchange, NULL));
    } while (any_has_mail(first->shards));
}

void tdm_shards_release(struct tdm_chain *first)
{
    set_holding(first->shards, false);
}
