#include "packet/link_protocol.h"

#include <string.h>

enum { ETHER_SLOW = 0x8809, ETHER_LLDP = 0x88cc };

/* IEEE 802.1AX. */
enum { LACP_SUBTYPE = 1, MARKER_SUBTYPE = 2, LACP_LEN = 110, LACP_ACTOR_STATE = 18 };
enum { LACP_COLLECTING_AND_DISTRIBUTING = 0x30, FRAME_CHECK_LEN = 4 };

/* RFC 5880, 5881 and 7130. The longest packet has a keyed SHA-1. */
enum { BFD_PORT = 3784, BFD_ECHO_PORT = 3785, BFD_BUNDLE_PORT = 6784 };
enum { BFD_VERSION = 1, BFD_STATE_UP = 3, BFD_LEN_MIN = 24, BFD_LEN_MAX = 52 };

static bool is_for_the_nearest_bridge(const struct tdm_packet *packet)
{
    static const uint8_t reserved[] = {0x01, 0x80, 0xc2, 0, 0};
    return memcmp(packet->data, reserved, sizeof reserved) == 0 && packet->data[5] < 0x10;
}

static bool is_lacp(const struct tdm_packet *packet)
{
    uint32_t len = packet->len - packet->l3;
    return len >= LACP_LEN && len <= LACP_LEN + FRAME_CHECK_LEN &&
           (packet->data[packet->l3] == LACP_SUBTYPE || packet->data[packet->l3] == MARKER_SUBTYPE);
}

static bool is_bfd(const struct tdm_packet *packet)
{
    const uint8_t *bfd = packet->data + packet->payload;
    uint32_t len = packet->end - packet->payload;
    return (packet->dport == BFD_PORT || packet->dport == BFD_BUNDLE_PORT) &&
           packet->data[packet->l3 + (packet->family == 4 ? 8 : 7)] == UINT8_MAX &&
           len >= BFD_LEN_MIN && len <= BFD_LEN_MAX && bfd[0] >> 5 == BFD_VERSION && bfd[3] == len;
}

enum tdm_link_protocol tdm_link_protocol_of(const struct tdm_packet *packet)
{
    if (packet->ether_type == ETHER_LLDP && is_for_the_nearest_bridge(packet))
        return TDM_LINK_LLDP;
    if (packet->ether_type == ETHER_SLOW && is_for_the_nearest_bridge(packet) && is_lacp(packet))
        return TDM_LINK_LACP;
    if ((packet->flags & (TDM_P_PLAIN | TDM_P_WRAPPED)) != TDM_P_PLAIN ||
        packet->proto != IPPROTO_UDP)
        return TDM_LINK_NONE;
    if (packet->dport == BFD_ECHO_PORT)
        return TDM_LINK_BFD_ECHO;
    return is_bfd(packet) ? TDM_LINK_BFD : TDM_LINK_NONE;
}

bool tdm_link_protocol_says_up(const struct tdm_packet *packet)
{
    if (packet->ether_type != ETHER_SLOW)
        return packet->data[packet->payload + 1] >> 6 == BFD_STATE_UP;
    const uint8_t *lacp = packet->data + packet->l3;
    return lacp[0] == LACP_SUBTYPE && (lacp[LACP_ACTOR_STATE] & LACP_COLLECTING_AND_DISTRIBUTING) ==
                                          LACP_COLLECTING_AND_DISTRIBUTING;
}
