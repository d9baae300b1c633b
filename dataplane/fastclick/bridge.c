#include "bridge.h"

#include "front.h"
#include "link/port.h"
#include "steps/click/click.h"

_Static_assert((int)TDM_BRIDGE_BURST == TDM_BURST && (int)TDM_BRIDGE_STEPS == TDM_STEPS_MAX &&
                   (int)TDM_BRIDGE_SHARDS == TDM_SHARDS_MAX &&
                   (int)TDM_BRIDGE_NO_STEP == TDM_ARRIVED,
               "bridge.h repeats these");

static struct tdm_front front;
static tdm_bridge_route_fn *route_to_elements;

/* The first shard's. It moves its packets while it waits for another, so it cannot do that here. */
static _Alignas(TDM_APART) bool is_in_turn;

static struct tdm_chain *chain_of(unsigned shard)
{
    return tdm_front_chain(&front, shard);
}

static void route_with_side(void *context, int after, struct tdm_buffer **buffers, unsigned count)
{
    route_to_elements(context, after, buffers[0]->side, buffers, count);
}

static bool fits(unsigned shards, unsigned threads, struct tdm_error *error)
{
    if (shards != front.shard_count)
        return tdm_fail(error,
                        "the chain has %u shards, and this configuration has elements for %u",
                        front.shard_count, shards);
    return threads == front.thread_count ||
           tdm_fail(error, "run Click with --dpdk, on as many cores as the chain has threads: %u",
                    front.thread_count);
}

const char *tdm_bridge_start_shards(const char *config_path, tdm_bridge_route_fn *route,
                                    void *const *contexts, unsigned shards, unsigned threads)
{
    static struct tdm_error error;
    if (route_to_elements)
        return "a process can run only one front end";
    route_to_elements = route;
    void *all[TDM_SHARDS_MAX] = {0};
    memcpy(all, contexts, shards * sizeof *contexts);
    json_t *config = tdm_config_load(config_path, &error);
    bool started = config && tdm_front_start(&front, config, route_with_side, all, &error) &&
                   fits(shards, threads, &error);
    json_decref(config);
    return started ? NULL : error.text;
}

void tdm_bridge_shard_enter(unsigned shard)
{
    tdm_front_enter(&front, shard);
}

bool tdm_bridge_shard_turn(unsigned shard)
{
    if (shard)
        return tdm_front_turn(&front, shard);
    is_in_turn = true;
    bool worked = tdm_front_turn(&front, 0);
    is_in_turn = false;
    return worked;
}

bool tdm_bridge_stopped(void)
{
    return tdm_front_has_stopped(&front);
}

/* The operator's elements may have timers and tasks, which run only between turns. */
static bool has_click_step(const struct tdm_chain *chain)
{
    for (unsigned i = 0; i < chain->step_count; i++) {
        if (strcmp(chain->steps[i]->kind->name, "click") == 0)
            return true;
    }
    return false;
}

void tdm_bridge_shard_idle(unsigned shard, bool worked)
{
    tdm_front_rest(&front, shard, worked,
                   !worked && has_click_step(chain_of(shard)) ? TDM_AWAITS_TIMER : 0);
}

const char *tdm_bridge_kind(int step)
{
    return front.chain->slots[step] ? front.chain->slots[step]->kind->name : NULL;
}

unsigned tdm_bridge_shard_admit(unsigned shard, struct tdm_buffer **buffers, unsigned count)
{
    return tdm_chain_admit(chain_of(shard), buffers, count);
}

unsigned tdm_bridge_shard_cross(unsigned shard, int step, struct tdm_buffer **buffers,
                                unsigned count)
{
    return tdm_chain_cross(chain_of(shard), (unsigned)step, buffers, count);
}

void tdm_bridge_shard_leave(unsigned shard, struct tdm_buffer **buffers, unsigned count)
{
    tdm_chain_leave(chain_of(shard), buffers, count);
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

struct tdm_click_handle *tdm_bridge_shard_handle(unsigned shard, int step,
                                                 const struct tdm_buffer *buffer, uint64_t *cookie)
{
    struct tdm_click_handle *handle = tdm_click_handle_of(chain_of(shard)->slots[step], buffer);
    *cookie = tdm_click_cookie(handle);
    return handle;
}

void tdm_bridge_release(struct tdm_click_handle *handle)
{
    tdm_click_release(handle);
}

bool tdm_bridge_shard_reinject(unsigned shard, int step, int side, const uint8_t *frame,
                               uint32_t len, uint64_t cookie, struct tdm_click_handle *holder)
{
    return tdm_click_reinject(chain_of(shard)->slots[step], side, frame, len, cookie, holder);
}

struct call {
    void (*run)(void *argument);
    void *argument;
};

static json_t *make_call(__rte_unused struct tdm_chain *chain, void *argument)
{
    const struct call *call = argument;
    call->run(call->argument);
    return NULL;
}

bool tdm_bridge_call(unsigned other, void (*run)(void *argument), void *argument)
{
    if (is_in_turn)
        return false;
    is_in_turn = true;
    tdm_shard_call(front.chain, other, make_call, &(struct call){run, argument});
    is_in_turn = false;
    return true;
}

static json_t *chain_report(unsigned shard)
{
    if (shard || is_in_turn)
        return tdm_chain_report(chain_of(shard));
    is_in_turn = true;
    json_t *report = tdm_front_report(&front);
    is_in_turn = false;
    return report;
}

/* A new reference, or NULL. */
static json_t *report_of(unsigned shard, int step)
{
    json_t *report = front.chain && shard < front.shard_count ? chain_report(shard) : NULL;
    if (!report || step == TDM_BRIDGE_NO_STEP)
        return report;
    const struct tdm_step *found = chain_of(shard)->slots[step];
    json_t *part =
        found ? json_incref(json_array_get(json_object_get(report, "steps"), found->index)) : NULL;
    json_decref(report);
    return part;
}

char *tdm_bridge_shard_read(unsigned shard, int step, const char *field)
{
    json_t *report = report_of(shard, step);
    char *text = json_dumps(field ? json_object_get(report, field) : report, JSON_ENCODE_ANY);
    json_decref(report);
    return text;
}

void tdm_bridge_list_fields(int step, void (*found)(void *context, const char *field),
                            void *context)
{
    json_t *report = report_of(0, step);
    for (void *each = json_object_iter(report); each; each = json_object_iter_next(report, each))
        found(context, json_object_iter_key(each));
    json_decref(report);
}
