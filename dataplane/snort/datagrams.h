/* SPDX-License-Identifier: GPL-2.0-only */
/* Keeps the fragments of one datagram in one of Snort's address spaces.
 *
 * Snort joins only fragments of the same space, and only the first fragment names its connection.
 * The others follow it, or else go to space 0. All zeros is empty. */
#pragma once

#include "packet/packet.h"

enum { TDM_DATAGRAMS = 1 << 14 };

struct tdm_datagrams {
    struct tdm_datagram {
        uint64_t hash;
        uint32_t claimed_until; /* the datagram with this hash is in `space` */
        uint32_t shared_until;  /* some datagram of this slot is in space 0 */
        uint16_t space;
    } slots[TDM_DATAGRAMS];
};

/* Sets `*space`, which for a first fragment starts as its connection's. False if other fragments of
 * the datagram may have gone to another space, so that Snort would never see it whole. */
bool tdm_datagrams_place(struct tdm_datagrams *datagrams, const struct tdm_packet *fragment,
                         uint32_t now, uint16_t *space);
