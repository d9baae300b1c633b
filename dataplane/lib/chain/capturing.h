/* The front end's part of the rolling capture: it copies packets as they arrive or are made, before
 * any step can drop or change them, and sends them to a recorder on the host. No packet waits.
 *
 * A translated flow's copies all get the addresses and ports of its first packet, so they are one
 * conversation. Each flow's packets are numbered, so a reader can tell what is absent and why. */
#pragma once

#include "chain/step.h"

enum { TDM_CAPTURING_MBUFS = 258 };

/* For a configuration that has "capture". It may run beside the traffic. NULL on failure. */
struct tdm_capturing *tdm_capturing_create(struct tdm_chain *chain, const json_t *settings,
                                           struct tdm_error *error);
void tdm_capturing_destroy(struct tdm_capturing *capturing);

/* Has the chain capture as `wanted` says, or with NULL no more. Returns what is left to destroy,
 * which any thread may do. */
struct tdm_capturing *tdm_capturing_apply(struct tdm_chain *chain, struct tdm_capturing *wanted);

/* Takes packets that have just been given their flows. */
void tdm_capturing_add(struct tdm_capturing *capturing, struct tdm_buffer *const *buffers,
                       unsigned count);

/* Takes a packet that is about to be dropped before it has been given its flow. */
void tdm_capturing_add_untracked(struct tdm_capturing *capturing, const struct tdm_buffer *buffer);

/* Takes a packet that the chain has made because of `cause`, which may be NULL. */
void tdm_capturing_add_made(struct tdm_capturing *capturing, const struct tdm_buffer *buffer,
                            const struct tdm_buffer *cause);

/* Whether it wants no more of the flow's packets. */
bool tdm_capturing_done_with(const struct tdm_capturing *capturing, const struct tdm_flow *flow);

/* Takes a message on the recorder's path. False, leaving `mbuf`, if it makes no sense. */
bool tdm_capturing_receive(struct tdm_capturing *capturing, const struct tdm_header *header,
                           struct rte_mbuf *mbuf);

/* Once a capture that was turned off has sent its last packets, this sets chain->capturing to
 * NULL. */
void tdm_capturing_poll(struct tdm_capturing *capturing, uint64_t now_ns);

/* From now on it sends without delay, and is busy until the recorder has answered for all. */
void tdm_capturing_finish(struct tdm_capturing *capturing);
bool tdm_capturing_busy(const struct tdm_capturing *capturing);

/* A new reference. */
json_t *tdm_capturing_report(const struct tdm_capturing *capturing);
