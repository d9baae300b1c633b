/* One port for each side. They carry bare frames, so nothing that arrives here is ever read as a
 * chain header. */
#include "edges.h"

#include "base/clock.h"
#include "packet/seal.h"
#include "parts.h"

/* The bursts that a turn takes from each side while more are waiting. Their requests leave
 * together, in fuller bundles and with one kick. */
enum { BURSTS_A_TURN = 4 };

static unsigned side_count;
static struct tdm_seal seal;

static bool forward(void *context, struct tdm_buffer *buffer)
{
    struct tdm_front_shard *shard = context;
    return tdm_outbox_push(&shard->sides[!buffer->side], tdm_buffer_mbuf(buffer));
}

static void take(struct tdm_chain *chain, struct rte_mbuf **mbufs, unsigned count,
                 enum tdm_side side)
{
    struct tdm_buffer *buffers[TDM_BURST];
    uint64_t time_ns = chain->time_ns;
    for (unsigned i = 0; i < count; i++) {
        rte_prefetch0(rte_pktmbuf_mtod(mbufs[i], void *));
        tdm_buffer_prefetch(mbufs[i]);
    }
    for (unsigned i = 0; i < count; i++) {
        buffers[i] = tdm_buffer_start(mbufs[i], side, time_ns, 0);
        if (tdm_seal_remove(&seal, &buffers[i]->packet)) {
            rte_pktmbuf_trim(mbufs[i], TDM_SEAL_LEN);
            buffers[i]->flags |= TDM_B_SEALED;
        }
    }
    tdm_chain_input(chain, buffers, count);
}

static bool start(struct tdm_front *front, const json_t *config, struct tdm_chain_host *host,
                  struct tdm_error *error)
{
    const json_t *devices = json_object_get(config, "ports");
    seal = tdm_seal_parse(json_string_value(json_object_get(config, "seal")));
    host->forward = forward;
    host->take = take;
    host->skips_checksums = true;
    host->one_armed = json_object_get(devices, "span") != NULL;
    const char *roles[] = {host->one_armed ? "span" : "inside", "outside"};
    side_count = host->one_armed ? 1 : 2;
    for (unsigned side = 0; side < (host->one_armed ? 1u : 2u); side++) {
        uint16_t ports[TDM_SHARDS_MAX];
        if (!tdm_front_open_port(front, json_string_value(json_object_get(devices, roles[side])),
                                 host->pool, ports, error))
            return false;
        for (unsigned i = 0; i < front->shard_count; i++)
            front->shards[i].sides[side].port = ports[i];
    }
    return true;
}

static unsigned receive_burst(struct tdm_front_shard *shard, enum tdm_side side)
{
    struct rte_mbuf *mbufs[TDM_BURST];
    struct tdm_chain *chain = shard->chain;
    bool steers = chain->shard_count > 1;
    if (steers && tdm_shard_is_held_up(chain))
        return 0;
    uint16_t count = tdm_port_receive(shard->sides[side].port, mbufs, TDM_BURST);
    if (count)
        (steers ? tdm_shard_steer : take)(chain, mbufs, count, side);
    return count;
}

static unsigned receive(struct tdm_front_shard *shard, uint64_t now_ns)
{
    tdm_chain_advance(shard->chain, (uint32_t)(now_ns / TDM_SECOND), tdm_clock_ns(CLOCK_REALTIME));
    unsigned received = 0;
    bool more = shard->has_queues;
    for (unsigned burst = 0; more && burst < BURSTS_A_TURN; burst++) {
        more = false;
        for (unsigned side = TDM_INSIDE; side < side_count; side++) {
            unsigned count = receive_burst(shard, side);
            received += count;
            more |= count == TDM_BURST;
        }
    }
    return received;
}

static bool flush(struct tdm_front_shard *shard)
{
    struct tdm_outbox *sides = shard->sides;
    tdm_outbox_flush(&sides[TDM_INSIDE]);
    tdm_outbox_flush(&sides[TDM_OUTSIDE]);
    return !tdm_outbox_count(&sides[TDM_INSIDE]) && !tdm_outbox_count(&sides[TDM_OUTSIDE]);
}

const struct tdm_edges tdm_edges_live = {start, receive, flush};
