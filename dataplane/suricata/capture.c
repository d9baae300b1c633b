/* SPDX-License-Identifier: GPL-2.0-only */
/* The packet path. One thread receives, decodes and inspects, so a frame's verdict is known by the
 * time that Suricata's pipeline returns. */
#include "adapter.h"

#include "action-globals.h"
#include "conf.h"
#include "detect.h"
#include "output-packet.h"
#include "packet.h"
#include "tmqh-packetpool.h"
#include "util-time.h"

#include "base/clock.h"

/* While packets keep coming, Suricata's housekeeping runs once in this many bursts. */
enum { HOUSEKEEPING_BURSTS = 64 };
enum { RELIEF_FRAMES = 16 };

static struct {
    struct tdm_worker *worker;
    ThreadVars *thread;
    TmSlot *pipeline;
    bool failed;
    bool tolerates_segments, guards_parsers, evicts;
    unsigned frames;

    /* The frame being inspected. */
    const struct tdm_header *header;
    const Packet *packet; /* NULL between frames */
    bool bypass_asked, lets_go;
    enum tdm_cause pass_cause; /* should it pass */
    struct tdm_verdict verdict;
} capture;

bool tdm_suricata_is_set(const char *name)
{
    int value = 0;
    return SCConfGetBool(name, &value) == 1 && value;
}

uint16_t tdm_suricata_frame_flags(void)
{
    return capture.header->flags;
}

bool tdm_suricata_frame_has_flow_id(void)
{
    return capture.header->flow_id != 0;
}

uint64_t tdm_suricata_frame_logged_id(void)
{
    return tdm_header_logged_id(capture.header);
}

const Packet *tdm_suricata_frame_packet(void)
{
    return capture.packet;
}

static enum tdm_cause cause_of(const Packet *packet)
{
    switch (packet->drop_reason) {
    case PKT_DROP_REASON_RULES:
        return TDM_CAUSE_RULE;
    case PKT_DROP_REASON_RULES_THRESHOLD:
        return TDM_CAUSE_RATE_FILTER;
    case PKT_DROP_REASON_FLOW_DROP:
    case PKT_DROP_REASON_EP_FLOW_DROP:
        return TDM_CAUSE_FLOW_BLOCKED;
    case PKT_DROP_REASON_DECODE_ERROR:
    case PKT_DROP_REASON_DEFRAG_ERROR:
        return TDM_CAUSE_DECODE_ERROR;
    case PKT_DROP_REASON_STREAM_ERROR:
    case PKT_DROP_REASON_STREAM_URG:
        return TDM_CAUSE_STREAM_ERROR;
    case PKT_DROP_REASON_STREAM_MIDSTREAM:
        return TDM_CAUSE_MIDSTREAM;
    case PKT_DROP_REASON_APPLAYER_ERROR:
        return TDM_CAUSE_PROTOCOL_ERROR;
    case PKT_DROP_REASON_DEFRAG_MEMCAP:
    case PKT_DROP_REASON_FLOW_MEMCAP:
    case PKT_DROP_REASON_APPLAYER_MEMCAP:
    case PKT_DROP_REASON_STREAM_MEMCAP:
    case PKT_DROP_REASON_STREAM_REASSEMBLY:
        return TDM_CAUSE_MEMORY;
    case PKT_DROP_REASON_INNER_PACKET:
        return TDM_CAUSE_INNER_PACKET;
    default:
        return TDM_CAUSE_OTHER;
    }
}

/* Suricata's own resets would leave through the host's stack, so that module is not in our
 * pipeline. `reject` resets both ends: the far one would otherwise keep a dead connection. */
static void reject(const Packet *packet)
{
    if (PacketIsTunnel(packet))
        return; /* the rule matched something that this frame only carries */
    if (PacketCheckAction(packet, ACTION_REJECT | ACTION_REJECT_BOTH))
        tdm_worker_reject(capture.worker, TDM_REJECT_SENDER);
    tdm_worker_reject(capture.worker, TDM_REJECT_RECEIVER);
}

static struct tdm_verdict judge(const Packet *packet)
{
    bool in_path = EngineModeIsIPS();
    bool dropped = in_path && PacketCheckAction(packet, ACTION_DROP);
    if (in_path && !dropped && (packet->flags & PKT_STREAM_MODIFIED))
        return (struct tdm_verdict){.action = TDM_REPLACE};

    if (!dropped && capture.lets_go)
        return (struct tdm_verdict){.action = TDM_BYPASS, .cause = TDM_CAUSE_LET_GO};

