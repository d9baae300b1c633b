#include "flow/fragments.h"

#include <stdlib.h>

#include <rte_random.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

enum { SETS = 4096, WAYS = 8 };

struct key {
    uint8_t addresses[32];
    uint32_t id;
    uint16_t vlan[TDM_VLANS_MAX];
    uint8_t family, proto;
};

struct entry {
    struct key key; /* family 0 if unused */
    uint32_t stored_at;
    struct tdm_datagram datagram;
};

struct set {
    struct entry ways[WAYS];
    unsigned oldest;
};

struct tdm_fragments {
    uint64_t seed;
    struct set sets[SETS];
};

struct tdm_fragments *tdm_fragments_create(void)
{
    struct tdm_fragments *fragments = calloc(1, sizeof *fragments);
    if (fragments)
        fragments->seed = rte_rand();
    return fragments;
}

void tdm_fragments_destroy(struct tdm_fragments *fragments)
{
    free(fragments);
}

static uint64_t make_key(const struct tdm_packet *packet, uint64_t seed, struct key *key)
{
    /* IPv6 reassembles on addresses and ID alone, whatever protocol a tail names. */
    *key = (struct key){.id = packet->fragment_id,
                        .family = packet->family,
                        .proto = packet->family == 4 ? packet->proto : 0};
    memcpy(key->addresses, tdm_packet_src(packet), (size_t)2 * tdm_packet_address_len(packet));
    memcpy(key->vlan, packet->vlan, sizeof key->vlan);
    return XXH3_64bits_withSeed(key, sizeof *key, seed);
}

uint64_t tdm_fragments_hash(const struct tdm_packet *fragment, uint64_t seed)
{
    struct key key;
    return make_key(fragment, seed, &key);
}

static struct set *locate(struct tdm_fragments *fragments, const struct tdm_packet *packet,
                          struct key *key)
{
    return &fragments->sets[make_key(packet, fragments->seed, key) % SETS];
}

static struct entry *search(struct set *set, const struct key *key)
{
    for (unsigned way = 0; way < WAYS; way++) {
        if (memcmp(&set->ways[way].key, key, sizeof *key) == 0)
            return &set->ways[way];
    }
    return NULL;
}

void tdm_fragments_remember(struct tdm_fragments *fragments, const struct tdm_packet *head,
                            struct tdm_datagram datagram, uint32_t now)
{
    struct key key;
    struct set *set = locate(fragments, head, &key);
    struct entry *entry = search(set, &key);
    if (!entry)
        entry = &set->ways[set->oldest++ % WAYS];
    *entry = (struct entry){.key = key, .stored_at = now, .datagram = datagram};
}

const struct tdm_datagram *tdm_fragments_find(struct tdm_fragments *fragments,
                                              const struct tdm_packet *tail, uint32_t now)
{
    struct key key;
    struct set *set = locate(fragments, tail, &key);
    const struct entry *entry = search(set, &key);
    return entry && now - entry->stored_at <= TDM_FRAGMENT_LIFETIME ? &entry->datagram : NULL;
}
