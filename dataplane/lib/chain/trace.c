/* A trace's life, and which packets it chooses. */
#include "chain/trace_state.h"

#include <netinet/icmp6.h>
#include <netinet/ip6.h>
#include <netinet/ip_icmp.h>

#include "base/clock.h"
#include "chain/offload.h"
#include "match/acl.h"

/* A page is written between two bursts. */
enum { PAGE_PACKETS = 16, SECONDS_MAX = 3600 };

/* For a verdict on a copy, and for packets that a step still keeps when the trace's time is up. */
#define PATIENCE_NS TDM_SECOND

static const char *const state_names[] = {[TRACE_CHOOSING] = "running",
                                          [TRACE_COUNTED] = "count",
                                          [TRACE_TIMED_OUT] = "timeout",
                                          [TRACE_STOPPED] = "stopped",
                                          [TRACE_EDITED] = "edited"};

static struct tdm_trace *create(unsigned wanted)
{
    struct tdm_trace *trace = calloc(1, sizeof *trace + wanted * sizeof *trace->packets);
    if (trace)
        trace->wanted = wanted;
    return trace;
}

static void join(struct tdm_chain *chain, struct tdm_trace *trace)
{
    chain->trace = trace;
    trace->users++;
    trace->offloaded[chain->shard_index] = json_object();
    if (chain->offload)
        tdm_offload_review_soon(chain->offload);
}

static void discard_packets(struct tdm_trace *trace)
{
    while (trace->count)
        json_decref(trace->packets[--trace->count].report);
}

void tdm_trace_destroy(struct tdm_chain *chain)
{
    struct tdm_trace *trace = chain->trace;
    chain->trace = NULL;
    if (!trace || --trace->users)
        return;
    discard_packets(trace);
    for (unsigned shard = 0; shard < TDM_SHARDS_MAX; shard++)
        json_decref(trace->offloaded[shard]);
    tdm_acl_destroy(trace->match);
    free(trace);
}

static void destroy_in_all(struct tdm_chain *first)
{
    for (unsigned shard = 0; shard < first->shard_count; shard++)
        tdm_trace_destroy(tdm_shard_chain(first, shard));
}

bool tdm_trace_create_for_one(struct tdm_chain *chain)
{
    struct tdm_trace *trace = create(1);
    if (trace)
        join(chain, trace);
    return trace != NULL;
}

bool tdm_trace_first_has_ended(const struct tdm_chain *chain)
{
    return chain->trace->packets[0].ended_ns != 0;
}

json_t *tdm_trace_first_report(const struct tdm_chain *chain)
{
    return json_incref(chain->trace->packets[0].report);
}

static json_int_t number_in(const json_t *request, const char *name)
{
    return json_integer_value(json_object_get(request, name));
}

static json_t *refusal(const char *word)
{
    return json_pack("{ss?}", "refused", word);
}

json_t *tdm_trace_start(struct tdm_chain *chain, const json_t *request, uint64_t now_ns)
{
    json_int_t count = number_in(request, "count"), seconds = number_in(request, "seconds");
    const json_t *match = json_object_get(request, "match");
    struct tdm_error ignored;
    if (chain->trace && chain->trace->state != TRACE_EDITED)
        return refusal("busy");
    if (count < 1 || count > TDM_TRACE_PACKETS_MAX || seconds < 1 || seconds > SECONDS_MAX)
        return refusal("invalid");
    struct tdm_trace *trace = create((unsigned)count);
    if (!trace)
        return refusal("memory");
    if (match && !(trace->match = tdm_acl_load(match, UINT32_MAX, &ignored))) {
        free(trace);
        return refusal("invalid");
    }
    trace->id = number_in(request, "id");
    trace->read_ns = now_ns;
    trace->deadline_ns = now_ns + (uint64_t)seconds * TDM_SECOND;
    tdm_shards_hold(chain);
    destroy_in_all(chain);
    join(chain, trace);
    for (unsigned shard = 1; shard < chain->shard_count; shard++)
        join(tdm_shard_chain(chain, shard), trace);
    tdm_shards_release(chain);
    return refusal(NULL);
}

static void choose_no_more(struct tdm_trace *trace, enum trace_state why)
{
    enum trace_state choosing = TRACE_CHOOSING;
    if (trace->state == choosing)
        atomic_compare_exchange_strong(&trace->state, &choosing, why);
}

void tdm_trace_edited(struct tdm_chain *chain)
{
    discard_packets(chain->trace);
    chain->trace->state = TRACE_EDITED;
}

void tdm_trace_poll(struct tdm_chain *chain, uint64_t now_ns)
{
    if (now_ns > chain->trace->read_ns + TDM_TRACE_LEASE_SECONDS * TDM_SECOND)
        tdm_trace_destroy(chain);
    else if (now_ns >= chain->trace->deadline_ns)
        choose_no_more(chain->trace, TRACE_TIMED_OUT);
}

static bool is_ready(const struct tdm_trace *trace, const struct traced_packet *packet,
                     uint64_t now_ns)
{
    if (packet->ended_ns)
        return !packet->awaited || now_ns >= packet->ended_ns + PATIENCE_NS;
    return now_ns >= trace->deadline_ns + PATIENCE_NS;
}

static int flows_taken_back(const struct tdm_trace *trace)
{
    size_t count = 0;
    for (unsigned shard = 0; shard < TDM_SHARDS_MAX; shard++)
        count += json_object_size(trace->offloaded[shard]);
    return (int)count;
}

