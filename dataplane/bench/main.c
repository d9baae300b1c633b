/* tandem-blast CONFIG: the benchmarks' packet generator. It obeys each line of standard input, and
 * answers it with a line of JSON.
 *
 * With "flows" in CONFIG, a line is `PACKETS FLOWS [RATE]`: see blast.h.
 * With "capture", it is `COPIES`: see play.h. */
#include <sys/prctl.h>

#include "base/clock.h"
#include "blast.h"
#include "link/port.h"
#include "marker.h"
#include "play.h"

static void answer(struct tdm_outcome outcome)
{
    printf("{\"sent\": %" PRIu64 ", \"delivered\": %" PRIu64 ", \"seconds\": %.6f, "
           "\"stalled\": %s, \"p50_ns\": %" PRIu64 ", \"p99_ns\": %" PRIu64
           ", \"silence_ns\": %" PRIu64 ", \"unanswered_ns\": %" PRIu64 "}\n",
           outcome.sent, outcome.delivered, (double)outcome.duration_ns / TDM_SECOND,
           outcome.stalled ? "true" : "false", tdm_marker_percentile_ns(50),
           tdm_marker_percentile_ns(99), outcome.silence_ns, outcome.unanswered_ns);
    fflush(stdout);
    tdm_markers.delay_count = 0;
}

int main(int argc, char **argv)
{
    static struct tdm_schedule schedule;
    struct tdm_error error = {"usage: tandem-blast CONFIG, with a capture or 1 to 1048576 flows"};
    json_t *config = argc == 2 ? tdm_config_load(argv[1], &error) : NULL;
    const struct tdm_wire *wire =
        json_object_get(config, "dpdk") ? &tdm_wire_dpdk : &tdm_wire_kernel;
    uint64_t most = (uint64_t)json_integer_value(json_object_get(config, "flows"));
    bool plays = json_object_get(config, "capture");
    if (!(plays ? tdm_schedule_load(&schedule, config, &error)
                : most >= 1 && most <= TDM_BLAST_FLOWS_MAX) ||
        !wire->open(config, &error)) {
        fprintf(stderr, "error: %s\n", error.text);
        return 1;
    }
    tdm_blast_prepare(plays ? 0 : (uint32_t)most);
    for (char line[96], *rest; fgets(line, sizeof line, stdin);) {
        uint64_t count = strtoull(line, &rest, 10);
        uint64_t asked = strtoull(rest, &rest, 10);
        uint64_t rate = strtoull(rest, NULL, 10);
        uint32_t flows = (uint32_t)(asked >= 1 && asked < most ? asked : most);
        prctl(PR_SET_TIMERSLACK, rate ? 1 : 0); /* a late wake-up would count as latency */
        answer(plays  ? tdm_play(wire, &schedule, (uint32_t)count)
               : rate ? tdm_blast_paced(wire, count, flows, rate)
                      : tdm_blast(wire, count, flows));
    }
    return 0;
}
