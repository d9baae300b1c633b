#include "bridge.h"

#include "front.h"
#include "link/port.h"
#include "steps/click/click.h"

_Static_assert((int)TDM_BRIDGE_BURST == TDM_BURST && (int)TDM_BRIDGE_STEPS == TDM_STEPS_MAX &&
                   (int)TDM_BRIDGE_NO_STEP == TDM_ARRIVED,
               "bridge.h repeats these");

static struct tdm_front front;
static tdm_bridge_route_fn *route_to_elements;

static void route_with_side(void *context, int after, struct tdm_buffer **buffers, unsigned count)
{
    route_to_elements(context, after, buffers[0]->side, buffers, count);
}

const char *tdm_bridge_start(const char *config_path, tdm_bridge_route_fn *route, void *context)
{
    static struct tdm_error error;
    if (route_to_elements)
        return "a process can run only one front end";
    route_to_elements = route;
    json_t *config = tdm_config_load(config_path, &error);
    void *contexts[TDM_SHARDS_MAX] = {context};
    bool started = config && tdm_front_start(&front, config, route_with_side, contexts, &error);
    json_decref(config);
    return started ? NULL : error.text;
}

bool tdm_bridge_turn(void)
{
    return tdm_front_turn(&front, 0);
}

bool tdm_bridge_stopped(void)
{
    return tdm_front_has_stopped(&front);
}

/* The operator's elements may have timers and tasks, which run only between turns. */
static bool has_click_step(void)
{
    for (unsigned i = 0; i < front.chain->step_count; i++) {
        if (strcmp(front.chain->steps[i]->kind->name, "click") == 0)
            return true;
    }
    return false;
}

void tdm_bridge_idle(bool worked)
{
    tdm_front_rest(&front, 0, worked, !worked && has_click_step() ? TDM_AWAITS_TIMER : 0);
}

const char *tdm_bridge_kind(int step)
{
    return front.chain->slots[step] ? front.chain->slots[step]->kind->name : NULL;
}

unsigned tdm_bridge_admit(struct tdm_buffer **buffers, unsigned count)
{
    return tdm_chain_admit(front.chain, buffers, count);
}

unsigned tdm_bridge_cross(int step, struct tdm_buffer **buffers, unsigned count)
{
    return tdm_chain_cross(front.chain, (unsigned)step, buffers, count);
}

void tdm_bridge_leave(struct tdm_buffer **buffers, unsigned count)
{
    tdm_chain_leave(front.chain, buffers, count);
}

struct tdm_bridge_frame tdm_bridge_frame_of(struct tdm_buffer *buffer)
{
    const struct rte_mbuf *mbuf = tdm_buffer_mbuf(buffer);
    return (struct tdm_bridge_frame){.data = rte_pktmbuf_mtod(mbuf, uint8_t *),
                                     .len = mbuf->data_len,
                                     .headroom = rte_pktmbuf_headroom(mbuf),
                                     .tailroom = rte_pktmbuf_tailroom(mbuf),
                                     .time_ns = buffer->time_ns};
}

struct tdm_click_handle *tdm_bridge_handle(int step, const struct tdm_buffer *buffer,
                                           uint64_t *cookie)
{
    struct tdm_click_handle *handle = tdm_click_handle_of(front.chain->slots[step], buffer);
    *cookie = tdm_click_cookie(handle);
    return handle;
}

void tdm_bridge_release(struct tdm_click_handle *handle)
{
    tdm_click_release(handle);
}

bool tdm_bridge_reinject(int step, int side, const uint8_t *frame, uint32_t len, uint64_t cookie,
                         struct tdm_click_handle *holder)
{
    return tdm_click_reinject(front.chain->slots[step], side, frame, len, cookie, holder);
}

/* The names under which packages of earlier releases call these two. */
__attribute__((visibility("default"),
               alias("tdm_bridge_handle"))) __typeof__(tdm_bridge_handle) tdm_bridge_loan;
__attribute__((visibility("default"),
               alias("tdm_bridge_reinject"))) __typeof__(tdm_bridge_reinject) tdm_bridge_hand_back;

/* A new reference, or NULL. */
static json_t *report_of(int step)
{
    json_t *report = front.chain ? tdm_chain_report(front.chain) : NULL;
    if (!report || step == TDM_BRIDGE_NO_STEP)
        return report;
    const struct tdm_step *found = front.chain->slots[step];
    json_t *part =
        found ? json_incref(json_array_get(json_object_get(report, "steps"), found->index)) : NULL;
    json_decref(report);
    return part;
}

char *tdm_bridge_read(int step, const char *field)
{
    json_t *report = report_of(step);
    char *text = json_dumps(field ? json_object_get(report, field) : report, JSON_ENCODE_ANY);
    json_decref(report);
    return text;
}

void tdm_bridge_list_fields(int step, void (*found)(void *context, const char *field),
                            void *context)
{
    json_t *report = report_of(step);
    for (void *each = json_object_iter(report); each; each = json_object_iter_next(report, each))
        found(context, json_object_iter_key(each));
    json_decref(report);
}
