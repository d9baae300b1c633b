/* SPDX-License-Identifier: GPL-2.0-only */
/* Finds the rules that can match a TLS or SSH connection after its handshake, in the segments that
 * the front end would keep from Suricata. It reads the rules as Suricata has compiled them.
 *
 * Every list here names what is known to be safe. A rule with nothing that clears it is late. */
#include "late_rules.h"

#include "app-layer-ssl.h"
#include "detect-content.h"
#include "detect-dataset.h"
#include "detect-engine-address.h"
#include "detect-engine-port.h"
#include "detect-engine.h"
#include "detect-flow.h"
#include "detect-ssl-state.h"

// clang-format off
/* What they test of a connection is the same for each of its packets. */
static const char *const flow_keywords[] = {
    "app-layer-protocol", "flow", "geoip", "ip_proto", "sameip", "vlan.id", "vlan.layers", NULL};

/* What they say of a packet does not depend on the segments that Suricata has missed. */
static const char *const packet_keywords[] = {
    "dsize",      "flowbits", "flowint",    "fragbits",   "fragoffset", "hostbits",   "id",
    "ipopts",     "iprep",    "ipv4-csum",  "tcp.ack",    "tcp.flags",  "tcp.mss",    "tcp.seq",
    "tcp.window", "tos",      "tcp.wscale", "tcpv4-csum", "ttl",        "tcpv6-csum", "xbits",
    NULL};

/* The parser fills these in during the handshake. Those that end in :generic hold no bytes, and
 * neither do the last two. */
static const char *const handshake_buffers[] = {
    "ja3.hash", "ja3.string", "ja3s.hash", "ja3s.string", "ja4.hash", "tls.alpn",
    "tls.cert_fingerprint", "tls.cert_issuer", "tls.cert_serial", "tls.cert_subject", "tls.certs",
    "tls.random", "tls.random_bytes", "tls.random_time", "tls.sni", "tls.subjectaltname",
    "tls:client_in_progress:generic", "tls:client_hello_done:generic",
    "tls:client_cert_done:generic", "tls:server_in_progress:generic", "tls:server_hello:generic",
    "tls:server_cert_done:generic", "tls:server_hello_done:generic", "tls_cert", "tls_generic",
    NULL};

/* They give the same answer each time that they are asked about the same handshake. */
static const char *const handshake_keywords[] = {
    "absent", "base64_decode", "bsize", "byte_extract", "byte_jump", "byte_math", "byte_test",
    "content", "datarep", "entropy", "isdataat", "pcre", "ssl_version", "tls.cert_chain_len",
    "tls.issuerdn", "tls.subject", "tls.version", "tls_cert_notafter", "tls_cert_notbefore",
    /* The transforms. */
    "compress_whitespace", "domain", "dotprefix", "from_base64", "pcrexform", "strip_whitespace",
    "tld", "to_lowercase", "to_md5", "to_sha1", "to_sha256", "to_uppercase", "url_decode", "xor",
    NULL};
// clang-format on

/* detect-dataset.c keeps these to itself. */
enum { DATASET_ISNOTSET = 2, DATASET_ISSET = 3 };

static const SigMatchData *next_of(const SigMatchData *each)
{
    return each->is_last ? NULL : each + 1;
}

#define FOR_EACH_KEYWORD(each, list)                                                               \
    for (const SigMatchData *(each) = (list); (each); (each) = next_of(each))

static const char *name_of(int keyword)
{
    return sigmatch_table[keyword].name ? sigmatch_table[keyword].name : "unknown";
}

static bool is_among(const char *name, const char *const *names)
{
    while (*names && strcmp(*names, name) != 0)
        names++;
    return *names != NULL;
}

static const char *buffer_name(const struct tdm_late_rules *late, int list)
{
    const char *name = DetectEngineBufferTypeGetNameById(late->engine, list);
    return name ? name : "unknown";
}

