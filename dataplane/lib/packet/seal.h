/* How the switch tells the front end that it has made a packet's checksums itself.
 *
 * It adds a secret behind the datagram, which the two alone know, and the front end takes that off
 * again. To them both, any other bytes there are padding. edge/seal.h is the switch's side. */
#pragma once

#include "packet/packet.h"

enum { TDM_SEAL_LEN = 16 };

struct tdm_seal {
    bool known;
    uint8_t secret[TDM_SEAL_LEN];
};

/* From hexadecimal digits. With NULL or any other text, the seal is not known. */
struct tdm_seal tdm_seal_parse(const char *text);

/* Whether a seal behind it would be found, and would save more than it costs. */
static inline bool tdm_seal_suits(const struct tdm_packet *packet)
{
    return (packet->flags & (TDM_P_PLAIN | TDM_P_WRAPPED)) == TDM_P_PLAIN &&
           packet->end - packet->payload >= TDM_LONG_PAYLOAD;
}

/* If the packet has the seal, shortens it by that, marks its checksums as right, and returns true.
 */
bool tdm_seal_remove(const struct tdm_seal *seal, struct tdm_packet *packet);
