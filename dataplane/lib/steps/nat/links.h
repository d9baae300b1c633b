/* The links that a gateway stands between, and which frames may cross from one to another without
 * being routed. Addresses are in host order. */
#pragma once

#include "chain/neighbours.h"

enum { TDM_INSIDE_LINKS_MAX = 128, TDM_VLAN_IDS = 4096 };

struct tdm_inside_link {
    uint32_t gateway, mask;
    uint16_t vlan; /* 0 is untagged */
};

struct tdm_links {
    bool parted; /* the step is a gateway. Otherwise the two sides are one link */
    bool
        retags; /* it serves the VLANs in `inside`. Otherwise it serves all, and keeps their tags */
    bool bridges_ipv6, bridges_others;
    uint16_t outside_vlan;
    unsigned count; /* 1 for a gateway that keeps tags */
    struct tdm_inside_link inside[TDM_INSIDE_LINKS_MAX];
    uint8_t by_vlan[TDM_VLAN_IDS]; /* an index into `inside` plus one, or 0 */
};

/* From a nat step's configuration. False if that is not valid. */
bool tdm_links_init(struct tdm_links *links, const json_t *config);

/* The inside link with this outer tag, or NULL. */
static inline const struct tdm_inside_link *tdm_links_inside(const struct tdm_links *links,
                                                             uint16_t vlan)
{
    unsigned number = !links->retags        ? links->count
                      : vlan < TDM_VLAN_IDS ? links->by_vlan[vlan]
                                            : 0;
    return number ? &links->inside[number - 1] : NULL;
}

/* The first VLAN whose network has this address, or NULL. */
const struct tdm_inside_link *tdm_links_holding(const struct tdm_links *links, uint32_t address);

/* Whether bare IP or ARP has come in on one of the links. */
static inline bool tdm_links_serve(const struct tdm_links *links, const struct tdm_buffer *buffer)
{
    const struct tdm_packet *packet = &buffer->packet;
    return !links->retags ||
           (packet->l3 <= TDM_FRAME_MIN + TDM_TAG_LEN &&
            (buffer->side == TDM_INSIDE ? links->by_vlan[packet->vlan[0]] != 0
                                        : packet->vlan[0] == links->outside_vlan));
}

/* For a frame that is not bare IPv4: why a gateway with this MAC address does not bridge it, or
 * TDM_DROP_NONE. */
enum tdm_drop tdm_links_screen(const struct tdm_links *links, const struct tdm_packet *packet,
                               const uint8_t mac[TDM_MAC_LEN]);
