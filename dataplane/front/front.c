#include "front.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/jail.h"
#include "base/time_slice.h"
#include "chain/recovery.h"
#include "chain/rehearsal.h"
#include "chain/trace.h"
#include "link/port.h"

/* Three ports' rings, and two outboxes. */
enum { PORT_MBUFS = 6 * TDM_RING_SIZE + 2 * TDM_OUTBOX_SIZE };

/* A status with more counts than this in its lists is written beside the traffic. */
enum { SHORT_STATUS_MAX = 256 };

/* So many packets without a rest are a long queue, though no ring is half full: base/packing.h. */
enum { LONG_QUEUE = 3 * TDM_RING_SIZE / 8 };

#define DRAIN_NS (500 * TDM_MILLISECOND)
#define SETTLE_NS (200 * TDM_MILLISECOND)

static volatile sig_atomic_t stopping;

static void stop(__rte_unused int signal_number)
{
    stopping = 1;
}

static json_t *outcome(const char *problem)
{
    json_t *text = problem ? json_string(problem) : json_null();
    return json_pack("{so}", "refused", text ? text : json_string("for a reason that is not text"));
}

/* Takes nothing in until the workers have answered, so that those who go hold no packet. */
static void let_settle(struct tdm_front *front)
{
    uint64_t now_ns = tdm_clock_ns(CLOCK_MONOTONIC), deadline_ns = now_ns + SETTLE_NS;
    for (; tdm_chain_busy(front->chain) && now_ns < deadline_ns;
         now_ns = tdm_clock_ns(CLOCK_MONOTONIC)) {
        tdm_front_rest(front, tdm_chain_poll(front->chain, now_ns), TDM_AWAITS_SILENT);
        front->edges->flush();
    }
}

static json_t *edit_outcome(const struct tdm_editor *editor)
{
    return outcome(editor->failed ? editor->error.text : NULL);
}

/* A client repeats its request, with the same ticket, until the reply is no longer "pending". So no
 * request keeps a guest's one line to the host busy. Without a ticket, the reply comes at the end.
 */
static json_t *edit(struct tdm_front *front, const json_t *request)
{
    struct tdm_editor *editor = &front->editor;
    json_int_t ticket = json_integer_value(json_object_get(request, "ticket"));
    if (ticket && ticket == front->edit.ticket) {
        if (!tdm_editor_undecided(editor))
            return edit_outcome(editor);
    } else if (editor->state == TDM_EDITOR_IDLE) {
        front->edit.ticket = ticket;
        front->edit.settles = json_is_true(json_object_get(request, "settle"));
        front->edit.client = ticket ? -1 : tdm_control_take_client(&front->control);
        tdm_editor_begin(editor, json_string_value(json_object_get(request, "path")));
    } else if (!ticket) {
        return outcome("another edit is under way");
    }
    return json_pack("{sb}", "pending", true);
}

static void advance_edit(struct tdm_front *front)
{
    if (tdm_editor_poll(&front->editor) == TDM_EDITOR_READY) {
        if (front->edit.settles)
            let_settle(front);
        tdm_editor_swap(&front->editor);
    }
    if (front->edit.client >= 0 && front->editor.state == TDM_EDITOR_IDLE) {
        tdm_control_reply(front->edit.client, edit_outcome(&front->editor));
        close(front->edit.client);
        front->edit.client = -1;
    }
}

static void send_long_status(void *argument)
{
    struct tdm_front *front = argument;
    tdm_control_reply(front->long_status.client, tdm_snapshot_unpack(front->long_status.snapshot));
    close(front->long_status.client);
}