    /* A SYN makes the front end forget the flow's verdict, so it is given again. */
    bool syn = PacketIsTCP(packet) && (PacketGetTCP(packet)->th_flags & TH_SYN);
    struct tdm_verdict verdict = {.action = TDM_PASS};
    if (dropped || capture.bypass_asked || syn)
        verdict = tdm_suricata_flow_verdict(packet);
    if (!dropped)
        return verdict.action == TDM_BYPASS
                   ? verdict
                   : (struct tdm_verdict){.action = TDM_PASS, .cause = (uint8_t)capture.pass_cause};

    if (verdict.action != TDM_BLOCK)
        verdict.action = TDM_DROP;
    if (packet->drop_reason != PKT_DROP_REASON_EP_FLOW_DROP || verdict.action != TDM_BLOCK)
        verdict.cause = (uint8_t)cause_of(packet);
    if (packet->alerts.drop.action && verdict.cause == TDM_CAUSE_STREAM_ERROR)
        verdict.cause = TDM_CAUSE_RULE; /* so that nothing tolerates it */
    if (PacketCheckAction(packet, ACTION_REJECT_ANY))
        reject(packet);
    return verdict;
}

static void release(Packet *packet)
{
    capture.packet = NULL;
    capture.verdict = judge(packet);
    if (capture.header->flow_id)
        tdm_suricata_flow_note(capture.header->flow_id, packet);
    PacketFreeOrRelease(packet);
}

/* Declining makes Suricata bypass the flow by itself as well, exactly as it does from a file. */
static int note_bypass(Packet *packet)
{
    (void)packet;
    capture.bypass_asked = true;
    return 0;
}

static struct tdm_verdict run_pipeline(const struct tdm_header *header, uint8_t *frame,
                                       uint32_t len)
{
    Packet *packet = PacketGetFromQueueOrAlloc();
    if (!packet)
        return (struct tdm_verdict){.action = TDM_DROP, .cause = TDM_CAUSE_MEMORY};
    PKT_SET_SRC(packet, PKT_SRC_WIRE);
    packet->ts = (SCTime_t){.secs = header->time_ns / TDM_SECOND,
                            .usecs = header->time_ns % TDM_SECOND / 1000};
    packet->datalink = LINKTYPE_ETHERNET;
    packet->ReleasePacket = release;
    packet->BypassPacketsFlow = note_bypass;
    PacketSetData(packet, frame, len);

    capture.header = header;
    capture.packet = packet;
    capture.pass_cause = TDM_CAUSE_OTHER;
    capture.bypass_asked = capture.lets_go = false;
    capture.verdict = (struct tdm_verdict){.action = TDM_DROP, .cause = TDM_CAUSE_OTHER};
    if (TmThreadsSlotProcessPkt(capture.thread, capture.pipeline, packet) != TM_ECODE_OK) {
        capture.failed = true;
        return (struct tdm_verdict){.action = TDM_DROP, .cause = TDM_CAUSE_OTHER};
    }
    return capture.verdict;
}

extern enum ExceptionPolicy g_applayerparser_error_policy;

/* A parser that comes in halfway through a message will fail, which must not cut the connection.
 * Its bytes are still inspected. */
static bool joined_late(const struct tdm_header *header)
{
    return header->flags & TDM_H_RESUMED;
}

static struct tdm_verdict inspect(void *context, const struct tdm_header *header, uint8_t *frame,
                                  uint32_t len)
{
    (void)context;
    /* These are changed for one frame at a time. */
    bool midstream = stream_config.midstream;
    enum ExceptionPolicy on_midstream = stream_config.midstream_policy;
    enum ExceptionPolicy on_error = g_applayerparser_error_policy;
    if (joined_late(header))
        g_applayerparser_error_policy = EXCEPTION_POLICY_NOT_SET;
    uint64_t refusals = tdm_suricata_skipped(TDM_SKIP_MEMORY);

    struct tdm_verdict verdict = run_pipeline(header, frame, len);

    if (tdm_suricata_skipped(TDM_SKIP_MEMORY) != refusals && verdict.cause != TDM_CAUSE_RULE)
        verdict.cause = TDM_CAUSE_MEMORY;
    stream_config.midstream = midstream;
    stream_config.midstream_policy = on_midstream;
    g_applayerparser_error_policy = on_error;
    tdm_suricata_buffers_settle(capture.thread);
    if (++capture.frames % RELIEF_FRAMES == 0)
        tdm_suricata_buffers_reclaim(capture.thread, header->time_ns, capture.evicts);
    return verdict;
}

