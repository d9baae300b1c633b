/* SPDX-License-Identifier: GPL-2.0-only */
/* Lets a TLS or SSH connection go once no rule can match it, and takes it up again.
 *
 * Suricata's own bypass would blind it to the flow for good. Here the flow stays, with its
 * protocol, its handshake and its flowbits, and only reassembly stops. The front end still shows
 * Suricata the segments that open or close a connection, and all of them once the rules have
 * changed. */
#include "late_rules.h"

#include "action-globals.h"
#include "app-layer-parser.h"
#include "app-layer-ssl.h"
#include "detect-engine.h"
#include "flow-callbacks.h"
#include "flow-hash.h"
#include "flow-private.h"
#include "flow-storage.h"
#include "packet.h"

#include "base/hash.h"
#include "match/scanner.h"

enum { RULES_REPORTED = 100, AWAY_SECONDS = 30 * 24 * 3600 };

/* A flow's progress. It is kept in the place of a pointer, so all zeros is a start. */
union progress {
    struct {
        uint32_t version; /* of the rules that the next three are about */
        bool checked_to_server : 1, checked_to_client : 1; /* since the handshake was over */
        bool held : 1;
        bool away : 1;    /* the front end may be keeping segments from Suricata */
        bool has_gap : 1; /* it has been away, now or earlier */
    };
    void *stored;
};
_Static_assert(sizeof(union progress) == sizeof(void *), "it must fit a flow's storage");

static FlowStorageId storage;
static struct tdm_late_rules late;
static json_t *holding_rules;
static uint32_t edition;

static union progress progress_of(const Flow *flow)
{
    return (union progress){.stored = FlowGetStorageById(flow, storage)};
}

bool tdm_suricata_is_away(const Flow *flow)
{
    return progress_of(flow).away;
}

bool tdm_suricata_has_gap(const Flow *flow)
{
    return progress_of(flow).has_gap;
}

void tdm_suricata_follow_rules(void)
{
    DetectEngineCtx *engine = DetectEngineGetCurrent();
    if (!engine)
        return;
    if (!edition || engine->version != late.version) {
        tdm_late_rules_find(&late, engine);
        json_decref(holding_rules);
        holding_rules = tdm_late_rules_report(&late, RULES_REPORTED);
        /* A worker that is started again with the same rules need not have its flows back. */
        uint64_t hash = engine->version;
        for (const Signature *rule = engine->sig_list; rule; rule = rule->next)
            hash += tdm_hash_bytes(rule->sig_str, strlen(rule->sig_str), 0);
        edition = (uint32_t)hash ? (uint32_t)hash : 1;
    }
    DetectEngineDeReference(&engine);
}

uint32_t tdm_suricata_rules_edition(void *context)
{
    (void)context;
    return edition;
}

void tdm_suricata_report(void *context, json_t *out)
{
    (void)context;
    json_object_set(out, "holding_rules", holding_rules);
    json_object_set_new(out, "bytes_searched", json_integer((json_int_t)tdm_scan_totals.given));
    json_object_set_new(out, "bytes_scanned", json_integer((json_int_t)tdm_scan_totals.scanned));
}

void tdm_suricata_print_holding_rules(void)
{
    tdm_suricata_follow_rules();
    json_t *all = json_pack("{so}", "holding_rules", tdm_late_rules_report(&late, SIZE_MAX));
    json_dumpf(all, stdout, JSON_COMPACT);
    puts("");
    json_decref(all);
}

static void jump_to(TcpStream *stream, uint32_t seq)
{
    stream->base_seq = stream->last_ack = stream->next_seq = seq;
    tdm_suricata_open_window(stream);
}

/* Before Suricata checks a segment of a flow that is away: moves the session on to that segment. */
static void catch_up(ThreadVars *thread, Flow *flow, Packet *packet, void *unused)
{
    (void)thread, (void)unused;
    TcpSession *session = flow->protoctx;
    if (!progress_of(flow).away || !PacketIsTCP(packet) || !session)
        return;
    const TCPHdr *tcp = PacketGetTCP(packet);
    bool to_server = PKT_IS_TOSERVER(packet);
    bool believed = tcp->th_flags & TH_RST ? tdm_suricata_frame_flags() & TDM_H_CLOSED
                                           : (tcp->th_flags & (TH_SYN | TH_ACK)) == TH_ACK;
    if (!believed || session->state == TCP_CLOSED)
        return;
    jump_to(to_server ? &session->client : &session->server, TCP_GET_RAW_SEQ(tcp));
    if (tcp->th_flags & TH_ACK)
        jump_to(to_server ? &session->server : &session->client, TCP_GET_RAW_ACK(tcp));

    /* New rules get the look at the handshake that the parser's next record would give them. */
    if (flow->alproto == ALPROTO_TLS && flow->alstate) {
        AppLayerTxData *handshake = &((SSLState *)flow->alstate)->tx_data;
        handshake->updated_ts = handshake->updated_tc = true;
        flow->flags |= to_server ? FLOW_TS_APP_UPDATED : FLOW_TC_APP_UPDATED;
    }
}

