/* Turns the link layers that captures come in into Ethernet. */
#pragma once

#include "capture.h"

/* Writable bytes that must come before a record's data. */
enum { TDM_LINK_HEADROOM = 16 };

/* False for a link type that is not known. A record shorter than its link header becomes empty. */
bool tdm_link_to_ethernet(struct tdm_record *record, uint16_t link_type);