/* What the front end should know of a segment that passes. See docs/internals/header.md. */
static enum tdm_cause pass_cause_of(const Packet *segment, bool tolerated)
{
    const TcpSession *session = segment->flow ? segment->flow->protoctx : NULL;
    if (!session || session->state == TCP_NONE)
        return TDM_CAUSE_MIDSTREAM;
    if (session->state == TCP_CLOSED && (session->flags & STREAMTCP_FLAG_CLOSED_BY_RST))
        return TDM_CAUSE_RESET;
    return tolerated ? TDM_CAUSE_STREAM_ERROR : TDM_CAUSE_OTHER;
}

/* Rules also match packets that Suricata makes: from the frame's tunnel or datagram, to flush its
 * flow's streams, or for some other flow that is timing out. */
static bool is_about_frame(const Packet *packet)
{
    const Packet *frame = capture.packet;
    return frame && (packet == frame || packet->root == frame ||
                     (frame->flow && packet->flow == frame->flow));
}

/* Suricata notes that rule even if it raises no alert. */
static void tell_dropping_rule(const Packet *packet)
{
    const PacketAlert *drop = &packet->alerts.drop;
    if (PacketCheckAction(packet, ACTION_DROP) && drop->action && drop->s && is_about_frame(packet))
        tdm_worker_dropped_by(capture.worker, drop->s->id);
}

/* A logger's condition, as that is where Suricata shows a plug-in each packet with its flow locked
 * and its action not yet final. It never asks to log. */
static bool review(ThreadVars *thread, void *data, const Packet *shown)
{
    (void)thread, (void)data;
    Packet *packet = (Packet *)shown;
    if (packet->action)
        tell_dropping_rule(packet);
    if (PKT_IS_PSEUDOPKT(packet))
        return false;
    bool has_gap = packet->flow && tdm_suricata_has_gap(packet->flow);
    bool tolerated =
        (capture.tolerates_segments || has_gap) && tdm_suricata_tolerate_segment(packet, has_gap);
    if (packet->flow) {
        tdm_suricata_note_parser_error(packet,
                                       capture.guards_parsers && !joined_late(capture.header));
        tdm_suricata_buffers_watch(packet->flow);
        if (joined_late(capture.header))
            tdm_suricata_flow_open_windows(packet->flow);
    }
    if (packet == capture.packet && PacketIsTCP(packet)) {
        capture.pass_cause = pass_cause_of(packet, tolerated && !has_gap);
        capture.lets_go = packet->flow && tdm_suricata_lets_go(packet);
    }
    return false;
}

static bool has_matches(ThreadVars *thread, void *data, const Packet *packet)
{
    (void)thread, (void)data;
    return packet->alerts.cnt && is_about_frame(packet) &&
           (capture.header->flags & TDM_H_WANT_MATCHES);
}

static int tell_matches(ThreadVars *thread, void *data, const Packet *packet)
{
    (void)thread, (void)data;
    for (unsigned i = 0; i < packet->alerts.cnt; i++) {
        const Signature *rule = packet->alerts.alerts[i].s;
        if (rule && tdm_is_ordinary_rule(rule->gid))
            tdm_worker_matched(capture.worker, rule->id);
    }
    return TM_ECODE_OK;
}

static TmEcode watcher_init(ThreadVars *thread, const void *unused, void **data)
{
    (void)thread, (void)unused;
    *data = &capture;
    return TM_ECODE_OK;
}

bool tdm_suricata_watchers_register(void)
{
    return SCOutputRegisterPacketLogger(LOGGER_USER, "TandemReview", tell_matches, review, NULL,
                                        watcher_init, NULL) == 0 &&
           SCOutputRegisterPacketLogger(LOGGER_USER, "TandemMatches", tell_matches, has_matches,
                                        NULL, watcher_init, NULL) == 0;
}

static void expect(void *context, const struct tdm_header *header)
{
    (void)context;
    if (header->flow_id)
        tdm_suricata_flow_prefetch(header->flow_id);
}

static bool flow_ended(void *context, const struct tdm_flow_end *end, uint64_t time_ns)
{
    (void)context;
    return tdm_suricata_flow_release(capture.thread, end, time_ns);
}

static TmEcode receive_init(ThreadVars *thread, const void *config_path, void **data)
{
    struct tdm_error error;
    capture.thread = thread;
    capture.tolerates_segments = tdm_suricata_is_set("tandem.excuse-segments");
    capture.guards_parsers = tdm_suricata_is_set("tandem.guard-parsers");
    capture.evicts = tdm_suricata_is_set("tandem.evict");
    capture.worker =
        tdm_worker_start(config_path,
                         (struct tdm_engine){.logs_flow_ids = true,
                                             .expect = expect,
                                             .inspect = inspect,
                                             .flow_ended = flow_ended,
                                             .rules_edition = tdm_suricata_rules_edition,
                                             .report = tdm_suricata_report,
                                             .stats = tdm_suricata_stats},
                         &error);
    if (!capture.worker)
        FatalError("Tandem: %s", error.text);
    *data = &capture;
    return TM_ECODE_OK;
}

