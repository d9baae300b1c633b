/* SPDX-License-Identifier: GPL-2.0-only */
/* Tells a preprocessor's search how much of a buffer it can pass over. Case is ignored.
 *
 * Keywords may be built on any thread. The thread that runs the other searches asks them. */
#pragma once

#include <stdint.h>

struct tdm_keywords;

/* NULL if out of memory. */
struct tdm_keywords *tdm_keywords_create(void);
void tdm_keywords_add(struct tdm_keywords *keywords, const uint8_t *bytes, unsigned len);
void tdm_keywords_prepare(struct tdm_keywords *keywords);
void tdm_keywords_destroy(struct tdm_keywords *keywords);

/* No keyword begins in so many of the first bytes. That is all of them if there is none, and else
 * those before the longest keyword would begin if it ended with the first match. It is 0 if the
 * keywords have not been prepared since the last was added, or could not be. */
int tdm_keywords_skip(struct tdm_keywords *keywords, const uint8_t *data, int len);
