/* One port for each side. They carry bare frames, so nothing that arrives here is ever read as a
 * chain header. */
#include "edges.h"

#include <rte_ethdev.h>

#include "base/clock.h"
#include "link/port.h"
#include "packet/seal.h"

/* The bursts that a turn takes from each side while more are waiting. Their requests leave
 * together, in fuller bundles and with one kick. */
enum { BURSTS_A_TURN = 4 };

static struct tdm_outbox sides[2];
static unsigned side_count;
static struct tdm_seal seal;

static bool forward(__rte_unused void *context, struct tdm_buffer *buffer)
{
    return tdm_outbox_push(&sides[!buffer->side], tdm_buffer_mbuf(buffer));
}

struct tdm_buffer *tdm_edges_take(struct rte_mbuf *mbuf, enum tdm_side side, uint64_t time_ns)
{
    struct tdm_buffer *buffer = tdm_buffer_start(mbuf, side, time_ns, 0);
    if (tdm_seal_remove(&seal, &buffer->packet)) {
        rte_pktmbuf_trim(mbuf, TDM_SEAL_LEN);
        buffer->flags |= TDM_B_SEALED;
    }
    return buffer;
}

unsigned tdm_edges_open(const json_t *config, struct tdm_chain_host *host, uint16_t ports[2],
                        struct tdm_error *error)
{
    const json_t *devices = json_object_get(config, "ports");
    seal = tdm_seal_parse(json_string_value(json_object_get(config, "seal")));
    host->one_armed = json_object_get(devices, "span") != NULL;
    const char *roles[] = {host->one_armed ? "span" : "inside", "outside"};
    unsigned count = host->one_armed ? 1 : 2;
    for (unsigned side = 0; side < count; side++) {
        if (!tdm_port_start(json_string_value(json_object_get(devices, roles[side])), host->pool,
                            &ports[side], error))
            return 0;
    }
    return count;
}

static bool start(const json_t *config, struct tdm_chain_host *host, struct tdm_sleeper *sleeper,
                  struct tdm_error *error)
{
    uint16_t ports[2] = {0};
    host->forward = forward;
    host->skips_checksums = true;
    side_count = tdm_edges_open(config, host, ports, error);
    sides[TDM_INSIDE].port = ports[TDM_INSIDE];
    sides[TDM_OUTSIDE].port = ports[TDM_OUTSIDE];
    for (unsigned side = 0; side < side_count; side++)
        tdm_sleeper_watch(sleeper, ports[side]);
    return side_count > 0;
}

static unsigned receive_burst(struct tdm_chain *chain, enum tdm_side side, uint64_t time_ns)
{
    struct rte_mbuf *mbufs[TDM_BURST];
    struct tdm_buffer *buffers[TDM_BURST];
    uint16_t count = rte_eth_rx_burst(sides[side].port, 0, mbufs, TDM_BURST);
    for (unsigned i = 0; i < count; i++) {
        rte_prefetch0(rte_pktmbuf_mtod(mbufs[i], void *));
        tdm_buffer_prefetch(mbufs[i]);
    }
    for (unsigned i = 0; i < count; i++)
        buffers[i] = tdm_edges_take(mbufs[i], side, time_ns);
    tdm_chain_input(chain, buffers, count);
    return count;
}

static unsigned receive(struct tdm_chain *chain, uint64_t now_ns)
{
    uint64_t time_ns = tdm_clock_ns(CLOCK_REALTIME);
    tdm_chain_advance(chain, (uint32_t)(now_ns / TDM_SECOND), time_ns);
    unsigned received = 0;
    bool more = true;
    for (unsigned burst = 0; more && burst < BURSTS_A_TURN; burst++) {
        more = false;
        for (unsigned side = TDM_INSIDE; side < side_count; side++) {
            unsigned count = receive_burst(chain, side, time_ns);
            received += count;
            more |= count == TDM_BURST;
        }
    }
    return received;
}

static bool flush(void)
{
    tdm_outbox_flush(&sides[TDM_INSIDE]);
    tdm_outbox_flush(&sides[TDM_OUTSIDE]);
    return !tdm_outbox_count(&sides[TDM_INSIDE]) && !tdm_outbox_count(&sides[TDM_OUTSIDE]);
}

const struct tdm_edges tdm_edges_live = {start, receive, flush};
