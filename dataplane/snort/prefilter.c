/* SPDX-License-Identifier: GPL-2.0-only */
#include "prefilter.h"

#include <pthread.h>
#include <search.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "compiler.h"
#include "match/database.h"

enum state { WAITING, WITHOUT, READY };

struct tdm_prefilter {
    char *expression; /* with its flags in front */
    _Atomic enum state state;
    uint64_t bytes;
    struct tdm_database database;
};

uint64_t tdm_prefilter_exclusions;

static void *known;
static pthread_mutex_t known_lock = PTHREAD_MUTEX_INITIALIZER;

static int compare(const void *a, const void *b)
{
    return strcmp(((const struct tdm_prefilter *)a)->expression,
                  ((const struct tdm_prefilter *)b)->expression);
}

struct tdm_prefilter *tdm_prefilter_for(const char *expression, const char *flags)
{
    struct tdm_prefilter *new = calloc(1, sizeof *new);
    if (!new || asprintf(&new->expression, *flags ? "(?%s)%s" : "%s%s", flags, expression) < 0) {
        free(new);
        return NULL;
    }
    pthread_mutex_lock(&known_lock);
    struct tdm_prefilter **node = tsearch(new, &known, compare);
    struct tdm_prefilter *kept = node ? *node : NULL;
    pthread_mutex_unlock(&known_lock);
    if (kept != new) {
        free(new->expression);
        free(new);
    }
    return kept; // NOLINT(clang-analyzer-unix.Malloc): the tree has it
}

static void compile(void *argument)
{
    struct tdm_prefilter *prefilter = argument;
    struct tdm_error error;
    struct tdm_patterns patterns = {.texts = (const char *const[]){prefilter->expression},
                                    .count = 1,
                                    .flags = HS_FLAG_PREFILTER | HS_FLAG_SINGLEMATCH,
                                    .cache = getenv("TANDEM_HYPERSCAN_CACHE")};
    if (tdm_database_compile(&prefilter->database, &patterns, &error))
        prefilter->state = READY;
}

static int stop(__attribute__((unused)) unsigned id,
                __attribute__((unused)) unsigned long long from,
                __attribute__((unused)) unsigned long long end,
                __attribute__((unused)) unsigned flags, __attribute__((unused)) void *context)
{
    return 1;
}

int tdm_prefilter_excludes(struct tdm_prefilter *prefilter, const char *data, int len)
{
    if (len < TDM_PREFILTER_MIN)
        return false;
    enum state state = prefilter->state;
    if (state == WAITING) {
        prefilter->bytes += (uint64_t)len;
        if (prefilter->bytes >= TDM_PREFILTER_EARNED && !tdm_compiler_busy()) {
            prefilter->state = WITHOUT; /* and so it stays, if Hyperscan refuses the expression */
            tdm_compiler_start(compile, prefilter);
        }
    }
    bool excluded = state == READY && tdm_database_scan(&prefilter->database, data, (uint32_t)len,
                                                        stop, NULL) == HS_SUCCESS;
    tdm_prefilter_exclusions += excluded;
    return excluded;
}
