/* Tells the frames by which two neighbours watch the link between them. None of these can have
 * crossed a router, and none carries a user's data. */
#pragma once

#include "packet/packet.h"

enum tdm_link_protocol {
    TDM_LINK_NONE,
    TDM_LINK_LLDP,
    TDM_LINK_LACP,     /* and its marker protocol */
    TDM_LINK_BFD,      /* a control packet for one hop, or for one member of a bundle */
    TDM_LINK_BFD_ECHO, /* only its port tells it, since its content is the sender's own */
};

enum tdm_link_protocol tdm_link_protocol_of(const struct tdm_packet *packet);

/* For LACP and BFD: whether the sender says that it uses the link. */
bool tdm_link_protocol_says_up(const struct tdm_packet *packet);
