/* A chain's counters and flows as JSON. */
#include <arpa/inet.h>

#include "base/control.h"
#include "base/packed_counts.h"
#include "chain/blocks.h"
#include "chain/capturing.h"
#include "chain/copying.h"
#include "chain/event_log.h"
#include "chain/flow_filter.h"
#include "chain/gate.h"
#include "chain/offload.h"
#include "chain/shard_host.h"
#include "flow/identity.h"

/* A page is built between two bursts, so both its size and its search are bounded. */
enum { PAGE_FLOWS = 128, PAGE_BLOCKS = 512 };

static json_t *report_table(const struct tdm_chain *chain)
{
    const struct tdm_flow_table *table = chain->tracker.flows;
    const struct tdm_flow_table_stats *stats = tdm_flow_table_stats(table);
    const struct tdm_journal_stats *journal = tdm_journal_stats(tdm_flow_table_journal(table));
    json_t *out = json_object();
    tdm_json_set_count(out, "active", stats->active - stats->copies);
    tdm_json_set_count(out, "translated", stats->aliases);
    tdm_json_set_count(out, "max", chain->max_flows);
    tdm_json_set_count(out, "created", stats->created);
    tdm_json_set_count(out, "expired", stats->expired);
    tdm_json_set_count(out, "evicted", stats->evicted);
    tdm_json_set_count(out, "refused", stats->refused);
    tdm_json_set_count(out, "journal_entries", journal->entries);
    tdm_json_set_count(out, "journal_refused", journal->refused);
    return out;
}

static const char *const path_names[TDM_PATHS] = {"engine", "front", "switch", "kernel"};

static json_t *report_paths(const struct tdm_chain *chain)
{
    json_t *out = json_object();
    for (unsigned path = 0; path < TDM_PATHS; path++) {
        struct tdm_traffic traffic = chain->paths[path];
        json_t *entry = json_object();
        tdm_json_set_count(entry, "packets", traffic.packets);
        tdm_json_set_count(entry, "bytes", traffic.bytes);
        json_object_set_new(out, path_names[path], entry);
    }
    return out;
}

/* A list of one: see chain/merging.h. */
static json_t *report_shard(const struct tdm_chain *chain)
{
    json_t *out = chain->shard_count > 1 ? tdm_shard_report(chain) : json_object();
    tdm_json_set_count(out, "packets",
                       chain->packets_in[TDM_INSIDE] + chain->packets_in[TDM_OUTSIDE]);
    tdm_json_set_count(out, "offloaded",
                       chain->paths[TDM_PATH_SWITCH].packets +
                           chain->paths[TDM_PATH_KERNEL].packets);
    const struct tdm_flow_table_stats *stats = tdm_flow_table_stats(chain->tracker.flows);
    tdm_json_set_count(out, "flows", stats->active - stats->copies);
    return json_pack("[o]", out);
}

json_t *tdm_chain_snapshot(const struct tdm_chain *chain)
{
    json_t *dropped = json_object();
    uint64_t gone = chain->packets_out;
    for (unsigned reason = 0; reason < tdm_drop_count(); reason++) {
        tdm_json_set_count(dropped, tdm_drop_name(reason), chain->dropped[reason]);
        gone += chain->dropped[reason];
    }
    json_t *steps = json_array();
    for (unsigned i = 0; i < chain->step_count; i++) {
        const struct tdm_step *step = chain->steps[i];
        json_t *entry = json_pack("{ss}", "kind", step->kind->name);
        step->kind->report(step, entry);
        json_array_append_new(steps, entry);
    }

    uint64_t in = chain->packets_in[TDM_INSIDE] + chain->packets_in[TDM_OUTSIDE];
    json_t *out = json_object();
    tdm_json_set_count(out, "packets_in", in);
    tdm_json_set_count(out, "packets_from_inside", chain->packets_in[TDM_INSIDE]);
    tdm_json_set_count(out, "packets_from_outside", chain->packets_in[TDM_OUTSIDE]);
    tdm_json_set_count(out, "bytes_in", chain->bytes_in);
    tdm_json_set_count(out, "packets_made", chain->packets_made);
    tdm_json_set_count(out, "packets_out", chain->packets_out);
    tdm_json_set_count(out, "in_flight", in + chain->packets_made - gone);
    tdm_json_set_count(out, "bad_checksums", chain->bad_checksums);
    tdm_json_set_count(out, "checksums_skipped", chain->checksums_skipped);
    tdm_json_set_count(out, "bad_messages", chain->bad_messages);
    tdm_json_set_count(out, "addresses_blocked", tdm_blocks_count(chain));
    tdm_json_set_count(out, "steps_leaving", chain->leaving_count);
    json_object_set_new(out, "dropped", dropped);
    json_object_set_new(out, "paths", report_paths(chain));
    if (chain->gated && chain->shard_index == 0)
        json_object_set_new(out, "path", tdm_gate_report(chain->gate));
    if (chain->offload)
        json_object_set_new(out, "offload", tdm_offload_report(chain->offload));
    if (chain->copying)
        json_object_set_new(out, "copies", tdm_copying_report(chain->copying));
    if (!chain->host.lossless)
        json_object_set_new(out, "one_way",
                            tdm_one_way_report(&chain->tracker.one_way, chain->tracker.now));
    if (chain->capturing)
        json_object_set_new(out, "capture", tdm_capturing_report(chain->capturing));
    if (chain->event_log && !chain->host.lossless)
        json_object_set_new(out, "event_log", tdm_event_log_report(chain->event_log));
    json_object_set_new(out, "flows", report_table(chain));
    json_object_set_new(out, "steps", steps);
    json_object_set_new(out, "shards", report_shard(chain));
    return out;
}

