/* What an inspect step does when its engine says that a rule has matched: it marks the packet's
 * flow, or blocks one of the flow's hosts for a time. */
#pragma once

#include "chain/step.h"

struct tdm_reactions {
    struct tdm_reaction *each;
    size_t count;
    uint64_t flows_marked, blocks, blocks_refused;
};

/* From a JSON array, or NULL. */
bool tdm_reactions_init(struct tdm_reactions *reactions, struct tdm_step *step, const json_t *list,
                        struct tdm_error *error);
void tdm_reactions_cleanup(struct tdm_reactions *reactions);

void tdm_reactions_apply(struct tdm_reactions *reactions, struct tdm_chain *chain,
                         const struct tdm_buffer *buffer, uint32_t rule);
