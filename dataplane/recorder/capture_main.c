/* tandem-capture CONFIG: a worker that writes a chain's rolling capture. It runs on the host in
 * either runtime. At SIGUSR2 it reads the size from CONFIG again. */
#include <signal.h>

#include "base/control.h"
#include "link/port.h"
#include "link/worker.h"
#include "rolling.h"

enum { SIZE_MB_MIN = 16, SIZE_MB_MAX = 4 << 20 };

static struct tdm_rolling rolling;
static volatile sig_atomic_t stopping, resizing;

static void take_signal(int signal_number)
{
    *(signal_number == SIGTERM ? &stopping : &resizing) = 1;
}

static bool write_packets(__rte_unused void *context, const uint8_t *body, uint32_t len)
{
    return tdm_rolling_add(&rolling, body, len);
}

static struct tdm_verdict refuse_frame(__rte_unused void *context,
                                       __rte_unused const struct tdm_header *header,
                                       __rte_unused uint8_t *frame, __rte_unused uint32_t len)
{
    return (struct tdm_verdict){.action = TDM_DROP};
}

static bool flow_ended(__rte_unused void *context, __rte_unused const struct tdm_flow_end *end,
                       __rte_unused uint64_t time_ns)
{
    return false;
}

static void report(__rte_unused void *context, json_t *out)
{
    tdm_json_set_count(out, "size_mb", rolling.size >> 20);
    tdm_json_set_count(out, "disk_bytes", rolling.used);
    tdm_json_set_count(out, "began", rolling.began);
    tdm_json_set_count(out, "errno", (uint64_t)rolling.error);
    json_object_set_new(out, "short_of_room", json_boolean(rolling.short_of_room));
}

static bool take_size(const char *path, struct tdm_error *error)
{
    json_t *config = tdm_config_load(path, error);
    if (!config)
        return false;
    json_int_t size_mb = json_integer_value(json_object_get(config, "size_mb"));
    json_decref(config);
    if (!rolling.folder || size_mb < SIZE_MB_MIN || size_mb > SIZE_MB_MAX)
        return tdm_fail(error, "the configuration is not valid");
    tdm_rolling_resize(&rolling, (uint64_t)size_mb << 20);
    return true;
}

int main(int argc, char **argv)
{
    signal(SIGUSR2, take_signal);
    struct tdm_error error = {"usage: tandem-capture CONFIG"};
    json_t *config = argc == 2 ? tdm_config_load(argv[1], &error) : NULL;
    rolling.folder = json_string_value(json_object_get(config, "folder"));
    struct tdm_engine engine = {.inspect = refuse_frame,
                                .captured = write_packets,
                                .flow_ended = flow_ended,
                                .report = report};
    struct tdm_worker *worker = config ? tdm_worker_start(argv[1], engine, &error) : NULL;
    if (!worker || !take_size(argv[1], &error)) {
        fprintf(stderr, "error: %s\n", error.text);
        return 1;
    }
    signal(SIGTERM, take_signal);
    while (!stopping) {
        if (resizing) {
            resizing = 0;
            if (!take_size(argv[1], &error))
                fprintf(stderr, "error: %s\n", error.text);
        }
        tdm_rolling_recover(&rolling);
        tdm_worker_rest(worker, tdm_worker_poll(worker));
    }
    for (unsigned bursts = 0; bursts < TDM_RING_SIZE && tdm_worker_poll(worker);)
        bursts++;
    tdm_rolling_close(&rolling);
    return 0;
}