size_t tdm_snapshot_size(const json_t *snapshot)
{
    const json_t *steps = json_object_get(snapshot, "steps");
    size_t size = 0;
    for (size_t i = 0; i < json_array_size(steps); i++) {
        json_t *step = json_array_get(steps, i);
        for (void *each = json_object_iter(step); each; each = json_object_iter_next(step, each))
            size += tdm_counts_size(json_object_iter_value(each));
    }
    return size;
}

json_t *tdm_snapshot_unpack(json_t *snapshot)
{
    const json_t *steps = json_object_get(snapshot, "steps");
    for (size_t i = 0; i < json_array_size(steps); i++) {
        json_t *step = json_array_get(steps, i);
        for (void *each = json_object_iter(step); each; each = json_object_iter_next(step, each)) {
            const json_t *value = json_object_iter_value(each);
            if (tdm_counts_bytes(value))
                json_object_iter_set_new(step, each, tdm_counts_unpack(value));
        }
    }
    return snapshot;
}

json_t *tdm_chain_report(const struct tdm_chain *chain)
{
    return tdm_snapshot_unpack(tdm_chain_snapshot(chain));
}

static void report_end(json_t *out, const struct tdm_flow_key *key, unsigned end,
                       const char *address_name, const char *port_name)
{
    char text[INET6_ADDRSTRLEN];
    inet_ntop(key->flags & TDM_KEY_IPV6 ? AF_INET6 : AF_INET, key->address[end], text, sizeof text);
    json_object_set_new(out, address_name, json_string(text));
    if (key->proto == IPPROTO_TCP || key->proto == IPPROTO_UDP)
        tdm_json_set_count(out, port_name, key->port[end]);
}

static void report_ends(json_t *out, const struct tdm_flow_key *key, unsigned source)
{
    report_end(out, key, source, "src_ip", "src_port");
    report_end(out, key, !source, "dest_ip", "dest_port");
    struct tdm_community_id community_id = tdm_community_id(key, source);
    if (*community_id.text)
        json_object_set_new(out, "community_id", json_string(community_id.text));
}

static json_t *report_alias(const struct tdm_chain *chain, const struct tdm_flow *flow)
{
    bool swapped;
    const struct tdm_flow_key *key = tdm_flow_table_alias_key(chain->tracker.flows, flow, &swapped);
    json_t *out = json_object();
    report_ends(out, key, flow->initiator ^ swapped);
    return out;
}

static json_t *report_marks(const struct tdm_chain *chain, const struct tdm_flow *flow)
{
    json_t *names = json_array();
    for (unsigned i = 0; i < TDM_MARKS_MAX; i++) {
        if (flow->marks >> i & 1)
            json_array_append_new(names, json_string(chain->mark_names[i]));
    }
    return names;
}

static enum tdm_path path_of(const struct tdm_chain *chain, struct tdm_flow *flow)
{
    for (unsigned i = 0; i < chain->step_count; i++) {
        const struct tdm_step *step = chain->steps[i];
        if (step->kind->inspects && step->kind->inspects(step, flow))
            return TDM_PATH_ENGINE;
    }
    return chain->offload ? tdm_offload_path_of(chain->offload, flow) : TDM_PATH_FRONT;
}

