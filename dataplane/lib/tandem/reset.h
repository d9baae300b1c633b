/* How a step tells a host that its connection has been cut. */
#pragma once

#include "tandem/step.h"

/* Answers a TCP segment that the step is about to drop with a reset. That goes back through the
 * steps that the segment has crossed, which undo their translations. Also from within `process`. */
void tdm_step_reset_sender(struct tdm_step *step, const struct tdm_job *job);
