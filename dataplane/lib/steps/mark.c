/* The mark step: marks the flows that it sees. */
#include "base/control.h"
#include "chain/recovery.h"

struct mark {
    struct tdm_step step;
    uint16_t bit;
    uint64_t flows;
};

static bool init(struct tdm_step *step, const json_t *config, struct tdm_error *error)
{
    struct mark *mark = (struct mark *)step;
    mark->bit =
        tdm_chain_mark(step->chain, json_string_value(json_object_get(config, "name")), error);
    return mark->bit != 0;
}

static unsigned process(struct tdm_step *step, struct tdm_buffer **buffers, unsigned count)
{
    struct mark *mark = (struct mark *)step;
    for (unsigned i = 0; i < count; i++) {
        struct tdm_flow *flow = tdm_buffer_flow(buffers[i]);
        if (flow && !(flow->marks & mark->bit)) {
            mark->flows++;
            flow->marks |= mark->bit;
            tdm_recovery_note_flow(step->chain, flow);
        }
    }
    return count;
}

static bool done_with(struct tdm_step *step, struct tdm_flow *flow)
{
    return flow->marks & ((const struct mark *)step)->bit;
}

static void report(const struct tdm_step *step, json_t *out)
{
    tdm_json_set_count(out, "flows_marked", ((const struct mark *)step)->flows);
}

static const struct tdm_step_kind mark_kind = {
    .name = "mark",
    .size = sizeof(struct mark),
    .init = init,
    .process = process,
    .rehearse = process,
    .done_with = done_with,
    .report = report,
};
TDM_REGISTER_STEP(mark_kind)
