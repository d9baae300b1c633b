/* How long a worker holds its verdicts back while more requests are waiting.
 *
 * Each message of verdicts wakes the switch twice and the front end once, however many it holds. A
 * worker that has run out of requests always answers at once, so a lone packet never waits. */
#pragma once

#include "link/header.h"

enum { TDM_BATCH_VERDICTS = 256, TDM_BATCH_NS = 500000 };

struct tdm_batch {
    uint64_t began_ns;
    unsigned served;
    bool pushed;
};

static inline struct tdm_batch tdm_batch_begin(uint64_t now_ns)
{
    return (struct tdm_batch){.began_ns = now_ns};
}

static inline void tdm_batch_add(struct tdm_batch *batch, const struct tdm_header *request)
{
    batch->served++;
    batch->pushed |= !!(request->flags & TDM_H_PUSH);
}

static inline bool tdm_batch_is_due(const struct tdm_batch *batch, uint64_t now_ns)
{
    return batch->pushed || batch->served >= TDM_BATCH_VERDICTS ||
           now_ns - batch->began_ns >= TDM_BATCH_NS;
}
