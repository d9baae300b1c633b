/* Seals the segments that a kernel port has cut, on their way to the front end: packet/seal.h.
 *
 * Inside the switch, such a segment has only a flag in its mbuf, which no port's peer can set. This
 * library is preloaded, so it sees what goes to each vhost-user port, and adds the secret for the
 * front end's alone. Two environment variables turn that on:
 *
 *     TANDEM_SEAL          the secret
 *     TANDEM_SEAL_SOCKETS  how the paths of the front end's sockets start */
#pragma once

#include <stdint.h>

/* For an mbuf's ol_flags; 0 if nothing is sealed. Not for pollers. */
uint64_t tdm_edge_seal_flag(void);
