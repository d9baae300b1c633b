/* The report on each packet of a trace. appliance/chain/trace_replies.py has its shape.
 *
 * What a step has changed is found by comparing the packet and its flow when they are next seen, so
 * steps need not tell of their translations and marks. */
#include "chain/trace_state.h"

#include <arpa/inet.h>

#include "base/clock.h"
#include "base/control.h"
#include "chain/attribution.h"
#include "chain/offload.h"
#include "flow/identity.h"

/* A click step may turn a packet round again and again, and an engine match many rules. */
enum { HOPS_MAX = 4 * TDM_STEPS_MAX, LIST_MAX = 32 };

struct flow_name {
    char text[17];
};

static struct flow_name name_of(const struct tdm_flow *flow)
{
    struct flow_name name;
    snprintf(name.text, sizeof name.text, "%" PRIx64, flow->id);
    return name;
}

static json_t *offloaded_of(const struct tdm_chain *chain)
{
    return chain->trace->offloaded[chain->shard_index];
}

void tdm_trace_note_path(const struct tdm_chain *chain, const struct tdm_flow *flow,
                         enum tdm_path path)
{
    if (path != TDM_PATH_FRONT)
        json_object_set_new(offloaded_of(chain), name_of(flow).text,
                            json_string(path == TDM_PATH_KERNEL ? "kernel" : "switch"));
}

static const char *side_name(enum tdm_side side)
{
    return side == TDM_INSIDE ? "inside" : "outside";
}

static json_t *address_text(const struct tdm_packet *packet, const uint8_t *address)
{
    char text[INET6_ADDRSTRLEN];
    inet_ntop(packet->family == 6 ? AF_INET6 : AF_INET, address, text, sizeof text);
    return json_string(text);
}

static json_t *report_headers(const struct tdm_packet *packet)
{
    json_t *vlans = json_array();
    for (unsigned i = 0; i < TDM_VLANS_MAX && packet->vlan[i]; i++)
        json_array_append_new(vlans, json_integer(packet->vlan[i]));
    json_t *out = json_pack("{si so}", "ether_type", packet->ether_type, "vlan", vlans);
    if (!(packet->flags & TDM_P_IP))
        return out;
    tdm_json_set_count(out, "proto", packet->proto);
    json_object_set_new(out, "src_ip", address_text(packet, tdm_packet_src(packet)));
    json_object_set_new(out, "dest_ip", address_text(packet, tdm_packet_dst(packet)));
    if (packet->flags & (TDM_P_HEAD | TDM_P_TAIL))
        json_object_set_new(out, "fragment",
                            json_string(packet->flags & TDM_P_HEAD ? "first" : "later"));
    if (packet->flags & TDM_P_TRANSPORT) {
        bool icmp = tdm_packet_is_icmp(packet);
        tdm_json_set_count(out, icmp ? "icmp_code" : "src_port", packet->sport);
        tdm_json_set_count(out, icmp ? "icmp_type" : "dest_port", packet->dport);
    }
    if (tdm_packet_is_tcp(packet))
        tdm_json_set_count(out, "tcp_flags", tdm_packet_tcp_flags(packet));
    if (!(packet->flags & TDM_P_MALFORMED) && *tdm_community_id_of(packet).text)
        json_object_set_new(out, "community_id", json_string(tdm_community_id_of(packet).text));
    return out;
}

static struct tdm_flow_key key_of(const struct tdm_packet *packet)
{
    struct tdm_flow_key key = {0};
    if (packet->flags & TDM_P_IP)
        tdm_flow_key_make(&key, packet);
    return key;
}

static json_t *report_flow(const struct tdm_chain *chain, const struct tdm_buffer *buffer,
                           const struct tdm_flow *flow)
{
    return json_pack(
        "{sI sb sb ss sb so?}", "flow_id", (json_int_t)tdm_eve_flow_id(flow->id), "new",
        buffer->track.flags & TDM_T_NEW, "answer", buffer->track.sender != flow->initiator, "state",
        tdm_flow_state_name(flow->state), "wrong_side", buffer->track.flags & TDM_T_STRAY,
        "offloaded", json_copy(json_object_get(offloaded_of(chain), name_of(flow).text)));
}

