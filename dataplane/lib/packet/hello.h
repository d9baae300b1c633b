/* The first words of the encrypted protocols. */
#pragma once

#include <netinet/in.h>
#include <string.h>

#include "base/bytes.h"
#include "packet/packet.h"

/* Whether a TCP or UDP packet's data starts with that end's hello of TLS, QUIC or SSH. */
static inline bool tdm_packet_is_hello(const struct tdm_packet *packet, bool from_client)
{
    enum { GREETING_MIN = 6, TLS_HANDSHAKE = 22, QUIC_LONG_HEADER = 0x80, QUIC_2 = 0x6b3343cf };
    const uint8_t *data = packet->data + packet->payload;
    if (packet->end - packet->payload < GREETING_MIN)
        return false;
    if (packet->proto == IPPROTO_UDP)
        return (data[0] & QUIC_LONG_HEADER) &&
               (tdm_get32(data + 1) == 1 || tdm_get32(data + 1) == QUIC_2);
    return (data[0] == TLS_HANDSHAKE && data[1] == 3 && data[5] == (from_client ? 1 : 2)) ||
           memcmp(data, "SSH-2.", GREETING_MIN) == 0;
}
