/* Hyperscan databases. Patterns that the process has compiled and still uses are not compiled
 * again, so a reload of rules compiles only the databases that change.
 *
 * Any thread may compile. One thread scans, and its callback must not scan again. */
#pragma once

#include <hs/hs.h>
#include <stdint.h>

#include "base/error.h"

/* A pattern's ID is its index. */
struct tdm_patterns {
    const char *const *texts;
    const size_t *lengths; /* of literals; NULL for regular expressions */
    unsigned count;
    unsigned flags;
    const char *cache; /* a folder of compiled databases, or NULL */
};

struct tdm_database {
    struct tdm_shared_database *shared;
    bool from_cache; /* it did not have to be compiled */
    bool fitted;     /* the scanning thread's scratch space is large enough for it */
};

/* A cached file that is damaged, or was made for another CPU, is made again. */
bool tdm_database_compile(struct tdm_database *database, const struct tdm_patterns *patterns,
                          struct tdm_error *error);
void tdm_database_cleanup(struct tdm_database *database);

/* HS_SUCCESS, HS_SCAN_TERMINATED or an error. */
hs_error_t tdm_database_scan(struct tdm_database *database, const void *data, uint32_t len,
                             match_event_handler found, void *context);
