/* How a step tells a host that its connection has been cut. */
#pragma once

#include "chain/step.h"
#include "packet/reject.h"

/* A reset for one end of a TCP packet's connection, or NULL. See tdm_reject_build(). */
struct rte_mbuf *tdm_reset_create(const struct tdm_chain *chain, const struct tdm_buffer *buffer,
                                  enum tdm_reject_target target);

/* Answers a TCP segment that the step is about to drop with a reset. That goes back through the
 * steps that the segment has crossed, which undo their translations. Also from within `process`. */
void tdm_step_reset_sender(struct tdm_step *step, const struct tdm_buffer *buffer);

/* Likewise, with any answer from tdm_reject_build(). False if there is no mbuf for it. */
bool tdm_step_answer_sender(struct tdm_step *step, const struct tdm_buffer *buffer,
                            const uint8_t *frame, uint32_t len);
