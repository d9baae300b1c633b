/* Local traffic: that between the inside ports of a chain whose VMs share one uplink.
 *
 * Both of its directions arrive from inside. The switch knows which port has which MAC address, and
 * flags a frame for another VM by setting the group bit of its source address, which no VM may do.
 * If it does not know the destination, as after its own restart, it sets that address's group bit
 * too, and the frame is local only if its flow is. The chain clears both bits.
 *
 * The VM that opens a connection is then inside, as ever, and the one that answers stands outside:
 * its packets cross the steps in reverse. So each packet crosses once, and steps see the two sides
 * that they know. A local packet always leaves towards the inside ports, so it cannot be used to
 * get anything past a firewall and out by the uplink. */
#pragma once

#include "chain/step.h"

/* Takes new packets, and settles `local` and `side` for the first of them, at least one. Returns
 * how many. They agree in both, and must be admitted before the next call. */
unsigned tdm_local_sort(struct tdm_chain *chain, struct tdm_buffer **buffers, unsigned count);

/* For a packet that is not sorted yet: whether the switch knows that it is for another VM. */
bool tdm_local_is_certain(const struct tdm_chain *chain, const struct tdm_packet *packet,
                          enum tdm_side side);

/* For a step that keeps a frame from inside off the uplink. True if other VMs may want it: the
 * frame is then local, and the step lets it go on. */
bool tdm_local_keep_inside(const struct tdm_chain *chain, struct tdm_buffer *buffer);
