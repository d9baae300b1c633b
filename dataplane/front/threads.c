/* The shards' threads. */
#include <signal.h>

#include <rte_lcore.h>

#include "front.h"

void tdm_front_enter(struct tdm_front *front, unsigned index)
{
    const cpu_set_t *cpus = &front->shards[index].cpus;
    char name[32];
    snprintf(name, sizeof name, "tandem-shard%u", index);
    pthread_setname_np(pthread_self(), name);
    int status = CPU_COUNT(cpus) ? pthread_setaffinity_np(pthread_self(), sizeof *cpus, cpus) : 0;
    if (status != 0)
        fprintf(stderr, "warning: shard %u cannot have its CPUs: %s\n", index, strerror(status));
    /* With a number it has a cache in the pool. rte_thread_register() would give it one too, but
     * then DPDK refuses secondary processes, which workers on rings are. */
    if (rte_lcore_id() == LCORE_ID_ANY)
        RTE_PER_LCORE(_lcore_id) = (rte_get_main_lcore() + index) % RTE_MAX_LCORE;
    for (struct tdm_idle idle = {0}; !front->has_begun;)
        tdm_idle_turn(&idle, false);
}

static void take_turns(struct tdm_front *front, unsigned index)
{
    while (!tdm_front_has_stopped(front))
        tdm_front_rest(front, index, tdm_front_turn(front, index), 0);
}

static void *run_shard(void *argument)
{
    struct tdm_front_shard *shard = argument;
    unsigned index = (unsigned)(shard - shard->front->shards);
    tdm_front_enter(shard->front, index);
    take_turns(shard->front, index);
    return NULL;
}

/* Signals are left to the first thread. Returns 0 or an errno. */
static int start_thread(struct tdm_front_shard *shard, pthread_t *thread)
{
    sigset_t all;
    sigfillset(&all);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setsigmask_np(&attributes, &all);
    int status = pthread_create(thread, &attributes, run_shard, shard);
    pthread_attr_destroy(&attributes);
    return status;
}

bool tdm_front_run(struct tdm_front *front, struct tdm_error *error)
{
    pthread_t threads[TDM_SHARDS_MAX];
    unsigned count = front->thread_count;
    for (unsigned i = 1; i < count; i++) {
        int status = start_thread(&front->shards[i], &threads[i]);
        if (status != 0)
            return tdm_fail(error, "the thread of shard %u did not start: %s", i, strerror(status));
    }
    take_turns(front, 0);
    for (unsigned i = 1; i < count; i++)
        pthread_join(threads[i], NULL);
    return true;
}
