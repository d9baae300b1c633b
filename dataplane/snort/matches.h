/* SPDX-License-Identifier: GPL-2.0-only */
/* Which rules a frame has matched. A DAQ is never told, so Snort appends each alert to a file with
 *
 *     output alert_csv: FILE sig_generator,sig_id,src,dst,srcport,dstport
 *
 * and the module empties that after each frame. It needs none of the hooks. */
#pragma once

#include "link/worker.h"

/* A descriptor, or -1. */
int tdm_matches_open(const char *path);

/* From within `inspect`. Alerts about other flows, which Snort was timing out, are left out. */
void tdm_matches_collect(int file, struct tdm_worker *worker, uint8_t *frame, uint32_t len);