void tdm_trace_begin(struct tdm_chain *chain, struct tdm_buffer *buffer, unsigned index)
{
    const struct tdm_packet *packet = &buffer->packet;
    const struct tdm_flow *flow = tdm_buffer_flow(buffer);
    if (flow && chain->real && chain->real->offload)
        tdm_trace_note_path(chain, flow, tdm_offload_path_of(chain->real->offload, flow));
    json_t *report = json_pack("{sI ss si sb so so? s[]}", "time_ns", (json_int_t)buffer->time_ns,
                               "side", side_name(buffer->local ? TDM_INSIDE : buffer->side),
                               "length", (int)tdm_buffer_mbuf(buffer)->pkt_len, "bad_checksum",
                               packet->flags & TDM_P_BAD_SUM, "headers", report_headers(packet),
                               "flow", flow ? report_flow(chain, buffer, flow) : NULL, "hops");
    struct traced_packet *traced = &chain->trace->packets[index];
    traced->report = report;
    traced->time_ns = buffer->time_ns;
    traced->arrived_ns = tdm_clock_ns(CLOCK_MONOTONIC);
    traced->key = key_of(packet);
    traced->marks = flow ? flow->marks : 0;
    traced->holder = chain->shard_index + 1;
    buffer->traced = (uint8_t)(index + 1);
}

/* NULL unless the chain's present trace has chosen it. */
static struct traced_packet *find(const struct tdm_chain *chain, const struct tdm_buffer *buffer)
{
    struct tdm_trace *trace = chain->trace;
    if (!trace || !buffer->traced || buffer->traced > trace->count)
        return NULL;
    struct traced_packet *traced = &trace->packets[buffer->traced - 1];
    return traced->holder == chain->shard_index + 1 && traced->time_ns == buffer->time_ns ? traced
                                                                                          : NULL;
}

void tdm_trace_hand_over(const struct tdm_chain *chain, const struct tdm_buffer *buffer,
                         unsigned shard)
{
    struct traced_packet *traced = find(chain, buffer);
    if (traced && !(buffer->flags & TDM_B_COPY))
        traced->holder = shard + 1;
}

static json_t *hops_of(const struct traced_packet *traced)
{
    return json_object_get(traced->report, "hops");
}

/* NULL before the first step. */
static json_t *last_hop(const struct traced_packet *traced)
{
    return json_array_get(hops_of(traced), json_array_size(hops_of(traced)) - 1);
}

static json_int_t microseconds_in_chain(const struct traced_packet *traced)
{
    return (json_int_t)((tdm_clock_ns(CLOCK_MONOTONIC) - traced->arrived_ns) / 1000);
}

static json_t *mark_names(const struct tdm_chain *chain, unsigned marks)
{
    json_t *names = json_array();
    for (unsigned i = 0; i < TDM_MARKS_MAX; i++) {
        if (marks >> i & 1)
            json_array_append_new(names, json_string(chain->mark_names[i]));
    }
    return names;
}

/* Puts what has changed down to the step that the packet has last crossed. */
static void compare(const struct tdm_chain *chain, struct traced_packet *traced,
                    const struct tdm_buffer *buffer)
{
    json_t *hop = last_hop(traced);
    const struct tdm_flow *flow = tdm_buffer_flow(buffer);
    struct tdm_flow_key key = key_of(&buffer->packet);
    if (hop && buffer->rule != TDM_NO_RULE)
        json_object_set_new(hop, "rule",
                            buffer->rule == TDM_DEFAULT_RULE ? json_string("default")
                                                             : json_integer(buffer->rule));
    if (hop && memcmp(&key, &traced->key, sizeof key) != 0)
        json_object_set_new(hop, "translated", report_headers(&buffer->packet));
    if (hop && flow && (flow->marks & ~traced->marks))
        json_object_set_new(hop, "marks", mark_names(chain, flow->marks & ~traced->marks));
    traced->key = key;
    traced->marks = flow ? flow->marks : 0;
}

