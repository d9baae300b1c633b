/* DPDK set-up, and a queue in front of a port. A frame always fills exactly one mbuf. */
#pragma once

#include <jansson.h>
#include <rte_ethdev.h>
#include <rte_mbuf.h>

#include "base/error.h"
#include "link/header.h"

enum { TDM_RING_SIZE = 1024, TDM_OUTBOX_SIZE = 2048 };

/* Reads the JSON file that configures a program. A new reference, or NULL. */
json_t *tdm_config_load(const char *path, struct tdm_error *error);

/* Starts DPDK with a JSON array of arguments. Blocks until the switch has connected to every
 * virtio-user device among them. */
bool tdm_eal_start(const json_t *arguments, struct tdm_error *error);

/* Each mbuf holds TDM_MESSAGE_MAX bytes, with headroom for one more chain header. Its data begins
 * a cache line, so one prefetch brings a frame's headers. */
struct rte_mempool *tdm_pool_create(unsigned count, unsigned private_size, struct tdm_error *error);

/* Starts the named device with one queue each way. */
bool tdm_port_start(const char *device, struct rte_mempool *pool, uint16_t *port,
                    struct tdm_error *error);

/* Likewise, with so many. Each queue is for one thread. */
bool tdm_port_start_queues(const char *device, struct rte_mempool *pool, unsigned queues,
                           uint16_t *port, struct tdm_error *error);

/* Wherever a port is given to send or receive, this names one of its queues. A port's own number
 * names its first. */
enum { TDM_QUEUE_SHIFT = 10, TDM_PORT_QUEUES_MAX = 32 };
static inline uint16_t tdm_port_queue(uint16_t port, unsigned queue)
{
    return (uint16_t)(queue << TDM_QUEUE_SHIFT | port);
}

static inline uint16_t tdm_queue_port(uint16_t queue)
{
    return queue & ((1u << TDM_QUEUE_SHIFT) - 1);
}

static inline uint16_t tdm_queue_index(uint16_t queue)
{
    return queue >> TDM_QUEUE_SHIFT;
}

static inline uint16_t tdm_port_receive(uint16_t port, struct rte_mbuf **mbufs, uint16_t count)
{
    return rte_eth_rx_burst(tdm_queue_port(port), tdm_queue_index(port), mbufs, count);
}

/* Returns how many it took: none while the switch is away. It may be given a relay: see
 * link/relay.h. */
uint16_t tdm_port_send(uint16_t port, struct rte_mbuf **mbufs, uint16_t count);

/* Writes a message into an empty mbuf. `len` is at most TDM_FRAME_MAX. */
void tdm_message_fill(struct rte_mbuf *mbuf, const struct tdm_header *header, const uint8_t *body,
                      uint32_t len);

/* A new mbuf that holds a header and `len` bytes of body, or NULL if the pool is empty. */
struct rte_mbuf *tdm_message_create(struct rte_mempool *pool, const struct tdm_header *header,
                                    const uint8_t *body, uint32_t len);

static inline bool tdm_message_read(const struct rte_mbuf *mbuf, struct tdm_header *header)
{
    return mbuf->nb_segs == 1 &&
           tdm_header_read(header, rte_pktmbuf_mtod(mbuf, const uint8_t *), mbuf->data_len);
}

static inline uint8_t *tdm_message_body(const struct rte_mbuf *mbuf)
{
    return rte_pktmbuf_mtod_offset(mbuf, uint8_t *, TDM_HEADER_LEN);
}

static inline uint32_t tdm_message_body_len(const struct rte_mbuf *mbuf)
{
    return mbuf->data_len - (uint32_t)TDM_HEADER_LEN;
}

/* Keeps what a port cannot take yet, in order. */
struct tdm_outbox {
    uint16_t port;
    uint32_t head, tail;
    struct rte_mbuf *mbufs[TDM_OUTBOX_SIZE];
};

static inline uint32_t tdm_outbox_count(const struct tdm_outbox *outbox)
{
    return outbox->tail - outbox->head;
}

/* False, with `mbuf` still the caller's, if the outbox is full. */
static inline bool tdm_outbox_push(struct tdm_outbox *outbox, struct rte_mbuf *mbuf)
{
    if (tdm_outbox_count(outbox) == TDM_OUTBOX_SIZE)
        return false;
    outbox->mbufs[outbox->tail++ % TDM_OUTBOX_SIZE] = mbuf;
    return true;
}

void tdm_outbox_flush(struct tdm_outbox *outbox);
