/* A NAT's bindings between the ports of one outside address and endpoints inside. Each endpoint
 * keeps its port whoever it talks to, and no port is shared (RFC 4787). One thread uses a table.
 * With several shards, each has a table of the bindings that it has made, and of all forwards. */
#pragma once

#include "steps/nat/claims.h"

/* In place of a VLAN ID, for a port that is forwarded on every VLAN. */
enum { TDM_ANY_VLAN = 0xffff };

struct tdm_binding {
    struct tdm_endpoint inside;
    uint32_t flows;                  /* that use it; its step counts them */
    uint32_t expires;                /* it ends after this second, once it has no flow */
    uint32_t journal_place;          /* or 0. The table erases that entry */
    uint32_t peers[TDM_SAVED_PEERS]; /* of flows that it has outlasted, the latest first */
    uint16_t port, vlan;
    uint16_t generation; /* changes when it ends */
    uint8_t mac[TDM_MAC_LEN];
    uint8_t proto; /* 0 if it is unused */
    bool forwarded, has_mac;
    uint8_t shard; /* whose table has it */
};

struct tdm_bindings;

/* NULL if memory is short. */
struct tdm_bindings *tdm_bindings_create(struct tdm_journal *journal);
void tdm_bindings_destroy(struct tdm_bindings *table);

/* Has an empty table share the ports of `address` with those of other shards. */
void tdm_bindings_share(struct tdm_bindings *table, struct tdm_claims *claims, unsigned shard,
                        uint32_t address);

/* `proto` is TCP, UDP or ICMP. Each returns NULL if there is no such binding. */
struct tdm_binding *tdm_bindings_by_port(struct tdm_bindings *table, uint8_t proto, uint16_t port,
                                         uint32_t now);
struct tdm_binding *tdm_bindings_by_inside(struct tdm_bindings *table, uint8_t proto,
                                           struct tdm_endpoint inside, uint16_t vlan, uint32_t now);

/* Like tdm_bindings_by_port(), but another shard's binding is described in `*copy`. That has no
 * flows or lifetime, and of its peers it knows only the table's own address. */
const struct tdm_binding *tdm_bindings_of_any_shard(struct tdm_bindings *table, uint8_t proto,
                                                    uint16_t port, uint32_t now,
                                                    struct tdm_binding *copy);

/* Of a shared table: the shard that has bound a port, or TDM_NO_SHARD. A forward has none. */
unsigned tdm_bindings_shard_of(const struct tdm_bindings *table, uint8_t proto, uint16_t port);

/* Whether any shard has a binding of this port. */
bool tdm_bindings_is_taken(struct tdm_bindings *table, uint8_t proto, uint16_t port, uint32_t now);

/* Gives an endpoint that has no binding its own port if that is free, else one of the same parity,
 * else any. With a `range` from 1, a port below 1024 gets one below 1024 if it can, and no other
 * does. NULL if none is free. */
struct tdm_binding *tdm_bindings_add(struct tdm_bindings *table, uint8_t proto,
                                     struct tdm_endpoint inside, uint16_t vlan,
                                     const uint16_t range[2], uint32_t now);

/* The port that tdm_bindings_add() might give, or 0. */
uint16_t tdm_bindings_choose_port(struct tdm_bindings *table, uint8_t proto, uint16_t own_port,
                                  const uint16_t range[2], uint32_t now);

/* Makes a binding that does not expire. Another one of this port ends. */
void tdm_bindings_forward(struct tdm_bindings *table, uint8_t proto, uint16_t port,
                          struct tdm_endpoint inside, uint16_t vlan);
void tdm_bindings_remove(struct tdm_bindings *table, struct tdm_binding *binding);

/* Its host's. Without `known`, that is to be asked for by ARP. */
void tdm_bindings_note_mac(struct tdm_bindings *table, struct tdm_binding *binding,
                           const uint8_t mac[TDM_MAC_LEN], bool known);

/* Which outside addresses a binding has sent to. That is a cache, so under a flood some are
 * forgotten early. */
void tdm_bindings_note_peer(struct tdm_bindings *table, const struct tdm_binding *binding,
                            uint32_t peer, uint32_t expires);
bool tdm_bindings_knows_peer(struct tdm_bindings *table, const struct tdm_binding *binding,
                             uint32_t peer, uint32_t now);

/* For a walk from a cursor of 0: the next one, which may have expired, or NULL at the end. */
struct tdm_binding *tdm_bindings_next(struct tdm_bindings *table, uint32_t *cursor);

/* Ends some that have expired. Cheap enough for every turn of the loop. */
void tdm_bindings_sweep(struct tdm_bindings *table, const uint16_t range[2], uint32_t now);
uint32_t tdm_bindings_count(const struct tdm_bindings *table);
