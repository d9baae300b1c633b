/* SPDX-License-Identifier: GPL-2.0-only */
/* What `strictness: normal` makes of packets that break Suricata's checks of TCP or of a protocol.
 * Inline, Suricata drops them all. Here one is dropped only if it could hide something from a rule.
 * docs/reference/strictness.md gives the reasons. */
#include "adapter.h"

#include "action-globals.h"
#include "detect-engine.h"
#include "detect.h"
#include "packet.h"
#include "util-exception-policy.h"

uint64_t tdm_suricata_parser_errors;

/* An empty segment has no bytes to hide. But in a handshake it can settle sequence numbers other
 * than those that Suricata follows, so there only those pass that settle none. */
static bool is_harmless(const Packet *packet)
{
    const TcpSession *session = packet->flow ? packet->flow->protoctx : NULL;
    const TCPHdr *tcp = PacketGetTCP(packet);
    if (packet->payload_len)
        return false;
    if (!session || (tcp->th_flags & TH_RST))
        return true;
    switch (tcp->th_flags & (TH_SYN | TH_ACK)) {
    case TH_SYN:
        return true; /* its answer is checked, and the front end says if that opens a connection */
    case TH_SYN | TH_ACK:
        return session->state >= TCP_ESTABLISHED && TCP_GET_RAW_SEQ(tcp) == session->server.isn;
    default: /* before any SYN-ACK, a server's ACK is the challenge of RFC 5961 */
        return session->state >= TCP_ESTABLISHED ||
               (session->state == TCP_SYN_SENT && PKT_IS_TOCLIENT(packet));
    }
}

static void undo_drop(Packet *packet)
{
    packet->action &= (uint8_t)~ACTION_DROP;
    packet->drop_reason = PKT_DROP_REASON_NOT_SET;
}

bool tdm_suricata_tolerate_segment(Packet *packet, bool stream_is_unread)
{
    bool by_rule =
        packet->alerts.drop.action || (packet->flow && packet->flow->flags & FLOW_ACTION_DROP);
    if (packet->drop_reason != PKT_DROP_REASON_STREAM_ERROR || by_rule || !PacketIsTCP(packet) ||
        !(stream_is_unread || is_harmless(packet)))
        return false;
    undo_drop(packet);
    if (packet->root && packet->root->drop_reason == PKT_DROP_REASON_INNER_PACKET)
        undo_drop(packet->root);
    return true;
}

static bool reads_parser(const Signature *rule, AppProto protocol)
{
    for (const DetectEngineAppInspectionEngine *each = rule->app_inspect; each; each = each->next) {
        if (AppProtoEquals(each->alproto, protocol))
            return true;
    }
    for (const DetectEngineFrameInspectionEngine *each = rule->frame_inspect; each;
         each = each->next) {
        if (AppProtoEquals(each->alproto, protocol))
            return true;
    }
    return false;
}

static bool rules_read_parser(AppProto protocol)
{
    enum { PROTOCOLS_MAX = 256 };
    static struct {
        uint32_t version; /* of the rules, from 1 */
        bool read;
    } known[PROTOCOLS_MAX];
    DetectEngineCtx *rules = protocol < PROTOCOLS_MAX ? DetectEngineGetCurrent() : NULL;
    if (!rules)
        return true;
    if (known[protocol].version != rules->version + 1) {
        const Signature *rule = rules->sig_list;
        while (rule && !reads_parser(rule, protocol))
            rule = rule->next;
        known[protocol].version = rules->version + 1;
        known[protocol].read = rule != NULL;
    }
    DetectEngineDeReference(&rules);
    return known[protocol].read;
}

/* Of an encrypted protocol, rules see only the greetings. Once the server has begun to answer, the
 * client's has been seen, and the server is free to encrypt its own. QUIC's parser fails on
 * ordinary traffic of versions that it does not know. */
static bool leaves_nothing_to_parse(const Flow *flow)
{
    if (flow->alproto == ALPROTO_QUIC)
        return true;
    const TcpSession *session = flow->proto == IPPROTO_TCP ? flow->protoctx : NULL;
    return flow->alproto == ALPROTO_TLS && session && flow->alproto_tc == ALPROTO_TLS;
}

void tdm_suricata_note_parser_error(Packet *packet, bool guard)
{
    Flow *flow = packet->flow;
    if (!(flow->applied_exception_policy & EXCEPTION_TARGET_FLAG_APPLAYER_ERROR) ||
        (flow->aux_flags & FLOW_AUX_ACTION_BY_EXCEPTION_POLICY &&
         packet->drop_reason != PKT_DROP_REASON_APPLAYER_ERROR))
        return;
    tdm_suricata_parser_errors++;
    tdm_suricata_record_parser_error(flow);
    if (guard && !leaves_nothing_to_parse(flow) && rules_read_parser(flow->alproto)) {
        /* A datagram's parser starts again with the next one. A stream's is off for good. */
        ExceptionPolicyApply(packet,
                             flow->proto == IPPROTO_TCP ? EXCEPTION_POLICY_DROP_FLOW
                                                        : EXCEPTION_POLICY_DROP_PACKET,
                             PKT_DROP_REASON_APPLAYER_ERROR);
    }
    /* The flag stays only on a flow that was cut for it. */
    if (!(flow->aux_flags & FLOW_AUX_ACTION_BY_EXCEPTION_POLICY))
        flow->applied_exception_policy &= (uint8_t)~EXCEPTION_TARGET_FLAG_APPLAYER_ERROR;
}
