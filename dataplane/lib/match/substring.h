/* Finds one pattern in a buffer.
 *
 * A pattern needs no preparing. The time is linear in the two lengths whatever the bytes are, and
 * nothing outside either is read. Any x86-64 CPU will do, and AVX2 is used where there is some. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* The first occurrence, or NULL. An empty pattern is found at `data`. */
const uint8_t *tdm_substring_find(const uint8_t *data, size_t len, const uint8_t *pattern,
                                  size_t pattern_len);
/* The same, but the letters of ASCII match in either case. The pattern may be in any case. */
const uint8_t *tdm_substring_find_caseless(const uint8_t *data, size_t len, const uint8_t *pattern,
                                           size_t pattern_len);