static json_t *status(struct tdm_front *front)
{
    json_t *snapshot = tdm_chain_snapshot(front->chain);
    json_object_set_new(snapshot, "editing", json_boolean(tdm_editor_undecided(&front->editor)));
    if (front->edges != &tdm_edges_replay) /* its summary is about the capture */
        json_object_set_new(snapshot, "sleep", tdm_sleeper_report(&front->sleeper));
    if (tdm_snapshot_size(snapshot) <= SHORT_STATUS_MAX)
        return tdm_snapshot_unpack(snapshot);
    front->long_status.snapshot = snapshot;
    front->long_status.client = tdm_control_take_client(&front->control);
    struct tdm_error ignored;
    if (!tdm_background_start(&front->long_status.background, &front->editor.cpus, send_long_status,
                              front, &ignored))
        send_long_status(front);
    return NULL;
}

static json_t *block(struct tdm_chain *chain, const json_t *request)
{
    struct tdm_prefix address;
    json_int_t seconds = json_integer_value(json_object_get(request, "seconds"));
    if (!tdm_prefix_parse(&address, json_string_value(json_object_get(request, "address"))))
        return outcome("the address is not valid");
    bool done = tdm_chain_block(chain, &address, (uint32_t)seconds, false);
    return outcome(done ? NULL : "65,536 addresses are blocked already");
}

static json_t *serve(void *context, const char *command, const json_t *request)
{
    struct tdm_front *front = context;
    uint32_t cursor = (uint32_t)json_integer_value(json_object_get(request, "cursor"));
    if (strcmp(command, "status") == 0)
        return status(front);
    if (strcmp(command, "flows") == 0)
        return tdm_chain_report_flows(front->chain, request);
    if (strcmp(command, "blocks") == 0)
        return tdm_chain_report_blocks(front->chain, cursor);
    if (strcmp(command, "block") == 0)
        return block(front->chain, request);
    if (strcmp(command, "trace_start") == 0)
        return tdm_trace_start(front->chain, request, tdm_clock_ns(CLOCK_MONOTONIC));
    if (strcmp(command, "trace_read") == 0)
        return tdm_trace_read(front->chain, request, tdm_clock_ns(CLOCK_MONOTONIC));
    if (strcmp(command, "rehearse") == 0)
        return tdm_rehearse(front->chain, request);
    return strcmp(command, "edit") == 0 ? edit(front, request) : NULL;
}

static const struct tdm_edges *edges_for(const json_t *config)
{
    if (json_object_get(json_object_get(config, "ports"), "replay"))
        return &tdm_edges_replay;
    return json_array_size(json_object_get(config, "edge_cpus")) ? &tdm_edges_threaded
                                                                 : &tdm_edges_live;
}

static bool open_flows_file(struct tdm_front *front, const char *path, struct tdm_error *error)
{
    front->flows_file = path ? open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600) : -1;
    return !path || front->flows_file >= 0 ||
           tdm_fail(error, "cannot open %s: %s", path, strerror(errno));
}

/* Only once: after a crash they would be out of date, and could set a blocked connection free. */
static bool restore_flows(struct tdm_front *front, struct tdm_error *error)
{
    if (front->flows_file < 0)
        return true;
    tdm_chain_advance(front->chain, (uint32_t)(tdm_clock_ns(CLOCK_MONOTONIC) / TDM_SECOND),
                      tdm_clock_ns(CLOCK_REALTIME));
    if (!tdm_flows_restore(front->chain, front->flows_file))
        fputs("warning: the saved flows are damaged or of another version\n", stderr);
    tdm_recovery_start(front->chain);
    return ftruncate(front->flows_file, 0) == 0 ||
           tdm_fail(error, "cannot empty the file of saved flows: %s", strerror(errno));
}

static void save_flows(struct tdm_front *front)
{
    if (front->flows_file < 0 || tdm_flows_save(front->chain, front->flows_file))
        return;
    perror("warning: cannot save the flows");
    if (ftruncate(front->flows_file, 0) != 0)
        perror("warning: cannot empty the file of saved flows");
}

