/* Finds where each of many literals first occurs in a buffer, without scanning bytes again.
 *
 * An inline engine searches a window that slides along a stream, so most of each buffer was in the
 * one before. A `tdm_window` keeps a copy of that, and what was found in it. Only bytes that are
 * equal to the copy are skipped, so the result never depends on what the window holds: a gap, an
 * overlap with other bytes, or another stream's window costs only the time of a whole scan.
 *
 * Any thread may create and destroy a scanner. One thread scans. */
#pragma once

#include <stdint.h>

#include "base/error.h"

enum {
    /* An occurrence can lie across the edge of what is known, so this much is scanned again. */
    TDM_LITERAL_MAX = 64,
    /* A window does not remember a buffer with more bytes, or with more literals in it. */
    TDM_WINDOW_MAX = 1 << 16,
    TDM_WINDOW_HITS_MAX = 128,
};

struct tdm_literal {
    const uint8_t *bytes;
    uint32_t len;
    bool caseless;
};

struct tdm_hit {
    uint32_t literal; /* its index */
    uint32_t start;
};

/* All zeros is an empty one. */
struct tdm_window {
    uint64_t scanner; /* the serial number of the one that filled it */
    uint32_t len, hit_count;
    uint32_t size;        /* of the memory that it holds */
    struct tdm_hit *hits; /* and behind them, the bytes */
};

void tdm_window_clear(struct tdm_window *window);

/* A buffer, and earlier ones that it may repeat. Either of those may be NULL. */
struct tdm_buffer {
    const uint8_t *bytes;
    uint32_t len;
    struct tdm_window *window;       /* may hold its beginning, and then takes all of it */
    const struct tdm_window *ending; /* may be its end */
};

struct tdm_scanner;

/* Bytes that all scanners were given, and how many of them Hyperscan read. */
extern struct tdm_scan_totals {
    uint64_t given, scanned;
} tdm_scan_totals;

/* There is at least one literal, and each has 1 to TDM_LITERAL_MAX bytes. They must outlive the
 * scanner. `cache` is a folder of compiled databases, or NULL. */
struct tdm_scanner *tdm_scanner_create(const struct tdm_literal *literals, uint32_t count,
                                       const char *cache, struct tdm_error *error);
void tdm_scanner_destroy(struct tdm_scanner *scanner);

/* A hit for each literal that occurs, in no order, valid until the next scan. NULL if Hyperscan
 * fails, which takes a lack of memory. */
const struct tdm_hit *tdm_scanner_scan(struct tdm_scanner *scanner, struct tdm_buffer buffer,
                                       uint32_t *count);

/* The first occurrence of one literal of any length, or NULL. */
const uint8_t *tdm_literal_find(struct tdm_literal literal, const uint8_t *data, size_t len);
