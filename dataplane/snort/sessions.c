/* SPDX-License-Identifier: GPL-2.0-only */
#include "sessions.h"

static size_t hash(const void *session)
{
    return (uintptr_t)session * UINT64_C(0x9e3779b97f4a7c15) >> (64 - TDM_SESSIONS_BITS);
}

void tdm_sessions_forget(struct tdm_sessions *sessions, const void *session)
{
    struct tdm_session_entry *entry = &sessions->entries[sessions->entry_of[hash(session)]];
    if (entry->session == session)
        entry->session = NULL;
}

void tdm_sessions_bind(struct tdm_sessions *sessions, uint64_t flow_id, void *session)
{
    /* An entry that could no longer be found by its session would outlive it. */
    uint32_t *index = &sessions->entry_of[hash(session)];
    struct tdm_session_entry *earlier = &sessions->entries[*index];
    if (hash(earlier->session) == hash(session))
        earlier->session = NULL;
    *index = flow_id % TDM_SESSIONS;
    sessions->entries[*index] = (struct tdm_session_entry){.flow_id = flow_id, .session = session};
}
