/* SPDX-License-Identifier: GPL-2.0-only */
/* The windows that search.c remembers, in bounded memory. Flows may share one or lose theirs,
 * which costs only a scan. */
#include "adapter.h"

#include "match/scanner.h"

enum { WINDOW_BITS = 12, WINDOWS = 1 << WINDOW_BITS, MEMORY_MAX = 24 << 20 };

static struct tdm_window windows[WINDOWS];

/* Counts what the window that was given out last has grown by, and frees others to make up. */
static void keep_within_memory(struct tdm_window *next)
{
    static struct tdm_window *last = windows;
    static size_t others_size;
    static unsigned victim;
    size_t size = others_size + last->size;
    while (size > MEMORY_MAX) {
        struct tdm_window *window = &windows[victim++ % WINDOWS];
        size -= window->size;
        tdm_window_clear(window);
    }
    last = next;
    others_size = size - next->size;
}

struct tdm_window *tdm_suricata_window(const Flow *flow, const void *matcher)
{
    const uint64_t golden = UINT64_C(0x9e3779b97f4a7c15);
    uint64_t hash = ((uintptr_t)flow * golden ^ (uintptr_t)matcher) * golden;
    struct tdm_window *window = &windows[hash >> (64 - WINDOW_BITS)];
    keep_within_memory(window);
    return window;
}
