/* Sends long flows that every step is done with past the front end, and takes them back.
 *
 * The front end goes on owning such a flow. It learns what the steps do to the flow's frames by
 * watching one cross the chain each way, and orders a route for each direction from the offloader,
 * which is part of the switch. The offloader answers with tallies of what each route has carried.
 * docs/reference/offload.md has the whole story. */
#pragma once

#include "chain/step.h"

/* NULL if memory is short. */
struct tdm_offload *tdm_offload_create(struct tdm_chain *chain);
void tdm_offload_destroy(struct tdm_offload *offload);

/* Whether the flow is under way, and every step that sees it is done with it. */
bool tdm_offload_is_allowed(const struct tdm_chain *chain, struct tdm_flow *flow);

/* Sees packets that have just been given their flows. */
void tdm_offload_arrived(struct tdm_offload *offload, struct tdm_buffer *const *buffers,
                         unsigned count);

/* Sees packets that have crossed every step. Leaves those that go on at the front of `buffers`, and
 * returns their number. The others go to tdm_chain_leave() again later. */
unsigned tdm_offload_leaving(struct tdm_offload *offload, struct tdm_buffer **buffers,
                             unsigned count);

/* For a flow whose `offload` is not 0. */
void tdm_offload_flow_ended(struct tdm_offload *offload, struct tdm_flow *flow);

/* Has every flow looked at again without delay. */
void tdm_offload_review_soon(struct tdm_offload *offload);

/* Takes a message on the offloader's path. False, leaving `mbuf`, if it makes no sense. */
bool tdm_offload_receive(struct tdm_offload *offload, const struct tdm_header *header,
                         struct rte_mbuf *mbuf, uint64_t now_ns);

/* True if it has more to do at once. */
bool tdm_offload_poll(struct tdm_offload *offload, uint64_t now_ns);

/* Takes every flow back for good. It is busy until the last counts have come. */
void tdm_offload_finish(struct tdm_offload *offload);
bool tdm_offload_busy(const struct tdm_offload *offload);

/* TDM_PATH_FRONT unless a route carries the flow. */
enum tdm_path tdm_offload_path_of(const struct tdm_offload *offload, const struct tdm_flow *flow);

/* A new reference. */
json_t *tdm_offload_report(const struct tdm_offload *offload);
