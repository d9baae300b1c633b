/* The two names that a flow has in EVE records. docs/reference/investigating.md explains them.
 * tdm_eve_flow_id() is in the header that monitors use too. */
#pragma once

#include "flow/flow_key.h"
#include "tandem/eve.h"

struct tdm_community_id {
    char text[TDM_COMMUNITY_ID_SIZE];
};

/* For ICMP, types stand for them. */
static inline bool tdm_community_id_takes_ports(uint8_t proto)
{
    return proto == IPPROTO_TCP || proto == IPPROTO_UDP || proto == IPPROTO_SCTP ||
           proto == IPPROTO_ICMP || proto == IPPROTO_ICMPV6;
}

/* Version 1, with seed 0. `source` is the end that asked for a ping, or sent any other ICMP, and
 * matters for nothing else. Empty for SCTP without ports, which the front end does not read. */
struct tdm_community_id tdm_community_id(const struct tdm_flow_key *key, unsigned source);

/* `packet` is sound IP. Empty for a fragment that has no ports. */
struct tdm_community_id tdm_community_id_of(const struct tdm_packet *packet);
