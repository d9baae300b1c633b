/* SPDX-License-Identifier: GPL-2.0-only */
/* For spp_session.c: sessions by flow ID. */
#include "tandem_ending.h"

/* Whether Snort's session for this packet is that of the flow which the front end named. */
static inline int tandem_has_flow(void *cache, const Packet *p)
{
    const void *header = p->tcph ? (const void *)p->tcph : (const void *)p->udph;
    return header == tandem_hooks->flow_transport && header && !p->encapsulated &&
           cache == proto_session_caches[p->tcph ? SESSION_PROTO_TCP : SESSION_PROTO_UDP];
}

/* Has every effect of the lookup that it saves. A key lies right behind its node. */
static inline void *tandem_session(SessionCache *cache, const Packet *p, SessionKey *key)
{
    SessionControlBlock *session = tandem_hooks->session;
    SFXHASH_NODE *node;
    if (!session || !tandem_has_flow(cache, p))
        return NULL;
    node = (SFXHASH_NODE *)session->key - 1;
    if (node != cache->hashTable->ghead)
        sfxhash_gmovetofront(cache->hashTable, node);
    *key = *session->key;
    return session;
}

/* By the test of Snort's own sweep. Any sooner, and queued data or flowbits could be lost. */
static int tandem_release(void *opaque, uint64_t seconds)
{
    SessionControlBlock *session = opaque;
    if (!session->expire_time || session->expire_time + TCP_HZ > seconds * TCP_HZ)
        return 0;
    tandem_delete(session);
    return 1;
}

static inline void tandem_found(void *cache, const Packet *p, void *session)
{
    if (session && tandem_has_flow(cache, p)) {
        tandem_hooks->session_release = tandem_release;
        tandem_hooks->session_found(session);
    }
}

static inline void tandem_freed(void *session)
{
    tandem_stop_waiting(session);
    if (session == tandem_current)
        tandem_current = NULL;
    if (tandem_hooks->session_freed)
        tandem_hooks->session_freed(session);
}
