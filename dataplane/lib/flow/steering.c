#include "flow/steering.h"

#include <rte_random.h>

#include "base/ring.h"
#include "flow/tracker.h"

/* A set is one cache line. An entry is one word, so that it is never seen half written. */
enum { SETS = 8192, WAYS = 8 };
enum { SHARD_BITS = 8, TIME_BITS = 16, MARK_SHIFT = SHARD_BITS + TIME_BITS };

/* Padded to keep threads apart. NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding) */
struct tdm_datagram_owners {
    uint64_t seed;
    _Alignas(TDM_APART) atomic_uint version;
    _Alignas(TDM_APART) _Atomic uint64_t sets[SETS][WAYS];
};

unsigned tdm_steer_key(const struct tdm_flow_key *key, unsigned shard_count)
{
    return tdm_steer_ends(key->address[0], key->address[1], key->flags & TDM_KEY_IPV6, key->proto,
                          key->port[0], key->port[1], shard_count);
}

unsigned tdm_steer_packet(const struct tdm_packet *packet, unsigned shard_count)
{
    struct tdm_flow_key key;
    return tdm_tracker_key(packet, &key) ? tdm_steer_key(&key, shard_count) : 0;
}

struct tdm_datagram_owners *tdm_datagram_owners_create(void)
{
    struct tdm_datagram_owners *owners = tdm_alloc_apart(sizeof *owners);
    if (owners)
        owners->seed = rte_rand();
    return owners;
}

/* The high bits of a datagram's hash, which tell it from the others of its set. Never 0. */
static uint64_t mark_of(uint64_t hash)
{
    return hash >> MARK_SHIFT | 1;
}

/* Below 0 if the clock of the shard that wrote it is ahead. */
static int age_of(uint64_t entry, uint32_t now)
{
    return entry ? (int16_t)(now - (entry >> SHARD_BITS)) : INT16_MAX;
}

static bool is_current(uint64_t entry, uint32_t now)
{
    return abs(age_of(entry, now)) <= TDM_FRAGMENT_LIFETIME;
}

/* The datagram's own entry, or else the one that is needed least. */
static unsigned choose_way(const uint64_t entries[WAYS], uint64_t mark, unsigned first,
                           uint32_t now)
{
    unsigned oldest = first;
    for (unsigned i = 0; i < WAYS; i++) {
        unsigned way = (first + i) % WAYS;
        if (entries[way] >> MARK_SHIFT == mark)
            return way;
        if (abs(age_of(entries[way], now)) > abs(age_of(entries[oldest], now)))
            oldest = way;
    }
    return oldest;
}

void tdm_datagram_owners_note(struct tdm_datagram_owners *owners, const struct tdm_packet *head,
                              unsigned shard, uint32_t now)
{
    uint64_t hash = tdm_fragments_hash(head, owners->seed);
    uint64_t entry = mark_of(hash) << MARK_SHIFT | (uint64_t)(uint16_t)now << SHARD_BITS | shard;
    _Atomic uint64_t *set = owners->sets[hash % SETS];
    uint64_t seen[WAYS];
    unsigned way;
    do {
        for (unsigned i = 0; i < WAYS; i++)
            seen[i] = set[i];
        way = choose_way(seen, mark_of(hash), hash / SETS % WAYS, now);
    } while (!atomic_compare_exchange_weak(&set[way], &seen[way], entry));
    owners->version++;
}

unsigned tdm_datagram_owners_find(const struct tdm_datagram_owners *owners,
                                  const struct tdm_packet *tail, uint32_t now)
{
    uint64_t hash = tdm_fragments_hash(tail, owners->seed);
    for (unsigned way = 0; way < WAYS; way++) {
        uint64_t entry = owners->sets[hash % SETS][way];
        if (entry >> MARK_SHIFT == mark_of(hash) && is_current(entry, now))
            return (uint8_t)entry;
    }
    return TDM_NO_SHARD;
}

uint32_t tdm_datagram_owners_version(const struct tdm_datagram_owners *owners)
{
    return owners->version;
}
