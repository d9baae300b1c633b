/* What the control socket asks for: reports and edits. The first shard's thread serves it. */
#include <unistd.h>

#include "base/clock.h"
#include "chain/copy_requests.h"
#include "chain/gate.h"
#include "chain/merging.h"
#include "chain/rehearsal.h"
#include "chain/trace.h"
#include "edges.h"
#include "parts.h"

/* A status with more counts than this in its lists is written beside the traffic. */
enum { SHORT_STATUS_MAX = 256 };

#define SETTLE_NS (200 * TDM_MILLISECOND)

static json_t *outcome(const char *problem)
{
    json_t *text = problem ? json_string(problem) : json_null();
    return json_pack("{so}", "refused", text ? text : json_string("for a reason that is not text"));
}

static json_t *ask_if_busy(struct tdm_chain *chain, void *busy)
{
    if (tdm_chain_busy(chain))
        *(atomic_bool *)busy = true;
    return NULL;
}

static bool any_is_busy(struct tdm_front *front)
{
    atomic_bool busy = false;
    json_decref(tdm_shards_gather(front->chain, ask_if_busy, &busy));
    return busy;
}

/* Takes nothing in until the workers have answered, so that those who go hold no packet. */
static void let_settle(struct tdm_front *front)
{
    uint64_t now_ns = tdm_clock_ns(CLOCK_MONOTONIC), deadline_ns = now_ns + SETTLE_NS;
    front->settling = true;
    for (; any_is_busy(front) && now_ns < deadline_ns; now_ns = tdm_clock_ns(CLOCK_MONOTONIC))
        tdm_front_rest(front, 0, tdm_front_move_packets(&front->shards[0], now_ns), 0);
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

void tdm_front_advance_edit(struct tdm_front *front)
{
    if (tdm_editor_poll(&front->editor) == TDM_EDITOR_READY) {
        if (front->edit.settles)
            let_settle(front);
        tdm_editor_swap(&front->editor);
        front->settling = false;
    }
    if (front->edit.client >= 0 && front->editor.state == TDM_EDITOR_IDLE) {
        tdm_control_reply(front->edit.client, edit_outcome(&front->editor));
        close(front->edit.client);
        front->edit.client = -1;
    }
}

static json_t *take_snapshot(struct tdm_chain *chain, __rte_unused void *argument)
{
    const struct tdm_front_shard *shard = chain->host.context;
    json_t *snapshot = tdm_chain_snapshot(chain);
    if (shard->front->edges == &tdm_edges_replay) /* its summary is about the capture */
        return snapshot;
    json_object_set_new(snapshot, "sleep", tdm_sleeper_report(&shard->sleeper));
    json_t *own = json_array_get(json_object_get(snapshot, "shards"), 0);
    json_object_set_new(own, "load", tdm_sleeper_report_load(&shard->sleeper));
    return snapshot;
}

/* Takes the reference. */
static json_t *report_of(json_t *snapshots)
{
    return tdm_snapshot_unpack(tdm_snapshots_merge(snapshots));
}

json_t *tdm_front_report(struct tdm_front *front)
{
    return report_of(tdm_shards_gather(front->chain, take_snapshot, NULL));
}

static void send_long_status(void *argument)
{
    struct tdm_front *front = argument;
    tdm_control_reply(front->long_status.client, report_of(front->long_status.snapshots));
    close(front->long_status.client);
}

static json_t *status(struct tdm_front *front)
{
    json_t *snapshots = tdm_shards_gather(front->chain, take_snapshot, NULL);
    json_t *first = json_array_get(snapshots, 0);
    json_object_set_new(first, "editing", json_boolean(tdm_editor_undecided(&front->editor)));
    if (tdm_snapshot_size(first) * front->shard_count <= SHORT_STATUS_MAX)
        return report_of(snapshots);
    front->long_status.snapshots = snapshots;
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

json_t *tdm_front_serve(void *context, const char *command, const json_t *request)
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
    if (strcmp(command, "gate") == 0)
        return tdm_gate_answer(front->chain, request);
    if (strcmp(command, "rehearse") == 0)
        return tdm_rehearse(front->chain, request);
    if (strcmp(command, "edit") == 0)
        return edit(front, request);
    return tdm_copy_requests_answer(front->chain, &front->control, command, request);
}