bool tdm_suricata_letting_go_register(void)
{
    storage = tdm_suricata_flow_storage("tandem");
    return storage.id >= 0 && SCFlowRegisterUpdateCallback(catch_up, NULL);
}

/* The parser reads no more handshake messages once it has seen both of these. */
static bool is_past_handshake(const SSLState *tls)
{
    uint32_t needed = SSL_AL_FLAG_STATE_SERVER_HELLO | SSL_AL_FLAG_CHANGE_CIPHER_SPEC;
    return tls && (tls->flags & needed) == needed &&
           tls->client_state >= TLS_STATE_CLIENT_HANDSHAKE_DONE &&
           tls->server_state >= TLS_STATE_SERVER_HANDSHAKE_DONE;
}

/* Whether the rules for this packet's direction have had their look at the whole handshake. */
static bool has_checked_handshake(const Packet *packet)
{
    const Flow *flow = packet->flow;
    if (flow->alproto == ALPROTO_SSH)
        return (packet->flags & PKT_NOPAYLOAD_INSPECTION) && flow->alparser &&
               SCAppLayerParserStateIssetFlag(flow->alparser, APP_LAYER_PARSER_NO_INSPECTION);
    uint32_t updated = PKT_IS_TOSERVER(packet) ? FLOW_TS_APP_UPDATED : FLOW_TC_APP_UPDATED;
    const TcpSession *session = flow->protoctx;
    const TcpStream *stream = PKT_IS_TOSERVER(packet) ? &session->client : &session->server;
    bool is_parsed = !(session->flags & STREAMTCP_FLAG_APP_LAYER_DISABLED) &&
                     !(stream->flags & STREAMTCP_STREAM_FLAG_NOREASSEMBLY);
    return is_past_handshake(flow->alstate) &&
           (packet->app_update_direction || (flow->flags & updated) || !is_parsed);
}

static void send_away(Flow *flow, union progress *progress)
{
    TcpSession *session = flow->protoctx;
    if (!progress->has_gap) {
        StreamTcpSetSessionNoReassemblyFlag(session, 0);
        StreamTcpSetSessionNoReassemblyFlag(session, 1);
        StreamTcpDisableAppLayer(flow);
        StreamTcpSessionCleanup(session);
    }
    progress->away = progress->has_gap = true;
    /* It only seems idle. A front end that names its flows also says when they end. */
    if (tdm_suricata_frame_has_flow_id() && flow->flow_state == FLOW_STATE_ESTABLISHED)
        flow->timeout_policy = AWAY_SECONDS;
}

static void take_back(Flow *flow, union progress *progress)
{
    progress->away = false;
    flow->timeout_policy = FlowGetTimeoutPolicy(flow);
    SC_ATOMIC_SET(flow->fb->next_ts, 0);
}

static bool decide(Packet *packet, union progress *progress)
{
    Flow *flow = packet->flow;
    bool passed = flow->flags & FLOW_ACTION_PASS; /* no rule runs on it, so it has no version */
    /* `late` points into the rules, so it may be used only if those have just run. */
    if (!passed &&
        (flow->de_ctx_version != late.version || packet->flags & PKT_NOPACKET_INSPECTION))
        return false;
    if (progress->version != late.version) {
        progress->version = late.version;
        progress->checked_to_server = progress->checked_to_client = progress->held = false;
    }
    if (progress->held)
        return false;
    if (has_checked_handshake(packet)) {
        progress->checked_to_server |= !!PKT_IS_TOSERVER(packet);
        progress->checked_to_client |= !!PKT_IS_TOCLIENT(packet);
    }
    if (!progress->checked_to_server || !progress->checked_to_client ||
        !(flow->flags & FLOW_NOPAYLOAD_INSPECTION))
        return false;
    uint16_t flags = tdm_suricata_frame_flags();
    bool offered = flags & TDM_H_MAY_LET_GO;
    enum tdm_holding holding =
        offered && !passed ? tdm_late_rules_hold(&late, packet) : TDM_NOT_HELD;
    progress->held = holding == TDM_HELD;
    if (!offered || holding != TDM_NOT_HELD) {
        if (progress->away && !(flags & TDM_H_CLOSED))
            take_back(flow, progress);
        return false;
    }
    /* An alert's record has yet to take its payload from the stream. */
    if (packet->alerts.cnt || PacketCheckAction(packet, ACTION_DROP))
        return false;
    send_away(flow, progress);
    return true;
}

bool tdm_suricata_lets_go(Packet *packet)
{
    Flow *flow = packet->flow;
    if ((flow->alproto != ALPROTO_TLS && flow->alproto != ALPROTO_SSH) || !flow->protoctx ||
        ((TcpSession *)flow->protoctx)->state == TCP_CLOSED || !(packet->flags & PKT_STREAM_EST) ||
        (flow->flags & FLOW_ACTION_DROP) || FlowIsBypassed(flow))
        return false;
    union progress progress = progress_of(flow);
    bool goes = decide(packet, &progress);
    FlowSetStorageById(flow, storage, progress.stored);
    return goes;
}
