/* SPDX-License-Identifier: GPL-2.0-only */
#include "background.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>

static pthread_t thread;
static bool started;
static atomic_bool busy;
static void (*current_job)(void *argument);

static void *run(void *argument)
{
    current_job(argument);
    busy = false;
    return NULL;
}

bool tdm_background_is_busy(void)
{
    return busy;
}

void tdm_background_wait(void)
{
    if (started)
        pthread_join(thread, NULL);
    started = false;
}

bool tdm_background_start(void (*job)(void *argument), void *argument)
{
    tdm_background_wait();
    current_job = job;
    busy = true;
    sigset_t all, before; /* Snort's signals are for its own threads */
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    started = pthread_create(&thread, NULL, run, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!started)
        busy = false;
    return started;
}
