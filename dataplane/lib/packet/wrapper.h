/* Steps over the link headers that may stand before an IP datagram: tags, SNAP, PPPoE, MPLS, NSH
 * and Ethernet inside those. Reads nothing outside the cursor, and writes nothing. */
#pragma once

#include <stddef.h>

#include "packet/packet.h"

/* EtherTypes, as GRE and Geneve also use them. */
enum {
    TDM_TYPE_ETHERNET = 0x6558,
    TDM_TYPE_MPLS = 0x8847,
    TDM_TYPE_ERSPAN = 0x88be,
};

enum { TDM_PPPOE_LEN = 6 };

struct tdm_cursor {
    uint8_t *at, *end;
    uint16_t type; /* the EtherType of what is at `at` */
    bool guessed;  /* no header said so for certain */
};

static inline bool tdm_cursor_has(const struct tdm_cursor *cursor, size_t len)
{
    return (size_t)(cursor->end - cursor->at) >= len;
}

/* These two move past a header of `len` bytes, or return false. The second is for a header that
 * leaves it to the IP version to say what follows. */
bool tdm_cursor_pass(struct tdm_cursor *cursor, size_t len, uint16_t type);
bool tdm_cursor_pass_to_ip(struct tdm_cursor *cursor, size_t len);

/* The EtherType for a payload's number in NSH or VXLAN-GPE, which number them alike. */
uint16_t tdm_nsh_payload_type(uint8_t number);

/* Moves past every link header, to IPv4 or IPv6. If there is none behind them, it returns false and
 * leaves the cursor undefined. */
bool tdm_wrapper_find_ip(struct tdm_cursor *cursor);

/* Whether a cursor is at IP that its receiver would take, as far as its first header shows. */
bool tdm_wrapper_is_credible(const struct tdm_cursor *cursor);
