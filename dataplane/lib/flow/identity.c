#include "flow/identity.h"

#include <resolv.h>
#include <rte_common.h>
#include <sha1.h>
#include <string.h>

#include "base/bytes.h"

/* The types of ICMP that ask and answer, ping first. Any other goes one way. */
static const uint8_t exchanges4[][2] = {{8, 0}, {13, 14}, {15, 16}, {10, 9}, {17, 18}};
static const uint8_t exchanges6[][2] = {{128, 129}, {130, 131}, {133, 134},
                                        {135, 136}, {139, 140}, {144, 145}};

/* What stands for the ports of its sender and its receiver. False if it goes one way. */
static bool icmp_ports(const struct tdm_flow_key *key, uint16_t ports[2])
{
    bool is_v4 = key->proto == IPPROTO_ICMP;
    const uint8_t(*exchanges)[2] = is_v4 ? exchanges4 : exchanges6;
    size_t count = is_v4 ? RTE_DIM(exchanges4) : RTE_DIM(exchanges6);
    ports[0] = key->flags & TDM_KEY_ICMP_MESSAGE ? key->port[0] >> 8 : exchanges[0][0];
    ports[1] = key->port[0] & 0xff;
    for (size_t i = 0; i < count; i++) {
        if (ports[0] == exchanges[i][0] || ports[0] == exchanges[i][1]) {
            ports[1] = exchanges[i][ports[0] == exchanges[i][0]];
            return true;
        }
    }
    return false;
}

struct tdm_community_id tdm_community_id(const struct tdm_flow_key *key, unsigned source)
{
    if (key->proto == IPPROTO_SCTP && !key->port[0] && !key->port[1])
        return (struct tdm_community_id){""};
    size_t len = key->flags & TDM_KEY_IPV6 ? 16 : 4;
    bool is_icmp = key->proto == IPPROTO_ICMP || key->proto == IPPROTO_ICMPV6;
    const uint8_t *addresses[2] = {key->address[source], key->address[!source]};
    uint16_t ports[2] = {key->port[source], key->port[!source]};
    bool both_ways = !is_icmp || icmp_ports(key, ports);
    int order = memcmp(addresses[0], addresses[1], len);
    bool first = both_ways && (order ? order > 0 : ports[0] > ports[1]);

    uint8_t tuple[2 + 2 * 16 + 2 + 4] = {0}, *rest = tuple + 2 + 2 * len;
    memcpy(tuple + 2, addresses[first], len);
    memcpy(tuple + 2 + len, addresses[!first], len);
    rest[0] = key->proto;
    tdm_put16(rest + 2, ports[first]);
    tdm_put16(rest + 4, ports[!first]);

    SHA1_CTX hash;
    uint8_t digest[SHA1_DIGEST_LENGTH];
    SHA1Init(&hash);
    SHA1Update(&hash, tuple,
               (size_t)(rest - tuple) + (tdm_community_id_takes_ports(key->proto) ? 6 : 2));
    SHA1Final(digest, &hash);
    struct tdm_community_id id = {"1:"};
    b64_ntop(digest, sizeof digest, id.text + 2, sizeof id.text - 2);
    return id;
}

struct tdm_community_id tdm_community_id_of(const struct tdm_packet *packet)
{
    if (packet->flags & (TDM_P_TAIL | TDM_P_MALFORMED))
        return (struct tdm_community_id){""};
    struct tdm_flow_key key;
    unsigned sender = tdm_flow_key_make(&key, packet);
    bool is_ping = tdm_packet_is_icmp(packet) && !(key.flags & TDM_KEY_ICMP_MESSAGE);
    return tdm_community_id(&key, sender ^ (is_ping && !tdm_flow_is_opener(packet)));
}
