/* Interrupt moderation: when a poller that has found no work may ask to be woken.
 *
 * A nap suits steady traffic, of which it gathers a burst where an interrupt would bring one
 * packet. An interrupt suits work that comes in batches, as a busy worker's verdicts do, where most
 * naps would bring nothing. So each time that work follows a rest it adds to a debt, which only
 * time without work pays off, and a poller whose debt is full naps. */
#pragma once

#include "base/clock.h"

/* The debt is full after TDM_MODERATION_WAKEUPS. A lone packet and its answer wake the switch eight
 * times. A nap on a shared core lasts a little over twice the cost. */
enum { TDM_MODERATION_WAKEUPS = 16, TDM_MODERATION_COST_NS = 30000 };

#define TDM_MODERATION_DEBT_MAX_NS ((uint64_t)TDM_MODERATION_WAKEUPS * TDM_MODERATION_COST_NS)

struct tdm_moderation {
    uint64_t debt_ns;
    uint64_t idle_until_ns; /* how far it is known to have had no work; 0 after a turn of work */
};

static inline void tdm_moderation_note_work(struct tdm_moderation *moderation)
{
    if (moderation->idle_until_ns)
        moderation->debt_ns += TDM_MODERATION_COST_NS;
    if (moderation->debt_ns > TDM_MODERATION_DEBT_MAX_NS)
        moderation->debt_ns = TDM_MODERATION_DEBT_MAX_NS;
    moderation->idle_until_ns = 0;
}

/* No work has come up to this moment. That is known after a turn without any, and after a wait for
 * an interrupt, but not after a nap. */
static inline void tdm_moderation_note_idle(struct tdm_moderation *moderation, uint64_t now_ns)
{
    uint64_t idle_ns = moderation->idle_until_ns ? now_ns - moderation->idle_until_ns : 0;
    moderation->debt_ns -= idle_ns < moderation->debt_ns ? idle_ns : moderation->debt_ns;
    moderation->idle_until_ns = now_ns;
}

static inline bool tdm_moderation_allows_interrupts(const struct tdm_moderation *moderation)
{
    return moderation->debt_ns + TDM_MODERATION_COST_NS <= TDM_MODERATION_DEBT_MAX_NS;
}
