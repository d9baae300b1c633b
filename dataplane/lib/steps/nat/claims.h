/* How the shards of a nat step divide its outside ports. A port belongs to the shard that has
 * claimed it for a binding, until that ends. So every port is there for any shard, and none has a
 * fixed share. All shards use this at once, without a lock. */
#pragma once

#include <stdatomic.h>

#include "chain/saved_flows.h"

enum { TDM_NAT_PROTOCOLS = 3, TDM_NAT_PORTS = 65536 };

/* Zeroed while it is free. Only its holder changes it. */
struct tdm_claim {
    _Atomic uint64_t holder, link;
    _Atomic uint32_t hairpins_until;
};

struct tdm_claims {
    struct tdm_claim each[TDM_NAT_PROTOCOLS * TDM_NAT_PORTS];
};

/* What other shards may know of a binding, which is enough to turn a packet round to its host. */
struct tdm_claim_holder {
    unsigned shard;
    struct tdm_endpoint inside;
    uint16_t vlan;
    bool has_mac;
    uint8_t mac[TDM_MAC_LEN];
    uint32_t hairpins_until; /* for so long it admits the step's own address as a peer */
};

/* False if another shard has the port. */
bool tdm_claim_make(struct tdm_claim *claim, const struct tdm_claim_holder *holder);
void tdm_claim_release(struct tdm_claim *claim);

/* For the holder, when its host's MAC address may have changed. */
void tdm_claim_update(struct tdm_claim *claim, const struct tdm_claim_holder *holder);

/* A shard, or TDM_NO_SHARD. */
unsigned tdm_claim_shard(const struct tdm_claim *claim);

/* False if the port is free, or is just changing hands. */
bool tdm_claim_read(const struct tdm_claim *claim, struct tdm_claim_holder *holder);
