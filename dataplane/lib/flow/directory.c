#include "flow/directory.h"

#include <stdatomic.h>

#include <rte_common.h>
#include <rte_random.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

/* A key may be in either of two buckets, and goes into the emptier. With half of the ways in use,
 * as when every flow table is full, both are practically never full. */
enum { WAYS = 8, KEYS_A_BUCKET = WAYS / 2 };

/* An entry is 0, or these below the rest of its key's hash. */
enum { SHARD_MASK = 0x3f, ESTABLISHED = 0x40, USED = 0x80, LISTING = SHARD_MASK | ESTABLISHED };

struct bucket {
    _Atomic uint64_t ways[WAYS];
};

struct tdm_directory {
    union {
        struct {
            _Atomic uint64_t seed;
            _Atomic uint32_t bucket_count;
        };
        struct bucket padding;
    };
    struct bucket buckets[];
};

/* Where a key may be. */
struct location {
    struct bucket *buckets[2];
    uint64_t tag;
};

static uint32_t buckets_for(uint32_t keys)
{
    return keys / KEYS_A_BUCKET + 1;
}

size_t tdm_directory_bytes(uint32_t keys)
{
    return sizeof(struct tdm_directory) + buckets_for(keys) * sizeof(struct bucket);
}

struct tdm_directory *tdm_directory_join(void *memory, uint32_t keys)
{
    struct tdm_directory *directory = memory;
    uint64_t none = 0;
    atomic_compare_exchange_strong(&directory->seed, &none, rte_rand() | 1);
    directory->bucket_count = buckets_for(keys);
    return directory;
}

static struct location locate(const struct tdm_directory *directory, const struct tdm_flow_key *key)
{
    uint64_t hash = XXH3_64bits_withSeed(key, sizeof *key, directory->seed);
    uint64_t count = directory->bucket_count;
    struct bucket *buckets = (struct bucket *)directory->buckets;
    struct location at = {
        {&buckets[(uint32_t)hash * count >> 32], &buckets[(hash >> 32) * count >> 32]},
        (hash | USED) & ~(uint64_t)LISTING};
    __builtin_prefetch(at.buckets[1]);
    return at;
}

/* The key's way, or NULL. `*entry` gets what that held. */
static _Atomic uint64_t *search(const struct location *at, uint64_t *entry)
{
    for (unsigned i = 0; i < 2; i++) {
        for (_Atomic uint64_t *way = at->buckets[i]->ways; way < at->buckets[i]->ways + WAYS;
             way++) {
            *entry = atomic_load_explicit(way, memory_order_acquire);
            if ((*entry & ~(uint64_t)LISTING) == at->tag)
                return way;
        }
    }
    return NULL;
}

/* One of the emptier bucket, or NULL. */
static _Atomic uint64_t *free_way(const struct location *at)
{
    _Atomic uint64_t *found[2] = {NULL, NULL};
    unsigned room[2] = {0, 0};
    for (unsigned i = 0; i < 2; i++) {
        for (unsigned way = WAYS; way-- > 0;) {
            if (!atomic_load_explicit(&at->buckets[i]->ways[way], memory_order_relaxed)) {
                found[i] = &at->buckets[i]->ways[way];
                room[i]++;
            }
        }
    }
    return found[room[1] > room[0]];
}

unsigned tdm_directory_find(const struct tdm_directory *directory, const struct tdm_flow_key *key)
{
    struct location at = locate(directory, key);
    uint64_t entry;
    return search(&at, &entry) ? entry & SHARD_MASK : TDM_NO_SHARD;
}

/* Two shards that add one key at the same moment may both succeed. Then all packets go to the one
 * whose entry is found first, and each removes its own. */
static bool put(struct tdm_directory *directory, const struct tdm_flow_key *key,
                struct tdm_listing listing, bool takes)
{
    struct location at = locate(directory, key);
    uint64_t wanted = at.tag | listing.shard | (listing.established ? ESTABLISHED : 0), entry;
    _Atomic uint64_t *way;
    do {
        if (!(way = search(&at, &entry))) {
            way = free_way(&at);
            entry = 0;
        } else if ((entry & SHARD_MASK) != listing.shard && (!takes || (entry & ESTABLISHED))) {
            return false;
        }
    } while (way && !atomic_compare_exchange_strong(way, &entry, wanted));
    return way != NULL;
}

bool tdm_directory_add(struct tdm_directory *directory, const struct tdm_flow_key *key,
                       struct tdm_listing listing)
{
    return put(directory, key, listing, false);
}

bool tdm_directory_take(struct tdm_directory *directory, const struct tdm_flow_key *key,
                        struct tdm_listing listing)
{
    return put(directory, key, listing, true);
}

void tdm_directory_remove(struct tdm_directory *directory, const struct tdm_flow_key *key,
                          unsigned shard)
{
    struct location at = locate(directory, key);
    for (unsigned i = 0; i < 2; i++) {
        for (_Atomic uint64_t *way = at.buckets[i]->ways; way < at.buckets[i]->ways + WAYS; way++) {
            uint64_t entry = atomic_load_explicit(way, memory_order_relaxed);
            if ((entry & ~(uint64_t)ESTABLISHED) == (at.tag | shard))
                atomic_compare_exchange_strong(way, &entry, 0);
        }
    }
}
