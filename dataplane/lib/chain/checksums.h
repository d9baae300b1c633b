/* Which packets have their checksums verified, and when.
 *
 * All do, but for two kinds. The switch has just made those of a sealed packet: see packet/seal.h.
 * And the long packets of a flow that every step is done with pass unread, as they would if it were
 * offloaded. If such a checksum is bad it stays so, and the receiver discards the packet. */
#pragma once

#include "chain/step.h"

/* For a packet that has just arrived. It may put the TCP or UDP checksum off. */
void tdm_checksums_admit(struct tdm_chain *chain, struct tdm_buffer *buffer);

/* The tracker's `found`: verifies what was put off, unless no step reads the flow. */
void tdm_checksums_decide(struct tdm_tracker *tracker, struct tdm_track *track,
                          struct tdm_flow *flow);

/* A step calls this before it reads a payload, since it may have taken the flow back just now. */
void tdm_checksums_require(struct tdm_chain *chain, struct tdm_buffer *buffer);
