/* TCP's selective acknowledgements (RFC 2018). */
#pragma once

#include "packet/packet.h"

/* Takes the blocks that begin at `seq` or later out of a TCP segment, and adjusts its checksum. The
 * header keeps its length. A segment whose options are signed (RFC 5925) is left alone. */
void tdm_sack_remove_from(struct tdm_packet *segment, uint32_t seq);
