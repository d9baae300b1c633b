/* cmocka with the headers that it needs, and seeded random numbers. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

/* A failed assertion does not return, but cmocka does not tell the analyzer so. */
#ifdef __clang_analyzer__
#undef assert_true
#undef assert_non_null
#define assert_true(condition) ((condition) ? (void)0 : abort())
#define assert_non_null(pointer) assert_true((pointer) != NULL)
#endif

#define TEST(name) static void name(__attribute__((unused)) void **unused_state)
#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* The same sequence on every machine, so that a failure can be repeated. */
static inline uint32_t random_next(uint64_t *seed)
{
    *seed = *seed * UINT64_C(6364136223846793005) + 1;
    return (uint32_t)(*seed >> 32);
}

static inline uint32_t random_below(uint64_t *seed, size_t limit)
{
    return (uint32_t)((uint64_t)random_next(seed) * limit >> 32);
}

static inline void random_fill(uint64_t *seed, void *to, size_t len)
{
    for (size_t i = 0; i < len; i++)
        ((uint8_t *)to)[i] = (uint8_t)random_below(seed, 256);
}
