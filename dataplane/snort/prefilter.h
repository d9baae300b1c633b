/* SPDX-License-Identifier: GPL-2.0-only */
/* Hyperscan in front of Snort's pcre options.
 *
 * Compiling every expression would take minutes, and most are never tried on a long buffer. So one
 * is compiled, in the background, only once it has been asked about TDM_PREFILTER_EARNED
 * bytes. Until then it excludes nothing. Any thread may get a prefilter; one thread asks them. */
#pragma once

#include <stdint.h>

enum {
    TDM_PREFILTER_MIN = 128, /* PCRE is as quick on shorter buffers */
    TDM_PREFILTER_EARNED = 1 << 15,
};

struct tdm_prefilter;

/* The same arguments give the same prefilter, which is never freed: so it outlasts a reload.
 * `flags` holds some of the letters i, m, s and x. NULL if out of memory. */
struct tdm_prefilter *tdm_prefilter_for(const char *expression, const char *flags);

/* True only if the expression cannot match anywhere in `data`. */
int tdm_prefilter_excludes(struct tdm_prefilter *prefilter, const char *data, int len);

/* How often one has excluded a buffer. */
extern uint64_t tdm_prefilter_exclusions;
