/* Steps over the headers of tunnels that IP carries. Reads nothing outside the cursor, and writes
 * nothing. */
#pragma once

#include "packet/wrapper.h"

/* Each takes a cursor at its protocol's header. It moves past that and sets `type`, or returns
 * false and leaves the cursor undefined. */
bool tdm_shim_gre(struct tdm_cursor *cursor);
bool tdm_shim_vxlan(struct tdm_cursor *cursor);
bool tdm_shim_geneve(struct tdm_cursor *cursor);
bool tdm_shim_teredo(struct tdm_cursor *cursor);
bool tdm_shim_gtp(struct tdm_cursor *cursor);
