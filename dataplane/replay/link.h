/* Turns the link layers that captures come in into Ethernet. */
#pragma once

#include "capture.h"

/* Writable bytes that must come before a record's data. */
enum { TDM_LINK_HEADROOM = 24 };

/* False for a link type that is not known. A record shorter than its link header becomes empty.
 * PPP that is not IP or MPLS has no EtherType, so it becomes a frame of PPPoE session 1. */
bool tdm_link_to_ethernet(struct tdm_record *record, uint16_t link_type);
