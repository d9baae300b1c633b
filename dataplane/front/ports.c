/* Shares each port's queues out among the shards. */
#include "parts.h"

bool tdm_front_open_port(struct tdm_front *front, const char *device, struct rte_mempool *pool,
                         uint16_t ports[TDM_SHARDS_MAX], struct tdm_error *error)
{
    uint16_t port;
    if (!tdm_port_start_queues(device, pool, front->queue_count, &port, error))
        return false;
    for (unsigned i = 0; i < front->shard_count; i++) {
        struct tdm_front_shard *owner = &front->shards[i % front->queue_count];
        uint16_t queue = ports[i] = tdm_port_queue(port, i % front->queue_count);
        if (front->shards[i].has_queues) {
            tdm_sleeper_watch(&owner->sleeper, queue);
        } else if (front->thread_count > 1) {
            if (!tdm_relay_create(queue, &owner->sleeper, &ports[i], error))
                return false;
            owner->relays[owner->relay_count++] = ports[i];
        }
    }
    return true;
}

bool tdm_front_pass_on(struct tdm_front_shard *shard)
{
    unsigned sent = 0;
    for (unsigned i = 0; i < shard->relay_count; i++)
        sent += tdm_relay_pass_on(shard->relays[i]);
    return sent > 0;
}

bool tdm_front_has_passed_all_on(const struct tdm_front_shard *shard)
{
    bool all = true;
    for (unsigned i = 0; i < shard->relay_count; i++)
        all &= tdm_relay_is_empty(shard->relays[i]);
    return all;
}
