/* SPDX-License-Identifier: GPL-2.0-only */
/* For snort_stream_tcp.c: says what memory a session's next packet will touch. */
#include "tandem_hooks.h"

static void tandem_places_of(const void *opaque, struct tdm_session_places *places)
{
    const SessionControlBlock *session = opaque;
    const MemBucket *bucket = session->proto_specific_data;
    const TcpSession *tcp = bucket && session->protocol == IPPROTO_TCP ? bucket->data : NULL;
    const StreamTracker *fuller = !tcp                                            ? NULL
                                  : tcp->client.seg_count > tcp->server.seg_count ? &tcp->client
                                                                                  : &tcp->server;
    *places = (struct tdm_session_places){
        .trackers = tcp,
        .lines = {(const SFXHASH_NODE *)session->key - 1, bucket,
                  fuller && fuller->seglist ? &fuller->seglist->seq : NULL,
                  fuller && fuller->seglist ? &fuller->seglist_tail->seq : NULL}};
}

static inline void tandem_offer_places(void)
{
    if (!tandem_hooks->prefetches)
        return;
    tandem_hooks->places_of = tandem_places_of;
    tandem_hooks->session_size = sizeof(SessionControlBlock);
    tandem_hooks->trackers_size = sizeof(TcpSession);
}
