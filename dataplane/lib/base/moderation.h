/* Interrupt moderation: when a poller that has found no work may ask to be woken.
 *
 * An interrupt costs its sender a system call, and wakes the poller for one packet where a nap
 * would have gathered a burst. So a poller may ask for one only during the first few turns of work
 * after a pause. If work goes on coming, it naps between turns until the next pause. */
#pragma once

#include "base/clock.h"

/* A lone packet and its answer are eight turns of work for the switch. */
enum { TDM_MODERATION_TURNS = 16, TDM_MODERATION_PAUSE_NS = 300000 };

struct tdm_moderation {
    unsigned turns;         /* of work since the last pause, up to TDM_MODERATION_TURNS */
    uint64_t idle_since_ns; /* 0 after a turn of work */
};

static inline void tdm_moderation_note_work(struct tdm_moderation *moderation)
{
    moderation->turns += moderation->turns < TDM_MODERATION_TURNS;
    moderation->idle_since_ns = 0;
}

/* No work has come up to this moment. That is known after a turn without any, and after a wait for
 * an interrupt, but not after a nap. */
static inline void tdm_moderation_note_idle(struct tdm_moderation *moderation, uint64_t now_ns)
{
    if (!moderation->idle_since_ns)
        moderation->idle_since_ns = now_ns;
    else if (now_ns - moderation->idle_since_ns >= TDM_MODERATION_PAUSE_NS)
        moderation->turns = 0;
}

static inline bool tdm_moderation_allows_interrupts(const struct tdm_moderation *moderation)
{
    return moderation->turns < TDM_MODERATION_TURNS;
}
