/* The answers of `reject` rules, and their limits. A sender's address may be forged, so without
 * those the firewall could be made to flood a third party. */
#pragma once

#include "base/allowance.h"
#include "chain/step.h"

enum {
    TDM_REJECTS_A_SECOND = 1000,
    TDM_REJECTS_A_SECOND_TO_A_HOST = 100,
    TDM_REJECT_HOSTS = 1024, /* hosts whose addresses hash alike share a limit */
    TDM_REJECTS_UNDER_WAY = 8 * TDM_BURST,
};

/* What a firewall's twins share. */
struct tdm_reject_limits {
    struct tdm_allowance all, to_hosts[TDM_REJECT_HOSTS];
};

struct tdm_rejects {
    uint64_t sent, limited;

    /* Flows that a rejected packet has started. The answer needs its flow on the way back, for
     * other steps to undo their translations. */
    struct tdm_flow_ref flows[TDM_REJECTS_UNDER_WAY];
    unsigned flow_count;
};

/* Answers a packet that `step` is about to drop. False if it gets no answer. With `keep_flow`, a
 * true result puts the packet's flow in `flows`, for the step to end later. */
bool tdm_rejects_answer(struct tdm_rejects *rejects, struct tdm_step *step,
                        const struct tdm_buffer *buffer, bool keep_flow);
