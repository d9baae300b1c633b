/* SPDX-License-Identifier: GPL-2.0-only */
/* Gives a Snort that has the hooks what the front end knows. A stock Snort never looks. */
#pragma once

#include "glue/tandem_hooks.h"
#include "tandem/worker.h"

extern __attribute__((visibility("default"))) struct tdm_snort_hooks tdm_snort_hooks_1;

/* Around each frame's inspection. */
void tdm_metadata_begin(const struct tdm_header *header, const uint8_t *frame);
void tdm_metadata_end(void);

/* For a struct tdm_engine. */
void tdm_metadata_expect(void *context, const struct tdm_header *header);
bool tdm_metadata_flow_ended(void *context, const struct tdm_flow_end *end, uint64_t time_ns);
void tdm_metadata_report(void *context, json_t *out);
