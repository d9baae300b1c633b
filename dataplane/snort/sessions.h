/* SPDX-License-Identifier: GPL-2.0-only */
/* Which of Snort's sessions a flow ID stands for.
 *
 * It is a cache: it may forget any pair, but never returns a session that has been freed. A session
 * has at most one ID. One thread uses it, and all zeros is empty. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "glue/tandem_hooks.h"

enum { TDM_SESSIONS_BITS = 18, TDM_SESSIONS = 1 << TDM_SESSIONS_BITS };

struct tdm_sessions {
    _Alignas(64) struct tdm_session_entry {
        uint64_t flow_id;
        void *session;
        /* Where the flow's last packet found its state. Only for prefetching. */
        struct tdm_session_places places;
        const void *connection;
    } entries[TDM_SESSIONS];         /* IDs count up, so they need no hash */
    uint32_t entry_of[TDM_SESSIONS]; /* by a hash of the session's address */
};

static inline void *tdm_sessions_find(const struct tdm_sessions *sessions, uint64_t flow_id)
{
    const struct tdm_session_entry *entry = &sessions->entries[flow_id % TDM_SESSIONS];
    return entry->flow_id == flow_id ? entry->session : NULL;
}

void tdm_sessions_bind(struct tdm_sessions *sessions, uint64_t flow_id, void *session);
void tdm_sessions_forget(struct tdm_sessions *sessions, const void *session);
