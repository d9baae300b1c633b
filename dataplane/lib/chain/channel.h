/* A shard's line to one worker: numbered requests out, verdicts back in the same order.
 *
 * A packet stays here while the worker looks at a copy of it, so each is answered for even if the
 * switch loses a message or the worker dies. Little more than a window of requests is unanswered,
 * and the shards divide the worker's window, so the switch never finds the worker's ring full. The
 * worker's credit does the same for the front end's ring: see link/credit.h. */
#pragma once

#include "chain/step.h"
#include "link/ring_link.h"

enum { TDM_CHANNEL_SIZE = 2048, TDM_CHANNEL_ENDS = 128, TDM_CHANNEL_EPOCHS = 31 };

struct tdm_channel_owner {
    void *context;
    /* Both take back a packet that carries a frame, in the order of the requests. */
    void (*answered)(void *context, struct tdm_buffer *buffer, uint32_t seq,
                     struct tdm_verdict verdict);
    void (*failed)(void *context, struct tdm_buffer *buffer, uint32_t seq, enum tdm_drop reason);
};

struct tdm_channel {
    struct tdm_chain *chain;
    struct tdm_channel_owner owner;
    struct tdm_ring_link *rings; /* its owner may set this, or it uses the worker port */
    uint32_t path;
    uint32_t window; /* this shard's part of one of the next two */
    /* The worker's, and that of one without credit, which must leave room for all the others. */
    uint32_t own_window, shared_window;
    uint32_t queue_size;
    uint64_t timeout_ns; /* 0: once up, wait for ever */

    bool up;
    bool heard;            /* since the last poll */
    bool takes_logged_ids; /* its worker does: see TDM_H_LOGGED_ID */
    bool credited;         /* see TDM_H_CREDITED */
    bool outdated;         /* its worker would mix the shards up, so it is not used */
    bool owes_receipt;
    uint64_t receipt;
    uint64_t refused_ns; /* since when it has had requests that the port did not take, or 0 */
    uint64_t waiting_since_ns, last_sent_ns, heard_ns, polled_ns;
    uint64_t incarnation; /* what its worker calls itself */
    uint8_t epoch;        /* changes when another process has taken the worker's place; never 0 */

    /* Request numbers: [head, sent) await answers, and [sent, tail) room in the window. */
    uint32_t head, sent, tail;
    uint32_t unpushed; /* frames since the last with TDM_H_PUSH, or since the queue was empty */
    struct tdm_buffer *buffers[TDM_CHANNEL_SIZE];

    uint8_t ends[TDM_CHANNEL_ENDS * TDM_FLOW_END_LEN];
    unsigned end_count;
    uint64_t ends_since_ns; /* 0 until a poll has seen them */

    uint64_t frames, ends_sent, ends_lost, failures;
    uint64_t flows; /* its owner counts them */
};

/* For a chain with this configuration: each worker's credit, in units of TDM_CREDIT_UNIT. */
uint8_t tdm_channel_credit(const json_t *config);

/* The most requests that each channel of a step with these settings keeps. */
uint32_t tdm_channel_queue_size(const json_t *step);

/* One that an edit adds is taken to be up, since its worker has been started first. */
void tdm_channel_init(struct tdm_channel *channel, struct tdm_chain *chain, uint32_t path,
                      uint32_t window, uint64_t timeout_ns, struct tdm_channel_owner owner);
/* Takes its windows and the size of its queue from its step's settings. */
void tdm_channel_configure(struct tdm_channel *channel, const json_t *step);
void tdm_channel_cleanup(struct tdm_channel *channel);

static inline uint32_t tdm_channel_count(const struct tdm_channel *channel)
{
    return channel->tail - channel->head;
}

static inline bool tdm_channel_has_room(const struct tdm_channel *channel, uint32_t requests)
{
    return tdm_channel_count(channel) + requests <=
           channel->queue_size * channel->chain->queue_limit / TDM_QUEUE_MAX;
}

/* The packet of a request that is still unanswered, or NULL. */
static inline struct tdm_buffer *tdm_channel_buffer(const struct tdm_channel *channel, uint32_t seq)
{
    return seq - channel->head < tdm_channel_count(channel)
               ? channel->buffers[seq % TDM_CHANNEL_SIZE]
               : NULL;
}

/* Queues a frame, and fills in the header's path and number, and its kind unless it has one. False
 * if the queue is full. */
bool tdm_channel_submit(struct tdm_channel *channel, struct tdm_buffer *buffer,
                        struct tdm_header *header);

/* The worker hears of it after every frame submitted so far, and before any newer flow. */
void tdm_channel_end_flow(struct tdm_channel *channel, const struct tdm_flow_end *end);

/* Queues a request that carries no frame. False if the queue is full. */
bool tdm_channel_post(struct tdm_channel *channel, uint8_t kind, const uint8_t *body, uint32_t len);

/* Its owner calls this first, for every message from its worker. False if that is to be ignored. */
bool tdm_channel_hear(struct tdm_channel *channel, const struct tdm_header *header);

/* Fails every request that is unanswered. */
void tdm_channel_give_up(struct tdm_channel *channel, enum tdm_drop reason);

void tdm_channel_take_verdicts(struct tdm_channel *channel, uint32_t first_seq,
                               const uint8_t *verdicts, unsigned count);

enum tdm_step_load tdm_channel_load(const struct tdm_channel *channel);
json_t *tdm_channel_report(const struct tdm_channel *channel);

/* Sends what the window allows, and heartbeats. Fails everything if the worker stays silent. */
void tdm_channel_poll(struct tdm_channel *channel, uint64_t now_ns);