/* The first keyword for a whole packet that is in neither list, or NULL. `more` may be NULL. */
static const char *keyword_beyond(const Signature *rule, const char *const *known,
                                  const char *const *more)
{
    FOR_EACH_KEYWORD(each, rule->sm_arrays[DETECT_SM_LIST_MATCH])
    {
        if (!is_among(name_of(each->type), known) && !(more && is_among(name_of(each->type), more)))
            return name_of(each->type);
    }
    return NULL;
}

/* The same, or else a buffer such as tcp.hdr. */
static const char *varying_keyword(const struct tdm_late_rules *late, const Signature *rule)
{
    const char *keyword = keyword_beyond(rule, flow_keywords, NULL);
    for (const DetectEnginePktInspectionEngine *each = rule->pkt_inspect; each && !keyword;
         each = each->next) {
        if (each->sm_list >= DETECT_SM_LIST_DYNAMIC_START)
            keyword = buffer_name(late, each->sm_list_base);
    }
    return keyword;
}

/* Asks the keyword itself about each mix of flags that a skipped segment can have. */
static bool fits_skipped_flags(const Signature *rule, const SigMatchData *keyword)
{
    enum { FREE = TH_PUSH | TH_URG | TH_ECN | TH_CWR };
    static Packet packet;
    static TCPHdr header;
    packet.l4.type = PACKET_L4_TCP;
    packet.l4.hdrs.tcph = &header;
    for (unsigned flags = 0; flags <= UINT8_MAX; flags++) {
        header.th_flags = (uint8_t)flags;
        if ((flags & ~(unsigned)FREE) == TH_ACK &&
            sigmatch_table[DETECT_FLAGS].Match(NULL, &packet, rule, keyword->ctx) > 0)
            return true;
    }
    return false;
}

static bool needs_other_segments(const Signature *rule)
{
    FOR_EACH_KEYWORD(each, rule->sm_arrays[DETECT_SM_LIST_MATCH])
    {
        if (each->type == DETECT_FLAGS && !fits_skipped_flags(rule, each))
            return true;
        if (each->type == DETECT_FLOW &&
            (((const DetectFlowData *)each->ctx)->flags & DETECT_FLOW_FLAG_NOT_ESTABLISHED))
            return true;
    }
    return false;
}

static bool has_fast_pattern(const Signature *rule)
{
    FOR_EACH_KEYWORD(each, rule->sm_arrays[DETECT_SM_LIST_PMATCH])
    {
        if (each->type == DETECT_CONTENT &&
            (((const DetectContentData *)each->ctx)->flags &
             (DETECT_CONTENT_MPM | DETECT_CONTENT_NEGATED)) == DETECT_CONTENT_MPM)
            return true;
    }
    return false;
}

/* These return the keyword that makes a rule late, "" if it needs none, or else NULL. */

static const char *check_packet_rule(const struct tdm_late_rules *late, const Signature *rule,
                                     bool stream_is_read)
{
    /* The search for fast patterns stops at once. Other rules see the stream while it is read. */
    if (stream_is_read ? has_fast_pattern(rule) : rule->mask & SIG_MASK_REQUIRE_PAYLOAD)
        return NULL;
    if (rule->sm_arrays[DETECT_SM_LIST_PMATCH])
        return name_of(rule->sm_arrays[DETECT_SM_LIST_PMATCH]->type);
    if (needs_other_segments(rule))
        return keyword_beyond(rule, flow_keywords, packet_keywords);
    const char *keyword = varying_keyword(late, rule);
    return keyword ? keyword : "";
}

/* The controller lets no rule write to the datasets that it makes of stored lists. */
static bool asks_stored_list(const SigMatchData *keyword)
{
    static const char prefix[] = "tandem.";
    const Dataset *set = ((const DetectDatasetData *)keyword->ctx)->set;
    return strncmp(set->name, prefix, sizeof prefix - 1) == 0;
}

static bool is_settled_keyword(const struct tdm_late_rules *late, const SigMatchData *keyword)
{
    if (keyword->type == DETECT_SSL_STATE) { /* it describes the latest record */
        const DetectSslStateData *state = (const DetectSslStateData *)keyword->ctx;
        return !state->mask && !(state->flags & DETECT_SSL_STATE_UNKNOWN);
    }
    if (keyword->type == DETECT_DATASET)
        return !late->datasets_change || asks_stored_list(keyword);
    return is_among(name_of(keyword->type), handshake_keywords);
}

