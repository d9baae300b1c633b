/* Remembers which flow each fragmented datagram belongs to, since only its head has the ports.
 *
 * The cache has a fixed size: under a flood, the oldest heads are forgotten. One thread uses it. */
#pragma once

#include "flow/flow_table.h"

enum { TDM_FRAGMENT_LIFETIME = 60 /* seconds */ };

struct tdm_datagram {
    struct tdm_flow_ref flow;
    uint16_t headers_end; /* a tail that starts before this would overwrite a header */
    uint8_t sender;       /* the flow's end 0 or 1 */
};

struct tdm_fragments;

struct tdm_fragments *tdm_fragments_create(void);
void tdm_fragments_destroy(struct tdm_fragments *fragments);

/* The same for all fragments of a datagram. */
uint64_t tdm_fragments_hash(const struct tdm_packet *fragment, uint64_t seed);

/* Replaces what an earlier head with the same ID left. */
void tdm_fragments_remember(struct tdm_fragments *fragments, const struct tdm_packet *head,
                            struct tdm_datagram datagram, uint32_t now);

/* NULL if no head is known. The result lasts until the next tdm_fragments_remember(). */
const struct tdm_datagram *tdm_fragments_find(struct tdm_fragments *fragments,
                                              const struct tdm_packet *tail, uint32_t now);