static TmEcode receive_deinit(ThreadVars *thread, void *data)
{
    (void)thread;
    (void)data;
    tdm_worker_destroy(capture.worker);
    return TM_ECODE_OK;
}

static TmEcode receive_loop(ThreadVars *thread, void *data, void *slot)
{
    (void)data;
    capture.pipeline = ((TmSlot *)slot)->slot_next;
    struct tdm_error error;
    if (!tdm_suricata_stats_start(thread, &error))
        FatalError("Tandem: %s", error.text);
    /* On a capture's clock, the flow manager does not start until some time has been set. */
    if (!TimeModeIsLive())
        TmThreadsInitThreadsTimestamp(SCTIME_FROM_SECS(1));
    TmThreadsSetFlag(thread, THV_RUNNING);
    if (!TmThreadsWaitForUnpause(thread))
        return TM_ECODE_OK;

    tdm_suricata_follow_rules();
    for (unsigned turn = 0; !suricata_ctl_flags && !capture.failed; turn++) {
        bool worked = tdm_worker_poll(capture.worker);
        if (!worked || turn % HOUSEKEEPING_BURSTS == 0) {
            TmThreadsCaptureHandleTimeout(thread, NULL); /* or reloads and timeouts would stall */
            StatsSyncCountersIfSignalled(thread);
            tdm_suricata_follow_rules();
        }
        tdm_worker_rest(capture.worker, worked);
    }
    return capture.failed ? TM_ECODE_FAILED : TM_ECODE_OK;
}

/* What becomes of a segment whose connection Suricata does not know. The front end decides whether
 * that is picked up or reset, so Suricata must not hold anything against it. */
static void choose_midstream_policy(const Packet *packet)
{
    uint16_t flags = PacketIsTCP(packet) ? capture.header->flags : 0;
    if ((flags & TDM_H_OPENS) || ((flags & TDM_H_RESUMED) && (flags & TDM_H_AFRESH))) {
        stream_config.midstream = true;
        stream_config.midstream_policy = EXCEPTION_POLICY_NOT_SET;
    } else if (flags & TDM_H_RESUMED) {
        stream_config.midstream = false; /* it could take the wrong end for the client */
    }
    if (stream_config.midstream_policy == EXCEPTION_POLICY_DROP_FLOW) {
        bool empty = PacketIsTCP(packet) && !packet->payload_len &&
                     !(PacketGetTCP(packet)->th_flags & TH_SYN);
        stream_config.midstream_policy = empty && capture.tolerates_segments
                                             ? EXCEPTION_POLICY_NOT_SET
                                             : EXCEPTION_POLICY_DROP_PACKET;
    }
}

static TmEcode decode(ThreadVars *thread, Packet *packet, void *counters)
{
    tdm_suricata_decode(thread, counters, packet, capture.header);
    if (PacketIsTCP(packet) && (capture.header->flags & TDM_H_OPENS))
        tdm_suricata_flow_end_previous(thread, packet);
    choose_midstream_policy(packet);
    return TM_ECODE_OK;
}

static TmEcode decode_init(ThreadVars *thread, const void *unused, void **data)
{
    (void)unused;
    DecodeThreadVars *counters = DecodeThreadVarsAlloc(thread);
    if (!counters)
        return TM_ECODE_FAILED;
    DecodeRegisterPerfCounters(counters, thread);
    *data = counters;
    return TM_ECODE_OK;
}

static TmEcode decode_deinit(ThreadVars *thread, void *counters)
{
    DecodeThreadVarsFree(thread, counters);
    return TM_ECODE_OK;
}

void tdm_suricata_capture_register(TmModule *receiver, TmModule *decoder)
{
    *receiver = (TmModule){.name = "ReceiveTandem",
                           .ThreadInit = receive_init,
                           .ThreadDeinit = receive_deinit,
                           .PktAcqLoop = receive_loop,
                           .flags = TM_FLAG_RECEIVE_TM};
    *decoder = (TmModule){.name = "DecodeTandem",
                          .ThreadInit = decode_init,
                          .ThreadDeinit = decode_deinit,
                          .Func = decode,
                          .flags = TM_FLAG_DECODE_TM};
}
