/* Finds every prefix, of up to millions, that holds an address.
 *
 * It is filled, sealed, and from then on only read, by any thread. It lives on the C heap, since
 * Snort needs it before DPDK has started. An IPv4 address is written as ::ffff:a.b.c.d. */
#pragma once

#include <stdint.h>

struct tdm_prefix_index;

typedef void tdm_prefix_found_fn(void *context, uint32_t value);

/* NULL if out of memory. */
struct tdm_prefix_index *tdm_prefix_index_create(void);
void tdm_prefix_index_destroy(struct tdm_prefix_index *index);

/* Bits of `address` past the first `len` are ignored. A prefix may be added more than once.
 * Returns 0, or -1 if `len` is over 128 or memory has run out. */
int tdm_prefix_index_add(struct tdm_prefix_index *index, const uint8_t address[16], unsigned len,
                         uint32_t value);
void tdm_prefix_index_seal(struct tdm_prefix_index *index);

/* Returns how many prefixes hold the address, and gives each one's value to `found`, if any. */
unsigned tdm_prefix_index_find(const struct tdm_prefix_index *index, const uint8_t address[16],
                               tdm_prefix_found_fn *found, void *context);
