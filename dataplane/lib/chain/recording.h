/* A step's line to its recorder: a worker on the host, which writes files and judges nothing. No
 * packet waits for it. */
#pragma once

#include "chain/channel.h"
#include "chain/step.h"

struct tdm_recording {
    struct tdm_channel channel;
    uint64_t recorded, missed; /* frames */
};

/* From the step's "window" and "timeout_ms". NULL on failure. */
struct tdm_recording *tdm_recording_create(struct tdm_step *step, struct tdm_error *error);
void tdm_recording_destroy(struct tdm_recording *recording);

/* Takes the "window" of a step that has adopted it. */
void tdm_recording_reconfigure(struct tdm_recording *recording, const struct tdm_step *step);

void tdm_recording_add(struct tdm_recording *recording, struct tdm_buffer *buffer);

/* For the step's own functions of these names. */
bool tdm_recording_receive(struct tdm_recording *recording, const struct tdm_header *header,
                           struct rte_mbuf *mbuf);
void tdm_recording_report(const struct tdm_recording *recording, json_t *out);
