/* Starts a front end, and takes its shards' turns. */
#include "front.h"

#include "base/clock.h"
#include "base/jail.h"
#include "base/time_slice.h"
#include "chain/recovery.h"
#include "edges.h"
#include "parts.h"

/* For each shard: three ports' rings, and two outboxes. */
enum { PORT_MBUFS = 6 * TDM_RING_SIZE + 2 * TDM_OUTBOX_SIZE };

/* So many packets without a rest are a long queue, though no ring is half full: base/packing.h. */
enum { LONG_QUEUE = 3 * TDM_RING_SIZE / 8 };

static json_int_t read_count(const json_t *config, const char *key)
{
    const json_t *count = json_object_get(config, key);
    return count ? json_integer_value(count) : 1;
}

static bool read_counts(struct tdm_front *front, const json_t *config, struct tdm_error *error)
{
    json_int_t shards = read_count(config, "shards"), queues = read_count(config, "queues");
    if (shards < 1 || shards > TDM_SHARDS_MAX || queues < 1 || queues > shards)
        return tdm_fail(error, "a front end has 1 to %d shards, and no more queues than shards",
                        TDM_SHARDS_MAX);
    bool is_replay = json_object_get(json_object_get(config, "ports"), "replay");
    front->edges = is_replay ? &tdm_edges_replay : &tdm_edges_live;
    front->shard_count = (unsigned)shards;
    front->queue_count = is_replay ? 1 : (unsigned)queues;
    front->thread_count = is_replay ? 1 : (unsigned)shards;
    return true;
}

static bool prepare_shards(struct tdm_front *front, const json_t *config, struct tdm_error *error)
{
    front->shards = tdm_alloc_apart(front->shard_count * sizeof *front->shards);
    if (!front->shards)
        return tdm_fail(error, "out of memory");
    for (unsigned i = 0; i < front->shard_count; i++) {
        struct tdm_front_shard *shard = &front->shards[i];
        const json_t *spins = i ? json_array_get(json_object_get(config, "shard_spins"), i - 1)
                                : json_object_get(config, "spins");
        shard->front = front;
        shard->has_queues = i < front->queue_count;
        if (i)
            shard->cpus =
                tdm_cpu_set_read(json_array_get(json_object_get(config, "shard_cpus"), i - 1));
        tdm_sleeper_init(&shard->sleeper, json_is_true(spins));
        shard->sleeper.lingers = json_is_true(json_object_get(config, "lingers"));
        if (front->thread_count > 1 && !tdm_sleeper_add_doorbell(&shard->sleeper, error))
            return false;
    }
    front->shards[0].sleeper.control = &front->control;
    if (front->thread_count == 1) /* several are meant to run side by side */
        tdm_sleeper_pack(&front->shards[0].sleeper, config, LONG_QUEUE);
    return true;
}

static struct rte_mempool *create_pool(unsigned shards, const json_t *config,
                                       struct tdm_error *error)
{
    unsigned each =
        PORT_MBUFS + tdm_chain_mbufs_needed(config) + (shards > 1 ? TDM_HANDOFF_MBUFS : 0);
    return tdm_pool_create(shards * each, sizeof(struct tdm_buffer), error);
}

static bool create_chain(struct tdm_front *front, const json_t *config, tdm_route_fn *route,
                         void *const *route_contexts, struct tdm_error *error)
{
    const json_t *device = json_object_get(json_object_get(config, "ports"), "workers");
    struct tdm_chain_host host = {.pool = create_pool(front->shard_count, config, error),
                                  .route = route};
    uint16_t worker_ports[TDM_SHARDS_MAX];
    if (!host.pool || !front->edges->start(front, config, &host, error) ||
        !tdm_front_open_port(front, json_string_value(device), host.pool, worker_ports, error))
        return false;
    struct tdm_chain_host hosts[TDM_SHARDS_MAX];
    for (unsigned i = 0; i < front->shard_count; i++) {
        struct tdm_front_shard *shard = &front->shards[i];
        hosts[i] = host;
        hosts[i].context = shard;
        hosts[i].route_context = route_contexts ? route_contexts[i] : NULL;
        hosts[i].worker_port = worker_ports[i];
        hosts[i].sends_only = !shard->has_queues;
        hosts[i].sleeper = front->thread_count > 1 ? &shard->sleeper : NULL;
    }
    front->chain = tdm_shards_create(config, hosts, front->shard_count, error);
    for (unsigned i = 0; front->chain && i < front->shard_count; i++)
        front->shards[i].chain = tdm_shard_chain(front->chain, i);
    return front->chain != NULL;
}