bool tdm_front_start(struct tdm_front *front, const json_t *config, tdm_route_fn *route,
                     void *route_context, struct tdm_error *error)
{
    const json_t *ports = json_object_get(config, "ports");
    *front = (struct tdm_front){.edges = edges_for(config), .edit.client = -1};
    tdm_time_slice_shorten();
    tdm_sleeper_init(&front->sleeper, json_is_true(json_object_get(config, "spins")));
    front->sleeper.lingers = json_is_true(json_object_get(config, "lingers"));
    front->sleeper.control = &front->control;
    tdm_sleeper_pack(&front->sleeper, config, LONG_QUEUE);
    struct tdm_chain_host host = {
        .pool = tdm_pool_create(PORT_MBUFS + tdm_chain_mbufs_needed(config),
                                sizeof(struct tdm_buffer), error),
        .route = route,
        .route_context = route_context,
    };
    if (!host.pool || !front->edges->start(config, &host, &front->sleeper, error) ||
        !tdm_port_start(json_string_value(json_object_get(ports, "workers")), host.pool,
                        &host.worker_port, error))
        return false;
    tdm_sleeper_watch(&front->sleeper, host.worker_port);
    front->chain = tdm_chain_create(config, &host, error);
    if (front->chain)
        tdm_recovery_open(front->chain, config);
    front->editor.chain = front->chain;
    front->editor.cpus = tdm_cpu_set_read(json_object_get(config, "spare_cpus"));
    /* A guest may have written the saved flows, so they are read in the jail. */
    if (!front->chain ||
        !open_flows_file(front, json_string_value(json_object_get(config, "flows")), error) ||
        !tdm_control_open(&front->control, json_string_value(json_object_get(config, "control")),
                          serve, front, error) ||
        !tdm_jail_enter(json_object_get(config, "jail"), error) || !restore_flows(front, error))
        return false;
    signal(SIGTERM, stop);
    return true;
}

static bool drain(struct tdm_front *front, uint64_t now_ns)
{
    if (!front->drain_until_ns) {
        front->drain_until_ns = now_ns + DRAIN_NS;
        front->drain_limit_ns = now_ns + 3 * DRAIN_NS;
    }
    tdm_chain_finish(front->chain);
    bool worked = tdm_chain_poll(front->chain, now_ns);
    bool empty = front->edges->flush() && !tdm_chain_busy(front->chain);
    if (worked && now_ns < front->drain_limit_ns) /* a monitor may have many flows to log */
        front->drain_until_ns = now_ns + DRAIN_NS;
    front->stopped = empty || now_ns >= front->drain_until_ns;
    if (front->stopped) {
        tdm_control_close(&front->control);
        tdm_chain_flush_log(front->chain);
        save_flows(front);
        tdm_background_wait(&front->editor.background);
        tdm_background_wait(&front->long_status.background);
    }
    return worked;
}

bool tdm_front_turn(struct tdm_front *front)
{
    uint64_t now_ns = tdm_clock_ns(CLOCK_MONOTONIC);
    if (stopping)
        return drain(front, now_ns);
    unsigned received = front->edges->receive(front->chain, now_ns);
    tdm_packing_note_packets(&front->sleeper.packing, received, now_ns);
    tdm_packing_note_work(&front->sleeper.packing, received, now_ns);
    bool worked = tdm_chain_poll(front->chain, now_ns) || received;
    front->has_unsent = !front->edges->flush();
    if (front->editor.state != TDM_EDITOR_IDLE)
        advance_edit(front);
    if (!tdm_background_busy(&front->long_status.background))
        tdm_control_poll(&front->control, now_ns);
    return worked;
}

void tdm_front_rest(struct tdm_front *front, bool worked, unsigned awaited)
{
    if (worked) {
        tdm_sleeper_worked(&front->sleeper);
        return;
    }
    if (stopping || front->has_unsent || front->editor.state != TDM_EDITOR_IDLE ||
        tdm_background_busy(&front->long_status.background))
        awaited |= TDM_AWAITS_SILENT;
    tdm_sleeper_idle(&front->sleeper, awaited | tdm_chain_awaited(front->chain));
}
