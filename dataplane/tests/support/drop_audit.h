/* Checks what the drop log and a trace say of the drops that any test causes: their reasons, and
 * that each is laid to a kind of step that can drop for that reason. */
#pragma once

#include "chain/chain.h"

/* The path of an empty log, for a chain's "events". */
const char *audit_begin_log(void);

/* False, with a message, unless that log has these counts for the reasons. It closes the log. */
bool audit_log_agrees(const uint64_t drops[TDM_DROPS_MAX]);

/* Traces the chain's next packet. */
void audit_begin_trace(struct tdm_chain *chain, uint64_t now_ns);

/* Fails the test unless that packet was dropped for this reason. */
void audit_end_trace(struct tdm_chain *chain, const char *reason);
