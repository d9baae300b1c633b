/* SPDX-License-Identifier: GPL-2.0-only */
/* Takes the place of Suricata's single-pattern matcher `hs`, which compiles a Hyperscan database
 * for each content of each rule, at every start and reload. This one compiles nothing. */
#include "adapter.h"

#include "util-spm.h"

#include "match/substring.h"

struct content {
    SpmCtx base;
    uint16_t len;
    bool caseless;
    uint8_t bytes[];
};

static SpmCtx *content_new(const uint8_t *bytes, uint16_t len, int caseless,
                           SpmGlobalThreadCtx *shared)
{
    (void)shared;
    struct content *content = len ? malloc(sizeof *content + len) : NULL;
    if (!content)
        return NULL;
    *content = (struct content){.base.matcher = SPM_HS, .len = len, .caseless = caseless};
    memcpy(content->bytes, bytes, len);
    return &content->base;
}

static void content_free(SpmCtx *content)
{
    free(content);
}

static uint8_t *content_find(const SpmCtx *base, SpmThreadCtx *thread, const uint8_t *data,
                             uint32_t len)
{
    (void)thread;
    const struct content *content = (const struct content *)base;
    if (content->caseless)
        return (uint8_t *)tdm_substring_find_caseless(data, len, content->bytes, content->len);
    return (uint8_t *)tdm_substring_find(data, len, content->bytes, content->len);
}

/* A search needs no scratch space, so all engines and threads have the same two of these. */

static SpmGlobalThreadCtx *shared_new(void)
{
    static SpmGlobalThreadCtx shared = {.matcher = SPM_HS};
    return &shared;
}

static void shared_free(SpmGlobalThreadCtx *shared)
{
    (void)shared;
}

static SpmThreadCtx *thread_new(const SpmGlobalThreadCtx *shared)
{
    (void)shared;
    static SpmThreadCtx thread = {.matcher = SPM_HS};
    return &thread;
}

static void thread_free(SpmThreadCtx *thread)
{
    (void)thread;
}

void tdm_suricata_content_search_register(void)
{
    spm_table[SPM_HS] = (SpmTableElmt){.name = spm_table[SPM_HS].name,
                                       .InitGlobalThreadCtx = shared_new,
                                       .DestroyGlobalThreadCtx = shared_free,
                                       .MakeThreadCtx = thread_new,
                                       .DestroyThreadCtx = thread_free,
                                       .InitCtx = content_new,
                                       .DestroyCtx = content_free,
                                       .Scan = content_find};
}
