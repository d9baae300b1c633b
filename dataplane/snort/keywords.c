/* SPDX-License-Identifier: GPL-2.0-only */
#include "keywords.h"

#include <stdlib.h>
#include <string.h>

#include "match/database.h"

enum { KEYWORDS_MAX = 256 }; /* SMTP has the most, about 50 */

struct tdm_keywords {
    char *texts[KEYWORDS_MAX];
    size_t lengths[KEYWORDS_MAX], longest;
    unsigned count;
    bool incomplete, prepared;
    struct tdm_database database;
};

struct tdm_keywords *tdm_keywords_create(void)
{
    return calloc(1, sizeof(struct tdm_keywords));
}

static void unprepare(struct tdm_keywords *keywords)
{
    if (keywords->prepared)
        tdm_database_cleanup(&keywords->database);
    keywords->prepared = false;
}

void tdm_keywords_destroy(struct tdm_keywords *keywords)
{
    unprepare(keywords);
    for (unsigned i = 0; i < keywords->count; i++)
        free(keywords->texts[i]);
    free(keywords);
}

void tdm_keywords_add(struct tdm_keywords *keywords, const uint8_t *bytes, unsigned len)
{
    unprepare(keywords);
    char *text = len && keywords->count < KEYWORDS_MAX ? calloc((size_t)len + 1, 1) : NULL;
    if (!text) {
        keywords->incomplete = true;
        return;
    }
    keywords->texts[keywords->count] = memcpy(text, bytes, len);
    keywords->lengths[keywords->count++] = len;
    if (len > keywords->longest)
        keywords->longest = len;
}

void tdm_keywords_prepare(struct tdm_keywords *keywords)
{
    unprepare(keywords);
    struct tdm_error error;
    struct tdm_patterns literals = {.texts = (const char *const *)keywords->texts,
                                    .lengths = keywords->lengths,
                                    .count = keywords->count,
                                    .flags = HS_FLAG_CASELESS,
                                    .cache = getenv("TANDEM_HYPERSCAN_CACHE")};
    keywords->prepared = keywords->count && !keywords->incomplete &&
                         tdm_database_compile(&keywords->database, &literals, &error);
}

static int stop(__attribute__((unused)) unsigned id,
                __attribute__((unused)) unsigned long long from, unsigned long long end,
                __attribute__((unused)) unsigned flags, void *first_end)
{
    *(size_t *)first_end = end;
    return 1;
}

int tdm_keywords_skip(struct tdm_keywords *keywords, const uint8_t *data, int len)
{
    if (!keywords->prepared)
        return 0;
    /* Hyperscan reports matches only almost in order, so it looks again before each one. */
    size_t end = (size_t)len + 1;
    hs_error_t status;
    do
        status = tdm_database_scan(&keywords->database, data, (uint32_t)end - 1, stop, &end);
    while (status == HS_SCAN_TERMINATED);
    if (status != HS_SUCCESS)
        return 0;
    return end > (size_t)len ? len : end > keywords->longest ? (int)(end - keywords->longest) : 0;
}
