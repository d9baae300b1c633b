/* Notices TCP connections of which only one direction crosses the chain, while the other goes
 * another way. Only a segment which shows that its sender hears the other end counts, so no scan
 * does, and nothing that simply gets no answer. */
#pragma once

#include <jansson.h>

#include "flow/flow_table.h"

/* Zeroed, it has seen none. */
struct tdm_one_way {
    uint64_t flows;
    uint64_t recent;        /* bit N: there was such a segment N seconds before `noted_at` */
    uint32_t noted_at;      /* the latest one */
    uint32_t lasting_until; /* the second in which it is no longer a problem */
    struct tdm_flow_key example;
    uint8_t sender, side; /* of the example's one direction */
};

/* For a segment that shows it. Its flow has been like that for `seconds`. */
void tdm_one_way_note(struct tdm_one_way *one_way, const struct tdm_flow_table *table,
                      struct tdm_flow *flow, unsigned sender, uint32_t seconds, uint32_t now);

/* For a segment that has not yet changed its flow, from the only end that has been heard. */
bool tdm_one_way_is_shown_by(const struct tdm_packet *segment, const struct tdm_flow *flow,
                             unsigned sender);

/* A new reference. It has an example while there is more of it than a failover causes. */
json_t *tdm_one_way_report(const struct tdm_one_way *one_way, uint32_t now);
