/* How long a worker holds its verdicts back while more requests are waiting.
 *
 * Each message of verdicts wakes the switch twice and the front end once, however many it holds. A
 * worker that has run out of requests always answers at once, so a lone packet never waits. */
#pragma once

#include "link/header.h"

enum { TDM_BATCH_VERDICTS = 256, TDM_BATCH_NS = 500000 };

/* Each shard of the front end has a batch of its own. */
struct tdm_batch {
    unsigned served;
    bool pushed;
};

static inline void tdm_batch_add(struct tdm_batch *batch, const struct tdm_header *request)
{
    batch->served++;
    batch->pushed |= !!(request->flags & TDM_H_PUSH);
}

static inline bool tdm_batch_is_due(const struct tdm_batch *batch, uint64_t age_ns)
{
    return batch->pushed || batch->served >= TDM_BATCH_VERDICTS || age_ns >= TDM_BATCH_NS;
}
