/* What the inspect step tells a trace. appliance/chain/steps/inspect_trace.py knows these words. */
#include "chain/trace.h"
#include "steps/inspect/inspect.h"

static const char *const action_names[TDM_ACTIONS] = {[TDM_PASS] = "pass",
                                                      [TDM_DROP] = "drop",
                                                      [TDM_REPLACE] = "replace",
                                                      [TDM_BYPASS] = "bypass",
                                                      [TDM_BLOCK] = "block"};

static const char *const cause_names[TDM_CAUSES] = {
    [TDM_CAUSE_OTHER] = "other",
    [TDM_CAUSE_RULE] = "rule",
    [TDM_CAUSE_RATE_FILTER] = "rate_filter",
    [TDM_CAUSE_FLOW_BLOCKED] = "flow_blocked",
    [TDM_CAUSE_DECODE_ERROR] = "decode_error",
    [TDM_CAUSE_STREAM_ERROR] = "stream_error",
    [TDM_CAUSE_MIDSTREAM] = "midstream",
    [TDM_CAUSE_PROTOCOL_ERROR] = "protocol_error",
    [TDM_CAUSE_MEMORY] = "memory",
    [TDM_CAUSE_INNER_PACKET] = "inner_packet",
    [TDM_CAUSE_RESET] = "reset",
    [TDM_CAUSE_LET_GO] = "let_go",
};

void tdm_inspect_note(const struct inspect *inspect, const struct tdm_channel *channel,
                      const struct tdm_buffer *buffer, const char *handling)
{
    tdm_trace_note(&inspect->step, buffer, "{ss si}", "handling", handling, "worker",
                   (int)(channel->path & 0xff) + 1);
}

void tdm_inspect_note_bypass(const struct inspect *inspect, const struct tdm_buffer *buffer,
                             const struct flow_state *state)
{
    const char *handling = state->action == LET_GO     ? "let_go"
                           : state->action == GIVEN_UP ? "given_up"
                                                       : "bypassed";
    tdm_trace_note(&inspect->step, buffer, "{ss}", "handling", handling);
}

void tdm_inspect_note_shown(const struct inspect *inspect, const struct tdm_channel *channel,
                            const struct tdm_buffer *buffer)
{
    tdm_inspect_note(inspect, channel, buffer, inspect->in_path ? "held" : "copied");
    if (inspect->step.chain->real)
        tdm_trace_note(&inspect->step, buffer, "{sb}", "undecided", true);
    else if (!inspect->in_path)
        tdm_trace_await(&inspect->step, buffer, true);
}

void tdm_inspect_note_verdicts(const struct inspect *inspect, const struct tdm_channel *channel,
                               uint32_t first_seq, const uint8_t *verdicts, unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        const struct tdm_buffer *buffer = tdm_channel_buffer(channel, first_seq + i);
        if (!buffer || (buffer->flags & TDM_B_MESSAGE))
            continue;
        struct tdm_verdict verdict = tdm_verdict_read(verdicts + (size_t)i * TDM_VERDICT_LEN);
        tdm_trace_note(&inspect->step, buffer, "{ss ss}", "verdict", action_names[verdict.action],
                       "cause", cause_names[verdict.cause]);
        if (buffer->flags & TDM_B_COPY)
            tdm_trace_await(&inspect->step, buffer, false);
    }
}
