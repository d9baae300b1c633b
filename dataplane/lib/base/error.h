/* How set-up functions say what went wrong. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>

struct tdm_error {
    char text[256];
};

/* Always false, so that a caller can return it. */
__attribute__((format(printf, 2, 3))) static inline bool tdm_fail(struct tdm_error *error,
                                                                  const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->text, sizeof error->text, format, arguments);
    va_end(arguments);
    return false;
}
