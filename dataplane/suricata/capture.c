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

#include "tandem/clock.h"

/* While packets keep coming, Suricata's housekeeping runs once in this many bursts. */
enum { HOUSEKEEPING_BURSTS = 64 };

static struct {
    struct tdm_worker *worker;
    ThreadVars *thread;
    TmSlot *pipeline;
    bool failed;

    /* The frame being inspected. */
    const struct tdm_header *header;
    const Packet *packet; /* NULL between frames, and unless its matches are wanted */
    bool bypass_asked;
    struct tdm_verdict verdict;
} capture;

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
    case PKT_DROP_REASON_STREAM_REASSEMBLY:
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

    /* A SYN makes the front end forget the flow's verdict, so it is given again. */
    bool syn = PacketIsTCP(packet) && (PacketGetTCP(packet)->th_flags & TH_SYN);
    struct tdm_verdict verdict = {.action = TDM_PASS};
    if (dropped || capture.bypass_asked || syn)
        verdict = tdm_suricata_flow_verdict(packet);
    if (!dropped)
        return verdict.action == TDM_BYPASS ? verdict : (struct tdm_verdict){.action = TDM_PASS};

    if (verdict.action != TDM_BLOCK)
        verdict.action = TDM_DROP;
    verdict.cause = (uint8_t)cause_of(packet);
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
    capture.packet = header->flags & TDM_H_WANT_MATCHES ? packet : NULL;
    capture.bypass_asked = false;
    capture.verdict = (struct tdm_verdict){.action = TDM_DROP, .cause = TDM_CAUSE_OTHER};
    if (TmThreadsSlotProcessPkt(capture.thread, capture.pipeline, packet) != TM_ECODE_OK) {
        capture.failed = true;
        return (struct tdm_verdict){.action = TDM_DROP, .cause = TDM_CAUSE_OTHER};
    }
    return capture.verdict;
}

extern enum ExceptionPolicy g_applayerparser_error_policy;

/* With `stream.midstream` on for this one frame. A parser that comes in halfway through a message
 * will fail, which must not cut the connection; its bytes are still inspected. */
static struct tdm_verdict inspect_resumed(const struct tdm_header *header, uint8_t *frame,
                                          uint32_t len)
{
    bool midstream = stream_config.midstream;
    enum ExceptionPolicy on_midstream = stream_config.midstream_policy;
    enum ExceptionPolicy on_error = g_applayerparser_error_policy;
    stream_config.midstream = true;
    stream_config.midstream_policy = g_applayerparser_error_policy = EXCEPTION_POLICY_NOT_SET;
    struct tdm_verdict verdict = run_pipeline(header, frame, len);
    stream_config.midstream = midstream;
    stream_config.midstream_policy = on_midstream;
    g_applayerparser_error_policy = on_error;
    return verdict;
}

static struct tdm_verdict inspect(void *context, const struct tdm_header *header, uint8_t *frame,
                                  uint32_t len)
{
    (void)context;
    return header->flags & TDM_H_RESUMED ? inspect_resumed(header, frame, len)
                                         : run_pipeline(header, frame, len);
}

/* Alerts are also raised on packets that Suricata makes: from the frame's tunnel or datagram, to
 * flush its flow's streams, or for some other flow that is timing out. */
static bool has_matches(ThreadVars *thread, void *data, const Packet *packet)
{
    (void)thread, (void)data;
    const Packet *frame = capture.packet;
    return packet->alerts.cnt && frame &&
           (packet == frame || packet->root == frame ||
            (frame->flow && packet->flow == frame->flow));
}

static int tell_matches(ThreadVars *thread, void *data, const Packet *packet)
{
    (void)thread, (void)data;
    for (unsigned i = 0; i < packet->alerts.cnt; i++) {
        const Signature *rule = packet->alerts.alerts[i].s;
        if (rule && rule->gid == 1)
            tdm_worker_matched(capture.worker, rule->id);
    }
    return TM_ECODE_OK;
}

static TmEcode matches_init(ThreadVars *thread, const void *unused, void **data)
{
    (void)thread, (void)unused;
    *data = &capture;
    return TM_ECODE_OK;
}

