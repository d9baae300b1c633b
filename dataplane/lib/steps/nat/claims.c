#include "steps/nat/claims.h"

/* The two words of a claim. Neither is ever 0. */
union holder_word {
    uint64_t bits;
    struct {
        uint32_t address;
        uint16_t port;
        uint8_t shard, used;
    };
};

union link_word {
    uint64_t bits;
    struct {
        uint8_t mac[TDM_MAC_LEN];
        uint16_t vlan : 12, has_mac : 1, used : 1;
    };
};

_Static_assert(sizeof(union holder_word) == 8 && sizeof(union link_word) == 8, "each is one word");

void tdm_claim_update(struct tdm_claim *claim, const struct tdm_claim_holder *holder)
{
    union link_word link = {0};
    memcpy(link.mac, holder->mac, TDM_MAC_LEN);
    link.vlan = holder->vlan & 0xfff;
    link.has_mac = holder->has_mac;
    link.used = true;
    if (claim->link != link.bits) /* or every reader would lose the cache line */
        claim->link = link.bits;
}

bool tdm_claim_make(struct tdm_claim *claim, const struct tdm_claim_holder *holder)
{
    union holder_word word = {.address = holder->inside.address,
                              .port = holder->inside.port,
                              .shard = (uint8_t)holder->shard,
                              .used = true};
    uint64_t unclaimed = 0;
    if (!atomic_compare_exchange_strong(&claim->holder, &unclaimed, word.bits))
        return false;
    tdm_claim_update(claim, holder);
    return true;
}

void tdm_claim_release(struct tdm_claim *claim)
{
    claim->link = 0;
    claim->hairpins_until = 0;
    claim->holder = 0;
}

unsigned tdm_claim_shard(const struct tdm_claim *claim)
{
    union holder_word word = {claim->holder};
    return word.used ? word.shard : TDM_NO_SHARD;
}

bool tdm_claim_read(const struct tdm_claim *claim, struct tdm_claim_holder *holder)
{
    union holder_word word = {claim->holder};
    union link_word link = {claim->link};
    *holder = (struct tdm_claim_holder){.shard = word.shard,
                                        .inside = {word.address, word.port},
                                        .vlan = link.vlan,
                                        .has_mac = link.has_mac,
                                        .hairpins_until = claim->hairpins_until};
    memcpy(holder->mac, link.mac, TDM_MAC_LEN);
    return word.used && link.used && claim->holder == word.bits;
}
