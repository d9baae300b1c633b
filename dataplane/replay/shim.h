/* Steps over the headers that lie between one IP datagram and the next. Reads nothing outside the
 * cursor, and writes nothing. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* EtherTypes, as GRE and Geneve also use them. */
enum {
    TDM_TYPE_ETHERNET = 0x6558,
    TDM_TYPE_MPLS = 0x8847,
};

struct tdm_cursor {
    uint8_t *at, *end;
    uint16_t type; /* the EtherType of what is at `at` */
    bool guessed;  /* no header said so for certain */
};

/* Each takes a cursor at its protocol's header. It moves past that and sets `type`, or returns
 * false and leaves the cursor undefined. */
bool tdm_shim_gre(struct tdm_cursor *cursor);
bool tdm_shim_vxlan(struct tdm_cursor *cursor);
bool tdm_shim_geneve(struct tdm_cursor *cursor);
bool tdm_shim_teredo(struct tdm_cursor *cursor);
bool tdm_shim_gtp(struct tdm_cursor *cursor);

/* The same for the header that `type` names: Ethernet, a tag, MPLS, PPPoE, PPP, NSH and the like.
 * False at IP. */
bool tdm_shim_link(struct tdm_cursor *cursor);
