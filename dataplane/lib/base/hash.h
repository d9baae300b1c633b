/* An rte_hash for keys that strangers choose. Every one of its entries is usable. */
#pragma once

#include <rte_hash.h>

/* `owner` has no other. NULL if DPDK's heap is too small. */
struct rte_hash *tdm_hash_create(const void *owner, uint32_t entries, uint32_t key_len);

uint64_t tdm_hash_bytes(const void *bytes, size_t len, uint64_t seed);

/* The same for one writer and any readers, without a lock. A deleted key keeps its position until
 * rte_hash_free_key_with_position(). */
struct rte_hash *tdm_hash_create_shared(const void *owner, uint32_t entries, uint32_t key_len);
