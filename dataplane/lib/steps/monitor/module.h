/* Loads a user's monitor, and is the other side of tandem/monitor.h. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "packet/packet.h"
#include "tandem/monitor.h"

enum { TDM_EVENTS_MAX = TDM_EVENTS_BUILT_IN + 32, TDM_COUNTERS_MAX = 32, TDM_LINE_MAX = 8192 };

struct tdm_loaded {
    struct tdm_monitor api;
    const struct tdm_module *module;
    void *handle;
    int file;
    const json_t *options;
    bool starting, started;
    bool per_shard; /* see tdm_module_per_shard */
    const char *misuse;

    struct {
        int base;
        tdm_filter_fn *filter;
        tdm_handler_fn *handler;
    } events[TDM_EVENTS_MAX];
    int event_count;
    unsigned wanted; /* a bit for each built-in event that leads to a handler */
    struct {
        char name[33];
        uint64_t value;
    } counters[TDM_COUNTERS_MAX + 1];
    unsigned counter_count;

    unsigned ignored; /* what the handlers of the last event switched off */
    /* Takes a line with its newline, or NULL for one that was too long. */
    void (*line)(void *context, const char *text, size_t len);
    void *context;
};

/* Loads and starts a module, which gets its own copy of its variables. `line` and `context` are
 * set, and all else is zero. */
bool tdm_module_start(struct tdm_loaded *loaded, const char *path, const json_t *options,
                      struct tdm_error *error);
/* Also after a failed start, or none. */
void tdm_module_stop(struct tdm_loaded *loaded);

/* Raises a built-in event and those defined on it. Returns the senders that were switched off. */
unsigned tdm_module_raise(struct tdm_loaded *loaded, struct tdm_event *event);

json_t *tdm_module_counters(const struct tdm_loaded *loaded);