static json_t *read_page(struct tdm_chain *chain, const json_t *request, uint64_t now_ns)
{
    struct tdm_trace *trace = chain->trace;
    if (!trace || trace->id != number_in(request, "id"))
        return json_pack("{ss s[] sb si}", "state", "gone", "packets", "more", false,
                         "flows_taken_back", 0);
    bool stops = json_is_true(json_object_get(request, "stop"));
    if (stops)
        choose_no_more(trace, TRACE_STOPPED);
    trace->read_ns = now_ns;

    json_t *packets = json_array();
    uint64_t next = (uint64_t)number_in(request, "cursor");
    for (; next < trace->count && json_array_size(packets) < PAGE_PACKETS &&
           (stops || is_ready(trace, &trace->packets[next], now_ns));
         next++)
        json_array_append_new(packets, json_deep_copy(trace->packets[next].report));
    bool more = trace->state == TRACE_CHOOSING || next < trace->count;
    json_t *reply = json_pack("{ss so sb si}", "state", state_names[trace->state], "packets",
                              packets, "more", more, "flows_taken_back", flows_taken_back(trace));
    if (!more)
        destroy_in_all(chain);
    return reply;
}

json_t *tdm_trace_read(struct tdm_chain *chain, const json_t *request, uint64_t now_ns)
{
    tdm_shards_hold(chain);
    json_t *reply = read_page(chain, request, now_ns);
    tdm_shards_release(chain);
    return reply;
}

static bool packet_fits(const struct tdm_acl *match, const struct tdm_packet *packet,
                        enum tdm_side side)
{
    uint32_t rule = 0;
    if (packet->flags & TDM_P_IP)
        tdm_acl_match(match, &packet, 1, side, &rule);
    return rule != 0;
}

/* Whether a packet with this key, sent by the end `opener`, would fit. */
static bool key_fits(const struct tdm_acl *match, const struct tdm_flow_key *key, unsigned opener,
                     enum tdm_side side)
{
    uint8_t header[sizeof(struct ip6_hdr)];
    bool v6 = key->flags & TDM_KEY_IPV6;
    struct tdm_packet packet = {.data = header,
                                .flags = TDM_P_IP,
                                .family = v6 ? 6 : 4,
                                .proto = key->proto,
                                .vlan = {key->vlan[0]},
                                .sport = key->port[opener],
                                .dport = key->port[!opener]};
    if (key->flags & TDM_KEY_ICMP_MESSAGE) {
        packet.sport = key->port[0] & 0xff;
        packet.dport = key->port[0] >> 8;
    } else if (key->proto == (v6 ? IPPROTO_ICMPV6 : IPPROTO_ICMP)) {
        packet.sport = 0;
        packet.dport = v6 ? ICMP6_ECHO_REQUEST : ICMP_ECHO;
    }
    memcpy(tdm_packet_src(&packet), key->address[opener], tdm_packet_address_len(&packet));
    memcpy(tdm_packet_dst(&packet), key->address[!opener], tdm_packet_address_len(&packet));
    return packet_fits(match, &packet, side);
}

/* Whether a packet of the flow from `end` would fit, on either side of a translation. */
static bool flow_fits(const struct tdm_chain *chain, const struct tdm_flow *flow, unsigned end)
{
    const struct tdm_acl *match = chain->trace->match;
    const struct tdm_flow_table *table = chain->tracker.flows;
    enum tdm_side side = flow->initiator_side ^ (end != flow->initiator);
    if (key_fits(match, tdm_flow_table_key(table, flow), end, side))
        return true;
    bool swapped = false;
    const struct tdm_flow_key *alias =
        flow->alias_link ? tdm_flow_table_alias_key(table, flow, &swapped) : NULL;
    return alias && key_fits(match, alias, end ^ swapped, side);
}

static bool chooses(const struct tdm_chain *chain, const struct tdm_buffer *buffer)
{
    const struct tdm_flow *flow = tdm_buffer_flow(buffer);
    return !chain->trace->match ||
           packet_fits(chain->trace->match, &buffer->packet, buffer->side) ||
           (flow && flow_fits(chain, flow, flow->initiator));
}

static void add(struct tdm_chain *chain, struct tdm_buffer *buffer)
{
    struct tdm_trace *trace = chain->trace;
    unsigned index = trace->count;
    do {
        if (index == trace->wanted) /* another shard has just taken the last */
            return;
    } while (!atomic_compare_exchange_weak(&trace->count, &index, index + 1));
    tdm_trace_begin(chain, buffer, index);
    if (index + 1 == trace->wanted)
        choose_no_more(trace, TRACE_COUNTED);
}

void tdm_trace_arrived(struct tdm_chain *chain, struct tdm_buffer *const *buffers, unsigned count)
{
    for (unsigned i = 0; i < count && chain->trace->state == TRACE_CHOOSING; i++) {
        if (chooses(chain, buffers[i]))
            add(chain, buffers[i]);
    }
}

bool tdm_trace_wants(struct tdm_chain *chain, const struct tdm_flow *flow, enum tdm_path path)
{
    struct tdm_trace *trace = chain->trace;
    if (trace->state != TRACE_CHOOSING ||
        (trace->match && !flow_fits(chain, flow, 0) && !flow_fits(chain, flow, 1)))
        return false;
    tdm_trace_note_path(chain, flow, path);
    return true;
}
