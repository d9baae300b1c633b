/* SPDX-License-Identifier: GPL-2.0-only */
/* For spp_session.c: ends TCP sessions that are over.
 *
 * Snort's own sweep stops at the oldest session that has not expired, so one idle connection would
 * keep every later one in memory for hours. Here those that are not open wait in lists of their
 * own, each in the order of its last packets. Deleting a session first inspects what it holds. */
#include "tandem_hooks.h"

#define TANDEM_SWEEP_MAX 4
#define TANDEM_UNSURE_SECONDS 600

enum { TANDEM_RESET, TANDEM_CLOSED, TANDEM_UNOPENED, TANDEM_WAITS };

static struct tandem_wait {
    SessionControlBlock *first, **end;
    uint32_t seconds, seconds_when_short; /* of silence */
} tandem_waits[TANDEM_WAITS] = {
    [TANDEM_RESET] = {NULL, &tandem_waits[TANDEM_RESET].first, STREAM_SSN_RST_TIMEOUT, 1},
    /* Only the front end holds these for closed. */
    [TANDEM_CLOSED] = {NULL, &tandem_waits[TANDEM_CLOSED].first, TANDEM_UNSURE_SECONDS, 1},
    [TANDEM_UNOPENED] = {NULL, &tandem_waits[TANDEM_UNOPENED].first, TANDEM_UNSURE_SECONDS,
                         TANDEM_UNSURE_SECONDS},
};

static SessionControlBlock *tandem_current; /* of the frame that is being inspected */

static int deleteSessionByKey(void *session, char *reason);

static inline void tandem_saw(SessionControlBlock *session)
{
    if (session && session->protocol == IPPROTO_TCP)
        tandem_current = session;
}

static void tandem_stop_waiting(SessionControlBlock *session)
{
    if (!session->tandem_link)
        return;
    *session->tandem_link = session->tandem_next;
    if (session->tandem_next)
        session->tandem_next->tandem_link = session->tandem_link;
    else
        tandem_waits[session->tandem_wait].end = session->tandem_link;
    session->tandem_link = NULL;
}

static void tandem_start_waiting(SessionControlBlock *session, uint8_t wait)
{
    session->tandem_wait = wait;
    session->tandem_next = NULL;
    session->tandem_link = tandem_waits[wait].end;
    *session->tandem_link = session;
    tandem_waits[wait].end = &session->tandem_next;
}

static void tandem_frame_done(int closed)
{
    SessionControlBlock *session = tandem_current;
    tandem_current = NULL;
    if (!session)
        return;
    tandem_stop_waiting(session);
    /* A blocked session holds no data, and must go on blocking. */
    if (session->ha_state.session_flags & (SSNFLAG_DROP_CLIENT | SSNFLAG_DROP_SERVER))
        return;
    /* The SYN of the next connection on its ports still counts as closed. */
    if (closed && (session->ha_state.session_flags & (SSNFLAG_SEEN_SERVER | SSNFLAG_RESET)))
        tandem_start_waiting(session, session->ha_state.session_flags & SSNFLAG_RESET
                                          ? TANDEM_RESET
                                          : TANDEM_CLOSED);
    else if (!(session->session_state & (STREAM_STATE_ESTABLISHED | STREAM_STATE_MIDSTREAM)))
        tandem_start_waiting(session, TANDEM_UNOPENED);
}

/* As Snort's own sweep does it: an alert on queued data cannot drop another flow's packet. */
static void tandem_delete(SessionControlBlock *session)
{
    session->ha_state.session_flags |= SSNFLAG_TIMEDOUT;
    Active_Suspend();
    deleteSessionByKey(session, "flow ended");
    Active_Resume();
    Active_Reset();
}

/* Well before Snort would make room by pruning idle connections. */
static inline int tandem_is_short_of_room(const SessionCache *cache)
{
    return session_mem_in_use > session_configuration->memcap / 2 ||
           sfxhash_count(cache->hashTable) > cache->max_sessions - cache->max_sessions / 4;
}

static unsigned tandem_sweep(uint64_t seconds)
{
    const SessionCache *cache = proto_session_caches[SESSION_PROTO_TCP];
    const struct tandem_wait *wait;
    unsigned count = 0;
    for (wait = tandem_waits; wait < tandem_waits + TANDEM_WAITS; wait++) {
        for (; wait->first && count < TANDEM_SWEEP_MAX; count++) {
            uint64_t due = wait->first->last_data_seen;
            due += tandem_is_short_of_room(cache) ? wait->seconds_when_short : wait->seconds;
            if (seconds <= due)
                break;
            tandem_delete(wait->first);
        }
    }
    return count;
}

static SessionControlBlock *tandem_find(const struct tdm_snort_ends *ends)
{
    sfaddr_t addresses[2];
    SessionKey key;
    int end;
    memset(&key, 0, sizeof key);
    for (end = 0; end < 2; end++)
        sfip_set_raw(&addresses[end], ends->address[end], ends->ipv6 ? AF_INET6 : AF_INET);
    initSessionKeyFromPktHeader(&addresses[0], ends->port[0], &addresses[1], ends->port[1],
                                IPPROTO_TCP, ends->vlan, 0, ends->address_space, &key);
    return getSessionControlBlockFromKey(proto_session_caches[SESSION_PROTO_TCP], &key);
}

static int tandem_find_and_delete(const struct tdm_snort_ends *ends)
{
    SessionControlBlock *session = tandem_find(ends);
    if (session)
        tandem_delete(session);
    return session != NULL;
}

static int tandem_is_answered(const struct tdm_snort_ends *ends)
{
    const SessionControlBlock *session = tandem_find(ends);
    return session && (session->ha_state.session_flags & (SSNFLAG_SEEN_SERVER | SSNFLAG_RESET));
}

static inline void tandem_offer_ending(void)
{
    tandem_hooks->session_delete = tandem_find_and_delete;
    tandem_hooks->session_is_answered = tandem_is_answered;
    tandem_hooks->frame_done = tandem_frame_done;
    tandem_hooks->sessions_sweep = tandem_sweep;
}