/* The setting by which a step does not see the packet. */
static const char *excluding_setting(const struct tdm_step *step, const struct tdm_buffer *buffer)
{
    const struct tdm_flow *flow = tdm_buffer_flow(buffer);
    return step->marks && !(flow && (flow->marks & step->marks)) ? "mark" : "match";
}

void tdm_trace_reached(const struct tdm_step *step, struct tdm_buffer *const *buffers,
                       unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        struct traced_packet *traced = find(step->chain, buffers[i]);
        if (!traced || json_array_size(hops_of(traced)) == HOPS_MAX)
            continue;
        compare(step->chain, traced, buffers[i]);
        json_array_append_new(hops_of(traced),
                              json_pack("{si sI s{}}", "step", (int)step->index + 1, "at_us",
                                        microseconds_in_chain(traced), "notes"));
    }
}

void tdm_trace_sorted(const struct tdm_step *step, struct tdm_buffer *const *buffers,
                      const bool *seen, unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        const struct traced_packet *traced = seen[i] ? NULL : find(step->chain, buffers[i]);
        if (traced)
            json_object_set_new(last_hop(traced), "skipped",
                                json_string(excluding_setting(step, buffers[i])));
    }
}

static void set_end(struct traced_packet *traced, json_t *end)
{
    json_object_set_new(end, "at_us", json_integer(microseconds_in_chain(traced)));
    json_object_set_new(traced->report, "end", end);
    traced->ended_ns = tdm_clock_ns(CLOCK_MONOTONIC);
}

void tdm_trace_leaving(struct tdm_chain *chain, struct tdm_buffer *const *buffers, unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        struct traced_packet *traced = find(chain, buffers[i]);
        if (!traced)
            continue;
        compare(chain, traced, buffers[i]);
        enum tdm_side side = buffers[i]->local ? TDM_INSIDE : !buffers[i]->side;
        set_end(traced, json_pack("{ss}", "side", side_name(side)));
    }
}

void tdm_trace_dropped(struct tdm_chain *chain, const struct tdm_buffer *buffer,
                       enum tdm_drop reason)
{
    struct traced_packet *traced = find(chain, buffer);
    if (!traced || (buffer->flags & TDM_B_COPY))
        return;
    compare(chain, traced, buffer);
    const struct tdm_step *step = tdm_attribution_step(chain, buffer);
    set_end(traced, json_pack("{ss so?}", "reason", tdm_drop_name(reason), "step",
                              step ? json_integer(step->index + 1) : NULL));
}

/* The notes of its latest time at this step, or NULL. */
static json_t *notes_at(const struct traced_packet *traced, const struct tdm_step *step)
{
    for (size_t i = json_array_size(hops_of(traced)); i--;) {
        json_t *hop = json_array_get(hops_of(traced), i);
        if (json_integer_value(json_object_get(hop, "step")) == step->index + 1)
            return json_object_get(hop, "notes");
    }
    return NULL;
}

void tdm_trace_add_notes(const struct tdm_step *step, const struct tdm_buffer *buffer,
                         json_t *notes)
{
    const struct traced_packet *traced = find(step->chain, buffer);
    json_t *known = traced ? notes_at(traced, step) : NULL;
    for (void *each = known ? json_object_iter(notes) : NULL; each;
         each = json_object_iter_next(notes, each)) {
        json_t *earlier = json_object_get(known, json_object_iter_key(each));
        if (!json_is_array(earlier))
            json_object_set(known, json_object_iter_key(each), json_object_iter_value(each));
        else if (json_array_size(earlier) < LIST_MAX)
            json_array_extend(earlier, json_object_iter_value(each));
    }
    json_decref(notes);
}

void tdm_trace_await(const struct tdm_step *step, const struct tdm_buffer *buffer, bool awaits)
{
    struct traced_packet *traced = find(step->chain, buffer);
    if (traced && awaits)
        traced->awaited++;
    else if (traced && traced->awaited)
        traced->awaited--;
}
