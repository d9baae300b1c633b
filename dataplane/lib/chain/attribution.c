#include "chain/attribution.h"

struct tdm_blocking_rule {
    uint32_t owner; /* tells the flow from those that had its place before, and names the step */
    uint32_t rule;
};

json_t *tdm_attribution_line(const struct tdm_step *step, uint32_t rule)
{
    if (!step || rule == TDM_NO_RULE)
        return NULL;
    return json_array_get(json_object_get(step->config, "lines"),
                          rule == TDM_DEFAULT_RULE ? 0 : rule);
}

struct tdm_blocking_rule *tdm_blocking_rules_create(uint32_t max_flows)
{
    return calloc(max_flows, sizeof(struct tdm_blocking_rule));
}

static uint32_t owner_of(const struct tdm_step *step, const struct tdm_flow *flow)
{
    return (uint32_t)(flow->id * TDM_STEPS_MAX + step->slot);
}

static struct tdm_blocking_rule *entry_of(const struct tdm_step *step, const struct tdm_flow *flow)
{
    return &step->chain->blocking_rules[tdm_flow_table_index(step->chain->tracker.flows, flow)];
}

void tdm_blocking_rule_keep(const struct tdm_step *step, const struct tdm_buffer *buffer)
{
    const struct tdm_flow *flow = tdm_buffer_flow(buffer);
    if (flow)
        *entry_of(step, flow) = (struct tdm_blocking_rule){owner_of(step, flow), buffer->rule};
}

uint32_t tdm_blocking_rule_find(const struct tdm_step *step, const struct tdm_buffer *buffer)
{
    const struct tdm_flow *flow = tdm_buffer_flow(buffer);
    const struct tdm_chain *real = step->chain->real;
    if (flow && real) {
        flow = tdm_flow_table_find(real->tracker.flows,
                                   tdm_flow_table_key(step->chain->tracker.flows, flow));
        step = real->slots[step->slot];
    }
    if (!flow || entry_of(step, flow)->owner != owner_of(step, flow))
        return TDM_NO_RULE;
    return entry_of(step, flow)->rule;
}
