/* SPDX-License-Identifier: GPL-2.0-only */
/* One scan of a buffer for all the searches that Snort runs over it.
 *
 * Snort searches a payload once for the rules of each of its ports, and again for those of any
 * port. A joint holds the patterns of all of these, less those whose rules are for the other
 * direction. There are too many combinations to compile them all. So one is compiled, in the
 * background, only once it has been asked about TDM_JOINT_EARNED bytes. Until then each search
 * scans by itself.
 *
 * Snort searches a segment as it arrives, and again once it is reassembled. So a joint keeps its
 * hits with the segment, and then scans only the seams. All of this is for the thread that runs the
 * searches. */
#pragma once

#include "glue/tandem_hooks.h"

enum {
    TDM_JOINT_EARNED = 1 << 20,
    TDM_JOINTS_MAX = 64,
};

/* Around the searches of one packet. `sender` is a TANDEM_FROM_ value. Until the end, the bytes of
 * a buffer must not change, and the segments of `pieces` must stay. */
void tdm_joint_begin(struct tdm_search *const *searches, unsigned count, unsigned sender,
                     tdm_senders_fn *senders_of, const struct tdm_pieces *pieces);
void tdm_joint_end(void);

/* As tdm_search_run(), but it may leave out trees that cannot match what `sender` sent. */
int tdm_joint_run(struct tdm_search *search, const uint8_t *data, int len, tdm_found_fn *found,
                  void *context);

/* How many buffers a joint has scanned. */
extern uint64_t tdm_joint_scans;
