/* Answers for a packet that is only described, by sending it through a copy of the chain.
 *
 * The copy has the chain's steps as they are now, each copied flat, and a flow table that borrows
 * from the real one. It has no port, log, journal or checkpoint. So the steps' own code decides,
 * and all that it counts, makes or remembers goes with the copy. What a step keeps behind a pointer
 * is still the real thing: see `rehearse` in chain/step.h. */
#pragma once

#include "chain/step.h"

/* For the control socket. The request has the "side", the "length" of a frame, and its "head" in
 * hexadecimal. The rest is zeros, and the checksums are filled in. It must be whole IP. Returns a
 * new reference, with a "packet" as in a trace. */
json_t *tdm_rehearse(struct tdm_chain *first, const json_t *request);
