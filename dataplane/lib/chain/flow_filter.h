/* Which flows a `flows` request asks for. A flow must fit all that the request names. */
#pragma once

#include <jansson.h>

#include "flow/flow_table.h"
#include "match/prefix.h"

/* Its texts are borrowed from the request, and NULL if that does not name them. */
struct tdm_flow_filter {
    struct tdm_prefix network;       /* of family 0 for any */
    json_int_t port, proto, flow_id; /* -1 for any */
    const char *state, *community_id;
    const char *path; /* for the caller to compare, since only the steps know a flow's */
};

/* Takes NULL, which asks for every flow. */
struct tdm_flow_filter tdm_flow_filter_read(const json_t *request);

/* The network, the port and the community ID may each fit either side of a translation. */
bool tdm_flow_filter_fits(const struct tdm_flow_filter *filter, const struct tdm_flow_table *table,
                          const struct tdm_flow *flow);

/* How many entries of the table it can look at in about a millisecond. */
unsigned tdm_flow_filter_stride(const struct tdm_flow_filter *filter);
