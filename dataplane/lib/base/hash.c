#include "base/hash.h"

#include <stdio.h>

#include <rte_random.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

uint64_t tdm_hash_bytes(const void *bytes, size_t len, uint64_t seed)
{
    return XXH3_64bits_withSeed(bytes, len, seed);
}

static uint32_t hash_key(const void *key, uint32_t len, uint32_t seed)
{
    return (uint32_t)tdm_hash_bytes(key, len, seed);
}

static struct rte_hash *create(const void *owner, uint32_t entries, uint32_t key_len, uint8_t flags)
{
    char name[RTE_HASH_NAMESIZE];
    snprintf(name, sizeof name, "h%p", owner);
    return rte_hash_create(&(struct rte_hash_parameters){
        .name = name,
        .entries = entries,
        .key_len = key_len,
        .hash_func = hash_key,
        .hash_func_init_val = (uint32_t)rte_rand(),
        .socket_id = SOCKET_ID_ANY,
        .extra_flag = RTE_HASH_EXTRA_FLAGS_EXT_TABLE | flags,
    });
}

struct rte_hash *tdm_hash_create(const void *owner, uint32_t entries, uint32_t key_len)
{
    return create(owner, entries, key_len, 0);
}

struct rte_hash *tdm_hash_create_shared(const void *owner, uint32_t entries, uint32_t key_len)
{
    return create(owner, entries, key_len, RTE_HASH_EXTRA_FLAGS_RW_CONCURRENCY_LF);
}
