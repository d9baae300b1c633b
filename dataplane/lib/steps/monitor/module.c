#include "steps/monitor/module.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "base/control.h"

enum { STATE_MAX = 1 << 16 };

static bool allowed(struct tdm_loaded *loaded, bool condition, const char *otherwise)
{
    if (!condition && !loaded->misuse)
        loaded->misuse = otherwise;
    return condition && loaded->starting;
}

static void on(struct tdm_monitor *monitor, int type, tdm_handler_fn *handler)
{
    struct tdm_loaded *loaded = (struct tdm_loaded *)monitor;
    if (!allowed(loaded, type >= 0 && type < loaded->event_count && !loaded->events[type].handler,
                 "it handles an event that is unknown, or handles one twice"))
        return;
    loaded->events[type].handler = handler;
    while (type >= TDM_EVENTS_BUILT_IN)
        type = loaded->events[type].base;
    loaded->wanted |= 1u << type;
}

static int define(struct tdm_monitor *monitor, int base, tdm_filter_fn *filter)
{
    struct tdm_loaded *loaded = (struct tdm_loaded *)monitor;
    if (!allowed(loaded, loaded->event_count < TDM_EVENTS_MAX, "it defines over 32 events") ||
        !allowed(loaded, base >= 0 && base < loaded->event_count && filter,
                 "it defines an event with an unknown base, or without a filter"))
        return -1;
    loaded->events[loaded->event_count].base = base;
    loaded->events[loaded->event_count].filter = filter;
    return loaded->event_count++;
}

static uint64_t *counter(struct tdm_monitor *monitor, const char *name)
{
    struct tdm_loaded *loaded = (struct tdm_loaded *)monitor;
    size_t len = name ? strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_") : 0;
    if (!allowed(loaded, loaded->counter_count < TDM_COUNTERS_MAX, "it has over 32 counters") ||
        !allowed(loaded, len && len < sizeof loaded->counters[0].name && !name[len],
                 "a counter's name is not up to 32 of a-z, 0-9 and _") ||
        !name)
        return &loaded->counters[TDM_COUNTERS_MAX].value;
    memcpy(loaded->counters[loaded->counter_count].name, name, len);
    return &loaded->counters[loaded->counter_count++].value;
}

static const char *option(struct tdm_monitor *monitor, const char *name)
{
    return json_string_value(json_object_get(((struct tdm_loaded *)monitor)->options, name));
}

static void ignore(struct tdm_monitor *monitor, unsigned senders)
{
    ((struct tdm_loaded *)monitor)->ignored |= senders & TDM_WHOLE_FLOW;
}

__attribute__((format(printf, 2, 0))) static void log_line(struct tdm_monitor *monitor,
                                                           const char *format, va_list arguments)
{
    struct tdm_loaded *loaded = (struct tdm_loaded *)monitor;
    char text[TDM_LINE_MAX];
    size_t len = (size_t)vsnprintf(text, sizeof text, format, arguments);
    if (len < sizeof text)
        text[len] = '\n';
    loaded->line(loaded->context, len < sizeof text ? text : NULL, len + 1);
}

/* From a copy in memory, since the loader would share one file between steps, would keep to an
 * old one after an edit, and refuses a file system that is mounted noexec. The copy stays open so
 * that no other has its name. */
static bool open_copy(struct tdm_loaded *loaded, const char *path, struct tdm_error *error)
{
    int source = open(path, O_RDONLY | O_CLOEXEC);
    loaded->file = source < 0 ? -1 : memfd_create("monitor", MFD_CLOEXEC);
    ssize_t copied = loaded->file < 0 ? -1 : 1;
    while (copied > 0)
        copied = sendfile(loaded->file, source, NULL, 1 << 20);
    if (copied < 0)
        tdm_fail(error, "the monitor cannot be read: %s", strerror(errno));
    if (source >= 0)
        close(source);
    if (copied < 0)
        return false;
    char name[32];
    size_t len = (size_t)snprintf(name, sizeof name, "/proc/self/fd/%d", loaded->file);
    loaded->handle = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    if (loaded->handle)
        return true;
    const char *problem = dlerror();
    return tdm_fail(error, "the monitor does not load: %s",
                    strncmp(problem, name, len) == 0 ? problem + len + 2 : problem);
}

bool tdm_module_start(struct tdm_loaded *loaded, const char *path, const json_t *options,
                      struct tdm_error *error)
{
    loaded->api = (struct tdm_monitor){on, define, counter, option, ignore, log_line};
    loaded->options = options;
    loaded->event_count = TDM_EVENTS_BUILT_IN;
    if (!open_copy(loaded, path, error))
        return false;
    const struct tdm_module *module = loaded->module = dlsym(loaded->handle, "tdm_module");
    if (!module)
        return tdm_fail(error, "the monitor defines no tdm_module");
    if (module->version != TDM_MONITOR_VERSION)
        return tdm_fail(error, "the monitor is for version %u of the interface, and this is %d",
                        module->version, TDM_MONITOR_VERSION);
    if (!module->start || module->state_size > STATE_MAX)
        return tdm_fail(error, "the monitor has no start, or over %d bytes of state", STATE_MAX);
    const bool *per_shard = dlsym(loaded->handle, "tdm_module_per_shard");
    loaded->per_shard = per_shard && *per_shard;
    loaded->starting = true;
    const char *refusal = module->start(&loaded->api);
    loaded->starting = false;
    loaded->started = !refusal;
    loaded->options = NULL;
    refusal = refusal ? refusal : loaded->misuse;
    return !refusal || tdm_fail(error, "the monitor does not start: %s", refusal);
}

void tdm_module_stop(struct tdm_loaded *loaded)
{
    if (loaded->started && loaded->module->stop)
        loaded->module->stop(&loaded->api);
    loaded->started = false;
    if (!loaded->api.on)
        return;
    if (loaded->handle)
        dlclose(loaded->handle);
    char name[32];
    snprintf(name, sizeof name, "/proc/self/fd/%d", loaded->file);
    void *stuck = loaded->handle ? dlopen(name, RTLD_NOW | RTLD_NOLOAD) : NULL;
    if (loaded->file >= 0 && !stuck)
        close(loaded->file);
    loaded->api.on = NULL;
}

unsigned tdm_module_raise(struct tdm_loaded *loaded, struct tdm_event *event)
{
    int built_in = event->type;
    if (!(loaded->wanted >> built_in & 1))
        return 0;
    loaded->ignored = 0;
    if (loaded->events[built_in].handler)
        loaded->events[built_in].handler(&loaded->api, event);
    uint64_t raised = UINT64_C(1) << built_in; /* an event is defined after its base */
    for (int type = TDM_EVENTS_BUILT_IN; type < loaded->event_count; type++) {
        event->type = type;
        if (!(raised >> loaded->events[type].base & 1) || !loaded->events[type].filter(event))
            continue;
        raised |= UINT64_C(1) << type;
        if (loaded->events[type].handler)
            loaded->events[type].handler(&loaded->api, event);
    }
    return loaded->ignored;
}

json_t *tdm_module_counters(const struct tdm_loaded *loaded)
{
    json_t *out = json_object();
    for (unsigned i = 0; i < loaded->counter_count; i++)
        tdm_json_set_count(out, loaded->counters[i].name, loaded->counters[i].value & INT64_MAX);
    return out;
}
