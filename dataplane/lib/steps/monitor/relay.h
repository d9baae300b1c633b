/* Shows the flows of all shards to the one instance of a module, which runs in the first.
 *
 * The other shards send it copies of their packets. No packet waits for that: a copy for which the
 * backlog has no room is counted, and the module finds a hole. A flow's end is never lost. */
#pragma once

#include <stdatomic.h>
#include <sys/queue.h>

#include "chain/step.h"
#include "steps/monitor/watch.h"

/* What a monitor step's twins share. */
struct tdm_relay {
    struct tdm_note *_Atomic posted; /* the newest first */
    atomic_size_t backlog;           /* the bytes of the copies */
    atomic_uint closed;              /* how many senders will send no more */
};

/* For the step's `discard_shared`. */
void tdm_relay_discard(void *relay);

/* Whether a replay should hold its packets back. */
bool tdm_relay_is_congested(const struct tdm_relay *relay);

/* In each shard but the first. */

struct tdm_relay_sender {
    struct tdm_relay *relay;
    struct tdm_note *newest, *oldest; /* of those that are not yet posted */
    bool closed;
    uint64_t missed; /* packets */
};

/* A flow, in its own shard. */
struct tdm_relayed;

/* NULL if memory is short. */
struct tdm_relayed *tdm_relay_start(void);

/* False once the module has no more use for the flow. */
bool tdm_relay_packet(struct tdm_relay_sender *sender, struct tdm_relayed *flow,
                      const struct tdm_buffer *buffer);

/* The flow is then the first shard's to free. */
void tdm_relay_end(struct tdm_relay_sender *sender, struct tdm_relayed *flow, uint64_t time_ns);

/* Passes on what the last two have gathered. */
void tdm_relay_post(struct tdm_relay_sender *sender, struct tdm_chain *chain);

/* Once every flow has been ended and posted. */
void tdm_relay_close(struct tdm_relay_sender *sender);

/* In the first shard. */

struct tdm_relay_receiver {
    struct tdm_relay *relay;
    struct tdm_watches *watches;
    struct tdm_note *due; /* the oldest first */
    LIST_HEAD(, tdm_relayed) watched;
};

/* Raises the events of some of what has been posted. True if there was any. */
bool tdm_relay_receive(struct tdm_relay_receiver *receiver);

bool tdm_relay_has_more(const struct tdm_relay_receiver *receiver);

/* Whether so many senders have closed, and all that they sent has been received. */
bool tdm_relay_is_over(const struct tdm_relay_receiver *receiver, unsigned senders);

/* For a module that must stop sooner: ends the watches of the other shards' flows. */
void tdm_relay_cut_short(struct tdm_relay_receiver *receiver, uint64_t time_ns);
