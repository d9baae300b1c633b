/* SPDX-License-Identifier: GPL-2.0-only */
/* For util.c. Loads the module that TANDEM_SNORT_MODULE names. Without one, Snort is as it was. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "tandem_hooks.h"

static struct tdm_snort_hooks tandem_absent;
struct tdm_snort_hooks *tandem_hooks = &tandem_absent;

/* Snort reads its rules before it loads any DAQ module, and the search method is needed then. */
__attribute__((constructor)) static void tandem_load(void)
{
    const char *path = getenv("TANDEM_SNORT_MODULE");
    void *module;
    if (!path)
        return;
    module = dlopen(path, RTLD_NOW);
    tandem_hooks = module ? dlsym(module, TANDEM_HOOKS_SYMBOL) : NULL;
    if (!tandem_hooks) {
        fprintf(stderr, "ERROR: Tandem's module does not fit this Snort: %s\n", dlerror());
        exit(1);
    }
}
