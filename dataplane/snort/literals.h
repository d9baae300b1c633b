/* SPDX-License-Identifier: GPL-2.0-only */
/* Where each of many caseless literals first ends in a buffer. */
#pragma once

#include "glue/tandem_hooks.h"
#include "match/database.h"

struct tdm_first_hit {
    uint32_t end;
    uint32_t literal; /* its index */
};

struct tdm_literals {
    struct tdm_database database;
    uint32_t longest;
    bool *is_hit; /* in the scan that is under way */
};

/* Any thread may compile. `cache` is a folder of compiled databases, or NULL. */
bool tdm_literals_compile(struct tdm_literals *literals, const char *const *texts,
                          const size_t *lengths, unsigned count, const char *cache,
                          struct tdm_error *error);
void tdm_literals_cleanup(struct tdm_literals *literals);

/* A part of a buffer, and the hits of a scan of those bytes alone. */
struct tdm_scanned_part {
    uint32_t start, len;
    const struct tdm_kept_scan *scan;
};

/* `hits` has room for every literal. They come in the order of their ends, and then of their
 * indexes. Returns how many there are. `parts` are in order and do not overlap, and only their
 * edges are scanned again. One thread scans. */
unsigned tdm_literals_scan(struct tdm_literals *literals, const uint8_t *data, uint32_t len,
                           const struct tdm_scanned_part *parts, unsigned part_count,
                           struct tdm_first_hit *hits);

/* Bytes that all scans have had Hyperscan read. */
extern uint64_t tdm_literals_bytes_read;

/* For when a search that went on would miss alerts. */
_Noreturn void tdm_search_give_up(const char *reason);
