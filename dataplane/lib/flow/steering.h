/* Which of several shards has a flow. docs/reference/cores.md gives the rules.
 *
 * The hash has no secret, so a flow has the same shard in every run with as many shards. */
#pragma once

#include <rte_common.h>

#include "base/bytes.h"
#include "flow/flow_key.h"

enum { TDM_SHARDS_MAX = 32, TDM_NO_SHARD = TDM_SHARDS_MAX };

/* It looks at addresses and ports, and not at VLANs. */
unsigned tdm_steer_key(const struct tdm_flow_key *key, unsigned shard_count);

/* For any packet. An ICMP error goes with the flow that it quotes, a later fragment by its two
 * addresses, and a frame that is not IP to shard 0. */
unsigned tdm_steer_packet(const struct tdm_packet *packet, unsigned shard_count);

/* Which shard has each fragmented datagram, since only its head has the ports. Any thread may use
 * it, without a lock. It has a fixed size: under a flood, the oldest heads are forgotten. */
struct tdm_datagram_owners;

/* For free(). */
struct tdm_datagram_owners *tdm_datagram_owners_create(void);
void tdm_datagram_owners_note(struct tdm_datagram_owners *owners, const struct tdm_packet *head,
                              unsigned shard, uint32_t now);

/* TDM_NO_SHARD if no head is known. */
unsigned tdm_datagram_owners_find(const struct tdm_datagram_owners *owners,
                                  const struct tdm_packet *tail, uint32_t now);

/* Changes with each head that is noted. */
uint32_t tdm_datagram_owners_version(const struct tdm_datagram_owners *owners);

/* The two directions of a connection in these tunnels have different ports outside. */
static inline bool tdm_steer_is_tunnel_port(uint16_t port)
{
    enum { GTP_U = 2152, VXLAN = 4789, VXLAN_GPE = 4790, GENEVE = 6081, LINUX_VXLAN = 8472 };
    return port == GTP_U || port == VXLAN || port == VXLAN_GPE || port == GENEVE ||
           port == LINUX_VXLAN;
}

/* The same for either order of the two ends. */
static __rte_always_inline unsigned tdm_steer_ends(const uint8_t *first, const uint8_t *second,
                                                   bool is_ipv6, uint8_t proto, uint16_t first_port,
                                                   uint16_t second_port, unsigned shard_count)
{
    const uint64_t odd = UINT64_C(0x9e3779b97f4a7c15);
    if (proto == IPPROTO_UDP &&
        (tdm_steer_is_tunnel_port(first_port) || tdm_steer_is_tunnel_port(second_port)))
        first_port = second_port = 0;
    uint64_t ends[2] = {first_port, second_port};
    for (unsigned at = 0; at < (is_ipv6 ? 16u : 4u); at += 4) {
        ends[0] = (ends[0] * odd) ^ tdm_get32(first + at);
        ends[1] = (ends[1] * odd) ^ tdm_get32(second + at);
    }
    __uint128_t product = (__uint128_t)(ends[0] ^ odd) * (ends[1] ^ odd);
    uint64_t hash = ((uint64_t)product ^ (uint64_t)(product >> 64)) * odd;
    return (unsigned)((hash >> 32) * shard_count >> 32);
}

/* The same as tdm_steer_packet() without a parse, for whole TCP and UDP packets that have at most
 * one tag and no IP options. TDM_NO_SHARD for any other frame. */
static __rte_always_inline unsigned tdm_steer_frame(const uint8_t *frame, uint32_t len,
                                                    unsigned shard_count)
{
    enum { TAG = 4, IPV4 = 20, IPV6 = 40, PORTS = 4, FRAGMENT_BITS = 0x3fff };
    if (len < TDM_FRAME_MIN + TAG + IPV4 + PORTS)
        return TDM_NO_SHARD;
    const uint8_t *ip = frame + TDM_FRAME_MIN;
    if (tdm_get16(ip - 2) == TDM_ETHER_VLAN)
        ip += TAG;
    uint16_t type = tdm_get16(ip - 2);
    if (type == TDM_ETHER_IPV4 && ip[0] == 0x45 && !(tdm_get16(ip + 6) & FRAGMENT_BITS) &&
        (ip[9] == IPPROTO_TCP || ip[9] == IPPROTO_UDP))
        return tdm_steer_ends(ip + 12, ip + 16, false, ip[9], tdm_get16(ip + IPV4),
                              tdm_get16(ip + IPV4 + 2), shard_count);
    if (type == TDM_ETHER_IPV6 && len >= TDM_FRAME_MIN + TAG + IPV6 + PORTS &&
        (ip[6] == IPPROTO_TCP || ip[6] == IPPROTO_UDP))
        return tdm_steer_ends(ip + 8, ip + 24, true, ip[6], tdm_get16(ip + IPV6),
                              tdm_get16(ip + IPV6 + 2), shard_count);
    return TDM_NO_SHARD;
}
