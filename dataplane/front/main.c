/* tandem-front CONFIG: the built-in front end. */
#include <signal.h>

#include "edges.h"
#include "tandem/clock.h"
#include "tandem/control.h"
#include "tandem/port.h"

/* Three ports' rings, and two outboxes. */
enum { PORT_MBUFS = 6 * TDM_RING_SIZE + 2 * TDM_OUTBOX_SIZE };

#define DRAIN_NS (500 * TDM_MILLISECOND)

static volatile sig_atomic_t stopping;

static void stop(__rte_unused int signal_number)
{
    stopping = 1;
}

static json_t *serve(void *context, const char *command, const json_t *request)
{
    if (strcmp(command, "status") == 0)
        return tdm_chain_report(context);
    if (strcmp(command, "flows") == 0)
        return tdm_chain_report_flows(
            context, (uint32_t)json_integer_value(json_object_get(request, "cursor")));
    return NULL;
}

static struct tdm_chain *start(const json_t *config, const struct tdm_edges *edges,
                               struct tdm_error *error)
{
    if (!tdm_eal_start(json_object_get(config, "dpdk"), error))
        return NULL;
    const json_t *ports = json_object_get(config, "ports");
    struct tdm_chain_host host = {
        .pool = tdm_pool_create(PORT_MBUFS + tdm_chain_mbufs_needed(config), sizeof(struct tdm_job),
                                error),
    };
    if (!host.pool || !edges->start(ports, &host, error) ||
        !tdm_port_start(json_string_value(json_object_get(ports, "workers")), host.pool,
                        &host.worker_port, error))
        return NULL;
    return tdm_chain_create(config, &host, error);
}

static void run(struct tdm_chain *chain, const struct tdm_edges *edges, struct tdm_control *control)
{
    struct tdm_idle idle = {0};
    while (!stopping) {
        uint64_t now_ns = tdm_clock_ns(CLOCK_MONOTONIC);
        bool worked = edges->receive(chain, now_ns);
        worked |= tdm_chain_poll(chain, now_ns);
        edges->flush();
        tdm_control_poll(control, now_ns);
        tdm_idle_turn(&idle, worked);
    }
}

/* Gives the packets already taken in a moment to leave. */
static void drain(struct tdm_chain *chain, const struct tdm_edges *edges)
{
    struct tdm_idle idle = {0};
    uint64_t deadline_ns = tdm_clock_ns(CLOCK_MONOTONIC) + DRAIN_NS;
    for (uint64_t now_ns; (now_ns = tdm_clock_ns(CLOCK_MONOTONIC)) < deadline_ns;) {
        tdm_chain_finish(chain);
        bool worked = tdm_chain_poll(chain, now_ns);
        if (edges->flush() && !tdm_chain_busy(chain))
            return;
        tdm_idle_turn(&idle, worked);
    }
}

int main(int argc, char **argv)
{
    struct tdm_error error = {"usage: tandem-front CONFIG"};
    json_t *config = argc == 2 ? tdm_config_load(argv[1], &error) : NULL;
    bool replay = json_object_get(json_object_get(config, "ports"), "replay");
    const struct tdm_edges *edges = replay ? &tdm_edges_replay : &tdm_edges_live;
    struct tdm_chain *chain = config ? start(config, edges, &error) : NULL;
    struct tdm_control control;
    if (!chain || !tdm_control_open(&control, json_string_value(json_object_get(config, "control")),
                                    serve, chain, &error)) {
        fprintf(stderr, "error: %s\n", error.text);
        return 1;
    }
    json_decref(config);

    signal(SIGTERM, stop);
    run(chain, edges, &control);
    drain(chain, edges);
    tdm_control_close(&control);
    return 0;
}
