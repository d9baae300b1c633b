/* Work that is too long for the packet loop, on a thread of its own that gives way to pollers.
 *
 * One thread, the loop's, calls these functions. A job takes no signals. */
#pragma once

#include <jansson.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#include "base/error.h"

/* Zeroed, it has no job. */
struct tdm_background {
    pthread_t thread;
    bool started;
    atomic_bool finished;
    void (*job)(void *argument);
    void *argument;
};

/* From a JSON array of numbers. Takes NULL. */
cpu_set_t tdm_cpu_set_read(const json_t *cpus);

/* It must not be busy. If none of `cpus` can be had, the job shares those of the caller. */
bool tdm_background_start(struct tdm_background *background, const cpu_set_t *cpus,
                          void (*job)(void *argument), void *argument, struct tdm_error *error);

/* Never blocks. Once it is false, the caller sees all that the job has written. */
bool tdm_background_busy(struct tdm_background *background);

void tdm_background_wait(struct tdm_background *background);
