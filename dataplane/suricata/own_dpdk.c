/* SPDX-License-Identifier: GPL-2.0-only */
/* Suricata is linked to Debian 13's DPDK, but a worker on rings must have the front end's, which is
 * the host's. So the plug-in holds a hidden copy of the host's DPDK, with the drivers that it
 * needs.
 *
 * If DPDK finds a shared copy of itself in the process, it loads every driver in its folder, and
 * those would bind to Suricata's copy. The linker sends its calls of dlopen() here instead. */
#include <stddef.h>

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's name */
void *__wrap_dlopen(const char *path, int flags);

void *__wrap_dlopen(const char *path, int flags)
{
    (void)path, (void)flags;
    return NULL;
}
/* NOLINTEND(bugprone-reserved-identifier) */
