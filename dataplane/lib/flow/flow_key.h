/* What makes two packets one flow. A key is the same in both directions. */
#pragma once

#include "packet/packet.h"

enum { TDM_KEY_IPV6 = 1, TDM_KEY_ICMP_MESSAGE = 2 };

/* Has no padding, so it can be hashed and compared as bytes. */
struct tdm_flow_key {
    uint8_t address[2][16]; /* the lower end first; IPv4 in the first four bytes */
    uint16_t port[2];       /* for ping, its ID twice; for other ICMP, type and code twice */
    uint16_t vlan[TDM_VLANS_MAX];
    uint8_t proto;
    uint8_t flags;
};

/* `packet` is sound IP. Returns which end of the key, 0 or 1, sent it. */
unsigned tdm_flow_key_make(struct tdm_flow_key *key, const struct tdm_packet *packet);

/* The same for every packet between two hosts. */
uint32_t tdm_flow_key_pair_hash(const struct tdm_flow_key *key);

uint64_t tdm_flow_key_hash(const struct tdm_flow_key *key);

/* A TCP SYN or a ping request: a packet that asks for something new, whatever came before. */
bool tdm_flow_is_opener(const struct tdm_packet *packet);
