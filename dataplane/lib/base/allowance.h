/* So many of something in each second, for several threads together. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* Zero has used nothing. */
struct tdm_allowance {
    _Atomic uint64_t used; /* the second, above how many were taken in it */
};

/* The word once one more is taken, or 0 if none is left. A thread whose clock is still in the
 * second before draws on the newer one. */
static inline uint64_t tdm_allowance_after(uint64_t used, uint32_t second, uint32_t limit)
{
    if ((uint32_t)(used >> 32) - second > 1)
        used = (uint64_t)second << 32;
    return (uint32_t)used < limit ? used + 1 : 0;
}

static inline bool tdm_allowance_has_any(const struct tdm_allowance *allowance, uint32_t second,
                                         uint32_t limit)
{
    return tdm_allowance_after(allowance->used, second, limit) != 0;
}

/* False if `limit` have been taken in that second. It then writes nothing, so a flood is cheap. */
static inline bool tdm_allowance_take(struct tdm_allowance *allowance, uint32_t second,
                                      uint32_t limit)
{
    uint64_t used = allowance->used, after;
    do {
        after = tdm_allowance_after(used, second, limit);
    } while (after && !atomic_compare_exchange_weak(&allowance->used, &used, after));
    return after != 0;
}
