#include "base/background.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

/* A tenth of a core that a poller wants whole. SCHED_IDLE would leave a job next to nothing in a
 * flood, which is just when a firewall gets changed. */
enum { NICENESS = 10 };

cpu_set_t tdm_cpu_set_read(const json_t *cpus)
{
    cpu_set_t set;
    CPU_ZERO(&set);
    for (size_t i = 0; i < json_array_size(cpus); i++)
        CPU_SET((size_t)json_integer_value(json_array_get(cpus, i)), &set);
    return set;
}

static void *run(void *argument)
{
    struct tdm_background *background = argument;
    pthread_setname_np(pthread_self(), "tandem-job");
    id_t self = (id_t)gettid();
    setpriority(PRIO_PROCESS, self, getpriority(PRIO_PROCESS, self) + NICENESS);
    background->job(background->argument);
    background->finished = true;
    return NULL;
}

/* Returns 0 or an errno. `cpus` may be NULL. */
static int create_thread(struct tdm_background *background, const cpu_set_t *cpus)
{
    sigset_t all;
    sigfillset(&all);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setsigmask_np(&attributes, &all);
    if (cpus)
        pthread_attr_setaffinity_np(&attributes, sizeof *cpus, cpus);
    int status = pthread_create(&background->thread, &attributes, run, background);
    pthread_attr_destroy(&attributes);
    return status;
}

bool tdm_background_start(struct tdm_background *background, const cpu_set_t *cpus,
                          void (*job)(void *argument), void *argument, struct tdm_error *error)
{
    background->job = job;
    background->argument = argument;
    background->finished = false;
    int status = CPU_COUNT(cpus) ? create_thread(background, cpus) : EINVAL;
    if (status == EINVAL)
        status = create_thread(background, NULL);
    background->started = status == 0;
    return status == 0 || tdm_fail(error, "a thread did not start: %s", strerror(status));
}

bool tdm_background_busy(struct tdm_background *background)
{
    if (background->started && background->finished)
        background->started = pthread_tryjoin_np(background->thread, NULL) != 0;
    return background->started;
}

void tdm_background_wait(struct tdm_background *background)
{
    if (background->started)
        pthread_join(background->thread, NULL);
    background->started = false;
}
