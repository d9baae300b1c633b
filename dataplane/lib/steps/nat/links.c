#include "steps/nat/links.h"

#include "base/bytes.h"

TDM_REGISTER_DROP(drop_gateway_arp, "gateway_arp")
TDM_REGISTER_DROP(drop_gateway_ipv6, "gateway_ipv6")
TDM_REGISTER_DROP(drop_gateway_other_frame, "gateway_other_frame")

enum { ETHER_LENGTH_MAX = 1500, ETHER_RARP = 0x8035, SNAP_LEN = 8, VLAN_ID_MAX = 4094 };

static bool read_link(struct tdm_links *links, json_t *config)
{
    int vlan;
    const char *gateway;
    struct tdm_prefix network;
    if (json_unpack(config, "{si ss}", "id", &vlan, "gateway", &gateway) != 0 || vlan < 0 ||
        vlan > VLAN_ID_MAX || !tdm_prefix_parse(&network, gateway) || network.family != 4 ||
        !network.bits || links->count == TDM_INSIDE_LINKS_MAX)
        return false;
    links->inside[links->count++] = (struct tdm_inside_link){
        tdm_get32(network.address), UINT32_MAX << (32 - network.bits), (uint16_t)vlan};
    links->by_vlan[vlan] = (uint8_t)links->count;
    return true;
}

bool tdm_links_init(struct tdm_links *links, const json_t *config)
{
    const char *gateway = NULL;
    json_t *vlans = NULL;
    int outside_vlan = 0, ipv6 = true, others = true;
    if (json_unpack((json_t *)config, "{s?s s?o s?i s?b s?b}", "gateway", &gateway, "vlans", &vlans,
                    "outside_vlan", &outside_vlan, "bridge_ipv6", &ipv6, "bridge_others",
                    &others) != 0 ||
        outside_vlan < 0 || outside_vlan > VLAN_ID_MAX)
        return false;
    *links = (struct tdm_links){.retags = json_array_size(vlans) > 0,
                                .bridges_ipv6 = ipv6,
                                .bridges_others = others,
                                .outside_vlan = (uint16_t)outside_vlan};
    links->parted = gateway || links->retags;
    if (gateway) {
        links->inside[links->count++].mask = UINT32_MAX;
        return !links->retags && tdm_address_parse(&links->inside[0].gateway, gateway);
    }
    bool valid = true;
    for (size_t i = 0; valid && i < json_array_size(vlans); i++)
        valid = read_link(links, json_array_get(vlans, i));
    return valid;
}

const struct tdm_inside_link *tdm_links_holding(const struct tdm_links *links, uint32_t address)
{
    for (const struct tdm_inside_link *link = links->inside; link < links->inside + links->count;
         link++) {
        if (((address ^ link->gateway) & link->mask) == 0)
            return link;
    }
    return NULL;
}

/* Some hosts take what follows a SNAP header (RFC 1042) as if it stood bare. */
static uint16_t type_for_hosts(const struct tdm_packet *packet)
{
    if (packet->ether_type > ETHER_LENGTH_MAX)
        return packet->ether_type;
    if (packet->flags & TDM_P_IP)
        return packet->family == 4 ? TDM_ETHER_IPV4 : TDM_ETHER_IPV6;
    const uint8_t *llc = packet->data + packet->l3;
    bool snap = packet->len >= packet->l3 + (uint32_t)SNAP_LEN && tdm_get16(llc) == 0xaaaa;
    return snap ? tdm_get16(llc + SNAP_LEN - 2) : packet->ether_type;
}

enum tdm_drop tdm_links_screen(const struct tdm_links *links, const struct tdm_packet *packet,
                               const uint8_t mac[TDM_MAC_LEN])
{
    /* The switches beyond would learn that the gateway has moved, were such a frame bridged. */
    bool forged = memcmp(packet->data + TDM_MAC_LEN, mac, TDM_MAC_LEN) == 0;
    switch (type_for_hosts(packet)) {
    case TDM_ETHER_ARP:
    case ETHER_RARP:
        return drop_gateway_arp;
    case TDM_ETHER_IPV6:
        return links->bridges_ipv6 && !forged ? TDM_DROP_NONE : drop_gateway_ipv6;
    case TDM_ETHER_IPV4:
    case TDM_ETHER_VLAN: /* more tags than are parsed, which may hide either */
    case TDM_ETHER_QINQ:
    case TDM_ETHER_QINQ_OLD:
        return drop_gateway_other_frame;
    default:
        return links->bridges_others && !forged ? TDM_DROP_NONE : drop_gateway_other_frame;
    }
}
