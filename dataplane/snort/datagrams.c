/* SPDX-License-Identifier: GPL-2.0-only */
#include "datagrams.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

enum { REASSEMBLY_SECONDS = 120 }; /* the longest that RFC 1122 suggests */

static uint64_t hash_of(const struct tdm_packet *fragment)
{
    uint64_t proto = fragment->family == 4 ? fragment->proto : 0;
    return XXH3_64bits_withSeed(tdm_packet_src(fragment),
                                (size_t)2 * tdm_packet_address_len(fragment),
                                proto << 32 | fragment->fragment_id);
}

bool tdm_datagrams_place(struct tdm_datagrams *datagrams, const struct tdm_packet *fragment,
                         uint32_t now, uint16_t *space)
{
    uint64_t hash = hash_of(fragment);
    struct tdm_datagram *slot = &datagrams->slots[hash % TDM_DATAGRAMS];
    bool claimed = now < slot->claimed_until;
    if (claimed && slot->hash == hash) {
        bool agrees = (fragment->flags & TDM_P_TAIL) || *space == slot->space;
        *space = slot->space;
        slot->claimed_until = now + REASSEMBLY_SECONDS;
        return agrees;
    }
    if (*space == 0) {
        slot->shared_until = now + REASSEMBLY_SECONDS;
        return true;
    }
    if (claimed || now < slot->shared_until)
        return false;
    *slot = (struct tdm_datagram){
        .hash = hash, .claimed_until = now + REASSEMBLY_SECONDS, .space = *space};
    return true;
}
