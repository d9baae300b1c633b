/* For a step that judges packets one by one, of which some must wait: a fragment for its head, or a
 * packet for an ARP reply. */
#pragma once

#include "chain/step.h"

enum { TDM_WAITING_MAX = 256, TDM_WAITING_SECONDS = 2 };

/* What becomes of a packet: one of these, or an enum tdm_drop. */
enum { TDM_GO = TDM_DROP_NONE, TDM_KEEP, TDM_TAKEN /* the step has disposed of it */ };

/* Is asked again about a packet that it keeps, for which it must have changed nothing. It may not
 * keep a packet at its `last_chance`. */
typedef unsigned tdm_judge_fn(struct tdm_step *step, struct tdm_buffer *buffer, bool last_chance);

struct tdm_waiting {
    struct tdm_buffer *buffers[TDM_WAITING_MAX];
    unsigned count;
    uint32_t tried_at, arp_heard, heads_seen;
    bool retry_due; /* its step sets this when a packet may have become ready */
};

/* Carries out what `judge` has just said of a packet. True if it goes on at once. */
bool tdm_waiting_settle(struct tdm_waiting *waiting, struct tdm_step *step, tdm_judge_fn *judge,
                        struct tdm_buffer *buffer, unsigned outcome);

/* A whole `process`. */
unsigned tdm_waiting_process(struct tdm_waiting *waiting, struct tdm_step *step,
                             tdm_judge_fn *judge, struct tdm_buffer **buffers, unsigned count);

/* Judges the packets again if they have been stirred, after ARP, once a second, and at their
 * `last_chance`. A fragment whose head has gone to another shard goes on waiting there, in the same
 * member of the step's twin. Not from within `process`. */
void tdm_waiting_retry(struct tdm_waiting *waiting, struct tdm_step *step, tdm_judge_fn *judge,
                       bool last_chance);

void tdm_waiting_cleanup(struct tdm_waiting *waiting);

/* Looks again for the head of a later fragment. True if the packet is one whose head is unknown. */
bool tdm_waiting_is_orphan(struct tdm_chain *chain, struct tdm_buffer *buffer);
