#include "flow/flow_key.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/bytes.h"

_Static_assert(sizeof(struct tdm_flow_key) == 44, "a key has no padding");

static unsigned echo_request(const struct tdm_packet *packet)
{
    return packet->family == 4 ? 8 : 128;
}

static unsigned echo_reply(const struct tdm_packet *packet)
{
    return packet->family == 4 ? 0 : 129;
}

unsigned tdm_flow_key_make(struct tdm_flow_key *key, const struct tdm_packet *packet)
{
    *key = (struct tdm_flow_key){.proto = packet->proto};
    memcpy(key->vlan, packet->vlan, sizeof key->vlan);

    uint16_t sport = packet->sport;
    uint16_t dport = packet->dport;
    if (tdm_packet_is_icmp(packet)) {
        const uint8_t *icmp = packet->data + packet->l4;
        bool echo = icmp[0] == echo_request(packet) || icmp[0] == echo_reply(packet);
        sport = dport = tdm_get16(echo ? icmp + 4 : icmp);
        key->flags = echo ? 0 : TDM_KEY_ICMP_MESSAGE;
    }

    const uint8_t *src = tdm_packet_src(packet);
    const uint8_t *dst = tdm_packet_dst(packet);
    unsigned sender;
    if (packet->family == 4) {
        uint32_t from = tdm_get32(src);
        uint32_t to = tdm_get32(dst);
        sender = from != to ? from > to : sport > dport;
        memcpy(key->address[sender], src, 4);
        memcpy(key->address[!sender], dst, 4);
    } else {
        int order = memcmp(src, dst, 16);
        sender = order ? order > 0 : sport > dport;
        memcpy(key->address[sender], src, 16);
        memcpy(key->address[!sender], dst, 16);
        key->flags |= TDM_KEY_IPV6;
    }
    key->port[sender] = sport;
    key->port[!sender] = dport;
    return sender;
}

uint32_t tdm_flow_key_pair_hash(const struct tdm_flow_key *key)
{
    return (uint32_t)XXH3_64bits(key->address, sizeof key->address);
}

uint64_t tdm_flow_key_hash(const struct tdm_flow_key *key)
{
    return XXH3_64bits(key, sizeof *key);
}

bool tdm_flow_is_opener(const struct tdm_packet *packet)
{
    if (tdm_packet_is_icmp(packet))
        return packet->dport == echo_request(packet);
    return (tdm_packet_tcp_flags(packet) & (TDM_TCP_SYN | TDM_TCP_ACK)) == TDM_TCP_SYN;
}