static json_t *report_flow(const struct tdm_chain *chain, struct tdm_flow *flow)
{
    const struct tdm_flow_key *key = tdm_flow_table_key(chain->tracker.flows, flow);
    json_t *vlans = json_array();
    for (unsigned i = 0; i < TDM_VLANS_MAX; i++) {
        if (key->vlan[i])
            json_array_append_new(vlans, json_integer(key->vlan[i]));
    }
    /* The ID is text, because many JSON readers round integers above 2^53. */
    json_t *out =
        json_pack("{so si so ss ss}", "id", json_sprintf("%016" PRIx64, flow->id), "proto",
                  key->proto, "vlan", vlans, "state", tdm_flow_state_name(flow->state), "from",
                  flow->initiator_side == TDM_INSIDE ? "inside" : "outside");
    tdm_json_set_count(out, "flow_id", tdm_eve_flow_id(flow->id));
    report_ends(out, key, flow->initiator);
    tdm_json_set_count(out, "shard", chain->shard_index);
    tdm_json_set_count(out, "packets", flow->packets);
    tdm_json_set_count(out, "bytes", flow->bytes);
    tdm_json_set_count(out, "age", chain->tracker.now - flow->first_seen);
    tdm_json_set_count(out, "idle", chain->tracker.now - flow->last_seen);
    if (flow->alias_link)
        json_object_set_new(out, "translated", report_alias(chain, flow));
    if (flow->marks)
        json_object_set_new(out, "marks", report_marks(chain, flow));
    for (unsigned i = 0; i < chain->step_count; i++) {
        if (chain->steps[i]->kind->report_flow)
            chain->steps[i]->kind->report_flow(chain->steps[i], flow, out);
    }
    json_object_set_new(out, "path", json_string(path_names[path_of(chain, flow)]));
    return out;
}

static bool is_wanted(const struct tdm_chain *chain, const struct tdm_flow_filter *filter,
                      struct tdm_flow *flow)
{
    return !flow->copy && tdm_flow_filter_fits(filter, chain->tracker.flows, flow) &&
           (!filter->path || strcmp(filter->path, path_names[path_of(chain, flow)]) == 0);
}

/* A walk through one shard's table. */
struct flow_search {
    struct tdm_flow_filter filter;
    uint32_t next;
    bool ended;
};

static json_t *search_flows(struct tdm_chain *chain, void *argument)
{
    struct flow_search *search = argument;
    unsigned stride = tdm_flow_filter_stride(&search->filter);
    uint32_t end = tdm_flow_table_stats(chain->tracker.flows)->reach;
    json_t *flows = json_array();
    for (unsigned searched = 0;
         search->next < end && searched < stride && json_array_size(flows) < PAGE_FLOWS;
         searched++, search->next++) {
        struct tdm_flow *flow = tdm_flow_table_at(chain->tracker.flows, search->next);
        if (flow && is_wanted(chain, &search->filter, flow))
            json_array_append_new(flows, report_flow(chain, flow));
    }
    search->ended = search->next >= end;
    return flows;
}

/* The cursor runs through the shards' tables, which are all of one size. */
json_t *tdm_chain_report_flows(struct tdm_chain *first, const json_t *request)
{
    uint32_t cursor = (uint32_t)json_integer_value(json_object_get(request, "cursor"));
    uint32_t size = tdm_flow_table_stats(first->tracker.flows)->capacity, shard = cursor / size;
    if (shard >= first->shard_count)
        return json_pack("{s[] sn}", "flows", "next");
    struct flow_search search = {.filter = tdm_flow_filter_read(request), .next = cursor % size};
    json_t *flows = tdm_shard_call(first, shard, search_flows, &search);
    bool is_last = search.ended && shard + 1 == first->shard_count;
    uint32_t next = shard * size + (search.ended ? size : search.next);
    return json_pack("{so so}", "flows", flows, "next", is_last ? json_null() : json_integer(next));
}

json_t *tdm_chain_report_blocks(const struct tdm_chain *chain, uint32_t cursor)
{
    json_t *blocks = json_array();
    struct tdm_prefix address;
    uint32_t left = 0;
    while (chain->blocklist && json_array_size(blocks) < PAGE_BLOCKS &&
           (left = tdm_blocklist_next(chain->blocklist, &cursor, chain->tracker.now, &address))) {
        char text[INET6_ADDRSTRLEN];
        inet_ntop(address.family == 6 ? AF_INET6 : AF_INET, address.address, text, sizeof text);
        json_array_append_new(blocks, json_pack("{ss si}", "address", text, "seconds", (int)left));
    }
    return json_pack("{so so}", "blocks", blocks, "next",
                     left ? json_integer(cursor) : json_null());
}
