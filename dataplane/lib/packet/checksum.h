/* Internet checksums (RFC 1071) of parsed packets. */
#pragma once

#include "base/bytes.h"
#include "packet/packet.h"

/* Sets TDM_P_L3_SUM_OK, TDM_P_L4_SUM_OK and TDM_P_BAD_SUM. */
void tdm_checksum_verify(struct tdm_packet *packet);

/* The same, unless it is an ordinary packet with a long payload and a right IP header. That gets
 * TDM_P_SUM_PUT_OFF, which tdm_checksum_verify() clears. */
void tdm_checksum_verify_or_put_off(struct tdm_packet *packet);

/* Rewrites every checksum that tdm_checksum_verify() would look at. */
void tdm_checksum_fix(struct tdm_packet *packet);

/* For bytes that hold their own checksum and have no pseudo-header. */
bool tdm_checksum_is_right(const uint8_t *start, uint32_t len);

/* What a sender does that leaves a TCP checksum to its NIC: writes the pseudo-header's sum there,
 * and any IPv4 header's checksum. Reads only the headers. */
void tdm_checksum_start(struct tdm_packet *packet);

/* Sums `len` bytes and stores the result `field` bytes into them, as a NIC does for a sender that
 * has left the pseudo-header's sum there. */
void tdm_checksum_finish(uint8_t *start, uint32_t len, uint32_t field);

/* Updates a checksum for a field, or a sum of 16-bit words, that has changed (RFC 1624). */
static inline void tdm_checksum_adjust(uint8_t *sum, uint32_t old, uint32_t new)
{
    uint32_t total = (uint16_t)~tdm_get16(sum);
    total += (~old >> 16) + (~old & 0xffff) + (new >> 16) + (new & 0xffff);
    total = (total & 0xffff) + (total >> 16);
    tdm_put16(sum, (uint16_t) ~(total + (total >> 16)));
}
