/* How a member of a cluster joins and leaves the path between two switches or routers.
 *
 * Those spread flows over the members whose LACP or BFD is up. The gate lets such frames go round
 * the steps while the member is allowed in the path and can inspect, and drops them otherwise. Data
 * is still forwarded, so none is lost while the neighbours move it. Only a standby stops that too.
 * A chain that is not a cluster's has its gate off. */
#pragma once

#include "chain/chain.h"

/* Its first orders are the "gate" of `config`. For the caller to free(). NULL if memory is short.
 */
struct tdm_gate *tdm_gate_create(struct tdm_chain *chain, const json_t *config);

/* Takes the request's "orders" for all shards, if it has any, and replies with the "path". Orders
 * without a "role" turn the gate off. appliance/runtime/gate.py has their other keys. */
json_t *tdm_gate_answer(struct tdm_chain *chain, const json_t *request);

/* The whole chain's. A new reference, or NULL while the gate is off. */
json_t *tdm_gate_report(const struct tdm_gate *gate);

/* For each turn. It sets the chain's `gated` and `silent`. */
void tdm_gate_poll(struct tdm_gate *gate, uint64_t now_ns);

/* For a sign that another member is active too. It counts only while this one hears no other. */
void tdm_gate_note_rival(struct tdm_gate *gate);

/* For new packets of a chain that is `gated`. Leaves those for the steps at the front of `buffers`,
 * and returns their number. */
unsigned tdm_gate_filter(struct tdm_gate *gate, struct tdm_buffer **buffers, unsigned count);
