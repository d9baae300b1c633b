/* SPDX-License-Identifier: GPL-2.0-only */
/* For mstring.c: the vectorised search for one content of a rule. */
#include "tandem_hooks.h"

/* A match moves Snort's cursor to its end. */
static inline int tandem_find_content(tdm_substring_fn *find, const char *data, int len,
                                      const char *content, int content_len)
{
    const uint8_t *found =
        len < content_len ? NULL
                          : find((const uint8_t *)data, len, (const uint8_t *)content, content_len);
    if (found)
        UpdateDoePtr(found + content_len, 0);
    return found != NULL;
}