static bool reads_tls(const DetectEngineAppInspectionEngine *part)
{
    return part->alproto == ALPROTO_TLS || part->alproto == ALPROTO_UNKNOWN;
}

static const char *check_tls_part(const struct tdm_late_rules *late,
                                  const DetectEngineAppInspectionEngine *part)
{
    FOR_EACH_KEYWORD(each, part->smd)
    {
        if (part->stream || !is_settled_keyword(late, each)) /* inline, it reads the stream on */
            return name_of(each->type);
    }
    for (int i = 0; part->v2.transforms && i < part->v2.transforms->cnt; i++) {
        const char *transform = name_of(part->v2.transforms->transforms[i].transform);
        if (!is_among(transform, handshake_keywords))
            return transform;
    }
    const char *buffer = buffer_name(late, part->sm_list_base);
    return is_among(buffer, handshake_buffers) ? NULL : buffer;
}

static const char *check_tls_parts(const struct tdm_late_rules *late, const Signature *rule)
{
    const char *keyword = NULL;
    for (const DetectEngineAppInspectionEngine *part = rule->app_inspect; part && !keyword;
         part = part->next)
        keyword = reads_tls(part) ? check_tls_part(late, part) : NULL;
    return keyword;
}

/* Suricata tries a rule with a fast pattern when that turns up, and later only goes on with one
 * that has begun to match. It tries any other rule each time that the parser has read a record. */
static const char *check_tls_rule(const struct tdm_late_rules *late, const Signature *rule)
{
    bool applies = false, has_pattern = false, pattern_is_late = rule->flags & SIG_FLAG_MPM_NEG;
    for (const DetectEngineAppInspectionEngine *part = rule->app_inspect; part; part = part->next) {
        applies |= reads_tls(part);
        has_pattern |= part->mpm;
        pattern_is_late |= part->mpm && reads_tls(part) && !part->stream &&
                           !is_among(buffer_name(late, part->sm_list_base), handshake_buffers);
    }
    if (!applies || (has_pattern && !pattern_is_late))
        return NULL;
    const char *keyword = check_tls_parts(late, rule);
    return keyword ? keyword : varying_keyword(late, rule);
}

static const char *check_rule(const struct tdm_late_rules *late, const Signature *rule,
                              AppProto protocol, bool stream_is_read)
{
    if (rule->type == SIG_TYPE_IPONLY || rule->type == SIG_TYPE_PDONLY || /* each runs only once */
        !DetectProtoContainsProto(&rule->proto, IPPROTO_TCP) ||
        (rule->alproto != ALPROTO_UNKNOWN && !AppProtoEquals(rule->alproto, protocol)))
        return NULL;
    if (rule->frame_inspect)
        return "frame";
    if (rule->app_inspect) /* the parser of SSH stops for good */
        return protocol == ALPROTO_TLS ? check_tls_rule(late, rule) : NULL;
    return check_packet_rule(late, rule, stream_is_read);
}

static bool list_changes_dataset(const SigMatchData *list)
{
    FOR_EACH_KEYWORD(each, list)
    {
        if (each->type == DETECT_LUA)
            return true;
        const DetectDatasetData *use = (const DetectDatasetData *)each->ctx;
        if (each->type == DETECT_DATASET && use->cmd != DATASET_ISSET &&
            use->cmd != DATASET_ISNOTSET)
            return true;
    }
    return false;
}

static bool changes_dataset(const Signature *rule)
{
    bool changes = list_changes_dataset(rule->sm_arrays[DETECT_SM_LIST_MATCH]) ||
                   list_changes_dataset(rule->sm_arrays[DETECT_SM_LIST_PMATCH]);
    for (const DetectEngineAppInspectionEngine *each = rule->app_inspect; each; each = each->next)
        changes |= list_changes_dataset(each->smd);
    for (const DetectEnginePktInspectionEngine *each = rule->pkt_inspect; each; each = each->next)
        changes |= list_changes_dataset(each->smd);
    for (const DetectEngineFrameInspectionEngine *each = rule->frame_inspect; each;
         each = each->next)
        changes |= list_changes_dataset(each->smd);
    return changes;
}

