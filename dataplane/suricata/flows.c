/* SPDX-License-Identifier: GPL-2.0-only */
/* Suricata's flows. Each is found under Suricata's own hash and used under its bucket's lock: a
 * hash of ours would part reassembled fragments from their flow, and a kept pointer could be freed
 * by the flow manager. */
#include "adapter.h"

#include "decode-geneve.h"
#include "decode-teredo.h"
#include "decode-vxlan.h"
#include "flow-hash.h"
#include "flow-private.h"

#include "base/clock.h"

enum { HINTS = 1 << 16, STOCK_TIMEOUT = 600 };

/* Only ever prefetched and never followed, so a stale or wrong hint costs nothing but time. */
static struct hint {
    const void *bucket, *flow;
} hints[HINTS];

static void free_nothing(void *stored)
{
    (void)stored;
}

FlowStorageId tdm_suricata_flow_storage(const char *name)
{
    return FlowStorageRegister(name, sizeof(void *), NULL, free_nothing);
}

void tdm_suricata_flow_note(uint64_t flow_id, const Packet *packet)
{
    FlowBucket *bucket = &flow_hash[packet->flow_hash % flow_config.hash_size];
    hints[flow_id % HINTS] =
        (struct hint){bucket, __atomic_load_n(&bucket->head, __ATOMIC_RELAXED)};
}

void tdm_suricata_flow_prefetch(uint64_t flow_id)
{
    const struct hint *hint = &hints[flow_id % HINTS];
    if (!hint->flow)
        return;
    __builtin_prefetch(hint->bucket, 1);
    for (size_t at = 0; at < sizeof(Flow) + CLS; at += CLS)
        __builtin_prefetch((const char *)hint->flow + at, 1);
}

static bool is_end(const FlowAddress *address, Port port, const Address *wanted, Port wanted_port)
{
    return port == wanted_port &&
           memcmp(address->addr_data32, wanted->addr_data32, sizeof address->address) == 0;
}

static bool has_key(const Flow *flow, const FlowKey *key)
{
    for (unsigned i = 0; i < VLAN_MAX_LAYERS; i++) {
        if ((flow->vlan_id[i] ^ key->vlan_id[i]) & g_vlan_mask)
            return false;
    }
    if (flow->proto != key->proto || flow->recursion_level != 0 ||
        FLOW_IS_IPV4(flow) != (key->src.family == AF_INET))
        return false;
    return (is_end(&flow->src, flow->sp, &key->src, key->sp) &&
            is_end(&flow->dst, flow->dp, &key->dst, key->dp)) ||
           (is_end(&flow->src, flow->sp, &key->dst, key->dp) &&
            is_end(&flow->dst, flow->dp, &key->src, key->sp));
}

/* Locks `bucket`, and returns the link in it that points to the flow, or to NULL. */
static Flow **find(FlowKey *key, FlowBucket **bucket)
{
    *bucket = &flow_hash[FlowKeyGetHash(key) % flow_config.hash_size];
    FBLOCK_LOCK(*bucket);
    Flow **link = &(*bucket)->head;
    while (*link && !has_key(*link, key))
        link = &(*link)->next;
    return link;
}

/* Suricata goes on inspecting what a tunnel carries, whatever it has decided about the tunnel. */
static bool may_be_tunnel(const Packet *packet)
{
    return PacketIsUDP(packet) &&
           (DecodeVXLANEnabledForPort(packet->dp) || DecodeVXLANEnabledForPort(packet->sp) ||
            DecodeGeneveEnabledForPort(packet->sp, packet->dp) ||
            DecodeTeredoEnabledForPort(packet->sp, packet->dp));
}

static FlowKey key_of(const Packet *packet)
{
    FlowKey key = {.src = packet->src,
                   .dst = packet->dst,
                   .sp = packet->sp,
                   .dp = packet->dp,
                   .proto = packet->proto};
    memcpy(key.vlan_id, packet->vlan_id, sizeof key.vlan_id);
    return key;
}

static enum tdm_cause why_blocked(const Flow *flow)
{
    if (!(flow->aux_flags & FLOW_AUX_ACTION_BY_EXCEPTION_POLICY))
        return TDM_CAUSE_FLOW_BLOCKED;
    return flow->applied_exception_policy & EXCEPTION_TARGET_FLAG_APPLAYER_ERROR
               ? TDM_CAUSE_PROTOCOL_ERROR
               : TDM_CAUSE_MEMORY;
}

