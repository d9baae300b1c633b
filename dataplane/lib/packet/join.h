/* Joins consecutive TCP segments into one frame for segmentation offload: segment.h in reverse.
 *
 * Segments are joined only if cutting the result gives each of them back, byte for byte. So their
 * checksums must be right, and their headers may differ only as a segmenter would make them.
 *
 * They must also be of a sender whose frames arrive offloaded. Between neighbours that use no
 * offloads, such as a program that reads a veth, every frame stays as it is. */
#pragma once

#include <stdatomic.h>
#include <sys/uio.h>

#include "packet/packet.h"

/* Ethernet with its tags, IPv6, and TCP with all the options that fit. */
enum { TDM_JOINED_HEADERS_MAX = TDM_FRAME_MIN + 4 * TDM_VLANS_MAX + 40 + 60 };

enum { TDM_JOINER_BITS = 12 };

/* Knows the frames that were cut lately by their acknowledgement numbers, which a NAT keeps. A
 * newer one may take an older one's place. It starts as zeros, and threads may share it. */
struct tdm_joiner {
    _Atomic uint64_t cut[1 << TDM_JOINER_BITS];
};

/* `whole` arrived offloaded, so its segments may be joined again. */
void tdm_join_allow(struct tdm_joiner *joiner, const struct tdm_packet *whole);

/* The joined frame is `headers`, and then each segment from offset `payload` on. */
struct tdm_joined {
    uint8_t headers[TDM_JOINED_HEADERS_MAX]; /* TCP's checksum is that of the pseudo-header alone */
    uint16_t l4, payload;
    uint16_t step; /* payload bytes in each segment but the last */
    uint8_t family;
};

/* Joins as many of the first frames as it can, and returns how many. If that is 1, `joined` is not
 * set. No frame is changed, and `count` is at least 1. */
unsigned tdm_join(const struct tdm_joiner *joiner, struct tdm_joined *joined,
                  const struct iovec *frames, unsigned count);
