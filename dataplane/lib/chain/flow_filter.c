#include "chain/flow_filter.h"

#include "flow/identity.h"

enum { STRIDE = 32768, HASHING_STRIDE = 2048 };

static json_int_t number(const json_t *request, const char *name)
{
    const json_t *value = json_object_get(request, name);
    return json_is_integer(value) ? json_integer_value(value) : -1;
}

static const char *text(const json_t *request, const char *name)
{
    return json_string_value(json_object_get(request, name));
}

struct tdm_flow_filter tdm_flow_filter_read(const json_t *request)
{
    struct tdm_flow_filter filter = {
        .port = number(request, "port"),
        .proto = number(request, "proto"),
        .flow_id = number(request, "flow_id"),
        .state = text(request, "state"),
        .community_id = text(request, "community_id"),
        .path = text(request, "path"),
    };
    if (!tdm_prefix_parse(&filter.network, text(request, "address")))
        filter.network.family = 0;
    return filter;
}

static bool has_network(const struct tdm_flow_key *key, const struct tdm_prefix *network)
{
    uint8_t family = key->flags & TDM_KEY_IPV6 ? 6 : 4;
    return tdm_prefix_holds(network, family, key->address[0]) ||
           tdm_prefix_holds(network, family, key->address[1]);
}

static bool has_port(const struct tdm_flow_key *key, json_int_t port)
{
    return (key->proto == IPPROTO_TCP || key->proto == IPPROTO_UDP) &&
           (key->port[0] == port || key->port[1] == port);
}

static bool has_community_id(const struct tdm_flow_key *key, unsigned source, const char *wanted)
{
    struct tdm_community_id id = tdm_community_id(key, source);
    return strcmp(id.text, wanted) == 0;
}

bool tdm_flow_filter_fits(const struct tdm_flow_filter *filter, const struct tdm_flow_table *table,
                          const struct tdm_flow *flow)
{
    if (filter->flow_id >= 0 && tdm_eve_flow_id(flow->id) != (uint64_t)filter->flow_id)
        return false;
    if (filter->state && strcmp(filter->state, tdm_flow_state_name(flow->state)) != 0)
        return false;
    const struct tdm_flow_key *key = tdm_flow_table_key(table, flow);
    if (filter->proto >= 0 && key->proto != filter->proto)
        return false;

    bool swapped = false;
    const struct tdm_flow_key *alias =
        flow->alias_link ? tdm_flow_table_alias_key(table, flow, &swapped) : NULL;
    if (filter->network.family && !has_network(key, &filter->network) &&
        !(alias && has_network(alias, &filter->network)))
        return false;
    if (filter->port >= 0 && !has_port(key, filter->port) &&
        !(alias && has_port(alias, filter->port)))
        return false;
    return !filter->community_id || has_community_id(key, flow->initiator, filter->community_id) ||
           (alias && has_community_id(alias, flow->initiator ^ swapped, filter->community_id));
}

unsigned tdm_flow_filter_stride(const struct tdm_flow_filter *filter)
{
    return filter->community_id ? HASHING_STRIDE : STRIDE;
}
