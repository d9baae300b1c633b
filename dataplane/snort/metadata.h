/* SPDX-License-Identifier: GPL-2.0-only */
/* Gives a Snort that has the hooks what the front end knows. A stock Snort never looks. */
#pragma once

#include "glue/tandem_hooks.h"
#include "link/worker.h"

extern __attribute__((visibility("default"))) struct tdm_snort_hooks tdm_snort_hooks_1;

/* Around each frame's inspection. `by_id` lets its flow ID stand for its session. */
void tdm_metadata_begin(const struct tdm_header *header, const uint8_t *frame, bool by_id);
void tdm_metadata_end(void);

/* After a TCP frame: notes where its flow's state is, for tdm_metadata_expect() to prefetch. */
void tdm_metadata_note_places(const struct tdm_header *header, const void *connection);

/* Deletes an ended flow's session if Snort's own timeout has passed. True if it did. */
bool tdm_metadata_release(const struct tdm_flow_end *end, uint64_t time_ns);
/* Deletes a few of the sessions that were closed or never opened, and have been silent since. */
void tdm_metadata_sweep(uint64_t time_ns);

/* For a struct tdm_engine. */
void tdm_metadata_expect(void *context, const struct tdm_header *header);
void tdm_metadata_report(void *context, json_t *out);
/* Only if the hooks have `read_usage`. */
void tdm_metadata_stats(void *context, struct tdm_engine_stats *stats);
