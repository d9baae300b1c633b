/* Gives up root before the first packet is read, in the process runtime. */
#pragma once

#include <jansson.h>

#include "base/error.h"

/* From here on, every thread runs as `user` and `group` with no capabilities, sees only the paths
 * in `read` and `write`, and has the filter of base/syscall_filter.h. `root` is an empty folder to
 * build that view on. The process is already in a mount namespace of its own. With `tied`, it still
 * dies with its parent. Does nothing if `settings` is NULL. */
bool tdm_jail_enter(const json_t *settings, struct tdm_error *error);
