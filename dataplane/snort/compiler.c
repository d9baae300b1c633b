/* SPDX-License-Identifier: GPL-2.0-only */
#include "compiler.h"

#include "base/background.h"

static struct tdm_background background;
static cpu_set_t cpus;

/* Later, the thread that searches may be held to one CPU. */
__attribute__((constructor)) static void note_cpus(void)
{
    sched_getaffinity(0, sizeof cpus, &cpus);
}

bool tdm_compiler_busy(void)
{
    return tdm_background_busy(&background);
}

bool tdm_compiler_start(void (*job)(void *argument), void *argument)
{
    struct tdm_error error;
    return tdm_background_start(&background, &cpus, job, argument, &error);
}

void tdm_compiler_wait(void)
{
    tdm_background_wait(&background);
}
