#include "link/relay.h"

#include "base/ring.h"

enum { RELAY_SIZE = 512 };

static struct relay {
    _Alignas(TDM_APART) struct tdm_ring_end writer;
    struct tdm_sleeper *owner;
    _Alignas(TDM_APART) struct tdm_ring_end reader;
    uint16_t queue;
} relays[TDM_RELAYS_MAX];

static unsigned relay_count;

bool tdm_relay_create(uint16_t queue, struct tdm_sleeper *owner, uint16_t *relay,
                      struct tdm_error *error)
{
    struct relay *made = &relays[relay_count];
    if (relay_count == TDM_RELAYS_MAX || !tdm_ring_create(RELAY_SIZE, &made->writer, &made->reader))
        return tdm_fail(error, "no memory for another shard's way to a port");
    made->owner = owner;
    made->queue = queue;
    *relay = (uint16_t)(TDM_RELAY_FIRST + relay_count++);
    return true;
}

/* A sender that keeps a reference may change the mbuf while it waits here, as a channel does when
 * it gives a request up. So such a one is copied. */
static bool put(struct relay *relay, struct rte_mbuf *mbuf)
{
    if (rte_mbuf_refcnt_read(mbuf) == 1)
        return tdm_ring_write(&relay->writer, (uintptr_t)mbuf);
    struct rte_mbuf *copy = rte_pktmbuf_copy(mbuf, mbuf->pool, 0, UINT32_MAX);
    bool taken = copy && tdm_ring_write(&relay->writer, (uintptr_t)copy);
    rte_pktmbuf_free(taken ? mbuf : copy);
    return taken;
}

uint16_t tdm_relay_send(uint16_t relay, struct rte_mbuf **mbufs, uint16_t count)
{
    struct relay *self = &relays[relay - TDM_RELAY_FIRST];
    uint16_t taken = 0;
    while (taken < count && put(self, mbufs[taken]))
        taken++;
    if (taken) {
        tdm_ring_publish(&self->writer);
        tdm_sleeper_wake(self->owner);
    }
    return taken;
}

unsigned tdm_relay_pass_on(uint16_t relay)
{
    struct relay *self = &relays[relay - TDM_RELAY_FIRST];
    unsigned total = 0;
    for (uint32_t left = tdm_ring_readable(&self->reader); left;) {
        struct rte_mbuf *mbufs[TDM_BURST];
        uint16_t count = (uint16_t)RTE_MIN(left, (uint32_t)TDM_BURST);
        for (unsigned i = 0; i < count; i++) // NOLINTNEXTLINE(performance-no-int-to-ptr)
            mbufs[i] = (struct rte_mbuf *)tdm_ring_peek(&self->reader, i);
        uint16_t sent = tdm_port_send(self->queue, mbufs, count);
        tdm_ring_release(&self->reader, sent);
        total += sent;
        left = sent == count ? left - sent : 0;
    }
    return total;
}

bool tdm_relay_is_empty(uint16_t relay)
{
    return tdm_ring_readable(&relays[relay - TDM_RELAY_FIRST].reader) == 0;
}