void tdm_late_rules_find(struct tdm_late_rules *late, const DetectEngineCtx *engine)
{
    free(late->rules);
    *late = (struct tdm_late_rules){.engine = engine, .version = engine->version};
    size_t total = 0;
    for (const Signature *rule = engine->sig_list; rule; rule = rule->next, total++)
        late->datasets_change |= changes_dataset(rule);
    late->rules = calloc(total + 1, sizeof *late->rules);
    if (!late->rules)
        FatalError("Tandem: out of memory");
    for (const Signature *rule = engine->sig_list; rule; rule = rule->next) {
        struct tdm_late_rule found = {.rule = rule,
                                      .for_tls = check_rule(late, rule, ALPROTO_TLS, false),
                                      .for_ssh = check_rule(late, rule, ALPROTO_SSH, true),
                                      .reads_last_of_tls =
                                          check_rule(late, rule, ALPROTO_TLS, true) != NULL};
        if (found.for_tls || found.for_ssh || found.reads_last_of_tls)
            late->rules[late->count++] = found;
    }
}

static bool has_port(const Signature *rule, uint32_t any, DetectPort *ports, Port port)
{
    return (rule->flags & any) || DetectPortLookupGroup(ports, port);
}

static bool has_addresses(const Signature *rule, const Address *source, const Address *destination)
{
    bool any_source = rule->flags & SIG_FLAG_SRC_ANY;
    bool any_destination = rule->flags & SIG_FLAG_DST_ANY;
    if (source->family == AF_INET)
        return !(rule->proto.flags & DETECT_PROTO_IPV6) &&
               (any_source ||
                DetectAddressMatchIPv4(rule->addr_src_match4, rule->addr_src_match4_cnt, source)) &&
               (any_destination || DetectAddressMatchIPv4(rule->addr_dst_match4,
                                                          rule->addr_dst_match4_cnt, destination));
    return !(rule->proto.flags & DETECT_PROTO_IPV4) &&
           (any_source ||
            DetectAddressMatchIPv6(rule->addr_src_match6, rule->addr_src_match6_cnt, source)) &&
           (any_destination ||
            DetectAddressMatchIPv6(rule->addr_dst_match6, rule->addr_dst_match6_cnt, destination));
}

/* Whether the rule's header fits packets that go as this one does, or with `back` the other way. */
static bool fits_header(const Signature *rule, const Packet *packet, bool back)
{
    bool to_server = PKT_IS_TOSERVER(packet) ? !back : back;
    uint32_t directions = rule->flags & (SIG_FLAG_TOSERVER | SIG_FLAG_TOCLIENT);
    bool any_direction = !directions || (rule->flags & SIG_FLAG_TXBOTHDIR);
    return (any_direction || (directions & (to_server ? SIG_FLAG_TOSERVER : SIG_FLAG_TOCLIENT))) &&
           has_port(rule, SIG_FLAG_SP_ANY, rule->sp, back ? packet->dp : packet->sp) &&
           has_port(rule, SIG_FLAG_DP_ANY, rule->dp, back ? packet->sp : packet->dp) &&
           has_addresses(rule, back ? &packet->dst : &packet->src,
                         back ? &packet->src : &packet->dst);
}

/* Only a rule that matches can change a flow's bits, and that rule holds the flow itself. */
static bool fits_flow(const Signature *rule, Packet *packet)
{
    bool same_both_ways = packet->flow->alproto_ts == packet->flow->alproto_tc;
    FOR_EACH_KEYWORD(each, rule->sm_arrays[DETECT_SM_LIST_MATCH])
    {
        bool decided = each->type == DETECT_FLOWBITS ||
                       (each->type == DETECT_APP_LAYER_PROTOCOL && same_both_ways);
        if (decided && sigmatch_table[each->type].Match(NULL, packet, rule, each->ctx) <= 0)
            return false;
    }
    return true;
}

