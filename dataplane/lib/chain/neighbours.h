/* ARP, for steps that have IPv4 addresses of their own. Addresses are in host order.
 *
 * Of several shards, the first gets all ARP, and it alone asks and answers. The others ask it, and
 * it tells them what it learns of the neighbours that they have asked for. */
#pragma once

#include "chain/step.h"

enum { TDM_MAC_LEN = 6, TDM_TAG_LEN = 4 };

/* A step, as the hosts on one side and one VLAN see it. */
struct tdm_station {
    uint32_t address;
    uint8_t mac[TDM_MAC_LEN];
    enum tdm_side side;
    const struct tdm_packet *like; /* a frame with the VLAN's tags */
};

/* Room for a station's `like`, where no packet has the right tag. */
struct tdm_tagging {
    struct tdm_packet like;
    uint8_t frame[TDM_FRAME_MIN + TDM_TAG_LEN];
};

/* Returns that `like`, for one VLAN or with 0 for none. */
const struct tdm_packet *tdm_tagging(struct tdm_tagging *tagging, uint16_t vlan);

/* Readies a chain for the rest of these functions. */
bool tdm_neighbours_init(struct tdm_chain *chain, struct tdm_error *error);
/* NULL if memory is short. */
struct tdm_neighbours *tdm_neighbours_copy(const struct tdm_neighbours *neighbours);
void tdm_neighbours_destroy(struct tdm_neighbours *neighbours);

/* Reads an IPv4 address. Takes NULL. */
bool tdm_address_parse(uint32_t *address, const char *text);

/* The MAC address of the step that has this address: 02:54 and then its four bytes. */
void tdm_neighbours_mac(uint32_t address, uint8_t mac[TDM_MAC_LEN]);

/* The address of the step that would have this MAC address, or 0. */
uint32_t tdm_neighbours_owner(const uint8_t mac[TDM_MAC_LEN]);

/* Learns from an ARP packet, and answers it if it asks for `address`. True if it was a request
 * for that address or a reply to it. Takes any packet. */
bool tdm_neighbours_hear(struct tdm_chain *chain, const struct tdm_buffer *buffer, uint32_t address,
                         const uint8_t mac[TDM_MAC_LEN]);

/* A neighbour's MAC address, or NULL. While that is unknown or old, the station asks for it, once
 * a second at most. A replay has nobody to ask. */
const uint8_t *tdm_neighbours_find(struct tdm_chain *chain, const struct tdm_station *station,
                                   uint32_t address);

/* A number for the neighbour with this MAC address that a step has just found, or 0. */
uint32_t tdm_neighbours_in_use(const struct tdm_chain *chain, enum tdm_side side,
                               const uint8_t mac[TDM_MAC_LEN]);

/* Finds that neighbour again, for frames that go past the step. They have one VLAN tag at most.
 * False unless it still has this MAC address. */
bool tdm_neighbours_keep(struct tdm_chain *chain, uint32_t number, const uint8_t mac[TDM_MAC_LEN]);

/* Has the next tdm_neighbours_find() ask again. */
void tdm_neighbours_mark_stale(struct tdm_chain *chain, const struct tdm_station *station,
                               uint32_t address);

/* What one member of a cluster tells the others of a neighbour. */
struct tdm_known_neighbour {
    uint32_t address;
    uint16_t vlan[TDM_VLANS_MAX];
    uint8_t mac[TDM_MAC_LEN];
    enum tdm_side side;
};

/* For a walk from a cursor of 0, on the first shard. False at the end. Any chain may call these. */
bool tdm_neighbours_next(const struct tdm_chain *chain, uint32_t *cursor,
                         struct tdm_known_neighbour *neighbour);

/* It is used at once, and asked for again then. One that has just been heard stays as it is. */
void tdm_neighbours_adopt(struct tdm_chain *chain, const struct tdm_known_neighbour *neighbour);

/* Writes an Ethernet header with the station's tags, and returns its length. */
uint32_t tdm_station_link(const struct tdm_station *station, const uint8_t to[TDM_MAC_LEN],
                          uint16_t ether_type, uint8_t *frame);

/* Sends an IPv4 packet from the station. `body` is TCP or ICMP, and its checksum is filled in. */
void tdm_station_send(struct tdm_chain *chain, const struct tdm_station *station,
                      const uint8_t mac[TDM_MAC_LEN], uint32_t to, uint8_t proto,
                      const uint8_t *body, uint32_t len, const struct tdm_buffer *cause);

/* Sends a gratuitous ARP. */
void tdm_station_announce(struct tdm_chain *chain, const struct tdm_station *station);

/* Answers a whole, sound ping. False for any other packet. */
bool tdm_station_answer_ping(struct tdm_chain *chain, const struct tdm_buffer *buffer,
                             const uint8_t mac[TDM_MAC_LEN]);