struct tdm_verdict tdm_suricata_flow_verdict(const Packet *packet)
{
    struct tdm_verdict verdict = {.action = TDM_PASS};
    if (!(PacketIsTCP(packet) || PacketIsUDP(packet)) || may_be_tunnel(packet))
        return verdict;
    FlowKey key = key_of(packet);
    FlowBucket *bucket;
    const Flow *flow = *find(&key, &bucket);
    if (flow) {
        verdict.hold = (uint16_t)MIN(flow->timeout_policy, UINT16_MAX);
        if (flow->flags & FLOW_ACTION_DROP) {
            verdict.action = TDM_BLOCK;
            verdict.cause = (uint8_t)why_blocked(flow);
        } else if (FlowIsBypassed(flow)) {
            verdict.action = TDM_BYPASS;
        }
    }
    FBLOCK_UNLOCK(bucket);
    return verdict;
}

void tdm_suricata_flow_end(ThreadVars *thread, Flow **link)
{
    Flow *flow = *link;
    *link = flow->next;
    flow->next = NULL;
    flow->fb = NULL;
    TmThreadsInjectFlowById(flow, thread->id);
}

static bool has_isn(const TcpSession *session, uint32_t seq)
{
    return seq == session->client.isn || seq == session->server.isn;
}

static bool is_of_another_handshake(const TcpSession *session, const TCPHdr *answer)
{
    if (session->state == TCP_CLOSED)
        return true;
    if (has_isn(session, TCP_GET_RAW_ACK(answer) - 1))
        return false;
    /* With Fast Open, the answer acknowledges the SYN's data too. */
    return session->state == TCP_SYN_SENT ? !(session->flags & STREAMTCP_FLAG_TCP_FAST_OPEN)
                                          : !has_isn(session, TCP_GET_RAW_SEQ(answer));
}

void tdm_suricata_flow_end_previous(ThreadVars *thread, const Packet *answer)
{
    FlowKey key = key_of(answer);
    FlowBucket *bucket;
    Flow **link = find(&key, &bucket);
    Flow *flow = *link;
    if (flow && flow->protoctx && !(flow->flags & FLOW_ACTION_DROP) &&
        is_of_another_handshake(flow->protoctx, PacketGetTCP(answer))) {
        flow->flow_end_flags |= FLOW_END_FLAG_TCPREUSE;
        tdm_suricata_flow_end(thread, link);
    }
    FBLOCK_UNLOCK(bucket);
}

void tdm_suricata_open_window(TcpStream *stream)
{
    stream->window = (uint32_t)UINT16_MAX << TCP_WSCALE_MAX;
    stream->next_win = stream->last_ack + stream->window;
}

/* Suricata guesses each end's room from the window in that end's own first segment. If more than
 * that is in flight, it takes every later ACK for invalid, and so never lets the FIN through. */
void tdm_suricata_flow_open_windows(Flow *flow)
{
    TcpSession *session = flow->proto == IPPROTO_TCP ? flow->protoctx : NULL;
    if (!session || !(session->flags & STREAMTCP_FLAG_MIDSTREAM_ESTABLISHED))
        return;
    session->flags &= ~(uint32_t)STREAMTCP_FLAG_MIDSTREAM_ESTABLISHED;
    tdm_suricata_open_window(&session->client);
    tdm_suricata_open_window(&session->server);
}

bool tdm_suricata_flow_release(ThreadVars *thread, const struct tdm_flow_end *end, uint64_t time_ns)
{
    const struct tdm_flow_key *ours = &end->key;
    if (ours->proto != IPPROTO_TCP && ours->proto != IPPROTO_UDP)
        return false;
    FlowKey key = {.sp = ours->port[0], .dp = ours->port[1], .proto = ours->proto};
    key.src.family = key.dst.family = ours->flags & TDM_KEY_IPV6 ? AF_INET6 : AF_INET;
    memcpy(key.src.addr_data8, ours->address[0], sizeof ours->address[0]);
    memcpy(key.dst.addr_data8, ours->address[1], sizeof ours->address[1]);
    memcpy(key.vlan_id, ours->vlan, sizeof key.vlan_id);

    FlowBucket *bucket;
    Flow **link = find(&key, &bucket);
    Flow *flow = *link;
    /* Any sooner, and later data would be dropped as midstream where stock Suricata passes it. */
    bool due = flow && (SCTIME_SECS(flow->lastts) + flow->timeout_policy < time_ns / TDM_SECOND ||
                        tdm_suricata_is_away(flow));
    if (due)
        tdm_suricata_flow_end(thread, link);
    else if (flow) /* so a connection that Suricata still takes for open is probably over */
        flow->timeout_policy = MIN(flow->timeout_policy, (uint32_t)STOCK_TIMEOUT);
    FBLOCK_UNLOCK(bucket);
    return due;
}
