/* Which shard has the flow with a key. All shards read and write it at once, without a lock.
 *
 * It holds 56 bits of each key's hash under a secret seed, and no keys. */
#pragma once

#include <stddef.h>

#include "flow/steering.h"

struct tdm_directory;

/* A directory is so many bytes of zeros, on a cache line. */
size_t tdm_directory_bytes(uint32_t keys);

/* Each shard calls this before it uses the directory, with the same number of keys. */
struct tdm_directory *tdm_directory_join(void *memory, uint32_t keys);

/* A shard, or TDM_NO_SHARD. */
unsigned tdm_directory_find(const struct tdm_directory *directory, const struct tdm_flow_key *key);

/* A shard's claim to a key. */
struct tdm_listing {
    unsigned shard;
    bool established; /* no other shard may take the key over */
};

/* Lists a key that no other shard has, or brings the shard's own listing up to date. False if
 * another has it, or if there is no room. */
bool tdm_directory_add(struct tdm_directory *directory, const struct tdm_flow_key *key,
                       struct tdm_listing listing);

/* The same, but it takes the key from a shard whose flow is not established. */
bool tdm_directory_take(struct tdm_directory *directory, const struct tdm_flow_key *key,
                        struct tdm_listing listing);

/* Does nothing if another shard has taken the key. */
void tdm_directory_remove(struct tdm_directory *directory, const struct tdm_flow_key *key,
                          unsigned shard);
