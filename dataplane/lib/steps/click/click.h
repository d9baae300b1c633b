/* The click step passes its packets to the host's own code, which may change, copy, keep or free
 * them, and make packets of its own. The step keeps the account, and trusts nothing that returns.
 *
 * The packets that tdm_chain_cross() returns for this step do not go to the next step: the host
 * holds each by a handle. What it reinjects goes on from tdm_chain_poll(), through its `route`. */
#pragma once

#include "chain/step.h"

struct tdm_click_handle;

/* The handle of a packet that tdm_chain_cross() has just returned. */
struct tdm_click_handle *tdm_click_handle_of(struct tdm_step *step,
                                             const struct tdm_buffer *buffer);

/* For the host to keep with the packet and its copies. Never 0. */
uint64_t tdm_click_cookie(const struct tdm_click_handle *handle);

/* The host has done with the buffer. Unless a copy is back by the next poll, that is a drop. */
void tdm_click_release(struct tdm_click_handle *handle);

/* Takes a frame that is to go on as if it had come from `side`. The first with a packet's cookie is
 * that packet, and any other counts as made; `cookie` may hold anything.
 *
 * `holder` is the handle whose buffer holds the frame, if nothing else uses that buffer, or NULL.
 * True if the step has taken that buffer back, so that the host must not release it. */
bool tdm_click_reinject(struct tdm_step *step, enum tdm_side side, const uint8_t *frame,
                        uint32_t len, uint64_t cookie, struct tdm_click_handle *holder);