bool tdm_front_start(struct tdm_front *front, const json_t *config, tdm_route_fn *route,
                     void *const *route_contexts, struct tdm_error *error)
{
    *front = (struct tdm_front){.edit.client = -1};
    tdm_time_slice_shorten();
    if (!read_counts(front, config, error) || !prepare_shards(front, config, error) ||
        !create_chain(front, config, route, route_contexts, error))
        return false;
    tdm_recovery_open(front->chain, config);
    front->editor.chain = front->chain;
    front->editor.cpus = tdm_cpu_set_read(json_object_get(config, "spare_cpus"));
    /* A guest may have written the saved flows, so they are read in the jail. */
    if (!tdm_front_open_flows_file(front, json_string_value(json_object_get(config, "flows")),
                                   error) ||
        !tdm_control_open(&front->control, json_string_value(json_object_get(config, "control")),
                          tdm_front_serve, front, error) ||
        !tdm_jail_enter(json_object_get(config, "jail"), error) ||
        !tdm_front_restore_flows(front, error))
        return false;
    tdm_front_catch_sigterm();
    return true;
}

/* How many shards a thread has, from its own on. */
static unsigned shards_of_thread(const struct tdm_front *front)
{
    return front->thread_count == 1 ? front->shard_count : 1;
}

static bool poll_and_send(struct tdm_front_shard *shard, uint64_t now_ns)
{
    struct tdm_front *front = shard->front;
    bool worked = false;
    for (unsigned i = 0; i < shards_of_thread(front); i++)
        worked |= tdm_chain_poll(shard[i].chain, now_ns);
    shard->has_unsent = !front->edges->flush(shard);
    if (shard->relay_count) {
        worked |= tdm_front_pass_on(shard);
        shard->has_unsent |= !tdm_front_has_passed_all_on(shard);
    }
    return worked;
}

static bool drain(struct tdm_front_shard *shard, uint64_t now_ns)
{
    for (unsigned i = 0; i < shards_of_thread(shard->front); i++)
        tdm_chain_finish(shard[i].chain);
    bool worked = poll_and_send(shard, now_ns);
    for (unsigned i = 0; i < shards_of_thread(shard->front); i++)
        shard[i].is_empty = !shard->has_unsent && !tdm_chain_busy(shard[i].chain);
    if (worked)
        shard->worked_ns = now_ns;
    return worked;
}

bool tdm_front_move_packets(struct tdm_front_shard *shard, uint64_t now_ns)
{
    if (unlikely(tdm_front_stopping))
        return drain(shard, now_ns);
    unsigned received = shard->front->settling ? 0 : shard->front->edges->receive(shard, now_ns);
    tdm_packing_note_packets(&shard->sleeper.packing, received, now_ns);
    tdm_packing_note_work(&shard->sleeper.packing, received, now_ns);
    return poll_and_send(shard, now_ns) || received;
}

static bool while_waiting(void *context)
{
    struct tdm_front *front = context;
    return tdm_front_move_packets(&front->shards[0], tdm_clock_ns(CLOCK_MONOTONIC));
}

static bool first_turn(struct tdm_front *front)
{
    if (unlikely(!front->has_begun)) {
        if (front->thread_count > 1)
            tdm_shards_use_threads(front->chain, while_waiting, front);
        front->has_begun = true;
    }
    uint64_t now_ns = tdm_clock_ns(CLOCK_MONOTONIC);
    bool worked = tdm_front_move_packets(&front->shards[0], now_ns);
    if (unlikely(tdm_front_stopping)) {
        tdm_front_watch_drain(front, now_ns);
        return worked;
    }
    if (front->editor.state != TDM_EDITOR_IDLE)
        tdm_front_advance_edit(front);
    if (!tdm_background_busy(&front->long_status.background))
        tdm_control_poll(&front->control, now_ns);
    return worked;
}

bool tdm_front_turn(struct tdm_front *front, unsigned index)
{
    if (index == 0)
        return first_turn(front);
    struct tdm_front_shard *shard = &front->shards[index];
    bool served = tdm_shard_serve(shard->chain);
    if (front->stopped)
        return true;
    bool swept = tdm_chain_sweep(shard->chain);
    return tdm_front_move_packets(shard, tdm_clock_ns(CLOCK_MONOTONIC)) || served || swept;
}

void tdm_front_rest(struct tdm_front *front, unsigned index, bool worked, unsigned awaited)
{
    struct tdm_front_shard *shard = &front->shards[index];
    if (front->stopped)
        return;
    if (worked) {
        tdm_sleeper_worked(&shard->sleeper);
        return;
    }
    bool awaits_job = index == 0 && (front->editor.state != TDM_EDITOR_IDLE ||
                                     tdm_background_busy(&front->long_status.background));
    if (tdm_front_stopping || front->settling || shard->has_unsent || awaits_job)
        awaited |= TDM_AWAITS_SILENT;
    for (unsigned i = 0; i < shards_of_thread(front); i++)
        awaited |= tdm_chain_awaited(shard[i].chain);
    tdm_sleeper_idle(&shard->sleeper, awaited);
}