/* Whether a rule has matched a part of the handshake, and waits for something that may yet come. */
static bool has_unfinished_match(const struct tdm_late_rules *late, const SSLState *tls)
{
    for (unsigned direction = 0; tls->tx_data.de_state && direction < 2; direction++) {
        const DetectEngineStateDirection *begun = &tls->tx_data.de_state->dir_state[direction];
        const DeStateStore *store = begun->head;
        for (SigIntId i = 0; i < begun->cnt; i++) {
            if (i && i % DE_STATE_CHUNK_SIZE == 0)
                store = store->next;
            const DeStateStoreItem *item = &store->store[i % DE_STATE_CHUNK_SIZE];
            if (!(item->flags & (DE_STATE_FLAG_FULL_INSPECT | DE_STATE_FLAG_SIG_CANT_MATCH)) &&
                check_tls_parts(late, late->engine->sig_array[item->sid]))
                return true;
        }
    }
    return false;
}

/* After a TLS handshake, the rules get one more look at each end's stream. */
static bool is_stream_read(const TcpSession *session)
{
    uint16_t over = STREAMTCP_STREAM_FLAG_DISABLE_RAW | STREAMTCP_STREAM_FLAG_NOREASSEMBLY;
    return !(session->client.flags & over) || !(session->server.flags & over);
}

enum tdm_holding tdm_late_rules_hold(const struct tdm_late_rules *late, Packet *packet)
{
    const Flow *flow = packet->flow;
    bool tls = flow->alproto == ALPROTO_TLS, last_look = tls && is_stream_read(flow->protoctx);
    enum tdm_holding holding = TDM_NOT_HELD;
    for (const struct tdm_late_rule *each = late->rules; each < late->rules + late->count; each++) {
        bool is_late = tls ? each->for_tls : each->for_ssh;
        if ((is_late || (last_look && each->reads_last_of_tls)) &&
            (fits_header(each->rule, packet, false) || fits_header(each->rule, packet, true)) &&
            fits_flow(each->rule, packet)) {
            if (is_late)
                return TDM_HELD;
            holding = TDM_HELD_FOR_NOW;
        }
    }
    return tls && flow->alstate && has_unfinished_match(late, flow->alstate) ? TDM_HELD_FOR_NOW
                                                                             : holding;
}

static json_t *describe(const struct tdm_late_rule *late)
{
    json_t *protocols = json_array();
    if (late->for_tls)
        json_array_append_new(protocols, json_string("tls"));
    if (late->for_ssh)
        json_array_append_new(protocols, json_string("ssh"));
    const char *text = late->rule->msg ? late->rule->msg : "";
    size_t len = strnlen(text, TDM_HOLDING_MESSAGE_MAX);
    while (len && (text[len] & 0xc0) == 0x80) /* in the middle of a character */
        len--;
    json_t *message = json_stringn(text, len);
    return json_pack("{sI sI so ss so}", "gid", (json_int_t)late->rule->gid, "sid",
                     (json_int_t)late->rule->id, "message", message ? message : json_string(""),
                     "keyword", late->for_tls ? late->for_tls : late->for_ssh, "protocols",
                     protocols);
}

static int by_sid(const void *left, const void *right)
{
    const Signature *a = ((const struct tdm_late_rule *)left)->rule;
    const Signature *b = ((const struct tdm_late_rule *)right)->rule;
    return a->id != b->id ? (a->id > b->id) - (a->id < b->id)
                          : (a->gid > b->gid) - (a->gid < b->gid);
}

json_t *tdm_late_rules_report(struct tdm_late_rules *late, size_t most)
{
    qsort(late->rules, late->count, sizeof *late->rules, by_sid);
    json_t *rules = json_array();
    json_int_t count = 0;
    for (size_t i = 0; i < late->count; i++) {
        if (!late->rules[i].for_tls && !late->rules[i].for_ssh)
            continue;
        if (i && by_sid(&late->rules[i - 1], &late->rules[i]) == 0)
            continue; /* Suricata makes two of a rule with <> */
        if ((size_t)count++ < most)
            json_array_append_new(rules, describe(&late->rules[i]));
    }
    return json_pack("{sI so}", "count", count, "rules", rules);
}
