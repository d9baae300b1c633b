#include "front.h"

#include <signal.h>

#include "tandem/clock.h"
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

bool tdm_front_start(struct tdm_front *front, const json_t *config, tdm_route_fn *route,
                     void *route_context, struct tdm_error *error)
{
    const json_t *ports = json_object_get(config, "ports");
    *front = (struct tdm_front){.edges = json_object_get(ports, "replay") ? &tdm_edges_replay
                                                                          : &tdm_edges_live};
    struct tdm_chain_host host = {
        .pool = tdm_pool_create(PORT_MBUFS + tdm_chain_mbufs_needed(config), sizeof(struct tdm_job),
                                error),
        .route = route,
        .route_context = route_context,
    };
    if (!host.pool || !front->edges->start(ports, &host, error) ||
        !tdm_port_start(json_string_value(json_object_get(ports, "workers")), host.pool,
                        &host.worker_port, error))
        return false;
    front->chain = tdm_chain_create(config, &host, error);
    if (!front->chain ||
        !tdm_control_open(&front->control, json_string_value(json_object_get(config, "control")),
                          serve, front->chain, error))
        return false;
    signal(SIGTERM, stop);
    return true;
}

static bool drain(struct tdm_front *front, uint64_t now_ns)
{
    if (!front->drain_until_ns)
        front->drain_until_ns = now_ns + DRAIN_NS;
    tdm_chain_finish(front->chain);
    bool worked = tdm_chain_poll(front->chain, now_ns);
    bool empty = front->edges->flush() && !tdm_chain_busy(front->chain);
    front->stopped = empty || now_ns >= front->drain_until_ns;
    if (front->stopped)
        tdm_control_close(&front->control);
    return worked;
}

bool tdm_front_turn(struct tdm_front *front)
{
    uint64_t now_ns = tdm_clock_ns(CLOCK_MONOTONIC);
    if (stopping)
        return drain(front, now_ns);
    bool worked = front->edges->receive(front->chain, now_ns);
    worked |= tdm_chain_poll(front->chain, now_ns);
    front->edges->flush();
    tdm_control_poll(&front->control, now_ns);
    return worked;
}
