/* Who decided about a packet: which step, and by which rule.
 *
 * A packet's `slot` is that of the step that has it, and its `rule` is what that step went by: a
 * firewall rule's number or TDM_DEFAULT_RULE, whether it allows or not, the number of a blocklist's
 * list or file, or the SID for which an engine drops it. Both hold when the packet is dropped, and
 * until it reaches its next step. */
#pragma once

#include "chain/step.h"

/* The step that is dropping the packet or has just let it go on, or NULL if it is with none. */
static inline const struct tdm_step *tdm_attribution_step(const struct tdm_chain *chain,
                                                          const struct tdm_buffer *buffer)
{
    return buffer->slot == TDM_NO_SLOT ? NULL : chain->slots[buffer->slot];
}

/* A step's rule as the chain file has it, or NULL. A borrowed JSON string. Takes a NULL step. */
json_t *tdm_attribution_line(const struct tdm_step *step, uint32_t rule);

/* For each flow, the rule that has last dropped a packet of it. A flow's entry has no room for
 * that, and this table takes memory only where flows have been blocked. NULL without memory; free()
 * it. */
struct tdm_blocking_rule *tdm_blocking_rules_create(uint32_t max_flows);

/* Keeps the packet's rule for the later packets of its flow, if it has one. */
void tdm_blocking_rule_keep(const struct tdm_step *step, const struct tdm_buffer *buffer);

/* What this step has kept for the packet's flow, or TDM_NO_RULE. */
uint32_t tdm_blocking_rule_find(const struct tdm_step *step, const struct tdm_buffer *buffer);
