/* Changes the addresses and ports of IPv4 packets, and keeps their parse and their checksums up to
 * date. Checksums are adjusted (RFC 1624), so one that was wrong stays wrong. */
#pragma once

#include "chain/step.h"

enum tdm_end { TDM_SOURCE, TDM_DESTINATION };

/* In host order. For ping, the port is its ID. */
struct tdm_endpoint {
    uint32_t address;
    uint16_t port;
};

/* What a packet belongs to: itself, or for an ICMP error the packet that it quotes, read as the
 * error travels. */
struct tdm_tuple {
    struct tdm_endpoint ends[2];
    uint8_t proto;
    uint8_t ping_type; /* of a ping, or 8 or 0 as an error about one travels with or against it */
    bool is_error;
};

/* False unless it is TCP, UDP, ping or a whole, sound ICMP error about one of those. Not for later
 * fragments. */
bool tdm_tuple_read(struct tdm_tuple *tuple, const struct tdm_packet *packet);

/* For a packet with a tuple, or a later fragment, which has only the address changed. An error has
 * its quote changed too. */
void tdm_rewrite_end(struct tdm_buffer *buffer, enum tdm_end end, struct tdm_endpoint to);

void tdm_rewrite_id(struct tdm_packet *packet, uint16_t id);
void tdm_rewrite_hop(struct tdm_packet *packet); /* takes one from the TTL */

/* For bare IP with one tag at most: puts it on this VLAN, or with 0 on none. A tag that is replaced
 * keeps its priority. False, with nothing changed, if the frame would be too long. */
bool tdm_rewrite_vlan(struct tdm_buffer *buffer, uint16_t vlan);

/* Whether an address is blocked, for a step that is about to write it into a packet. */
bool tdm_rewrite_is_blocked(const struct tdm_chain *chain, uint32_t address);

/* The host at one end of a flow, whatever a step makes of its address. False if there is only a
 * step's own address, which stands for nobody. */
bool tdm_rewrite_find_host(const struct tdm_chain *chain, const struct tdm_flow *flow, bool server,
                           struct tdm_prefix *host);

/* The same for an address and a port. */
bool tdm_rewrite_resolve(const struct tdm_chain *chain, uint8_t proto, uint16_t port,
                         struct tdm_prefix *host);

/* Has the packet's flow known by the addresses and ports that it has now, so that answers
 * find it. Returns TDM_DROP_NONE, or why that cannot be. */
enum tdm_drop tdm_rewrite_register(struct tdm_chain *chain, struct tdm_buffer *buffer);
