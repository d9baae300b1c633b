/* The click step lends its jobs to code of the host's, which may change, copy, keep or free them,
 * and make packets of its own. The step keeps the account, and trusts nothing that comes back.
 *
 * The jobs that tdm_chain_cross() returns for this step are on loan, and do not go to the next
 * step. What is handed back goes on from tdm_chain_poll(), through the host's `route`. */
#pragma once

#include "tandem/step.h"

struct tdm_loan;

/* The loan of a job that has just been lent. */
struct tdm_loan *tdm_loan_of(struct tdm_step *step, const struct tdm_job *job);

/* For the host to keep with the packet and its copies. Never 0. */
uint64_t tdm_loan_ticket(const struct tdm_loan *loan);

/* The host has done with the job's buffer. Unless a copy is back by the next poll, that is a drop.
 */
void tdm_loan_release(struct tdm_loan *loan);

/* Takes a frame that is to go on as if it had come from `side`. The first with a job's ticket is
 * that job, and any other counts as made; `ticket` may hold anything.
 *
 * `buffer` is the loan whose buffer holds the frame, if nothing else uses that buffer, or NULL.
 * True if the step has taken that buffer back, so that the host must not release it. */
bool tdm_loan_hand_back(struct tdm_step *step, enum tdm_side side, const uint8_t *frame,
                        uint32_t len, uint64_t ticket, struct tdm_loan *buffer);