bool tdm_suricata_matches_register(void)
{
    return SCOutputRegisterPacketLogger(LOGGER_USER, "TandemMatches", tell_matches, has_matches,
                                        NULL, matches_init, NULL) == 0;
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
    capture.worker = tdm_worker_start(
        config_path,
        (struct tdm_engine){.expect = expect, .inspect = inspect, .flow_ended = flow_ended},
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
    /* On a capture's clock, the flow manager does not start until some time has been set. */
    if (!TimeModeIsLive())
        TmThreadsInitThreadsTimestamp(SCTIME_FROM_SECS(1));
    TmThreadsSetFlag(thread, THV_RUNNING);
    if (!TmThreadsWaitForUnpause(thread))
        return TM_ECODE_OK;

    struct tdm_idle idle = {0};
    for (unsigned turn = 0; !suricata_ctl_flags && !capture.failed; turn++) {
        bool worked = tdm_worker_poll(capture.worker);
        if (!worked || turn % HOUSEKEEPING_BURSTS == 0) {
            TmThreadsCaptureHandleTimeout(thread, NULL); /* or reloads and timeouts would stall */
            StatsSyncCountersIfSignalled(thread);
        }
        tdm_idle_turn(&idle, worked);
    }
    return capture.failed ? TM_ECODE_FAILED : TM_ECODE_OK;
}

/* Does what Suricata's link and IP decoders would for a packet that the front end found plain. The
 * transport decoders still run, since they parse options, find tunnels and raise events. */
static void decode_plain(ThreadVars *thread, DecodeThreadVars *counters, Packet *packet,
                         const struct tdm_header *header)
{
    uint8_t *frame = GET_PKT_DATA(packet);
    uint16_t len;
    PacketSetEthernet(packet, frame);
    packet->nb_decoded_layers = 2;
    StatsIncr(thread, counters->counter_eth);
    if (header->l4 - header->l3 == IPV4_HEADER_LEN) {
        StatsIncr(thread, counters->counter_ipv4);
        const IPV4Hdr *ip = PacketSetIPV4(packet, frame + header->l3);
        SET_IPV4_SRC_ADDR(ip, &packet->src);
        SET_IPV4_DST_ADDR(ip, &packet->dst);
        packet->proto = IPV4_GET_RAW_IPPROTO(ip);
        len = IPV4_GET_RAW_IPLEN(ip) - IPV4_HEADER_LEN;
    } else {
        StatsIncr(thread, counters->counter_ipv6);
        const IPV6Hdr *ip = PacketSetIPV6(packet, frame + header->l3);
        SET_IPV6_SRC_ADDR(ip, &packet->src);
        SET_IPV6_DST_ADDR(ip, &packet->dst);
        packet->proto = IPV6_GET_RAW_NH(ip);
        IPV6_SET_L4PROTO(packet, packet->proto);
        len = IPV6_GET_RAW_PLEN(ip);
    }
    (packet->proto == IPPROTO_TCP ? DecodeTCP : DecodeUDP)(thread, counters, packet,
                                                           frame + header->l4, len);
}

static TmEcode decode(ThreadVars *thread, Packet *packet, void *counters)
{
    const struct tdm_header *header = capture.header;
    bool plain = header->flags & TDM_H_PLAIN;
    DecodeUpdatePacketCounters(thread, counters, packet);
    if (plain && header->l3 == ETHERNET_HEADER_LEN)
        decode_plain(thread, counters, packet, header);
    else
        DecodeEthernet(thread, counters, packet, GET_PKT_DATA(packet), GET_PKT_LEN(packet));
    PacketDecodeFinalize(thread, counters, packet);

    /* For IPv4, TCP and UDP, zero is how Suricata notes a checksum that it has found right. */
    if (plain && (header->flags & TDM_H_L3_SUM_OK)) {
        packet->l3.csum_set = true;
        packet->l3.csum = 0;
    }
    if (plain && (header->flags & TDM_H_L4_SUM_OK)) {
        packet->l4.csum_set = true;
        packet->l4.csum = 0;
    }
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
