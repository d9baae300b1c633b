/* An operator's policy of flows that are not worth inspecting to their end. */
#pragma once

#include <jansson.h>

#include "chain/buffer.h"

/* After how many KiB, of both directions' frames, a flow is given up. 0 for never. */
struct tdm_bypass {
    uint32_t encrypted_kb, any_kb;
};

static inline struct tdm_bypass tdm_bypass_read(const json_t *config)
{
    return (struct tdm_bypass){
        (uint32_t)json_integer_value(json_object_get(config, "bypass_encrypted_kb")),
        (uint32_t)json_integer_value(json_object_get(config, "bypass_any_kb"))};
}

static inline bool tdm_bypass_is_set(const struct tdm_bypass *policy)
{
    return policy->encrypted_kb | policy->any_kb;
}

/* The `hellos` of a flow that is known to be encrypted. */
enum { TDM_BYPASS_ENCRYPTED = 0xf };

/* Whether this is the last packet to inspect. Give it each plain packet of a flow, in order, with
 * the flow's `hellos`, which start as 0. A flow counts as encrypted if the first data of each
 * end is a hello of TLS, QUIC or SSH. */
bool tdm_bypass_is_due(const struct tdm_bypass *policy, const struct tdm_buffer *buffer,
                       uint16_t *hellos);
