/* Which shard has a packet, in a chain that translates. No hash brings a flow's two keys together,
 * so each shard lists its flows in a directory, and a packet goes to the shard that has its key.
 * Only a flow's first packet is placed by a rule: that of a step, or else the hash.
 *
 * A chain keeps its directory until it stops. So no edit moves a flow, whatever rules it changes.
 */
#pragma once

#include "chain/rewrite.h"

/* For the `init` of a step that translates. With one shard it does nothing. */
bool tdm_placement_init(struct tdm_chain *chain, struct tdm_error *error);

/* The shard that has a flow with this key, or TDM_NO_SHARD. That is also the answer of a chain
 * without a directory. */
unsigned tdm_placement_find(const struct tdm_chain *chain, const struct tdm_flow_key *key);

/* The one shard that may bind an inside endpoint, and so has all flows that use its binding. */
unsigned tdm_placement_home(const struct tdm_chain *chain, struct tdm_endpoint inside);
